"""Refs, HEAD, the index and the stash belong to a change."""

import pytest

pytestmark = pytest.mark.parametrize("place", ["local"], indirect=True)

REPOSITORY = """
git init -q -b main . && git config user.name Test && git config user.email test@example.org
mkdir -p src/deep; seq 9 >src/a; echo b >src/deep/b; echo run >run; chmod +x run; ln -s run link
echo '*.log' >.gitignore; git add -A; git commit -qm one
git checkout -qb topic; mkdir new; echo t >new/t; git rm -qr src/deep; sed -i s/1/topic/ src/a
git add -A; git commit -qm two
git checkout -q main; git branch -q -u main topic; sed -i s/9/nine/ src/a; echo c >c; git add -A; git commit -qm three
git tag v1
for n in 1 2 3; do echo "stash $n" >>c; git stash push -qm "work $n"; done
"""
DIRTY = (
    "echo staged >>c; git add c; echo unstaged >>src/a; rm run; mkdir -p un/empty; echo u >un/tracked; echo l >x.log"
)
STATE = """
git for-each-ref; cat .git/HEAD .git/config; git stash list --format='%H %gs'; git ls-files -s
git status --short --branch
ls .git | grep -i -e '^rebase-' -e MERGE_HEAD || :
"""


@pytest.fixture(params=[False, True], ids=["alone", "workspace"])
async def bench(request, open_bench):
    bench = await open_bench(workspace=request.param)
    bench.sh(REPOSITORY)
    return bench


@pytest.mark.parametrize(
    ("start", "commands"),
    [
        (DIRTY, ["git reset --hard", "git reset --hard HEAD~1", "git clean -fd", "git clean -fdx", "git checkout ."]),
        (DIRTY, ["git stash -u", "git stash drop 'stash@{1}'", "git stash clear", "git commit -qam four", "git add ."]),
        (
            ":",
            [
                "git branch -D topic",
                "git tag -d v1",
                "git checkout -q topic",
                "git checkout -qb other",
                "git stash pop",
            ],
        ),
        (":", ["git rebase topic", "git merge -q topic", "git checkout -q HEAD~1", "git rm -qr src", "git mv src lib"]),
        ("sed -i s/1/main/ src/a; git commit -qam clash", ["git rebase topic", "git merge topic"]),
    ],
    ids=["discarding", "stashing", "refs", "moving", "conflicts"],
)
async def test_a_git_command_comes_back(bench, start, commands):
    bench.sh(start)
    before = bench.tree(), bench.sh(STATE)
    for command in commands:
        change = await bench.change(command)
        assert (bench.tree(), bench.sh(STATE)) != before
        undone = await bench.undo(change)
        assert (undone.conflicts, bench.tree(), bench.sh(STATE)) == ([], *before), (command, undone)


async def test_its_undo_can_be_undone_and_later_refs_stay(bench):
    change = await bench.change("git branch -D topic; git stash drop; git reset -q --hard HEAD~1")
    assert "refs/heads/topic" in await bench.diff(change)
    bench.sh("git branch mine; echo mine >>src/deep/b; git stash push -qm mine")
    after = bench.tree(), bench.sh(STATE)
    undone = await bench.undo(change)
    assert bench.sh("git branch; git stash list --format=%gs; git log -1 --format=%s").split("\n") == [
        *("* main", "  mine", "  topic"),
        *(f"On main: {name}" for name in ("mine", "work 3", "work 2", "work 1")),
        *("three", ""),
    ]
    await bench.undo(undone.change_id)
    assert (bench.tree(), bench.sh(STATE)) == after


async def test_a_branch_that_has_moved_on_is_a_conflict(bench):
    change = await bench.change("git commit -q --allow-empty -m agent")
    bench.sh("git commit -q --allow-empty -m mine")
    assert (await bench.undo(change)).conflicts == bench.at(".git/refs/heads/main")
    assert bench.sh("git log -1 --format=%s") == "mine\n"


async def test_git_inside_a_script_is_seen_in_a_workspace(open_bench):
    bench = await open_bench(workspace=True)
    bench.sh(REPOSITORY + "echo 'git branch -D topic; git reset -q --hard HEAD~1' >.git/tidy")
    before = bench.tree(), bench.sh(STATE.replace(" .git/config", ""))
    await bench.undo(await bench.change("sh .git/tidy"))
    assert (bench.tree(), bench.sh(STATE.replace(" .git/config", ""))) == before


async def test_a_push_does_not_come_back_and_says_so(open_bench, tmp_path):
    bench = await open_bench(ask="changes")
    bench.sh(f"{REPOSITORY} git init -q --bare {tmp_path}/far; git remote add origin {tmp_path}/far")
    asked = await bench.run("git push -q origin main")
    assert (asked.undo, "push does not come back" in asked.preview) == ("none", True)
    undone = await bench.undo((await bench.run("git push -q origin main", confirm=True)).change_id)
    assert (undone.restored, "push does not come back" in undone.note) == ([], True)
