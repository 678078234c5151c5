import asyncio
import json
import os
import signal

import pytest
from mcp import types

from shellkeep import ConfirmationRequired, Refused, ShellkeepError
from tests.support.agent import eventually, made_up_secret

ASKS = "needs_confirmation"
COUNT = "echo x >> count"


def states(person):
    return [(event["state"], event.get("by")) for event in person.events("request")]


def runs(person):
    return (person.work / "count").read_text().count("x") if (person.work / "count").exists() else 0


async def test_a_request_is_listed_declined_and_the_no_holds_until_it_is_taken_back(person):
    async with person.agent() as agent:
        id = (await agent.call("server_run", command=COUNT))["request_id"]
        (listed,) = json.loads(person.run("approve", "--list", "--json").stdout)
        assert [listed[key] for key in ("id", "host", "command", "risk")] == [id, "local", COUNT, "change"]
        assert listed["age_secs"] >= 0
        assert person.run("decline", f" {id.upper()} ", "--reason", "not on a Friday").returncode == 0
        for more in [{}, {"confirm": True}, {"confirm": True}, {"background": True}]:
            error = await agent.error("server_run", command=COUNT, **more)
            assert ("not on a Friday" in error, "Do not retry" in error) == (True, True)
        assert (runs(person), person.desk.waiting()) == (0, [])
        assert "not on a Friday" in person.run("approve", id, typed="y\n").stdout
        assert (await agent.call("server_run", command=COUNT))["exit_code"] == 0
    assert states(person) == [("declined", "terminal"), ("approved", "terminal"), ("used", "terminal")]
    assert {event["request"] for name in ("previewed", "refused", "approved") for event in person.events(name)} == {id}
    assert all(event["who"] and "age_secs" in event for event in person.events("request"))


async def test_a_no_reaches_every_kind_of_tool(person):
    person.configure(ask="changes", hosts={"local": {"groups": ["all"]}})
    (person.work / "file").write_text("old")
    async with person.engine() as keep:
        session = (await keep.session_create("local")).session_id
        for call in [
            lambda: keep.execute_command("touch a"),
            lambda: keep.session_exec(session, "touch b"),
            lambda: keep.server_run("touch c", host="@all"),
            lambda: keep.server_file_write("d", "text"),
            lambda: keep.server_file_edit("file", "old", "new"),
            lambda: keep.session_terminal(session, command="touch e"),
        ]:
            try:
                id = (await call()).request_id
            except ConfirmationRequired as pending:
                id = pending.request_id
                assert id in pending.preview
            person.desk.decline(id, "use port 81")
            with pytest.raises(Refused, match="use port 81"):
                await call()
        assert (await keep.server_file_write("d", "other text")).status == ASKS
    assert os.listdir(person.work) == ["file"]


async def test_the_models_own_confirm_is_no_persons_yes(person):
    async with person.engine() as keep:
        id = (await keep.server_run(COUNT)).request_id
        await keep.server_run(COUNT, confirm=True)
        with pytest.raises(ShellkeepError, match="the agent's own confirm=true"):
            person.desk.approve(id)
    assert states(person) == [("used", "argument")]
    assert [(event["by"], event.get("who")) for event in person.events("approved")] == [("argument", None)]


async def test_with_a_follower_the_call_waits_and_needs_no_repeat(person):
    async with person.agent() as agent, person.following() as on_seeing:
        done, _ = await asyncio.gather(agent.call("server_run", command=COUNT), on_seeing("Approve?", "y\n"))
        assert (done["exit_code"], runs(person)) == (0, 1)
        error, _ = await asyncio.gather(
            agent.error("server_run", command=COUNT), on_seeing("Approve?", "n, once will do\n")
        )
        assert ("once will do" in error, runs(person)) == (True, 1)

        async def answer_elsewhere():
            await on_seeing("Approve?")
            person.desk.decline((await person.request()).id)
            await on_seeing("already declined")

        await asyncio.gather(agent.error("server_run", command="touch a"), answer_elsewhere())


async def test_the_wait_ends_with_reply_within_or_with_the_listener(person):
    person.configure(reply_within=0.3)
    with person.desk.listening():
        async with person.engine() as keep:
            assert (await keep.server_run(COUNT)).status == ASKS
            assert len(person.desk.waiting()) == 1
    person.configure(reply_within=3600)
    async with person.engine() as keep, asyncio.TaskGroup() as group:
        with person.desk.listening():
            call = group.create_task(keep.server_run(COUNT))
            await person.request()
        assert (await call).status == ASKS


