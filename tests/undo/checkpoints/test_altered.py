import os
import time

import pytest

from shellkeep.errors import ShellkeepError
from shellkeep.undo.checkpoints import Kept, PathKind
from shellkeep.undo.checkpoints.store import Store
from tests.support.agent import eventually
from tests.undo.checkpoints.helpers import sh, statuses, write


@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
async def test_what_a_call_changed_is_told_with_both_sides(space, root, base):
    write(root, {".gitignore": "*.log", "edit": "old\n", "gone/file": "x", "mode": "", "same": "s", "a.log": ""})
    taken = await space.checkpoint("call", automatic=True)
    sh(root, "echo new >edit; rm -r gone a.log; chmod 700 mode; ln -s edit link; printf s >same")
    altered = await space.altered(taken.id, keep_as="one")
    assert statuses(altered.files) == {"edit": "modified", "gone/file": "deleted", "link": "added", "mode": "modified"}
    assert altered.skipped == ["a.log"]
    steps = {step.path: step for step in altered.steps}
    assert (steps["./gone"].then.kind, steps["./mode"].now.mode) == (PathKind.FOLDER, 0o700)
    blobs = [steps["./edit"].then.blob, steps["./edit"].now.blob, steps["./link"].now.blob, steps["./mode"].now.blob]
    contents = [b"old\n", b"new\n", b"edit", b""]
    assert await space.kept.read(blobs) == contents
    await space.kept.export(blobs, f"{base}/out")
    assert [(base / "out" / blob).read_bytes() for blob in blobs] == contents
    assert "-old\n+new\n" in await space.kept.diff(altered.steps)


async def test_a_changes_contents_outlast_its_checkpoint_until_released(session, new_machine, root):
    space, kept = session(keep_automatic=1), Kept(new_machine(), str(root))

    async def prune():
        for _ in range(6):
            write(root, {"file": os.urandom(1 << 20)})
            await space.checkpoint(None, automatic=True)

    write(root, {"file": "old"})
    taken = await space.checkpoint(None, automatic=True)
    write(root, {"file": "new"})
    [(_, then, now)] = (await session().altered(taken.id, keep_as="one")).steps
    await prune()
    assert await kept.read([then.blob, now.blob]) == [b"old", b"new"]
    await kept.release(["one"])
    await prune()
    for blob in (then.blob, now.blob):
        with pytest.raises(ShellkeepError, match="missing"):
            await kept.read([blob])


@pytest.mark.parametrize("expected", [[], ["one"], ["one", "two"]])
async def test_one_job_after_the_scan_copies_and_keeps_all_contents(space, root, base, monkeypatch, expected):
    run, jobs = Store.run, []
    monkeypatch.setattr(
        Store, "run", lambda self, file, *rest, **how: jobs.append(file) or run(self, file, *rest, **how)
    )
    write(root, {"one": "1", "two": "2", "folder/gone": "3"})
    await eventually(lambda: time.time() - root.stat().st_ctime > 0.3)  # a fresh file is copied anyway
    taken = await space.checkpoint(None, automatic=True)
    sh(root, "printf 4 >one; printf 5 >two; rm -r folder")
    jobs.clear()
    space.expect(f"{root}/{name}" for name in expected)
    await space.altered(taken.id, keep_as="change")
    assert jobs == ["scan", "saved"]
    kept = "git --git-dir=$(echo data/checkpoints/v1/*) archive refs/changes/change | tar -xO"
    assert sorted(sh(base, kept)) == list("12345")
