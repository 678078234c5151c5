import contextlib
import os
import socket
import sys

import pytest

from shellkeep import InvalidRequest, Refused, ShellkeepError
from tests.output.samples import private_key
from tests.support.agent import confirmed, long_sleep, made_up_secret, running


async def test_a_change_is_undone_and_the_undo_too(open_engine, work):
    keep = await open_engine()
    (work / "a").write_text("one\n")
    session = (await keep.session_create("local", workspace=str(work))).session_id
    await keep.session_exec(session, "ls")
    assert (await keep.session_checkpoints(session)).checkpoints == []
    await keep.session_exec(session, "echo two > a; touch b")

    later = await open_engine()
    session = (await later.session_create("local", workspace=str(work))).session_id
    assert [each.label for each in (await later.session_checkpoints(session)).checkpoints] == ["echo two > a; touch b"]
    diff = await later.session_diff(session)
    assert ([(file.path, file.status) for file in diff.files], "+two" in diff.diff) == (
        [("a", "modified"), ("b", "added")],
        True,
    )
    preview = (await later.session_restore(session)).preview
    assert all(text in preview for text in ("delete b", "echo two > a", "seconds ago"))
    restored = await later.session_restore(session, confirm=True)
    assert (restored.files_changed, (work / "a").read_text(), (work / "b").exists()) == (2, "one\n", False)
    await confirmed(later.session_restore, session, restored.undo_id)
    assert (work / "a").read_text() == "two\n"


async def test_previews_say_what_a_checkpoint_covers(keep, work):
    (work / ".gitignore").write_text("*.log\n")
    (work / "a.log").touch()
    (work / "a.txt").touch()
    session = (await keep.session_create("local", workspace=str(work))).session_id
    assert "checkpoints leave it out" in (await keep.session_exec(session, "rm a.log")).preview
    assert (await keep.session_exec(session, "rm a.txt")).undo == "full"


@pytest.mark.parametrize("changed_line", [9, -1])
async def test_a_diff_shows_no_line_of_an_embedded_key(keep, work, changed_line):
    block, *_ = private_key()
    lines = ["key: |", *(f"    {line}" for line in block.splitlines()), "replicas: 1"]
    (work / "values.yaml").write_text("\n".join(lines) + "\n")
    session = (await keep.session_create("local", workspace=str(work))).session_id
    await keep.session_checkpoint(session)
    (work / "values.yaml").write_text("\n".join(line for line in lines if line != lines[changed_line]) + "\n")
    shown = (await keep.session_diff(session)).diff + (await keep.server_run("tail -n 5 values.yaml")).result
    assert [line for line in lines[2:-2] if line.strip() in shown] == []


async def test_wait_port_looks_inside_the_sandbox(keep, work, bubblewrap):
    session = (await keep.session_create("local", workspace=str(work), sandbox=True)).session_id
    with socket.create_server(("127.0.0.1", 0)) as outside:
        port, python = outside.getsockname()[1], os.path.realpath(sys.executable)  # a venv may lie under /tmp
        command = f"echo up; until [ -e go ]; do sleep 0.05; done; {python} -m http.server -b 127.0.0.1 {port}"
        job = (await keep.session_exec(session, command, background=True)).job_id
        await keep.server_job(job, wait_for="up")
        before = await keep.server_job(job, wait_port=port, timeout=0.3)
    (work / "go").touch()
    after = await keep.server_job(job, wait_port=port)
    await keep.server_job(job, "stop")
    assert (before.reason, after.reason) == ("timeout", "port")


async def test_without_a_workspace_the_error_says_so(keep):
    with pytest.raises(InvalidRequest, match="workspace"):
        await keep.session_checkpoint((await keep.session_create("local")).session_id)


@pytest.mark.parametrize("place", ["docker"], indirect=True)
async def test_without_git_the_error_and_each_change_say_so(place, there):
    session = (await there.session_create(**place.session_arguments, workspace=place.folder)).session_id
    with pytest.raises(ShellkeepError, match="git"):
        await there.session_checkpoint(session)
    result = await there.session_exec(session, "touch a")
    assert (result.exit_code, "No checkpoint" in result.note) == (0, True)


@pytest.mark.parametrize("place", ["local", "ssh"], indirect=True)
async def test_a_sandbox_holds_commands_jobs_and_terminals(place, there, client_home, bubblewrap):
    session = (await there.session_create(**place.session_arguments, workspace=place.folder, sandbox=True)).session_id
    escape = f"touch {client_home}/out; echo tried; touch"
    await there.session_exec(session, f"{escape} command")
    job = await there.session_exec(session, f"{escape} job", background=True)
    await there.server_job(job.job_id, "wait")
    await there.session_terminal(session, f"{escape} terminal", wait_for="never")
    assert (place.sh("ls").split(), (client_home / "out").exists()) == (["command", "job", "terminal"], False)

    earlier, sleep = long_sleep(), long_sleep()
    await there.session_exec(session, f"({earlier}; true) &")
    assert (await there.session_exec(session, f"K=1; {sleep}", timeout_secs=1)).timed_out
    assert (running(sleep), len(running(earlier))) == ([], 1)
    assert (await there.session_exec(session, "echo $K")).stdout == "1\n"
    await there.session_restore(session, (await there.session_checkpoints(session)).checkpoints[-1].id)
    assert place.sh("ls") == ""
    await there.session_destroy(session)
    assert running(earlier) == []


async def test_a_forced_sandbox_holds_for_every_tool(open_engine, work, client_home, bubblewrap):
    keep = await open_engine(sandbox=True, ask="never")
    (work / ".env").write_text(f"NAME={(secret := made_up_secret())}\n")
    outside = client_home / "out"
    session = (await keep.session_create("local", sandbox=False)).session_id
    await keep.session_exec(session, f"touch {outside} a")
    await keep.execute_command(f"touch {outside} b")
    await keep.server_run(f"touch {outside} c")
    await keep.server_file_write("d", "x")
    with contextlib.suppress(ShellkeepError):
        await keep.server_file_write(str(outside), "x")
    assert (outside.exists(), sorted(path.name for path in work.glob("?"))) == (False, ["a", "b", "c", "d"])
    (work / "peek").write_text("rev .env | rev")
    assert secret not in (await keep.server_run("sh peek")).result
    for refused in (keep.docker_cli("ps"), keep.docker_exec("db", "true"), keep.server_run("true", as_root=True)):
        with pytest.raises(Refused, match="sandbox"):
            await refused


async def test_after_the_tests_ran_a_diff_and_a_restore_show_the_way_to_the_last_change(keep, work):
    (work / "a").write_text("good\n")
    session = (await keep.session_create("local", workspace=str(work), paths=["a", "b"])).session_id
    broke = (await keep.session_exec(session, "echo bad > a")).checkpoint_id
    await keep.session_exec(session, "sh -c 'touch outside'")
    way = f'(taken before `echo bad > a`): pass checkpoint_id="{broke}"'
    assert way in (await keep.session_diff(session)).note
    assert way in (await keep.session_restore(session)).preview
    await keep.session_exec(session, "touch b")
    assert way in (await keep.session_diff(session, path="a")).note
