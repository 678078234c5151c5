import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from shellkeep.errors import ShellkeepError
from shellkeep.undo import Locked
from shellkeep.undo.checkpoints.store import Store
from tests.support.fixtures import required
from tests.support.services import Unavailable
from tests.undo.checkpoints.helpers import Unprivileged, disk_use, give_away, picture, sh, workspace, write

SERVER = """
import asyncio, sys
from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget
from tests.undo.checkpoints.helpers import workspace
base, path, operation = sys.argv[1:]
space = workspace(Machine(LocalTarget({"PATH": path}), data_folder=base + "/data"), base + "/work")
asyncio.run(getattr(space, operation)(None))
"""
OLD = {f"{folder}/{name}": "old" for folder in "abc" for name in "xy"}
NEW = dict.fromkeys([*OLD, "d/x"], "new")


def hook(base, tools, program, words, action):
    """A PATH on which `program` first runs `action`, once, when its arguments hold `words`."""
    real = shutil.which(program, path=tools)
    script = f'#!/bin/sh\ncase "$*" in *"{words}"*) if mkdir {base}/fired 2>/dev/null; then {action}; fi;; esac\n'
    write(base, {f"hooks/{program}": script + f'exec {real} "$@"\n'})
    (base / "hooks" / program).chmod(0o755)
    return f"{base}/hooks:{tools}"


def pause(base):
    return f"echo $$ >{base}/pid; until [ -e {base}/go ]; do sleep 0.02; done"


async def paused(base):
    async with asyncio.timeout(60):
        while not (base / "pid").exists() or not (base / "pid").read_text():
            await asyncio.sleep(0.01)
    return int((base / "pid").read_text())


@pytest.mark.parametrize("whole_machine", [False, True], ids=["server", "server and its scripts"])
@pytest.mark.parametrize(
    ("operation", "program", "words"),
    [
        ("checkpoint", "git", "hash-object"),
        ("checkpoint", "git", "fast-import"),
        ("restore", "git", "checkout-index"),
        ("restore", "mv", "/1/x"),
    ],
)
async def test_after_a_kill_the_next_server_carries_on(
    session, base, root, tools, operation, program, words, whole_machine
):
    write(root, OLD)
    old = picture(root)
    first = await session().checkpoint("old")
    write(root, NEW)
    new = picture(root)
    path = hook(base, tools, program, words, pause(base))
    command = [sys.executable, "-c", SERVER, str(base), path, operation]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3]) as server:
        try:
            group = os.getpgid(await paused(base))
            if whole_machine:
                server.send_signal(signal.SIGSTOP)
                os.killpg(group, signal.SIGKILL)
        finally:
            server.kill()
            (base / "go").touch()
    space = session()
    await space.checkpoint("after")
    assert {(root / name).read_text() for name in OLD} <= {"old", "new"}
    assert set(picture(root)) <= set(new)
    way_back = (await space.list())[1 if operation == "restore" else 0]
    await space.restore(first.id)
    assert picture(root) == old
    await space.restore(way_back.id)
    assert picture(root) == new


async def test_a_cancelled_checkpoint_leaves_the_session_working(new_machine, base, root, tools):
    write(root, OLD)
    before = picture(root)
    space = workspace(new_machine(PATH=hook(base, tools, "git", "hash-object", pause(base))), root)
    task = asyncio.create_task(space.checkpoint(None))
    await paused(base)
    task.cancel()
    await space.checkpoint(None)
    write(root, NEW)
    await space.restore()
    assert picture(root) == before


async def test_a_cancelled_restore_still_finishes(new_machine, base, root, tools):
    write(root, OLD)
    before = picture(root)
    space = workspace(new_machine(PATH=hook(base, tools, "mv", "/1/x", pause(base))), root)
    await space.checkpoint(None)
    write(root, NEW)
    task = asyncio.create_task(space.restore())
    await paused(base)
    task.cancel()
    await asyncio.wait([task])
    (base / "go").touch()
    await space.close()
    assert picture(root) == before


