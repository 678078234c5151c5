"""The tools as a model reads them, through a real client."""

import json
import subprocess
from pathlib import Path

import pytest
from mcp import MCPError, types

from shellkeep.library import TOOLS
from tests.support.agent import PROGRAM, connect, environment
from tests.support.fixtures import need, need_npm_packages

ARGUMENTS = {
    "execute_command": "command working_directory? timeout_ms? capture_output? confirm?",
    "session_create": "transport host? port? user? password? key_path? fingerprint? container? allow? deny? "
    "output_budget? workspace? auto_snapshot? paths? checkpoint_ignores? sandbox? allow_changes? confirm? "
    "shell? as_root? pod? namespace? context?",
    "session_exec": "session_id command timeout_secs? budget? background? confirm?",
    "session_list": "",
    "session_destroy": "session_id",
    "session_terminal": "session_id command? input? keys? wait_for? close? confirm?",
    "session_checkpoint": "session_id label?",
    "session_checkpoints": "session_id",
    "session_diff": "session_id checkpoint_id? path?",
    "session_restore": "session_id checkpoint_id? confirm?",
    "output_read": "output_id stream? grep? context? offset? limit?",
    "server_hosts": "host?",
    "server_run": "command host? as_root? timeout? background? budget? confirm? batch?",
    "server_job": "job_id? action? host? wait_for? wait_port? timeout? offset?",
    "server_file_read": "path host? container? as_root? offset? limit? confirm? session_id?",
    "server_file_write": "path content? from_backup? host? container? mode? encoding? make_dirs? backup? validate? "
    "as_root? confirm? session_id? batch? apply? verify? revert_after?",
    "server_file_edit": "path old_string? new_string? replace_all? host? container? backup? validate? as_root? "
    "confirm? session_id? batch? edits? apply? verify? revert_after?",
    "server_env": "path action? key? value? generate? host? container? as_root? confirm?",
    "server_copy": "path to_path host? container? to_host? to_container? as_root? confirm? batch?",
    "docker_exec": "container command host? shell? workdir? user? timeout? confirm?",
    "docker_cli": "args host? as_root? timeout? background? confirm? batch?",
    "change_list": "change_id? host? path? since? limit?",
    "change_undo": "change_id path? confirm?",
}


@pytest.fixture
async def agent(tmp_path):
    (tmp_path / "work").mkdir()
    async with connect(environment(tmp_path), cwd=tmp_path / "work") as agent:
        yield agent


