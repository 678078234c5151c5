"""The log holds what the agent was shown, and how its work really ended."""

import pytest
from mcp.types import Implementation

from tests.support.agent import audit_events, eventually
from tests.support.person import Person


@pytest.fixture
def person(tmp_path):
    with Person(tmp_path) as person:
        yield person


def texts(person, *kinds):
    return "".join(event["text"] for event in audit_events(person.settings.state_dir) if event["event"] in kinds)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_each_call_names_its_client(person, mode):
    async with person.agent(client_info=Implementation(name="editor", version="2.1"), mode=mode) as agent:
        await agent.call("session_list")
    async with person.engine() as keep:
        await keep.session_list()
    assert person.run("run", "true").returncode == 0
    assert [call["client"] for call in person.events("call")] == ["editor 2.1", "library", *["command line"] * 2]


async def test_a_reply_is_logged_unless_its_output_is_there_whole(person):
    async with person.engine() as keep:
        session = (await keep.session_create("local", workspace=str(person.work))).session_id
        await keep.session_checkpoint(session, "first")
        (person.work / "new").write_text("a line\n")
        flood = await keep.session_exec(session, "seq 10000; echo FAILED test_x; seq 10000")
        replies = [
            flood,
            await keep.output_read(flood.output_id, offset=9000, limit=3),
            await keep.session_diff(session),
            await keep.session_checkpoints(session),
            await keep.server_job(),
        ]
        for command in ("echo plain", "true", r"printf 'a\377b'"):
            note = (await keep.session_exec(session, command)).note
    assert any(event.get("skipped") for event in person.events("output"))  # which lines, depends on timing
    assert "FAILED test_x" in flood.stdout
    assert [event["text"] for event in person.events("reply")][1:] == [reply.text() for reply in replies]
    assert note in texts(person, "remark")


async def test_a_line_is_logged_before_it_ends_but_never_half_a_secret(person):
    async with person.engine() as keep:
        keep.hide("open-sesame-42")
        await keep.execute_command("sh -c 'printf ..; sleep .4; printf .open-ses; sleep .4; echo ame-42'")
    assert texts(person, "open_line").startswith("..")
    assert "open-ses" not in texts(person, "open_line", "output")
    assert "  | ...[REDACTED" in person.run("log").stdout


async def test_a_terminals_program_is_logged_as_it_ends(person):
    async with person.engine() as keep:
        session = (await keep.session_create("local")).session_id
        await keep.session_terminal(
            session, "echo waits; until test -e go; do sleep .1; done; exit 9", wait_for="waits"
        )
        (person.work / "go").touch()
        await eventually(lambda: person.events("terminal_ended"))
        await keep.session_terminal(session)
        await keep.session_terminal(session, "cat")
    endings = [(event["status"], event.get("exit_code")) for event in person.events("terminal_ended")]
    assert endings == [("done", 9), ("stopped", None)]
    returns = [(event.get("exit_code"), event.get("left_running")) for event in person.events("finished")[1:]]
    assert returns == [(None, True), (9, None), (None, True)]


async def test_each_host_of_a_group_has_the_approval_and_names_the_whole(person):
    person.configure(hosts={"local": {"groups": ["all"]}})
    async with person.engine() as keep:
        for confirm in (False, True):
            await keep.server_run("rm missing", host="@all", confirm=confirm)
    *_, whole, part = person.events("call")
    assert part["parent"] == whole["call"]
    assert [event["call"] for event in person.events("approved")] == [whole["call"], part["call"]]
    assert [event["exit_code"] for event in person.events("finished")] == [1, 1]