@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
async def test_a_stuck_holder_is_named_in_time_and_nothing_runs_later(new_machine, space, base, root, tools):
    write(root, OLD)
    await space.checkpoint(None)
    write(root, NEW)
    new = picture(root)
    stuck = workspace(new_machine(PATH=hook(base, tools, "git", "for-each-ref", pause(base))), root)
    holding = asyncio.create_task(stuck.list())
    await paused(base)
    for call in (space.checkpoint, space.list, space.diff, space.plan_restore, space.restore):
        with pytest.raises(Locked, match=rf"process \d+ of user .* for a list by Shellkeep server {os.getpid()}"):
            await call(patience=0)
    with pytest.raises(Locked, match="another call of this session, for a list"):
        await stuck.covers([str(root)], patience=0.1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(space.restore(), 0.3)
    (base / "go").touch()
    await holding
    await space.close()
    assert (picture(root), len(await space.list())) == (new, 1)


async def test_a_file_written_during_a_restore_is_not_lost(new_machine, base, root, tools):
    write(root, OLD)
    late_writes = f"echo late >{root}/a/x; echo late >{root}/b/x"
    space = workspace(new_machine(PATH=hook(base, tools, "git", "checkout-index", late_writes)), root)
    await space.checkpoint(None)
    write(root, NEW)
    (root / "b/x").unlink()
    restored = await space.restore()
    assert restored.reasons == dict.fromkeys(["a/x", "b/x"], "being written by a running process")
    assert [(root / name).read_text() for name in ("a/x", "b/x", "a/y")] == ["late\n", "late\n", "old"]
    assert [item.kind for item in await space.list()] == ["undo", "named"]


async def test_a_file_that_vanishes_during_a_checkpoint_is_no_error(new_machine, base, root, tools):
    write(root, OLD)
    space = workspace(new_machine(PATH=hook(base, tools, "git", "hash-object", f"rm {root}/b/x")), root)
    await space.checkpoint(None)
    assert (base / "fired").exists()
    assert (await space.diff()).files == []


@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
async def test_servers_at_once_each_get_their_checkpoints_and_restores_never_mix(session, root):
    spaces = [session(keep_automatic=1) for _ in range(4)]

    async def work(number, space):
        write(root, {f"{number}/file": os.urandom(1 << 20)})
        await space.checkpoint(None, automatic=True)
        return (await space.checkpoint(str(number))).id

    ids = await asyncio.gather(*map(work, range(4), spaces))
    assert {item.id for item in await spaces[0].list() if item.kind == "named"} == set(ids)
    states = {}
    for number, space in enumerate(spaces):
        sh(root, f"rm -r *; mkdir {number}; echo {number} >{number}/file")
        states[(await space.checkpoint(None)).id] = picture(root)
    await asyncio.gather(*(space.restore(checkpoint_id) for space, checkpoint_id in zip(spaces, states, strict=True)))
    assert picture(root) in states.values()


@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
async def test_jobs_that_contend_for_the_store_run_one_at_a_time_and_hear_nothing_of_it(new_machine, root):
    stores = [await Store.open(new_machine(), str(root)) for _ in range(8)]
    count = f"mkdir {root}/inside || exit; echo . >>{root}/count; rmdir {root}/inside"

    async def work(store):
        store.deadline = time.monotonic() + 240
        return [(await store.run("job", count)).stderr for _ in range(25)]

    assert {message for messages in await asyncio.gather(*map(work, stores)) for message in messages} == {b""}
    assert (root / "count").read_text() == ".\n" * 200


@pytest.mark.parametrize("tools", ["busybox"], indirect=True)
async def test_a_rivals_flag_that_cannot_be_waited_for_is_left_standing(new_machine, base, root):
    give_away(base)
    store = await Store.open(new_machine(Unprivileged), str(root))
    await store.run("job", ":")
    flag = Path(store.folder, "flags", "rival")
    os.mkfifo(flag, 0)
    with pytest.raises(Locked):
        await store.run("job", ":")
    assert flag.exists()


@pytest.mark.parametrize("tools", ["bash"], indirect=True)
async def test_a_shell_that_warns_as_it_starts_does_not_fail_a_checkpoint(new_machine, root):
    write(root, OLD)
    before = picture(root)
    space = workspace(new_machine(LC_ALL="xx_XX.UTF-8"), root)
    await space.checkpoint(None)
    write(root, NEW)
    await space.restore()
    assert picture(root) == before


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir(exist_ok=True)
    with required():
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], capture_output=True).returncode:
            raise Unavailable("mounting a small disk needs root")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, leaving):
    (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free - leaving))


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
async def test_a_full_disk_under_the_store_at_any_point_is_explained(space, base, root):
    with small_disk(base / "data"):
        write(root, OLD)
        old = picture(root)
        first = await space.checkpoint(None)
        write(root, NEW)
        new = picture(root)
        for pages in range(400):
            fill(base / "data", pages * 4096)
            try:
                restored = await space.restore(first.id)
                break
            except ShellkeepError as error:
                assert "disk is full" in str(error)
                assert picture(root) in (old, new)
            finally:
                (base / "data/filler").unlink()
        assert pages > 0
        assert picture(root) == old
        undos = [item.id for item in await space.list() if item.kind == "undo"]
        assert restored.undo_id == undos[0]
        await space.restore(undos[-1])
        assert picture(root) == new


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
async def test_a_checkpoint_that_does_not_fit_gives_its_space_back(space, base, root):
    with small_disk(base / "data"):
        write(root, {name: os.urandom(1 << 19) for name in OLD})
        with pytest.raises(ShellkeepError, match="disk is full"):
            await space.checkpoint(None)
        assert disk_use(base / "data") < 1 << 18


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
async def test_a_full_disk_under_the_workspace_stops_a_restore_before_it_changes_anything(session, root):
    with small_disk(root):
        space = session(ignores=["filler"])
        write(root, OLD | {"large": os.urandom(1 << 19)})
        old = picture(root)
        await space.checkpoint(None)
        write(root, NEW | {"large": ""})
        fill(root, 1 << 16)
        new = picture(root)
        with pytest.raises(ShellkeepError, match="disk is full"):
            await space.restore()
        assert picture(root) == new
        (root / "filler").unlink()
        await space.restore()
        assert picture(root) == old
