import contextlib
import os
import random
import shutil
import socket

import pytest

from shellkeep.errors import InvalidRequest, ShellkeepError
from tests.undo.checkpoints.helpers import picture, sh, statuses, workspace, write

BIG = b"x" * ((1 << 20) + 1)


async def test_what_has_no_copy_is_left_alone_and_named(session, root, monkeypatch):
    space = session(ignores=["cache/", "*.tmp", "!keep.tmp"])
    spared = {"a.log": "1", "cache/a": "1", "b.tmp": "1", ".env": "1", "big": BIG}
    write(root, spared | {".gitignore": "*.log\n!*.tmp", "keep.tmp": "1"})
    os.mkfifo(root / "fifo")
    monkeypatch.chdir(root)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    skipped = ["big", ".env", "fifo", "socket", "a.log", "b.tmp", "cache"]
    assert (await space.checkpoint(None)).skipped == skipped
    write(root, dict.fromkeys([*spared, "new.log"], "2") | {"big": BIG + b"2", "new-big": BIG})
    expected = picture(root)
    write(root, {"keep.tmp": "2"})
    restored = await space.restore()
    assert picture(root) == expected
    assert (restored.files_changed, set(restored.skipped)) == (1, {*skipped, "new.log", "new-big"})


async def test_credentials_never_reach_the_store(space, root, base):
    write(root, {".env": "hidden", "keys/id_rsa": "hidden", "venv/.env/lib": "a folder of that name is fine"})
    (root / "link").symlink_to(".env")
    await space.checkpoint(None)
    stored = sh(base, "git --git-dir=$(echo data/checkpoints/v1/*) cat-file --batch-all-objects --batch | tr -cd ' -~'")
    assert "hidden" not in stored
    assert "that name is fine" in stored


async def test_what_was_not_copied_then_is_not_deleted_now(space, root):
    write(root, {".gitignore": "*.log\nbuild/", "a.log": "1", "build/out": "1", "big": BIG})
    await space.checkpoint(None)
    write(root, {".gitignore": "", "big": "small now", "later.log": "1"})
    restored = await space.restore()
    assert sorted(picture(root)) == [".", ".gitignore", "a.log", "big", "build", "build/out", "later.log"]
    assert restored.reasons["big"] == "over the size limit when the checkpoint was taken"
    assert restored.files_changed == 1


async def test_what_outgrew_the_limit_is_not_overwritten(space, root):
    write(root, {"data": "small"})
    await space.checkpoint(None)
    write(root, {"data": BIG})
    assert (await space.diff()).skipped == ["data"]
    assert (await space.restore()).reasons == {"data": "now over the size limit, so it has no copy"}
    assert (root / "data").read_bytes() == BIG


async def test_a_new_gitignore_cannot_hide_damage(space, root):
    write(root, {"src/a": "old", "src/b": "old"})
    await space.checkpoint(None)
    expected = picture(root)
    write(root, {".gitignore": "src/", "src/a": "new", "src/precious": "never copied"})
    (root / "src/b").unlink()
    restored = await space.restore()
    assert picture(root) == expected | {"src/precious": picture(root)["src/precious"]}
    await space.restore(restored.undo_id)
    assert (root / "src/a").read_text() == "new"


async def test_a_changed_gitignore_applies_to_the_next_checkpoint(space, root):
    write(root, {"a/b/file": "1", "c/d/file": "1", ".gitignore": "d"})
    assert (await space.checkpoint(None)).skipped == ["c/d"]
    write(root, {".gitignore": "b"})
    assert (await space.checkpoint(None)).skipped == ["a/b"]
    sh(root, "rm -r .gitignore c")
    assert (await space.checkpoint(None)).skipped == []
    sh(root, "rm -r a")
    await space.restore()
    assert (root / "a/b/file").exists()


async def test_a_gitignore_that_is_a_fifo_does_not_hang(space, root):
    os.mkfifo(root / ".gitignore")
    assert (await space.checkpoint(None)).skipped == [".gitignore"]


async def test_a_folder_stays_while_it_holds_something_with_no_copy(space, root):
    write(root, {".gitignore": "*.log", "swapped": "a file"})
    await space.checkpoint(None)
    sh(root, "rm swapped; git init -q clone")
    write(root, {"new/deep/a.log": "1", "new/deep/a": "1", "swapped/b.log": "1", "clone/a": "1"})
    restored = await space.restore()
    assert restored.files_changed == 2
    assert {"new", "swapped", "clone"} < set(restored.skipped)
    assert all((root / name).exists() for name in ("new/deep/a.log", "swapped/b.log", "clone/.git/HEAD"))