def nodes(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from nodes(child)


async def test_names_schemas_and_descriptions(agent):
    tools = (await agent.client.list_tools()).tools
    found = {
        tool.name: " ".join(
            name + "?" * (name not in tool.input_schema.get("required", ())) for name in tool.input_schema["properties"]
        )
        for tool in tools
    }
    assert found == ARGUMENTS
    for tool in tools:
        for node in (*nodes(tool.input_schema), *nodes(tool.output_schema)):
            assert isinstance(node["type"], str)
            assert node.keys().isdisjoint({"$ref", "$defs", "anyOf", "oneOf", "allOf"})
        for node in nodes(tool.input_schema):
            assert all(child.get("description") for child in node.get("properties", {}).values()), tool.name
        assert tool.input_schema["additionalProperties"] is False
        assert "status" in tool.output_schema["properties"]
        assert tool.annotations.read_only_hint == ("Changes nothing" in tool.description or tool.name == "output_read")
        assert "Unknown argument bogus" in await agent.error(tool.name, bogus=1)
    assert sum(len(tool.description) + len(json.dumps(tool.input_schema)) for tool in tools) < 24_000
    assert "session_exec" in agent.client.instructions


def leaves(value):
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from leaves(child)
    else:
        yield value


async def test_the_text_is_complete_alone_and_no_field_is_null(agent, tmp_path):
    async def call(tool, **arguments):
        reply = await agent.client.call_tool(tool, arguments)
        (block,) = reply.content
        assert not reply.is_error, block.text
        for value in leaves({key: value for key, value in reply.structured_content.items() if key != "status"}):
            assert value is not None
            assert isinstance(value, bool) or value == "exited" or str(value).strip() in block.text, (tool, value)
        return reply.structured_content

    session = {"session_id": (await call("session_create", transport="local", workspace="."))["session_id"]}
    await call("execute_command", command="ls missing")
    await call("session_checkpoint", **session, label="start")
    cut = await call("session_exec", **session, command="seq 9000; echo b > a; echo warning >&2")
    await call("output_read", output_id=cut["output_id"], offset=70, limit=2)
    await call("session_terminal", **session, command="echo hi", wait_for="never")
    for tool in ("session_checkpoints", "session_diff", "session_restore"):
        await call(tool, **session)
    await call("session_restore", **session, confirm=True)
    for confirm in (False, True):
        await call("server_file_write", path="b", content="one\n", confirm=confirm)
    for confirm in (False, True):
        await call("server_file_edit", path="b", old_string="one", new_string="two", confirm=confirm)
        await call("server_env", path=".env", action="set", key="A", generate=True, confirm=confirm)
    await call("server_file_read", path="b")
    job = await call("server_run", command="echo hi", background=True)
    await call("server_job", job_id=job["job_id"], action="wait")
    for tool in ("server_job", "server_hosts", "session_list"):
        await call(tool)
    await call("session_destroy", **session)


async def test_a_real_build(agent, tmp_path):
    need("make", "make")
    need("cc", "gcc")
    (tmp_path / "work" / "hello.c").write_text('#include <stdio.h>\nint main() { puts("built") }\n')
    session = await agent.session()
    broken = await agent.call("session_exec", session_id=session, command="make hello")
    assert (broken["exit_code"], "hello.c:2:" in broken["stderr"]) == (2, True)
    command = "sed -i 's/) }/); }/' hello.c && make -s hello && ./hello"
    assert (await agent.call("session_exec", session_id=session, command=command))["stdout"] == "built\n"


async def test_nulls_and_json_strings_are_taken_as_meant(agent):
    budget = json.dumps({"keep": {"mode": "head", "n": 1}})
    result = await agent.call("server_run", command="seq 5", host=None, budget=budget)
    assert result["lines_kept"] == 1


async def test_bad_bytes_in_a_folder_name_do_not_hang_the_server(agent):
    command = """mkdir "$(printf 'a\\377')"; cd a*"""
    assert (await agent.call("session_exec", session_id=await agent.session(), command=command))["cwd"].endswith(
        "a\ufffd"
    )
    assert (await agent.call("session_list"))["sessions"]


async def test_progress_carries_the_latest_line(agent, tmp_path):
    async def on_progress(progress, total, message):
        if message == "step 2":
            (tmp_path / "work" / "seen").touch()

    command = "echo step 1; echo step 2; until [ -e seen ]; do sleep 0.05; done"
    arguments = {"session_id": await agent.session(), "command": command, "timeout_secs": 20}
    reply = await agent.client.call_tool("session_exec", arguments, progress_callback=on_progress)
    assert reply.structured_content["exit_code"] == 0


async def test_only_the_chosen_families_are_offered(tmp_path):
    async with connect(environment(tmp_path, {"tools": ["docker"]})) as agent:
        names = {tool.name for tool in (await agent.client.list_tools()).tools}
        assert names == {"docker_exec", "docker_cli", "output_read", "server_job", "change_list", "change_undo"}
        for unknown in ("execute_command", "no_such_tool"):
            with pytest.raises(MCPError, match="no tool") as raised:
                await agent.client.call_tool(unknown, {"command": "true"})
            assert raised.value.code == types.INVALID_PARAMS


def test_the_typescript_client_accepts_every_result(tmp_path):
    here = Path(__file__).parent / "typescript"
    need_npm_packages(here)
    (tmp_path / "work").mkdir()
    done = subprocess.run(
        ["node", here / "client.mjs", *PROGRAM],
        env=environment(tmp_path),
        cwd=tmp_path / "work",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"tools": len(TOOLS), "called": 19, "dialogs": 6, "file": "two\n"}
