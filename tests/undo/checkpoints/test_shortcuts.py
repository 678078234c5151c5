"""What makes a look quicker must not change what it finds."""

import asyncio
import random

import pytest

from shellkeep.gate.credentials import Credentials
from shellkeep.undo.checkpoints import walking
from shellkeep.undo.checkpoints.store import Store
from tests.undo.checkpoints.damage import damage
from tests.undo.checkpoints.helpers import picture, sh, statuses, workspace, write


@pytest.fixture
def jobs(monkeypatch):
    names, run = [], Store.run

    def counted(store, file, *arguments, **options):
        names.append(file)
        return run(store, file, *arguments, **options)

    monkeypatch.setattr(Store, "run", counted)
    return names


@pytest.fixture(params=["same server", "another server"])
def next_session(request, new_machine, root):
    machine, earlier = new_machine(), []

    def make(**options):
        its_machine = machine if request.param == "same server" else new_machine()
        earlier.append(workspace(its_machine, root, others=lambda: earlier, **options))
        return earlier[-1]

    return make


async def test_expected_files_are_copied_with_the_scan_unless_they_are_not_covered(space, root, base, jobs):
    write(root, {".gitignore": "*.log", "folder/a": "", "edited": "old"})
    write(base, {"outside/a": "hidden"})
    await space.checkpoint(None)
    space.expect(f"{root}/{name}" for name in ("edited", "new", "none", ".env", "a.log", "folder/a", "../outside/a"))
    write(root, {"edited": "seen", "new": "seen", ".env": "hidden", "a.log": "hidden"})
    sh(root, "mv folder ../away")
    jobs.clear()
    await space.checkpoint(None)
    assert jobs == ["scan", "saved"]
    sh(root, "mv ../away folder")
    await space.checkpoint(None)
    space.expect([f"{root}/folder/a"])
    sh(root, "rm -r folder; ln -s ../outside folder")
    await space.checkpoint(None)
    stored = sh(base, "git --git-dir=$(echo data/checkpoints/v1/*) cat-file --batch-all-objects --batch | tr -cd ' -~'")
    assert ("seen" in stored, "hidden" in stored) == (True, False)


@pytest.mark.parametrize(
    ("change", "skipped"),
    [
        ("echo a >.gitignore", ["x/a"]),
        ("rm x/.gitignore", ["x/kept.log"]),
        ("echo y >>x/.gitignore", ["x/y"]),
        ("rm x/a; mkdir x/a; echo a/ >.gitignore", ["x/a"]),
        ("rm -r x/y; ln -s .. x/y", []),
    ],
)
async def test_a_new_session_sees_what_changed_since_the_last(next_session, root, change, skipped):
    write(root, {".gitignore": "*.log", "x/.gitignore": "!kept.log\n", "x/kept.log": "", "x/a": "", "x/y/z/b": ""})
    await asyncio.sleep(0.05)  # so that the checkpoint trusts the files' times
    before = picture(root)
    first = await next_session().checkpoint(None)
    sh(root, change)
    space = next_session()
    assert (await space.checkpoint(None)).skipped == skipped
    if not skipped:
        await space.restore(first.id)
        assert picture(root) == before


@pytest.mark.parametrize(
    "stricter", [{"credentials": Credentials(["*.conf"])}, {"ignores": ["*.conf"]}, {"max_file_bytes": 1}]
)
async def test_a_new_session_takes_over_no_file_that_its_own_rules_leave_out(next_session, root, stricter):
    write(root, {"x/app.conf": "12", "x/other": ""})
    await asyncio.sleep(0.05)
    await next_session().checkpoint(None)
    assert (await next_session(**stricter).checkpoint(None)).skipped == ["x/app.conf"]


async def test_a_new_session_reads_nothing_that_another_of_its_server_has_read(new_machine, root, jobs):
    machine = new_machine()
    write(root, {".gitignore": "*.log", "x/a": ""})
    await asyncio.sleep(0.05)
    await (first := workspace(machine, root)).checkpoint(None)
    jobs.clear()
    await workspace(machine, root, others=lambda: [first]).checkpoint(None)
    assert jobs == ["scan", "saved"]


async def test_a_new_session_copies_again_what_was_lost_with_the_store(next_session, root, base):
    write(root, {"x/a": "kept"})
    await asyncio.sleep(0.05)
    await next_session().checkpoint(None)
    sh(base, "rm -r data/checkpoints")
    await (space := next_session()).checkpoint(None)
    sh(root, "rm -r x")
    await space.restore()
    assert (root / "x/a").read_text() == "kept"


@pytest.mark.parametrize("seed", range(3))
async def test_sessions_that_learn_from_each_other_each_see_the_true_tree(new_machine, root, base, seed):
    chance, machine, spaces, states = random.Random(seed), new_machine(), [], {}
    write(base, {"outside/a": ""})
    for _ in range(16):
        for _ in range(chance.randint(0, 10)):
            damage(chance, root, base / "outside")
        if not spaces or chance.random() < 0.4:
            spaces.append(space := workspace(machine, root, others=lambda: spaces))
        else:
            space = chance.choice(spaces)
        if states and chance.random() < 0.4:
            await space.restore(wanted := chance.choice(list(states)))
            assert picture(root) == states[wanted]
        else:
            states[(await space.checkpoint(None, automatic=True)).id] = picture(root)


@pytest.mark.parametrize("tools", ["native", "busybox"], indirect=True)
async def test_a_crowded_folder_is_shared_and_wholly_seen(space, root, monkeypatch):
    monkeypatch.setattr(walking, "CROWDED", 200)
    names = [f"{number}.py" for number in range(300)]
    write(root, dict.fromkeys(names, ""))
    await space.checkpoint(None)
    odd = [".hidden", "é", "\n", "1"]
    write(root, dict.fromkeys([*names[:10], *odd, "folder/file"], "new"))
    await space.diff()
    added = dict.fromkeys([*odd, "folder/file"], "added")
    assert statuses((await space.diff()).files) == dict.fromkeys(names[:10], "modified") | added
    script = walking.halves({"."}, [f"./{name}" for name in names])[0]
    assert 120 < len(sh(root, 'describe() { find "$@"; }\n' + script).split()) < 180


async def test_a_look_ahead_serves_only_the_checkpoint_that_follows_at_once(space, root, jobs):
    await space.checkpoint(None)
    space.look_ahead()
    jobs.clear()
    await space.checkpoint(None, foreseen=True)
    assert jobs == ["scan", "saved"]
    space.look_ahead()
    await asyncio.sleep(0.2)
    write(root, {"while it waited": ""})
    assert (await space.checkpoint(None, automatic=True)).created
