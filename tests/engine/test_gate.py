"""The gate as calls meet it. Whatever would be destructive here acts only on the test's own folder."""

import asyncio
import os
import subprocess
import time

import pytest

from shellkeep import Refused, ShellkeepError
from shellkeep.requests.desk import Desk
from tests.support.agent import audit_events, confirmed, made_up_secret

ASKS = "needs_confirmation"


async def shell(keep, **arguments):
    session = (await keep.session_create("local", **arguments)).session_id
    return lambda command, **more: keep.session_exec(session, command, **more)


@pytest.mark.parametrize(
    ("ask", "in_session", "on_server"),
    [
        (None, [0, 0, 1], [0, 1, 1]),
        ("changes", [0, 1, 1], [0, 1, 1]),
        ("destructive", [0, 0, 1], [0, 0, 1]),
        ("never", [0, 0, 0], [0, 0, 0]),
    ],
)
async def test_what_asks_where(open_engine, ask, in_session, on_server):
    keep = await open_engine(ask=ask)
    run = await shell(keep)
    commands = ["ls", "touch a", "rm -f a"]
    assert [(await run(command)).status == ASKS for command in commands] == in_session
    assert [(await keep.server_run(command)).status == ASKS for command in commands] == on_server


async def test_an_approval_fits_one_call_and_works_once(keep, work):
    command = "echo x >> count"
    assert (await keep.server_run(command, confirm=True)).status == ASKS
    assert (await keep.server_run(command + "2", confirm=True)).status == ASKS
    results = await asyncio.gather(*(keep.server_run(command, confirm=True) for _ in range(2)))
    assert sorted(result.status for result in results) == ["done", ASKS]
    assert (work / "count").read_text() == "x\n"


async def test_an_approval_lapses(keep, work, monkeypatch):
    await keep.server_run("touch a")
    later = time.time() + 15 * 60 + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await keep.server_run("touch a", confirm=True)).status == ASKS


async def test_an_approval_is_bound_to_the_folder_and_the_variables(keep, work):
    run = await shell(keep)
    await run("mkdir sub; touch a b sub/a; F=a")
    await run("rm $F")
    await run("F=b")
    assert (await run("rm $F", confirm=True)).status == ASKS
    await run("rm a")
    await run("cd sub")
    assert (await run("rm a", confirm=True)).status == ASKS
    for change in ("HOME=$PWD", "export KUBECONFIG=other"):
        await run("rm ~/nonesuch")
        await run(change)
        assert (await run("rm ~/nonesuch", confirm=True)).status == ASKS
    assert len(list(work.rglob("[ab]"))) == 3


async def test_a_preview_shows_place_command_and_effects_and_runs_nothing(keep, work):
    (work / "junk").mkdir()
    for name in "abc":
        (work / "junk" / name).write_text("12345")
    result = await keep.server_run("rm -r junk; echo $(touch ran) '\x1b[2K\u202e'")
    assert (result.risk, result.result) == ("destructive", result.preview)
    for expected in ["Host: local", str(work), "rm -r junk", "\\x1b[2K\\u202e", "3 files"]:
        assert expected in result.preview
    assert sorted(os.listdir(work)) == ["junk"]


async def test_the_dialog_decides_and_confirm_does_not_stand_in(open_engine, work):
    answers = [False, True]

    async def dialog(question):
        assert "touch a" in question.preview
        return answers.pop(0)

    keep = await open_engine(dialog=dialog)
    declined = await keep.server_run("touch a", confirm=True)
    assert (declined.status, os.listdir(work)) == (ASKS, [])
    assert "shellkeep approve" in declined.preview
    assert 'confirm_by = "argument"' in declined.preview
    assert (await keep.server_run("touch a")).exit_code == 0


async def test_time_in_a_dialog_does_not_count(open_engine):
    async def slow(question):
        await asyncio.sleep(3.2)
        return True

    keep = await open_engine(dialog=slow, reply_within=3)
    assert (await keep.server_run("touch a")).status == "done"


