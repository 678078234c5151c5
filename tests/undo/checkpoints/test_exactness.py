import contextlib
import os
import random
import shutil

import pytest

from shellkeep.shell.machine import Machine
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from tests.undo.checkpoints.damage import damage
from tests.undo.checkpoints.helpers import Unprivileged, give_away, picture, sh, workspace, write


@pytest.mark.parametrize(("seed", "tools"), list(enumerate(["native", "bash", "busybox"] * 2)), indirect=["tools"])
async def test_random_damage_to_random_trees_is_undone_and_redone(base, root, new_machine, seed):
    chance = random.Random(seed)
    outside = base / "outside"
    write(outside, {"a": "not ours"})
    give_away(base)
    untouched = picture(outside)
    machine = new_machine(Unprivileged)
    space = workspace(machine, root)
    states = {}
    for number in range(4):
        for _ in range(chance.randint(1, 25) if number else 80):
            damage(chance, root, outside)
        give_away(root)
        if states:
            wanted = chance.choice(sorted(states, key=lambda name: int(name.partition("-")[0])))
            before = picture(root)
            restored = await space.restore(wanted)
            assert (picture(root), restored.skipped) == (states[wanted], [])
            assert (await space.diff(wanted)).files == []
            space = chance.choice([space, workspace(machine, root)])
            await space.restore(restored.undo_id)
            assert picture(root) == before
        states[(await space.checkpoint(None, automatic=True)).id] = picture(root)
    assert picture(outside) == untouched


async def test_edits_that_keep_size_and_time_are_seen(space, root):
    ids = []
    for number in range(10):
        write(root, {"file": str(number)})
        os.utime(root / "file", (1, 1))
        ids.append((await space.checkpoint(None, automatic=True)).id)
    for number in (0, 4, 9):
        await space.restore(ids[number])
        assert (root / "file").read_text() == str(number)


async def test_folders_that_trade_places_are_seen(space, root):
    write(root, {"a/deep/file": "a", "b/deep/file": "b"})
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "mv a c; mv b a; mv c b")
    await space.restore()
    assert picture(root) == before


async def test_nothing_is_written_through_a_link(space, root, base):
    write(root, {"folder/sub/file": "ours", "file": "ours", "linked": "ours"})
    write(base, {"outside/sub/file": "theirs", "outside/file": "theirs", "outside/linked": "theirs"})
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "rm -r folder file linked; ln -s ../outside folder; ln -s ../outside/file file; ln ../outside/linked .")
    outside = picture(base / "outside")
    await space.restore()
    assert (picture(root), picture(base / "outside")) == (before, outside)


async def test_files_of_nested_repositories_come_back_and_no_repository_is_touched(space, root):
    write(root, {"top": "1", "nested/file": "1", "nested/.gitignore": "*.o", "unborn/file": "1"})
    sh(
        root,
        """commit() { git add . 2>/dev/null; git -c user.name=t -c user.email=t@example.com commit -qm one; }
        (cd nested; git init -q; commit); git init -q; commit; git init -q unborn
        git -c protocol.file.allow=always submodule -q add ./nested module""",
    )
    before = picture(root)
    index_time = (root / ".git/index").stat().st_mtime_ns
    await space.checkpoint(None)
    sh(root, "rm nested/file module/file .gitmodules; echo 2 >unborn/file; echo 2 >module/new")
    assert (await space.restore()).files_changed == 5
    assert picture(root) == before
    assert (root / ".git/index").stat().st_mtime_ns == index_time


async def test_the_users_git_settings_have_no_effect(new_machine, root, base):
    marker = base / "ran"
    run = f"touch {marker}"
    settings = f"""[core]\nautocrlf = true\nexcludesFile = {base}/all\nfsmonitor = {run}\nhooksPath = {base}/hooks
        [filter "x"]\nclean = {run}\nsmudge = {run}\nrequired = true\n[diff]\nexternal = {run}"""
    write(base, {".gitconfig": settings, "all": "*", ".config/git/ignore": "*", ".config/git/attributes": "* filter=x"})
    write(base, {"hooks/reference-transaction": f"#!/bin/sh\ntouch {marker}"})
    (base / "hooks/reference-transaction").chmod(0o755)
    attributes = "* text eol=crlf ident filter=x\n*.w working-tree-encoding=UTF-16"
    write(root, {".gitattributes": attributes, "mixed": "a\r\nb\n$Id: x $", "odd.w": b"\xff", ".git/info/exclude": "*"})
    variables = {name: str(base / name) for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_TRACE")}
    space = workspace(new_machine(GIT_CONFIG_GLOBAL=str(base / ".gitconfig"), **variables), root)
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "rm odd.w; echo new >mixed")
    assert "+new" in (await space.diff()).diff
    await space.restore()
    assert picture(root) == before
    assert not any(map(os.path.exists, [marker, *variables.values()]))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