async def test_a_deleted_repository_is_said_not_to_come_back(space, root):
    sh(root, "git init -q")
    await space.checkpoint(None)
    sh(root, "rm -rf .git")
    assert (await space.restore()).skipped == [".git"]


async def test_sessions_with_different_paths_touch_only_what_both_cover(session, root):
    narrow, wide = session(paths=["a/b/", "./single"]), session()
    names = ["a/b/file", "a/file", "single", "c/file"]
    write(root, dict.fromkeys(names, "1"))
    from_narrow, from_wide = await narrow.checkpoint(None), await wide.checkpoint(None)
    for restorer, taken in ((wide, from_narrow), (narrow, from_wide)):
        sh(root, "rm -rf c")
        write(root, dict.fromkeys([*names[:3], "new/file"], "2"))
        await restorer.restore(taken.id)
        assert [(root / name).read_text() for name in [*names[:3], "new/file"]] == ["1", "2", "1", "2"]
        assert not (root / "c").exists()


@pytest.mark.parametrize("path", ["/etc", "..", "a/../../b", "", "a\0b", "\ud800"])
async def test_a_path_outside_the_workspace_is_refused(session, path):
    with pytest.raises(InvalidRequest, match="paths"):
        session(paths=[path])


async def test_a_store_inside_the_workspace_is_never_copied(new_machine, root):
    space = workspace(new_machine(data=root / "state/data"), root)
    first = await space.checkpoint(None, automatic=True)
    assert not (await space.checkpoint(None, automatic=True)).created
    write(root, {"new": "1"})
    assert statuses((await space.plan_restore()).changes) == {"new": "added"}
    assert (await space.restore()).restored_to == first.id
    assert len(await space.list()) == 2


async def test_a_workspace_replaced_by_a_link_is_refused(space, root, base):
    write(base, {"work/file": "ours", "other/file": "theirs"})
    await space.checkpoint(None)
    sh(base, "rm -r work; ln -s other work")
    with pytest.raises(ShellkeepError, match="symbolic link"):
        await space.restore()
    assert (base / "other/file").read_text() == "theirs"


async def test_a_long_list_of_skipped_paths_is_cut(space, root):
    write(root, {f"{number}.o": "" for number in range(150)} | {".gitignore": "*.o", "z": BIG})
    skipped = (await space.checkpoint(None)).skipped
    assert (len(skipped), skipped[0], skipped[-1]) == (101, "z", "... and 51 more")


async def test_previews_learn_which_paths_would_not_come_back(space, root, base):
    write(root, {".gitignore": "*.log\nout/", "src/a": "", "mixed/a": "", "mixed/deep/a.log": "", "big": BIG})
    (root / "link").symlink_to(base)
    covered = [f"{root}/{name}" for name in ("src", "src/a", "src/new/file", "mixed/a", "mixed/../src")]
    others = [
        f"{root}/{name}" for name in ("", "mixed", "big", "b.log", "out/a", ".env", ".git/config", "link/a", "..")
    ]
    others += [f"{root}-sibling", "/"]
    assert await space.covers(covered + others) == others


@pytest.mark.parametrize("seed", [13, 22, 25])
async def test_whatever_the_ignore_rules_do_a_restore_loses_nothing(session, root, seed):
    chance = random.Random(seed)
    space = session(max_file_bytes=40)

    def contents():
        return {name: about[3] for name, about in picture(root).items() if about[3] is not None}

    def churn():
        for _ in range(12):
            path = root.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))
            with contextlib.suppress(OSError):
                if chance.random() < 0.2:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                elif chance.random() < 0.3:
                    rules = chance.choices(["a", "b/", "/c", "*", "!a", "!*/", "a/*"], k=2)
                    write(path.parent, {".gitignore": "\n".join(rules)})
                else:
                    write(root, {path: chance.randbytes(chance.choice([8, 8, 8, 50]))})

    ids = []
    for _ in range(4):
        churn()
        taken = await space.checkpoint(None)
        assert not (await session(max_file_bytes=40).checkpoint(None, automatic=True)).created
        ids.append(taken.id)
        churn()
        before = contents()
        restored = await space.restore(chance.choice(ids))
        assert not any(reason.startswith("NOT") for reason in restored.reasons.values())
        await space.restore(restored.undo_id)
        assert before.items() <= contents().items()