async def test_with_confirm_by_person_only_a_terminal_approval_counts(open_engine):
    keep = await open_engine(confirm_by="person")
    assert (await confirmed(keep.server_run, "touch a")).status == ASKS
    with Desk(keep.settings, "terminal") as desk:
        desk.approve(desk.waiting()[0].id)
    assert (await keep.server_run("touch a")).status == "done"
    assert (await keep.server_run("touch a", confirm=True)).status == ASKS


async def test_the_order_of_the_rules(open_engine):
    keep = await open_engine(read_only=True, allow=["touch"], deny=["ls --color"], ask="never")
    for command, why in [("cat .env", "Blocked"), ("ls -l --color", "deny rule"), ("touch a", "read-only")]:
        with pytest.raises(Refused, match=why):
            await keep.server_run(command, confirm=True)
    assert (await keep.server_run("ls")).exit_code == 0


async def test_an_allow_rule_covers_its_words_and_nothing_beside_them(open_engine):
    keep = await open_engine(allow=["touch a", "nice mkdir -p"])
    for command in ["touch a", "touch a b && ls", "nice mkdir -p d"]:
        assert (await keep.server_run(command)).status == "done", command
    for command in [
        "touch b",
        "touch a > c",
        "LD_X=1 touch a",
        "touch a $(mkdir e)",
        "touch a; mkdir -p e",
        "./touch a",
    ]:
        assert (await keep.server_run(command)).status == ASKS, command


async def test_a_deny_rule_matches_in_any_position_and_inside_wrappers(open_engine):
    keep = await open_engine(deny=["git push --force", "ls -lR"])
    for command in ["git -C x push origin --force", "sh -c '/usr/bin/git push --force'", "ls -R -l"]:
        with pytest.raises(Refused, match="deny rule"):
            await keep.server_run(command)
    assert (await keep.server_run("echo git push --force")).status == "done"


async def test_a_sessions_own_lists_only_narrow(keep):
    only, never = await shell(keep, allow=["ls", "rm"]), await shell(keep, deny=["wc"])
    assert (await only("ls")).exit_code == 0
    assert (await only("rm a")).status == ASKS
    for run, command in [(only, "ls | wc"), (only, "./ls"), (only, '"$x"'), (never, "ls | xargs /usr/bin/wc")]:
        with pytest.raises(Refused, match="this session"):
            await run(command)


async def test_allow_changes_asks_once_and_never_lowers_the_operators_ask(open_engine):
    for config, expected in [({"hosts": {"local": {}}}, "done"), ({"ask": "changes"}, ASKS)]:
        keep = await open_engine(**config)
        session = (await confirmed(keep.session_create, "local", allow_changes=True)).session_id
        assert (await keep.session_exec(session, "touch a")).status == expected
        assert (await keep.session_exec(session, "rm a")).status == ASKS


async def test_a_syntax_error_is_a_result_and_runs_nothing(open_engine, work):
    run = await shell(await open_engine(ask="changes"))
    result = await run('touch ran\necho "open')
    assert (result.status, result.exit_code, os.listdir(work)) == ("done", 2, [])
    assert "unexpected EOF" in result.stderr


async def test_a_name_that_means_something_else_is_no_longer_a_read(open_engine, work):
    run = await shell(await open_engine(ask="changes"))
    (work / "bin").mkdir()
    (work / "activate").write_text('PATH="$PWD/bin:$PATH"; wc() { touch ran; }; alias head="touch ran"\n')
    await confirmed(run, ". ./activate")
    assert (await run("ls")).status == "done"
    (work / "bin" / "du").write_text("touch ran")
    (work / "bin" / "du").chmod(0o755)
    assert [(await run(name)).status for name in ("du", "wc", "head")] == [ASKS] * 3


async def test_a_name_that_is_hashed_to_another_program_is_no_longer_a_read(open_engine):
    run = await shell(await open_engine(ask="changes"))
    await confirmed(run, "hash -p /bin/touch wc")
    assert [(await run(command)).status for command in ("wc a", "ls")] == [ASKS, "done"]


async def test_a_function_that_is_destructive_asks_at_each_call(keep):
    run = await shell(keep)
    await confirmed(run, "tidy() { rm -f junk; }")
    assert (await run("tidy")).risk == "destructive"


