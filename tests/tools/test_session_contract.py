"""What a session does, the same on every target and shell."""

import asyncio
import os
import shutil
import tomllib
from functools import partial
from pathlib import Path

import pytest

from shellkeep import InvalidRequest, ShellkeepError
from tests.support import machines
from tests.support.agent import engine, eventually, long_sleep, made_up_secret, running
from tests.support.fixtures import CONTRACT_PLACES
from tests.support.machines import SETSID

CASES = tomllib.loads((Path(__file__).parent.parent / "cases" / "sessions.toml").read_text())["case"]
SHELLS = [*((place, None) for place in CONTRACT_PLACES), ("local", "dash"), *((each, "sh") for each in machines.SHELLS)]
WITH_BASH = [(place, None) for place in ("local", "ssh", *machines.EXTRA)]


def on(shells):
    ids = [f"{place}-{forced}" if forced else place for place, forced in shells]
    return pytest.mark.parametrize(("place", "forced_shell"), shells, indirect=["place"], ids=ids)


@pytest.fixture(scope="session")
def path_without_bash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for program in {path.name: path for parent in ("/bin", "/usr/bin") for path in Path(parent).iterdir()}.values():
        if program.name not in ("bash", "sh"):
            (folder / program.name).symlink_to(program)
    (folder / "sh").symlink_to(shutil.which("dash"))
    return str(folder)


async def once_it_starts(keep, *arguments, **options):
    """On a busy machine a short timeout can fall during the save, and so before the command that it is to test."""
    for _ in range(4):
        try:
            return await keep.session_exec(*arguments, **options)
        except ShellkeepError as error:
            if "while its files were saved, so nothing ran" not in str(error):
                raise
    return await keep.session_exec(*arguments, **options)


@pytest.fixture
async def run(place, forced_shell, path_without_bash):
    environ = os.environ | ({"PATH": path_without_bash} if forced_shell == "dash" else {})
    async with engine(place.config | {"ask": "never"}, environ=environ) as keep:
        session = await keep.session_create(**place.session_arguments, shell="sh" if forced_shell == "sh" else None)
        assert session.shell == ("bash" if place.has_bash and not forced_shell else "sh")
        run = partial(once_it_starts, keep, session.session_id)
        await run(f"cd {place.folder}")
        run.destroy = partial(keep.session_destroy, session.session_id)
        yield run


async def play(run, case):
    for step in case["steps"]:
        result = await run(step["run"], timeout_secs=step.get("timeout_secs", 20))
        assert result.timed_out == step.get("timed_out", False), result
        for field in {"stdout", "stderr", "exit_code"} & step.keys():
            assert getattr(result, field) == step[field], result
        output = result.stdout + result.stderr
        assert step.get("has", "") in output
        assert "lacks" not in step or step["lacks"] not in output
        assert not step.get("fails") or result.exit_code != 0


@on(SHELLS)
@pytest.mark.parametrize("case", [case for case in CASES if not case.get("bash")], ids=lambda case: case["name"])
async def test_reported_faults(run, case):
    await play(run, case)


@on(WITH_BASH)
@pytest.mark.parametrize("case", [case for case in CASES if case.get("bash")], ids=lambda case: case["name"])
async def test_reported_faults_of_bash(run, case):
    await play(run, case)


@on(SHELLS)
async def test_the_exit_status_and_options_persist_but_strict_mode_does_not(run):
    await run("set -f; set -eu; umask 027; set -- a 'b c'")
    await run("(exit 9)")
    result = await run('echo $? * "$2" $unset; false; umask')
    assert (result.stdout, result.note) == ("9 * b c\n0027\n", None)


@on(SHELLS)
async def test_every_way_of_ending_the_shell_keeps_the_state_and_says_so(run, place):
    await run("mkdir d; cd d; plain='a\n\"b\" $c'; export shared=1; unset HOME; alias hi='echo alias'; set -f")
    for ending, code in [("exit 3", 3), ("exec true", 0), ("kill -9 $$", 137), ("kill 0", 143), ("kill -9 0", 137)]:
        if ending == "kill -9 0" and place.kind != "local":
            continue  # it takes the supervisor too, which from afar looks like a lost link
        result = await run(f"echo once >> ../count; {ending}")
        assert (result.exit_code, result.stderr) == (code, ""), ending
        assert "new shell" in result.note
        after = await run('printf "%s|" "$plain" "${HOME-none}" *; sh -c \'echo $shared\'; hi')
        assert (after.stdout, after.cwd) == ('a\n"b" $c|none|*|1\nalias\n', f"{place.folder}/d"), ending
        assert place.sh("cat count; rm count") == "once\n"


@on(SHELLS)
async def test_functions_outlive_the_shell_or_the_note_names_them(run, place, forced_shell):
    await run("greet() { echo hello; }")
    result = await run("exit")
    if place.has_bash and not forced_shell:
        assert (await run("greet")).stdout == "hello\n"
    else:
        assert "functions" in result.note


@on(SHELLS)
async def test_a_users_exit_trap_fires_once_and_costs_no_state(run):
    result = await run("trap 'echo bye $?' EXIT; K=1; exit 3")
    assert (result.stdout, result.exit_code) == ("bye 3\n", 3)
    for before in ("", "true & "):
        result = await run(f"trap 'echo bye; echo err >&2' EXIT; echo hi; {before}set -e; false")
        assert (result.stdout, result.stderr, result.exit_code) == ("hi\nbye\n", "err\n", 1)
    await run("trap 'echo later' EXIT")
    assert (await run("K=2; sleep 30", timeout_secs=0.5)).stdout == ""
    assert (await run("echo $K; K=3; exit")).stdout == "2\nlater\n"
    assert (await run("echo $K; exit")).stdout == "3\n"


