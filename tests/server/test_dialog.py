import asyncio

import mcp.client.session
import pytest
from mcp import types
from mcp.types.version import KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from tests.support.agent import connect, environment


@pytest.fixture(params=KNOWN_PROTOCOL_VERSIONS)
def revision(request, monkeypatch):
    """The options that make the client speak it."""
    if request.param in MODERN_PROTOCOL_VERSIONS:
        return request.param, {"mode": request.param}
    monkeypatch.setattr(mcp.client.session, "LATEST_HANDSHAKE_VERSION", request.param)
    return request.param, {"mode": "legacy"}


async def test_the_dialog_on_every_revision(tmp_path, revision):
    answers, messages = ["decline", "cancel", "accept", "decline"], []

    async def answer(context, params):
        messages.append(params.message)
        assert (len(params.requested_schema["properties"]), "required" in params.requested_schema) == (1, False)
        action = answers.pop(0)
        return types.ElicitResult(action=action, content={} if action == "accept" else None)

    version, options = revision
    async with connect(environment(tmp_path), cwd=tmp_path, elicitation_callback=answer, **options) as agent:
        assert agent.client.protocol_version == version
        assert "hi" in (await agent.client.call_tool("server_run", {"command": "echo hi"})).content[0].text
        replies = [
            await agent.client.call_tool("server_run", {"command": "echo x >> count", "confirm": True})
            for _ in range(4)
        ]
    waited = ["nothing ran" in reply.content[0].text for reply in replies]
    if version < "2025-06-18":  # no dialogs yet, so the two-step flow
        assert (waited, messages) == ([True, False, True, False], [])
    else:
        assert (waited, (tmp_path / "count").read_text()) == ([True, True, False, True], "x\n")
        assert ["echo x >> count" in message for message in messages] == [True] * 4


async def test_a_replayed_answer_does_not_run_the_command_again(tmp_path):
    async def unused(context, params):
        raise AssertionError

    async with connect(environment(tmp_path), cwd=tmp_path, elicitation_callback=unused) as agent:

        def send(command, **more):
            return agent.client.session.call_tool("server_run", {"command": command}, allow_input_required=True, **more)

        question = await send("echo x >> count")
        (key,) = question.input_requests
        yes = {"request_state": question.request_state, "input_responses": {key: types.ElicitResult(action="accept")}}
        replies = [await send(command, **yes) for command in ("echo y >> count", "echo x >> count", "echo x >> count")]
    assert [isinstance(reply, types.InputRequiredResult) for reply in replies] == [True, False, True]
    assert (tmp_path / "count").read_text() == "x\n"


async def test_an_unanswered_dialog_runs_nothing_and_blames_nobody(tmp_path):
    async def never(context, params):
        await asyncio.sleep(3600)

    env = environment(tmp_path, {"dialog_timeout_secs": 0.3})
    async with connect(env, cwd=tmp_path, elicitation_callback=never, mode="legacy") as agent:
        result = await agent.call("server_run", command="touch a")
    assert (result["status"], (tmp_path / "a").exists()) == ("needs_confirmation", False)
    assert ("shellkeep approve" in result["preview"], "refused" in result["preview"]) == (True, False)


async def test_confirm_by_argument_passes_over_a_broken_dialog(tmp_path):
    async def declines_unseen(context, params):
        return types.ElicitResult(action="decline")

    env = environment(tmp_path, {"confirm_by": "argument"})
    async with connect(env, cwd=tmp_path, elicitation_callback=declines_unseen) as agent:
        await agent.call("server_run", command="touch a")
        assert (await agent.call("server_run", command="touch a", confirm=True))["exit_code"] == 0
