import os
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.undo.checkpoints.diff import MAX_DIFF_BYTES
from tests.undo.checkpoints.helpers import disk_use, picture, sh, statuses, workspace, write


async def test_another_server_finds_the_checkpoints_newest_first(session):
    labels = [None, "", "-m 'é' \"$(x)\"\n\n#end\ndone\0", *map(str, range(8))]
    space = session()
    ids = [(await space.checkpoint(label)).id for label in labels]
    found = await session().list()
    assert [(item.id, item.label) for item in reversed(found)] == list(zip(ids, labels, strict=True))
    assert datetime.fromisoformat(found[0].created) <= datetime.now(UTC)


async def test_a_long_command_is_cut_to_a_label_and_a_long_name_is_refused(space):
    await space.checkpoint("\ud800" + "x" * 10**6, automatic=True)
    assert (await space.list())[0].label == "?" + "x" * 1999
    with pytest.raises(InvalidRequest, match="label"):
        await space.checkpoint("x" * 2001)


async def test_no_automatic_checkpoint_is_added_unless_something_changed(session, root):
    write(root, {".gitignore": "*.log", "file": "1"})
    space = session()
    first = await space.checkpoint("named")
    write(root, {"file": "1", "new.log": "1"})
    for asker in (space, session(), space):
        taken = await asker.checkpoint("same", automatic=True)
        assert (taken.id, taken.created) == (first.id, False)
    (root / "file").chmod(0o640)
    assert (await space.checkpoint("changed", automatic=True)).created


async def test_the_default_is_the_latest_that_no_restore_made(space, root):
    write(root, {"file": "1"})
    taken = await space.checkpoint("good")
    write(root, {"file": "2"})
    await space.restore()
    again = await space.restore()
    assert (again.restored_to, again.files_changed, (root / "file").read_text()) == (taken.id, 0, "1")
    assert [item.kind for item in await space.list()] == ["undo", "undo", "named"]


async def test_a_missing_checkpoint_is_explained(space):
    assert await space.list() == []
    with pytest.raises(InvalidRequest, match="no checkpoint yet"):
        await space.restore()
    await space.checkpoint(None)
    for name in ("HEAD", "--all", "", "1"):
        with pytest.raises(InvalidRequest, match="session_checkpoints"):
            await space.restore(name)


async def test_missing_git_is_explained(new_machine, base, root):
    (base / "few").mkdir()
    for name in ("sh", "mkdir", "find", "cat", "rm", "mkfifo", "env", "sleep", "id"):
        (base / "few" / name).symlink_to(shutil.which(name))
    with pytest.raises(ShellkeepError, match="need git"):
        await workspace(new_machine(PATH=str(base / "few")), root).checkpoint(None)


async def test_pruning_frees_the_disk_and_keeps_named_and_undo_checkpoints(session, root, base):
    space, other = session(keep_automatic=2), session()
    contents = [os.urandom(1 << 20) for _ in range(3)]
    write(root, {"file": contents[0]})
    named = await space.checkpoint("named")
    write(root, {"file": contents[1]})
    undo_id = (await space.restore()).undo_id
    write(root, {"elsewhere": contents[2]})
    await other.diff()
    (root / "elsewhere").rename(base / "elsewhere")
    for _ in range(14):
        write(root, {"file": os.urandom(1 << 20)})
        await space.checkpoint(None, automatic=True)
    assert [item.kind for item in await space.list()] == ["automatic", "automatic", "undo", "named"]
    assert disk_use(base / "data") < 8 << 20
    for checkpoint_id, content in ((named.id, contents[0]), (undo_id, contents[1])):
        await other.restore(checkpoint_id)
        assert (root / "file").read_bytes() == content


async def test_a_copy_that_another_server_pruned_is_made_again(session, root):
    space, pruner = session(), session(keep_automatic=1, paths=["churn"])
    await space.checkpoint(None)
    write(root, {"file": "only a diff has copied this"})
    for _ in range(3):
        await space.diff()
    for _ in range(5):
        write(root, {"churn": os.urandom(1 << 20)})
        await pruner.checkpoint(None, automatic=True)
    await space.checkpoint(None)
    (root / "file").unlink()
    await space.restore()
    assert (root / "file").read_text() == "only a diff has copied this"


async def test_a_diff_shows_changes_and_makes_none(space, root):
    write(root, {"edit": "a\nb\n", "gone/file": "x\n", "mode": "", "binary": b"\0a"})
    await space.checkpoint(None)
    sh(root, "rm -r gone; chmod 600 mode; mkdir empty")
    write(root, {"edit": "a\nend", "binary": b"\0b", os.fsdecode(b"new\n\xff"): b"\xff\n"})
    before = picture(root)
    found = await space.diff()
    assert statuses(found.files) == {
        **dict.fromkeys(["edit", "mode", "binary"], "modified"),
        "gone/file": "deleted",
        "empty/": "added",
        "new\n\ufffd": "added",
    }
    assert "--- a/edit\n+++ b/edit\n@@ -1,2 +1,2 @@\n a\n-b\n+end\n" in found.diff
    assert "new mode 100600\n" in found.diff
    assert "Binary files a/binary and b/binary differ" in found.diff
    assert '--- /dev/null\n+++ "b/new\\n\ufffd"\n@@ -0,0 +1 @@\n+\ufffd\n' in found.diff
    assert (await space.plan_restore()).changes == found.files
    assert (picture(root), len(await space.list())) == (before, 1)
    for path in ("gone", "./gone/", f"{root}/gone/file"):
        assert statuses((await space.diff(path=path)).files) == {"gone/file": "deleted"}
    with pytest.raises(InvalidRequest, match="inside the workspace"):
        await space.diff(path="/etc")


async def test_git_can_apply_a_diff(space, root):
    write(root, {"edit": "a\n", "gone": "diff --git a/00000 b/00000\n"})
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "rm gone; echo end >>edit; echo c >new")
    subprocess.run(["git", "apply", "--reverse"], input=(await space.diff()).diff, text=True, cwd=root, check=True)
    assert picture(root) == before


async def test_a_huge_diff_is_cut_and_says_so(space, root):
    await space.checkpoint(None)
    write(root, {str(number): f"{number:099}\n" * 10_000 for number in range(6)})
    found = await space.diff()
    assert len(found.files) == 6
    assert len(found.diff) < MAX_DIFF_BYTES + 1000
    assert found.diff.endswith("4\n[The diff is cut here. Ask for one path to see more.]\n")


async def test_a_label_stands_for_the_newest_checkpoint_that_was_given_it(space, root):
    for content, label, automatic in [
        ("1", "Good", False),
        ("2", "Good", False),
        ("3", "Good", True),
        ("4", "x", False),
    ]:
        write(root, {"file": content})
        await space.checkpoint(label, automatic=automatic)
    for typed in ("Good", " good "):
        write(root, {"file": "5"})
        await space.restore(typed)
        assert (root / "file").read_text() == "2"