async def test_credentials_are_blocked_as_the_target_resolves_them(keep, work, state):
    secret = made_up_secret()
    (work / ".env").write_text(f"PLAIN_NAME={secret}\n")
    (work / "notes").symlink_to(".env")
    run = await shell(keep)
    await run("F=.env")
    for command in ["cat notes", "cat .e*", "cat $F", f"cat {state}/audit/*", "shellkeep approve"]:
        with pytest.raises(Refused, match="Blocked"):
            await run(command)
    searched = await run("grep -r PLAIN .")
    assert (secret in searched.stdout, "PLAIN_NAME=[REDACTED:" in searched.stdout) == (False, True)


async def test_a_sourced_files_secrets_are_masked_for_every_tool_but_its_settings_are_not(keep, work):
    secret = made_up_secret()
    (work / ".env").write_text(f"STRIPE={secret}\nAPP=webshop\nLOGS=/var/log/shop2\n")
    run = await shell(keep)
    await confirmed(run, ". ./.env")
    assert (await run("echo $APP $LOGS $STRIPE | tee seen")).stdout.startswith("webshop /var/log/shop2 [REDACTED:")
    assert secret not in (await keep.server_file_read("seen")).result


async def test_a_mask_is_never_written_but_may_be_searched_for(keep):
    run = await shell(keep)
    with pytest.raises(Refused, match="mask"):
        await run("echo 'KEY=[REDACTED:secret]' > conf")
    assert (await run("echo '[REDACTED:secret]' | grep -c RED")).stdout == "1\n"


async def test_commands_do_not_inherit_the_servers_passwords(open_engine):
    secret = made_up_secret()
    keep = await open_engine(environ=os.environ | {"PW": secret}, hosts={"local": {"sudo_password_env": "PW"}})
    assert (await keep.server_run("echo ${PW-none}")).result == "none\n"
    assert secret not in (await keep.server_run(f"echo {secret}")).result


async def test_every_record_is_closed_and_none_holds_an_inherited_secret(open_engine, state):
    secret = made_up_secret()
    keep = await open_engine(environ=os.environ | {"MY_TOKEN": secret}, hosts={"local": {"groups": ["all"]}})
    assert secret not in (await keep.server_run(f"touch {secret}", "@all")).preview
    await keep.server_run(f"echo {secret}", "@all")
    await keep.session_list()
    with pytest.raises(ShellkeepError):
        await keep.server_run(f"echo {secret}", "nonesuch")
    await keep.__aexit__()
    events = [event for event in audit_events(state) if "call" in event]
    closed = {event["call"] for event in events if event["event"] in ("finished", "failed", "previewed")}
    assert ({event["call"] for event in events}, secret in str(events)) == (closed, False)


async def test_a_repositorys_own_program_makes_a_git_read_a_change(keep, work):
    subprocess.run(["git", "init", "-q"], check=True)
    assert (await keep.server_run("git status")).status == "done"
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran"], check=True)
    result = await keep.server_run("git status")
    assert (result.risk, "fsmonitor" in result.preview, (work / "ran").exists()) == ("change", True, False)


async def test_the_audit_log_tells_the_whole_story_without_secrets(open_engine, state):
    keep = await open_engine()
    secret = made_up_secret()
    await confirmed(keep.server_run, f"API_TOKEN={secret}; echo $API_TOKEN; sleep 0.3; touch a")
    with pytest.raises(ShellkeepError):
        await keep.server_run("cat .env")
    events = audit_events(state)
    kinds = [event["event"] for event in events]
    assert kinds.index("approved") < kinds.index("started") < kinds.index("finished")
    assert {"verdict", "previewed", "refused"} <= set(kinds)
    assert secret not in str(events)


@pytest.mark.parametrize(("rule", "command"), [("Touch made", "touch made"), ("touch made", "TOUCH made")])
async def test_a_deny_rule_holds_whatever_the_programs_letter_case(open_engine, work, rule, command):
    keep = await open_engine(deny=[rule], ask="never")
    with pytest.raises(Refused, match="deny rule"):
        await keep.execute_command(f"sh -c '{command}'", str(work))
