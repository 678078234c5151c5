import asyncio
import os
import resource
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shellkeep import Budget, InvalidRequest, Refused, ShellkeepError
from tests.support.agent import connect, descriptors, environment, eventually, long_sleep, running

WORDS = st.sampled_from(
    ["a", "'b  c'", '"$x"', "$y", "$?", "${x:-none}", "$((1 + 2))", "$(echo sub)", "é", "\\'", "$#"]
)
SIMPLE = st.one_of(
    st.builds("echo {} {}".format, WORDS, WORDS),
    st.builds("printf '%s|' {} >&2".format, WORDS),
    st.builds("{}={}".format, st.sampled_from("xy"), WORDS),
    st.sampled_from(["true", "false", "(exit 7)", "f 2>/dev/null", "unset x", "set -- p q", "read -r y", "cd .."]),
)
SCRIPTS = st.recursive(
    SIMPLE,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "{}; {}",
                "{}\n{}",
                "{} && {}",
                "{} || {}",
                "( {} ) | cat; {}",
                "if {}; then {}; fi",
                "for y in 1 2; do {}; done; {}",
                "g() {{ {}; }}; g; {}",
                "cat <<END\n$x\nEND\n{}; {}",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


@given(st.lists(SCRIPTS, min_size=1, max_size=4), st.sampled_from(["true", "exit", "exit 4"]))
@settings(max_examples=60)
async def test_a_session_gives_what_plain_bash_gives(tmp_path_factory, steps, ending):
    from tests.support.agent import engine

    steps = [*steps, f"f() {{ echo defined; }}; f; {ending}"]
    plain = subprocess.run(["bash", "-c", "\n".join(steps)], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    async with engine({"state_dir": str(tmp_path_factory.getbasetemp() / "state"), "ask": "never"}) as keep:
        session = (await keep.session_create("local")).session_id
        results = [await keep.session_exec(session, step) for step in steps]
    assert "".join(result.stdout for result in results) == plain.stdout
    assert "".join(result.stderr for result in results) == plain.stderr
    assert results[-1].exit_code == plain.returncode


async def test_sessions_run_at_once(keep):
    one, two = [(await keep.session_create("local")).session_id for _ in range(2)]
    waiting = keep.session_exec(one, "until [ -e flag ]; do sleep 0.05; done; echo seen", timeout_secs=20)
    first, _ = await asyncio.gather(waiting, keep.session_exec(two, "touch flag"))
    assert first.stdout == "seen\n"


async def test_list_and_destroy(keep, work):
    session = (await keep.session_create("local")).session_id
    (entry,) = (await keep.session_list()).sessions
    assert (entry.session_id, entry.cwd, entry.busy) == (session, str(work), False)
    sleep = long_sleep()
    call = asyncio.ensure_future(keep.session_exec(session, sleep))
    await eventually(lambda: running(sleep))
    assert (await keep.session_destroy(session)).destroyed
    assert running(sleep) == []
    assert (await call).exit_code != 0
    assert not (await keep.session_destroy(session)).destroyed
    with pytest.raises(InvalidRequest, match="was destroyed"):
        await keep.session_exec(session, "true")


async def test_an_idle_session_expires_and_a_busy_one_does_not(open_engine):
    keep = await open_engine(session_idle_secs=0.5)
    session = (await keep.session_create("local")).session_id
    sleep = long_sleep()
    assert (await keep.session_exec(session, f"{sleep} & sleep 1; echo still")).stdout == "still\n"
    await eventually(lambda: not running(sleep))
    with pytest.raises(InvalidRequest, match="expired"):
        await keep.session_exec(session, "true")


async def test_the_session_limit_holds_for_calls_at_once(open_engine):
    keep = await open_engine(max_sessions=3)
    results = await asyncio.gather(*(keep.session_create("local") for _ in range(5)), return_exceptions=True)
    assert ["max_sessions" in str(result) for result in results if isinstance(result, Refused)] == [True, True]


async def test_at_the_limit_on_open_files_new_sessions_are_refused_and_old_ones_work(keep):
    first = (await keep.session_create("local")).session_id
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors() + 60, limits[1]))
    try:
        with pytest.raises(ShellkeepError, match="open files"):
            for _ in range(60):
                await keep.session_create("local")
        assert (await keep.session_exec(first, "sleep 30", timeout_secs=0.2)).timed_out
        assert (await keep.session_exec(first, "echo alive")).stdout == "alive\n"
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def test_a_calls_budget_replaces_the_sessions(keep):
    session = (await keep.session_create("local", output_budget=Budget(keep={"mode": "tail", "n": 1}))).session_id
    default = await keep.session_exec(session, "seq 50; (exit 3)")
    assert (default.stdout.endswith("50\n"), default.lines_seen, default.lines_kept, default.exit_code) == (
        True,
        50,
        1,
        3,
    )
    assert (await keep.session_exec(session, "seq 50", budget={"grep": {"pattern": "^4"}})).lines_kept == 11
    with pytest.raises(InvalidRequest):
        await keep.session_exec(session, "touch ran", budget={"grep": {"pattern": "("}})
    assert not os.path.exists("ran")


async def test_a_pattern_finds_the_end_of_a_crlf_line(keep):
    for pattern in ("a$", r"^[$a]$", r"\$?a$"):
        assert (await keep.server_run(r"printf 'a\r\nab\r\n'", budget={"grep": {"pattern": pattern}})).lines_kept == 1


async def test_cut_output_can_be_searched_without_running_again(keep):
    session = (await keep.session_create("local")).session_id
    result = await keep.session_exec(session, "seq 200000")
    assert (result.truncated, len(result.stdout) <= 8000) == (True, True)
    page = await keep.output_read(result.output_id, grep="^123456$", context=1)
    assert ("123457" in page.result, page.lines_total) == (True, 200000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transport": "local", "container": "db"}, "container cannot be used"),
        ({"transport": "local", "host": "web1"}, "host cannot be used"),
        ({"transport": "docker"}, "needs container"),
        ({"transport": "ssh"}, "needs one host"),
        ({"transport": "local", "sandbox": True}, "needs a workspace"),
        ({"transport": "local", "workspace": "missing"}, "not a folder"),
        ({"transport": "local", "deny": ["git push"]}, "program names"),
        ({"transport": "local", "workspce": "."}, "Did you mean workspace"),
    ],
)
async def test_arguments_that_do_not_fit_are_explained(keep, arguments, message):
    with pytest.raises(InvalidRequest, match=message):
        await keep.session_create(**arguments)


async def test_a_search_of_the_temporary_folder_meets_no_shells_input(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    async with connect(environment(tmp_path, TMPDIR=str(temporary))) as agent:
        idle = await agent.session()
        tag = (await agent.call("session_exec", session_id=idle, command="echo ${SHELLKEEP_TAG%.*}"))["stdout"].strip()
        (folder := temporary / f"shellkeep-{tag}").joinpath("note").write_text("needle\n")
        found = await agent.call("server_run", command=f"grep -Rhs needle {folder}", timeout=40)  # -R opens FIFOs
        assert (found["exit_code"], found["result"]) == (0, "needle\n")
        assert (await agent.call("session_exec", session_id=idle, command="echo on"))["stdout"] == "on\n"
