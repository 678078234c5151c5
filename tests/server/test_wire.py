"""The server on a bare pipe, with what no client library would send."""

import asyncio
import json

import pytest

from tests.support.agent import PROGRAM, environment, eventually

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "pipe", "version": "1"}}


def request(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


@pytest.fixture
async def server(tmp_path):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 1 << 16}
    process = await asyncio.create_subprocess_exec(
        *PROGRAM, env=environment(tmp_path, {"ask": "never"}), cwd=tmp_path, **pipes
    )
    send(process, request(0, "initialize", **HELLO), '{"jsonrpc": "2.0", "method": "notifications/initialized"}')
    await process.stdout.readline()
    yield process
    process.stdin.close()
    await process.communicate()


def send(process, *lines):
    process.stdin.write("".join(line + "\r\n" for line in lines).encode())


async def test_each_bad_request_is_answered_and_other_bad_lines_are_passed_over(server):
    send(server, "", "not JSON", "[]", '{"jsonrpc": "2.0", "method": "no/such"}')
    send(server, request(1, "ping", text="\ud800"), request(1.5, "ping"), '{"id": "two", "method": 7}')
    send(server, request(3, "ping")[:-2] + '"deep": ' + "[" * 100_000 + "]" * 100_000 + "}}", request(4, "ping"))
    replies = [json.loads(await server.stdout.readline()) for _ in range(5)]
    errors = [(reply["id"], reply["error"]["code"]) for reply in replies[:4]]
    assert errors == [(1, -32700), (None, -32600), ("two", -32600), (None, -32700)]
    assert replies[4] == {"jsonrpc": "2.0", "id": 4, "result": {}}


def fill_the_pipe(server, tmp_path):
    send(server, *(request(number, "tools/list") for number in range(1, 31)))
    send(server, request(99, "tools/call", name="server_run", arguments={"command": "touch read"}))
    return eventually((tmp_path / "read").exists)


async def test_a_cancel_leaves_no_half_of_a_reply(server, tmp_path):
    await fill_the_pipe(server, tmp_path)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
    send(server, *(json.dumps(cancel | {"params": {"requestId": number}}) for number in range(1, 31)))
    answered = []
    while 99 not in answered:
        answered.append(json.loads(await server.stdout.readline())["id"])
    assert len(set(answered)) == len(answered) > 1


async def test_a_signal_ends_it_though_its_client_reads_nothing(server, tmp_path):
    await fill_the_pipe(server, tmp_path)
    server.terminate()
    await eventually(lambda: server.returncode == 0)
