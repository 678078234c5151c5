"""Refs, HEAD, the index and the stash belong to a change."""

import asyncio

import pytest

from tests.support.agent import eventually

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


async def test_a_file_comes_back_with_its_own_line_ends_and_not_those_of_the_index(open_bench):
    bench = await open_bench(workspace=True)
    bench.sh(REPOSITORY + r"git config core.autocrlf input; printf 'dos\r\n' >c; git commit -qam dos")
    before = bench.tree()
    await bench.undo(await bench.change("git rm -q c"))
    assert bench.tree() == before


async def test_a_branch_that_another_worktree_has_checked_out_is_left_alone(bench, tmp_path):
    made, moved = await bench.change("git branch made"), await bench.change("git branch -f topic main")
    bench.sh(f"git worktree add -q {tmp_path}/one made; git worktree add -q {tmp_path}/two topic")
    before = bench.sh("git for-each-ref")
    assert (await bench.undo(made)).conflicts == bench.at(".git/refs/heads/made")
    assert (await bench.undo(moved)).conflicts == bench.at(".git/refs/heads/topic")
    assert bench.sh("git for-each-ref") == before
    undone = await bench.undo(await bench.change(f"git -C {tmp_path}/two reset -q --hard HEAD~1"))
    assert (undone.conflicts, bench.sh(f"git for-each-ref; git -C {tmp_path}/two status -s")) == ([], before)


async def test_a_commit_by_another_call_is_no_part_of_a_long_command(open_bench, tmp_path):
    one, other = await open_bench(workspace=True), await open_bench(workspace=True)
    one.sh(
        f"{REPOSITORY} cd {tmp_path}; mkfifo go; echo 'touch {tmp_path}/began; cat {tmp_path}/go; eval \"$1\"' >long"
    )
    for work in (":", "echo more >>run; git branch own"):
        long = asyncio.create_task(one.run(f"sh {tmp_path}/long '{work}'"))
        await eventually((tmp_path / "began").exists)
        commit = await other.change("echo more >>c; git commit -qam other")
        state = one.sh(f"git rev-parse main; git ls-files -s; cat c; rm {tmp_path}/began; echo >{tmp_path}/go")
        done = await long
        assert done.changed == (None if work == ":" else one.at("run", ".git/refs/heads/own"))
    assert (await one.undo(done.change_id)).restored == done.changed
    assert one.sh("git rev-parse main; git ls-files -s; cat c") == state
    assert (await one.undo(commit)).conflicts == []


async def test_nothing_is_staged_on_a_branch_that_was_checked_out_later(bench):
    main = bench.sh("git rev-parse main")
    for command in ("git reset -q HEAD~1", "git reset -q --hard HEAD~1", "git checkout -q topic"):
        change = await bench.change(command)
        bench.sh("git checkout -qB later")
        undone = await bench.undo(change)
        assert bench.sh("git diff --cached --name-only; git rev-parse main") == main, command
        assert bench.at(".git/index")[0] in undone.conflicts
        bench.sh("git checkout -qf main")
