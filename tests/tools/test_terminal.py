import sys
from functools import partial

import pytest

from shellkeep import InvalidRequest, Refused
from tests.support.agent import audit_events, confirmed, connect, environment, long_sleep, made_up_secret, running


async def terminal_of(keep, **arguments):
    session = (await keep.session_create(**{"transport": "local"} | arguments)).session_id
    return session, partial(keep.session_terminal, session)


async def test_a_prompt_is_answered_with_the_sessions_state(place, there):
    session, terminal = await terminal_of(there, **place.session_arguments)
    await there.session_exec(session, f"cd {place.folder}; K=kept")
    await terminal("printf 'sure? '; read answer; echo $answer $K; touch done; exit 4", wait_for=r"sure\?")
    end = await terminal(input="y", keys=["Enter"], wait_for="never")
    assert ("y kept" in end.screen, end.running, end.exit_code, place.sh("ls")) == (True, False, 4, "done\n")


async def test_starting_is_a_change_that_covers_what_is_typed(open_engine):
    _, terminal = await terminal_of(await open_engine(ask="changes"))
    await confirmed(terminal, f"{sys.executable} -q", wait_for=">>>")
    assert "42" in (await terminal(input="6 * 7\n", wait_for="42")).screen
    with pytest.raises(InvalidRequest, match="close=true"):
        await terminal("cat")
    assert (await terminal(close=True)).running is False


async def test_lines_typed_to_a_shell_pass_the_gate(keep, work):
    (work / "junk").touch()
    _, terminal = await terminal_of(keep)
    await terminal("bash --norc", wait_for="[$#] ?$")
    assert "junk" in (await terminal(input="ls\n", wait_for="junk")).screen
    with pytest.raises(Refused, match="Blocked"):
        await terminal(input="cat .env\n")
    await terminal(input="r")
    await terminal(input="m junk")
    assert "rm junk" in (await terminal(keys=["Enter"])).preview
    assert (work / "junk").exists()
    await terminal(keys=["Enter"], confirm=True)
    await terminal(input="echo o''k\n", wait_for="ok")
    assert not (work / "junk").exists()
    assert (await terminal(keys=["Up", "Enter"])).risk == "destructive"


async def test_input_sent_with_the_start_passes_the_gate_and_is_recorded(keep, work, state):
    _, terminal = await terminal_of(keep)
    await terminal("sh", input="touch made; echo o''k\n", wait_for="ok")
    result = await terminal("sh", input="rm made\n", close=True, confirm=True)
    assert ("not typed" in result.note, (work / "made").exists()) == (True, True)
    assert any("touch made" in event.get("command", "") for event in audit_events(state))


async def test_a_password_is_never_logged(keep, state):
    secret = made_up_secret()
    _, terminal = await terminal_of(keep)
    await terminal(f"{sys.executable} -c 'import getpass; print(len(getpass.getpass()))'", wait_for="Password")
    assert str(len(secret)) in (await terminal(input=secret, keys=["Enter"], wait_for=r"\d")).screen
    assert secret not in str(audit_events(state))


async def test_a_terminal_ends_with_its_session(keep):
    sleep = long_sleep()
    session, terminal = await terminal_of(keep)
    await terminal(f"echo up; {sleep}", wait_for="up")
    await keep.session_destroy(session)
    assert running(sleep) == []


async def test_an_agent_searches_the_scrollback_and_gets_no_screen_twice(tmp_path):
    async with connect(environment(tmp_path, {"ask": "never"})) as agent:
        terminal = partial(agent.call, "session_terminal", session_id=await agent.session())
        first = await terminal(command="seq -f 'line %g' 5000; read _; echo last", wait_for="line 5000")
        search = partial(agent.call, "output_read", output_id=first["output_id"])
        assert "line 17\n" not in first["screen"]
        assert (await search(grep="^line 17$"))["result"].split() == ["17:", "line", "17"]
        again = await terminal()
        assert (again["screen"], again["running"], "unchanged" in again["note"]) == ("", True, True)
        assert (await terminal(input=""))["screen"] == first["screen"]
        end = await terminal(keys=["Enter"], wait_for="never")
        assert (end["screen"].endswith("last"), end["output_id"]) == (True, first["output_id"])
        await terminal(close=True)
        assert (await search(grep="^last"))["result"].split() == ["5002:", "last"]


async def test_the_library_always_gets_the_screen(keep):
    _, terminal = await terminal_of(keep)
    first = await terminal("echo up; cat", wait_for="up")
    assert (first.output_id, (await terminal()).screen) == (None, "up")


async def test_replaced_bytes_are_noted(keep):
    session = (await keep.session_create("local")).session_id
    shown = await keep.session_terminal(session, r"printf 'a\377b'", wait_for="b")
    assert shown.screen == "a\ufffdb" and "not UTF-8" in shown.note
