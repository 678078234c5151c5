import os
import re
import subprocess
import urllib.error
import urllib.request

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.agent import PROGRAM, Agent, connect, environment, made_up_secret


async def test_a_command_cannot_read_the_servers_password_from_its_process(tmp_path):
    secret = made_up_secret()
    env = environment(tmp_path, {"ask": "never", "hosts": {"local": {"sudo_password_env": "PW"}}}, PW=secret)
    async with connect(env, cwd=tmp_path) as agent:
        pid = await agent.server_pid()
        (tmp_path / "peek").write_text(f"cat /proc/{pid}/environ /proc/self/environ > found")
        await agent.call("server_run", command="sh peek")
        assert os.stat(f"/proc/{pid}/environ").st_uid == 0  # how the kernel shows a process that is not dumpable
    found = (tmp_path / "found").read_bytes()
    assert (b"HOME=" in found, secret.encode() in found) == (True, False)


@pytest.fixture
def http_server(tmp_path):
    token = made_up_secret()
    env = environment(tmp_path, {"watch": True, "http_allowed_hosts": ["keep.example"]}, SHELLKEEP_HTTP_TOKEN=token)
    command = [*PROGRAM, "serve", "--http", "--port", "0"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            page, url = (re.search(r"http://127\.0\.0\.1\S+", server.stderr.readline())[0] for _ in range(2))
            yield url, token, page
        finally:
            server.terminate()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_http_serves_tools_and_the_dialog_and_hides_its_token(http_server, mode):
    async def accept(context, params):
        return types.ElicitResult(action="accept", content={"comment": "only this once"})

    url, token, _ = http_server
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, elicitation_callback=accept) as client,
    ):
        result = await Agent(client).call("server_run", command="touch a; echo ${SHELLKEEP_HTTP_TOKEN-unset}")
    assert (result["result"], "only this once" in result["note"]) == ("unset\n", True)


def test_http_needs_the_token_and_a_known_host_and_origin(http_server):
    def status(**headers):
        request = urllib.request.Request(url, b"{}", {"Content-Type": "application/json"} | headers)
        with pytest.raises(urllib.error.HTTPError) as raised:
            urllib.request.urlopen(request)
        return raised.value.code

    url, token, page = http_server
    bearer = {"Authorization": f"Bearer {token}"}
    assert [status(), status(Authorization="Bearer wrong")] == [401, 401]
    assert [status(**bearer, Host="evil.example"), status(**bearer, Origin="http://evil.example")] == [421, 403]
    assert status(**bearer, Host="keep.example") in (400, 406)  # past the guards, it is merely no MCP request
    assert urllib.request.urlopen(page).status == 200


async def test_signals_that_the_server_was_started_to_ignore_still_reach_its_commands(tmp_path):
    program = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *PROGRAM]
    async with connect(environment(tmp_path, {"ask": "never"}), cwd=tmp_path, program=program) as agent:
        done = await agent.call(
            "session_exec", session_id=await agent.session(), command="sh -c 'kill -INT $$; exit 7'"
        )
    assert done["exit_code"] == 130