@on(WITH_BASH)
async def test_an_err_trap_fires_once_and_errors_count_lines_from_the_command(run):
    await run("trap 'count=$((count + 1))' ERR")
    for command in ("false", "exit 0", "false"):
        await run(command)
    assert (await run("echo $count")).stdout == "2\n"
    assert "line 2: nonesuch" in (await run("true\nnonesuch")).stderr


@on(SHELLS)
async def test_a_user_cannot_break_the_framing(run):
    await run("exec >/dev/null 2>&1")
    await run("exec 3>three 9>nine")
    await run("printf() { echo mine; }; IFS=x; keep=$PATH; PATH=/nowhere")
    assert (await run("echo a >&3; echo b >&9; printf c; true &")).stdout == "mine\n"
    assert (await run("PATH=$keep; cat three nine; echo e >/dev/stderr")).stdout == "a\nb\n"
    assert (await run("readonly IFS; K=1; exit 3")).exit_code == 3
    for deafening in ("set -n", "builtin() { :; }; command() { :; }"):
        assert (await run(deafening, timeout_secs=10)).timed_out is False
    assert (await run("echo alive $K")).stdout == "alive 1\n"


@on(SHELLS)
async def test_a_timeout_ends_this_commands_tree_and_spares_earlier_children(run):
    earlier, detached, bare = long_sleep(), long_sleep(), long_sleep()
    await run(f"({earlier}; true) &")
    result = await run(f"{SETSID} {detached} & env -i {bare}", timeout_secs=1)
    assert (result.timed_out, result.exit_code, result.stderr) == (True, 124, "")
    assert (len(running(earlier)), running(detached), running(bare)) == (1, [], [])
    await run.destroy()
    assert running(earlier) == []


@on(SHELLS)
async def test_a_timeout_never_lets_a_command_run_on_half_a_substitution(run):
    assert (await run("touch late$(sleep 30)", timeout_secs=0.5)).timed_out
    assert (await run("while :; do :; done", timeout_secs=0.5)).timed_out
    assert (await run("ls")).stdout == ""


@on(SHELLS)
async def test_a_timeout_keeps_the_state_of_a_shell_that_is_awake_as_its_child_is_stopped(run):
    awake = 'until read -r _ _ s _ </proc/$!/stat && [ "$s" = T ]; do :; done; until [ $((n += 1)) = 2000 ]; do :; done'
    assert (await run(f"K=2; sleep 30 & {awake}; wait; sleep 30", timeout_secs=0.5)).timed_out
    assert (await run("echo $K")).stdout == "2\n"


@on(SHELLS)
async def test_a_change_elsewhere_runs_from_a_deleted_folder_but_not_from_a_moved_one(run, place):
    await run("mkdir deleted old; cd deleted; rmdir ../deleted")
    await run(f"cd {place.folder}/old && touch one")
    place.sh("mv old new")
    with pytest.raises(InvalidRequest, match="moved or replaced"):
        await run("touch two")
    assert (await run("ls . new")).stdout.split() == [".:", "new", "new:", "one"]


@on(SHELLS)
async def test_a_cancelled_call_ends_its_command(run):
    sleep = long_sleep()
    call = asyncio.ensure_future(run(f"K=1; {sleep}; touch late"))
    await eventually(lambda: running(sleep))
    call.cancel()
    assert (await run("ls; echo $K")).stdout == "1\n"
    assert running(sleep) == []


@on(SHELLS)
async def test_calls_queue_in_order(run):
    await asyncio.gather(*(run(f"sleep 0.0{9 - n}; order=${{order}}{n}") for n in range(9)))
    assert (await run("echo $order")).stdout == "012345678\n"


@on(SHELLS)
async def test_nothing_waits_for_a_person(run):
    result = await run('test -t 0 || test -t 1 || echo "$PAGER $GIT_TERMINAL_PROMPT"; $EDITOR x || echo no editor')
    assert result.stdout == "cat 0\nno editor\n"


@on(SHELLS)
async def test_a_change_never_runs_in_another_folder_than_was_meant(run, place):
    await run('mkdir gone; cd gone; rmdir "$PWD"')
    await run("exit")
    with pytest.raises(InvalidRequest, match="is gone"):
        await run("touch here")
    assert (await run("ls")).stdout == ""
    assert (await run("pwd")).cwd == place.folder


@on(SHELLS)
async def test_secret_named_variables_are_masked_by_value(run):
    secret = made_up_secret()
    first = await run(f"DEPLOY_TOKEN=$(echo {secret}); echo x$DEPLOY_TOKEN")
    later = await run('echo "sent $DEPLOY_TOKEN" >&2')
    assert first.stdout.startswith("x[REDACTED:")
    assert later.stderr.startswith("sent [REDACTED:")


@on([SHELLS[0], SHELLS[1], ("local", "dash")])
async def test_a_scripts_background_child_stays_out_of_later_results(run, place):
    place.sh("echo '(sleep 0.2; echo stray; touch wrote) &' > start; chmod +x start")
    await run("./start")
    assert (await run("until [ -e wrote ]; do sleep 0.1; done; echo next")).stdout == "next\n"


@on(SHELLS)
async def test_a_large_command_arrives_whole(run):
    line = "it's a $line\n"
    assert (await run(f"wc -c <<'END'\n{line * 30_000}END")).stdout.strip() == str(len(line) * 30_000)
