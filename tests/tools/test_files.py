import asyncio
import base64
import contextlib
import fcntl
import os
import signal

import pytest
from mcp import MCPError

from shellkeep import Refused, ShellkeepError
from tests.support.agent import confirmed, connect, engine, environment, eventually


async def test_write_edit_read_and_bring_back(place):
    where = {"path": f"{place.folder}/app.conf", "container": place.container}
    async with engine(place.config) as keep:
        await confirmed(keep.server_file_write, **where, content="port = 80\n")
        change = {"old_string": "80", "new_string": "81"}
        assert "+port = 81" in (await keep.server_file_edit(**where, **change)).preview
        edited = await keep.server_file_edit(**where, **change, confirm=True)
        assert "port = 81" in (await keep.server_file_read(**where)).result
        await confirmed(keep.server_file_write, **where, from_backup=edited.backup_id)
    assert place.sh("cat app.conf") == "port = 80\n"


async def test_a_file_that_changed_after_the_preview_is_not_written(keep, work):
    (work / "a").write_text("one\n")
    await keep.server_file_write("a", "mine\n")
    (work / "a").write_text("theirs\n")
    assert (await keep.server_file_write("a", "mine\n", confirm=True)).status == "needs_confirmation"
    assert (work / "a").read_text() == "theirs\n"


async def test_validate_is_part_of_the_risk_and_a_failure_brings_the_old_file_back(open_engine, work):
    keep = await open_engine(ask="destructive")
    (work / "a").write_text("good\n")
    risky = await keep.server_file_write("a", "new\n", validate="rm -f b")
    assert (risky.risk, "rm -f b" in risky.preview) == ("destructive", True)
    with pytest.raises(ShellkeepError, match="not good"):
        await keep.server_file_write("a", "bad\n", validate="grep -q good a || { echo not good; false; }")
    assert (work / "a").read_text() == "good\n"
    assert "+also good" in (await keep.server_file_write("a", "also good\n", validate="grep -q good a")).result


async def test_the_gate_covers_files(open_engine, work, state):
    (work / "inside").mkdir()
    keep = await open_engine(file_roots=[str(work / "inside"), str(state)], read_only=True)
    for path in ("inside/.env", "elsewhere", str(state / "job-key")):
        with pytest.raises(Refused):
            await keep.server_file_read(path)
    with pytest.raises(Refused, match="read-only"):
        await keep.server_file_write("inside/a", "x")


async def test_a_slow_check_goes_on_as_a_job(open_engine, work):
    keep = await open_engine(ask="never", reply_within=1)
    slow = await keep.server_file_write("a", "new\n", validate="until [ -e go ]; do sleep 0.05; done")
    assert slow.status == "running"
    (work / "go").touch()
    while (done := await keep.server_job(slow.job_id, "wait", offset=0)).status == "running":
        pass
    assert (done.exit_code, "+new" in done.result) == (0, True)


@pytest.mark.parametrize("content", ['it\'s \\n %s $(x) "é"\r\n\x1e\x1f\n\n', "\0\x01", "a\n" * 70_000, ""], ids=len)
async def test_a_write_is_exact_and_can_be_undone_whichever_way_it_travels(there, place, content):
    place.sh("echo 0 >a")
    where = {"path": f"{place.folder}/a", "host": place.host, "container": place.container}
    await there.server_file_write(content="old", **where)  # the first change installs the recorder
    done = await there.server_file_write(content=content, **where)
    assert base64.b64decode(place.sh("base64 <a")) == content.encode()
    await there.change_undo(done.change_id)
    assert place.sh("cat a") == "old"


async def test_a_small_write_that_has_begun_outlives_its_server_and_is_on_record(tmp_path):
    (file := tmp_path / "a").write_text("first")
    (staging := tmp_path / "staging").mkdir()
    env = environment(tmp_path, {"ask": "never"}, TMPDIR=str(staging))
    with contextlib.suppress(MCPError, ExceptionGroup), open(file) as held:
        async with connect(env) as agent:
            await agent.call("server_file_write", path=str(file), content="old")
            server = await agent.server_pid()
            fcntl.flock(held, fcntl.LOCK_EX)
            writing = asyncio.create_task(agent.call("server_file_write", path=str(file), content="new"))
            await eventually(lambda: list(staging.glob(".shellkeep.*/new")))
            os.kill(server, signal.SIGKILL)
            await asyncio.sleep(2)  # longer than a command gets
            await writing
    await eventually(lambda: not list(staging.iterdir()))
    assert file.read_text() == "new"
    async with connect(env) as agent:
        await agent.call("change_undo", change_id=(await agent.call("change_list"))["changes"][0]["id"])
    assert file.read_text() == "old"