async def test_root_restores_owners(space, root):
    write(root, {"site/index": "1", "site/program": "1"})
    sh(root, "ln -s index site/link; git init -q; chown -hR 33:34 .; chmod 4755 site/program")
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "rm -r site; chown 0:0 .")
    await space.restore()
    assert picture(root) == before


@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
@pytest.mark.parametrize("accident", ["chmod 0 a/b/file", "chmod 0 a/b a", "chmod 644 a/b a", "chmod 644 ."])
async def test_a_chmod_that_locks_the_owner_out_is_undone(new_machine, base, root, accident):
    write(root, {"a/b/file": "old"})
    give_away(base)
    space = workspace(new_machine(Unprivileged), root)
    before = picture(root)
    await space.checkpoint(None)
    sh(root, f"echo new >a/b/file; {accident}")
    assert [change.status for change in (await space.diff()).files] == ["modified"]
    restored = await space.restore()
    assert (picture(root), restored.skipped) == (before, [])
    await space.restore(restored.undo_id)
    assert (root / "a/b/file").read_text() == "new\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs files of two users")
async def test_what_belongs_to_another_user_is_reported(new_machine, base, root):
    write(root, {"theirs/file": "old", "private": "old", "mine": "old", "shared": "old"})
    give_away(base)
    os.chown(root / "shared", 0, 0)
    space = workspace(new_machine(Unprivileged), root)
    await space.checkpoint(None)
    sh(root, "for f in theirs/file private mine; do echo new >$f; done; chown -R 0 theirs private")
    (root / "private").chmod(0o600)
    (root / "shared").unlink()
    restored = await space.restore()
    assert (restored.files_changed, restored.reasons["shared"]) == (2, "restored, except for its owner")
    assert [(root / name).read_text() for name in ("theirs/file", "private", "mine")] == ["new\n", "new\n", "old"]
    assert restored.reasons["theirs/file"].startswith("NOT RESTORED")
    assert "not readable" in restored.reasons["private"]


async def test_a_deleted_workspace_comes_back(space, root):
    write(root, {"a/file": "1"})
    before = picture(root)
    await space.checkpoint(None)
    shutil.rmtree(root)
    restored = await space.restore()
    assert picture(root) == before
    assert (await space.restore(restored.undo_id)).skipped == []
    assert os.listdir(root) == []


async def test_more_files_than_a_command_line_holds(space, root):
    write(root, {f"{number % 3}/{number:0200}": str(number % 5) for number in range(1500)})
    before = picture(root)
    await space.checkpoint(None)
    sh(root, "rm -r 0 1 2")
    assert (await space.restore()).files_changed == 1500
    assert picture(root) == before


SETUP = """mkdir -p src/empty; printf 'a\\r\\n' >src/a; chmod 600 src/a; ln -s src/a link
    echo 1 >"$(printf 'x\\n\\377')" """
DAMAGE = "rm -r src link x*; echo 2 >link; mkdir new; echo 3 >new/file"
LOOK = "find . -printf '%M %p %l\\n' -type f -exec cksum {} + | sort | od -c"


async def round_trip(machine, folder, run):
    run(SETUP)
    before = run(LOOK)
    space = workspace(machine, folder)
    await space.checkpoint("start")
    run(DAMAGE)
    assert run(LOOK) != before
    assert "+3" in (await space.diff()).diff
    assert (await space.restore()).skipped == []
    assert run(LOOK) == before


@pytest.mark.parametrize("place", ["ssh"], indirect=True)
async def test_over_ssh(machine, place):
    await round_trip(machine, place.folder, place.sh)


async def test_in_a_container(debian_container):
    folder = debian_container.sh("mktemp -d").strip()
    target = DockerTarget(LocalTarget(), debian_container.name, program=debian_container.engine.program)
    async with contextlib.AsyncExitStack() as stack:
        machine = Machine(target, data_folder=folder + "-data")
        stack.push_async_callback(machine.close)
        await round_trip(machine, folder, lambda script: debian_container.sh(f"cd {folder}\n{script}"))


async def test_many_folders_may_vanish_at_once(space, root):
    await space.checkpoint(None)
    for number in range(600):
        (root / str(number)).mkdir()
    await space.checkpoint(None)
    sh(root, "rmdir *")
    assert len((await space.diff()).files) == 600
