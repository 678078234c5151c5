"""With the `workspace` setting no call needs a session's id, and file tools follow a session."""

import asyncio
import json
import os

import pytest

from shellkeep import InvalidRequest, Refused
from tests.support.agent import confirmed, connect, environment


async def test_the_first_calls_share_one_session_in_the_workspace(open_engine, work):
    (work / "sub").mkdir()
    keep = await open_engine(workspace=".")
    await asyncio.gather(keep.session_exec(command="cd sub"), keep.session_exec(command="export A=kept"))
    assert (await keep.session_exec(command="echo $A $PWD")).stdout == f"kept {work}/sub\n"
    await confirmed(keep.server_file_write, "note", "one\n")
    assert (work / "sub" / "note").read_text() == "one\n"
    assert [each.workspace for each in (await keep.session_list()).sessions] == [str(work)]


@pytest.mark.parametrize(("path", "asks"), [("a.py", False), ("../a.py", True), (".git/hooks/pre-commit", True)])
async def test_with_trust_a_write_asks_only_beyond_the_projects_files(open_engine, path, asks):
    keep = await open_engine(workspace=".", trust_undo=True)
    assert ((await keep.server_file_write(path, "x", make_dirs=True)).status == "needs_confirmation") == asks


async def test_a_copy_and_an_env_file_follow_the_session_too(open_engine, work):
    (work / "project/sub").mkdir(parents=True)
    keep = await open_engine(workspace="project", ask="never")
    await keep.session_exec(command="cd sub")
    await keep.server_file_write("rel.txt", "one")
    await keep.server_copy("rel.txt", "copy.txt")
    await keep.server_copy("rel.txt", "named.txt", to_host="local")
    await keep.server_env(".env", "set", "A", "1")
    assert {each.name for each in (work / "project/sub").iterdir()} == {"rel.txt", "copy.txt", ".env"}
    assert (work / "named.txt").read_text() == "one"
    (work / "other").mkdir()
    with pytest.raises(Refused, match="replace all"):
        await keep.server_copy(f"{work}/other", "..")
    with pytest.raises(InvalidRequest, match="lies in it"):
        await keep.server_copy(".", "project/sub/in", to_host="local")


async def test_a_session_that_ended_is_replaced_and_the_reply_says_so(open_engine, work):
    keep = await open_engine(workspace=str(work))
    await keep.session_exec(command="cd /")
    assert (await keep.session_destroy()).destroyed
    again = await keep.session_exec(command="pwd")
    assert (again.stdout, "This is a new one" in again.note) == (f"{work}\n", True)


@pytest.mark.parametrize(
    ("config", "advice"), [({}, "session_create"), ({"workspace": "/"}, "no project"), ({"workspace": "gone"}, "gone")]
)
async def test_with_no_usable_workspace_the_error_says_why(open_engine, config, advice):
    with pytest.raises(InvalidRequest, match=advice):
        await (await open_engine(**config)).session_exec(command="pwd")


async def test_file_tools_follow_a_sessions_target_and_folder(there, place):
    session = (await there.session_create(**place.session_arguments)).session_id
    await there.session_exec(session, f"mkdir {place.folder}/sub; cd {place.folder}/sub")
    await there.server_file_write("f", "one\n", session_id=session)
    await there.server_file_edit("f", "one", "two", session_id=session)
    assert place.sh("cat sub/f") == "two\n"
    assert (await there.server_file_read("f", session_id=session)).result == "1\ttwo"
    with pytest.raises(InvalidRequest, match="not both"):
        await there.server_file_read("f", host="local", session_id=session)


@pytest.mark.parametrize("allow_changes", [False, True])
async def test_an_edit_in_a_session_asks_when_sed_would(open_engine, work, allow_changes):
    (work / "f").write_text("one\n")
    keep = await open_engine(hosts={"local": {}})
    opened = await confirmed(keep.session_create, "local", allow_changes=True) if allow_changes else None
    session = (opened or await keep.session_create("local")).session_id
    edit = await keep.server_file_edit("f", "one", "two", session_id=session)
    sed = await keep.session_exec(session, "sed -i s/two/three/ f")
    assert edit.status == sed.status == ("done" if allow_changes else "needs_confirmation")


async def test_the_coding_tools_are_few_and_small_and_need_no_session(tmp_path, work):
    async with connect(environment(tmp_path, {"tools": ["code"]}), cwd=work) as agent:
        tools = (await agent.client.list_tools()).tools
        assert (await agent.call("session_exec", command="pwd"))["stdout"] == f"{work}\n"
        assert "session_create" not in agent.client.instructions
    assert len(tools) <= 8
    assert sum(len(tool.description) + len(json.dumps(tool.input_schema)) for tool in tools) < 9000
    assert not any("session_id" in tool.input_schema.get("required", ()) for tool in tools)


async def test_a_write_in_a_session_asks_where_a_redirection_would_or_with_no_backup(open_engine, work, tmp_path):
    keep = await open_engine(environ={"PATH": os.environ["PATH"], "HOME": str(tmp_path)})
    for path in (tmp_path / ".bashrc", work / "f"):
        path.write_text("old\n")
    session = (await keep.session_create("local")).session_id
    writes = [("~/.bashrc", True), ("f", False), ("f", True)]
    told = [await keep.server_file_write(path, "new\n", backup=kept, session_id=session) for path, kept in writes]
    assert [each.status for each in told] == ["needs_confirmation", "needs_confirmation", "done"]