async def test_two_answers_and_two_calls_at_once_run_it_once(person):
    async with person.engine() as keep, asyncio.TaskGroup() as group:
        with person.desk.listening():
            calls = [group.create_task(keep.server_run(COUNT)) for _ in range(2)]
            await eventually(lambda: len(person.events("previewed")) == 2)
            (ticket,) = person.desk.waiting()
            answers = [asyncio.to_thread(person.run, "approve", ticket.id, typed="y\n") for _ in range(2)]
            assert sorted(done.returncode for done in await asyncio.gather(*answers)) == [0, 1]
            await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    assert (sorted(call.result().status for call in calls), runs(person)) == (["done", ASKS], 1)


async def test_an_answer_is_bound_to_what_was_shown(person):
    (person.work / "junk").mkdir()
    async with person.engine() as keep:
        await keep.server_run("rm -r junk")
        shown = await person.request()
        (person.work / "junk" / "precious").touch()
        await keep.server_run("rm -r junk")
        with pytest.raises(ShellkeepError, match="changed since it was shown"):
            person.desk.approve(shown.id, shown.seal)


async def test_a_yes_that_is_not_used_yet_can_be_taken_back(person):
    async with person.engine() as keep:
        id = (await keep.server_run(COUNT)).request_id
        person.desk.approve(id)
        assert person.run("decline", id).returncode == 0
        with pytest.raises(Refused, match="declined"):
            await keep.server_run(COUNT)


async def test_an_answer_from_elsewhere_closes_an_open_dialog(person):
    async def never(question):
        person.desk.approve(question.ticket)
        await asyncio.Event().wait()

    async with person.engine(dialog=never) as keep:
        assert (await keep.server_run(COUNT)).exit_code == 0


@pytest.mark.parametrize("options", [{"mode": "legacy"}, {}])
async def test_a_dismissed_dialog_is_no_no_and_a_declined_one_is(person, options):
    answers = [
        types.ElicitResult(action="cancel"),
        types.ElicitResult(action="decline", content={"comment": "too risky"}),
    ]

    async def answer(context, params):
        return answers.pop(0)

    async with person.agent(elicitation_callback=answer, **options) as agent:
        id = (await agent.call("server_run", command=COUNT))["request_id"]
        assert [ticket.id for ticket in person.desk.waiting()] == [id]
        error = await agent.error("server_run", command=COUNT)
        assert ("too risky" in error, "Do not retry" in error) == (True, True)
    assert (states(person), runs(person)) == ([("declined", "dialog")], 0)


async def test_a_no_in_the_dialog_outranks_a_yes_given_while_it_was_open(person):
    async def answer(context, params):
        person.desk.approve((await person.request()).id)
        return types.ElicitResult(action="decline")

    async with person.agent(elicitation_callback=answer) as agent:
        assert "declined" in await agent.error("server_run", command=COUNT)
    assert runs(person) == 0


async def test_requests_expire_with_their_server_however_it_ends(person):
    async with person.engine() as keep:
        await keep.server_run(COUNT)
    assert states(person) == [("expired", None)]
    async with person.agent() as agent:
        id = (await agent.call("server_run", command=COUNT))["request_id"]
        os.kill(await agent.server_pid(), signal.SIGKILL)
        await eventually(lambda: not person.desk.waiting())
    with pytest.raises(ShellkeepError, match="expired"):
        person.desk.approve(id)


async def test_expiry_is_logged_though_nobody_looks(person, monkeypatch):
    monkeypatch.setattr("shellkeep.requests.tickets.VALID_SECS", 0.2)
    async with person.engine() as keep:
        await keep.server_run(COUNT)
        await eventually(lambda: states(person) == [("expired", None)])


async def test_the_list_is_masked_and_cannot_steer_the_terminal(person):
    secret = made_up_secret()
    async with person.engine() as keep:
        await keep.server_run(f"API_TOKEN={secret} ./deploy '\x1b[2K'\nrm a")
        listed = person.run("approve", "--list").stdout
    assert (secret in listed, "\x1b" in listed, len(listed.splitlines()), "rm a" in listed) == (False, False, 1, True)


@pytest.mark.parametrize("arguments", [("approve", "--follow"), ("grant", "local", "--for", "1m"), ("resume",)])
def test_what_widens_needs_a_persons_terminal(person, arguments):
    for done in (person.run(*arguments), person.run(*arguments, typed="", SHELLKEEP_TAG="abc.1")):
        assert (done.returncode, "person at a terminal" in done.stderr) == (1, True)


@pytest.mark.parametrize("id", ["00000000", "../x", "", "open"])
async def test_an_unknown_id_says_what_to_do(person, id):
    async with person.engine() as keep:
        await keep.server_run(COUNT)
        with pytest.raises(ShellkeepError, match="approve --list"):
            person.desk.decline(id)
