"""What a preview promises, and what `trust_undo` lets run unasked."""

import shutil

import pytest

from shellkeep import InvalidRequest, Refused, ShellkeepError
from tests.support.agent import audit_events
from tests.undo.changes.test_git import DIRTY, REPOSITORY, STATE

pytestmark = pytest.mark.parametrize("place", ["local"], indirect=True)

FILES = """
mkdir -p d data ../outside repo/.git/hooks; echo a >a; echo x >d/x; echo rows >data/rows; echo data/ >.gitignore
echo o >../outside/o; ln -sfn ../outside out; ln -sf ../outside/o out-file; head -c 1100000 /dev/zero >big; mkfifo pipe
echo c >repo/.git/config; echo h >twin; ln -f twin ../outside/twin
"""
TRUSTED = [
    "rm a",
    "rm -r d/",
    "mv a b",
    "sed -i s/a/b/ a",
    "cat a >d/x",
    "rm out",
    "chmod 600 a",
    "mkdir -p n/m",
    "rm d/*",
]
ASKED = {
    "rm ../outside/o": "full",
    "rm a ../outside/o": "full",
    "echo x >>twin": "full",
    "echo x >repo/.git/hooks/pre-commit": "full",
    "rm -r repo": "full",
    "mv d repo/.git/hooks": "full",
    "rm out/o": "partial",
    "echo x >out-file": "partial",
    "ln -s ../outside l && rm l/o": "partial",
    "rm $(echo a) d/x": "partial",
    "rm a big": "partial",
    "rm a pipe": "partial",
    "rm a; ./tool": "partial",
    "sudo rm a": "partial",
}


@pytest.fixture(params=["workspace", "stacks"])
async def trusting(request, open_bench, place):
    hosts = {"local": {"stacks": place.folder}} if request.param == "stacks" else {}
    config = {"ask": "changes", "trust_undo": True, "checkpoint_file_mb": 1, "hosts": hosts}
    bench = await open_bench(workspace=request.param == "workspace", **config)
    bench.sh(FILES)
    return bench


async def test_what_can_wholly_be_undone_in_bounds_runs_and_so_does_its_undo(trusting):
    before = trusting.tree()
    for command in TRUSTED:
        undone = await trusting.keep.change_undo(await trusting.change(command))
        assert (undone.status, trusting.tree()) == ("done", before), command
    approvals = {
        event["by"] for event in audit_events(trusting.place.config["state_dir"]) if event["event"] == "approved"
    }
    assert approvals == {"trust_undo"}


async def test_all_else_asks_and_says_how_far_an_undo_would_go(trusting):
    before = trusting.tree()
    for command, undo in ASKED.items():
        asked = await trusting.run(command)
        assert asked.status == "needs_confirmation", command
        assert asked.undo == undo or ("repo" in command and "checkpoints leave" in asked.preview), asked.preview
    assert "big (over the size limit" in (await trusting.run("rm a big")).preview
    assert (await trusting.run(f"rm -r {trusting.place.folder}/d/..")).preview
    assert (await trusting.keep.server_run(f"rm {trusting.place.folder}/a", as_root=True)).preview
    assert (trusting.tree(), (await trusting.keep.change_list()).changes) == (before, [])
    assert trusting.sh("stat -c %h a") == "1\n"


async def test_a_tree_that_brings_a_repository_asks(trusting):
    trusting.sh(
        "mkdir -p t/in/.git/hooks bare/.git/modules linked pointer; echo h >t/in/.git/hooks/pre-commit;"
        "echo c >d/config; ln -s ../t linked/t; echo 'gitdir: ../d' >pointer/.git; mkdir d/sub; ln -s sub d/too"
    )
    for command in (
        "cp -r t new",
        "cp -rT t new",
        "cp -a t/in/. bare",
        "cp -r t* d",
        "cp -rL linked new",
        "cp -r d bare/.git/modules",
        "mv t new",
        "mv pointer new",
        "mv d bare/.git/modules/d",
    ):
        assert (await trusting.run(command)).status == "needs_confirmation", command
    assert (await trusting.run("cp -r d new")).change_id


async def test_a_copy_that_brings_or_replaces_a_repository_asks(open_engine, place):
    place.sh(f"{FILES}\nmkdir -p bare/.git/modules; echo c >d/config")
    keep = await open_engine(trust_undo=True, hosts={"local": {"stacks": place.folder}})
    for ends in (("repo", "new"), ("repo", "d"), ("d", "repo"), ("d", "bare"), ("d", "bare/.git/modules/d")):
        assert (await keep.server_copy(*ends)).status == "needs_confirmation", ends
    assert (await keep.server_copy("d", "new")).change_id


async def test_what_nothing_would_bring_back_is_none(open_bench):
    bench = await open_bench(ask="changes", checkpoint_file_mb=1)
    bench.sh(FILES)
    assert [(await bench.run(command)).undo for command in ("./tool", "rm big", "rm a")] == ["none", "none", "full"]
    written = await bench.keep.server_file_write(*bench.at("a"), "new", backup=False)
    assert (written.undo, "backup is false" in written.preview) == ("none", True)


async def test_ignored_files_ask_and_are_saved_all_the_same(open_bench):
    bench = await open_bench(workspace=True, trust_undo=True, ask="changes")
    bench.sh(FILES)
    assert (await bench.run("rm -r data")).undo == "partial"
    await bench.undo((await bench.run("rm -r data", confirm=True)).change_id)
    assert bench.sh("cat data/rows") == "rows\n"
    bench.sh("echo __pycache__/ >>.gitignore; mkdir d/__pycache__; echo c >d/__pycache__/x.pyc")
    assert (await bench.run("rm -r d")).change_id


async def test_file_tools_restores_and_groups_are_trusted_too(open_bench, place):
    hosts = {"local": {"stacks": place.folder, "groups": ["all"], "trust_undo": True}}
    bench = await open_bench(workspace=True, ask="changes", hosts=hosts)
    await bench.keep.session_checkpoint(bench.session)
    assert (await bench.keep.server_file_write("f", "new")).changed == bench.at("f")
    assert (await bench.keep.server_run("mv f g", host="@all")).hosts[0].changed == bench.at("f", "g")
    restored = await bench.keep.session_restore(bench.session)
    assert restored.changed == bench.at("g")
    await bench.undo(restored.change_id)
    assert bench.sh("cat g") == "new"


async def test_it_is_off_by_default_and_refusals_come_first(open_bench, place):
    place.sh("echo a >a")
    for config in ({}, {"trust_undo": True, "hosts": {"local": {"trust_undo": False}}}):
        assert (await (await open_bench(workspace=True, ask="changes", **config)).run("rm a")).preview
    for config in ({"deny": ["rm"]}, {"read_only": True}):
        with pytest.raises(Refused):
            await (await open_bench(workspace=True, ask="changes", trust_undo=True, **config)).run("rm a")


async def test_a_name_that_means_another_program_is_not_trusted(trusting):
    trusting.sh("mkdir bin; printf '#!/bin/sh\\n' >bin/rm; chmod +x bin/rm")
    await trusting.run("PATH=$PWD/bin:$PATH")
    await trusting.run("PATH=$PWD/bin:$PATH", confirm=True)
    assert (await trusting.run("rm a")).undo == "partial"


async def test_a_home_is_no_bound(open_bench, place, monkeypatch):
    monkeypatch.setenv("HOME", place.folder)
    place.sh("echo a >a")
    bench = await open_bench(workspace=True, ask="changes", trust_undo=True)
    assert (await bench.run("rm a")).preview


async def test_it_asks_after_all_if_the_copy_cannot_be_made(trusting):
    await trusting.change("rm a")
    store = f"{trusting.place.config['state_dir']}/changes/v1"
    shutil.rmtree(store)
    open(store, "w").close()
    asked = await trusting.run("rm d/x")
    assert (asked.status, asked.undo == "full", trusting.sh("ls d")) == ("needs_confirmation", False, "x\n")


@pytest.mark.parametrize("sandbox", [False, True])
async def test_everyday_git_is_trusted_with_the_workspace_setting(open_bench, place, request, sandbox):
    if sandbox:
        request.getfixturevalue("bubblewrap")
    place.sh(f"{REPOSITORY}{DIRTY}")
    config = {"ask": "destructive", "trust_undo": True, "checkpoint_file_mb": 1}
    assert (await (await open_bench(workspace=True, **config)).run("git reset --hard")).undo == "partial"
    bench = await open_bench(
        workspace=True, session={"sandbox": sandbox}, settings={"workspace": place.folder}, **config
    )
    before = bench.tree(), bench.sh(STATE)
    for command in ("git reset --hard && git rebase topic", "git clean -fd", "git stash drop", "git checkout -- ."):
        await bench.undo(await bench.change(command))
        assert (bench.tree(), bench.sh(STATE)) == before, command
    for command in (
        "git clean -fdx",
        "git push --force",
        "git rebase -x ./tool topic",
        "git -c core.editor=./tool reset --hard",
        "git reset --hard; git gc --prune=now",
        "git -C .. reset --hard",
    ):
        assert (await bench.run(command)).preview, command
    bench.sh("head -c 1100000 /dev/zero >big")
    assert "big (over the size limit" in (await bench.run("git clean -fd")).preview


@pytest.mark.parametrize("sandbox", [False, True])
async def test_an_ignored_file_that_git_overwrites_is_saved(open_bench, place, request, sandbox):
    if sandbox:
        request.getfixturevalue("bubblewrap")
    place.sh("""
    git init -q . && git config user.name Test && git config user.email test@example.org
    mkdir data; echo old >local.cfg; echo old >data/seed; git add -A; git commit -qm one
    git rm -qr --cached .; printf 'local.cfg\\ndata/\\n' >.gitignore; git add -A; git commit -qm two
    echo mine >local.cfg; echo mine >data/seed; head -c 1100000 /dev/zero >data/big
    """)
    config = {"ask": "destructive", "trust_undo": True, "checkpoint_file_mb": 1, "workspace": place.folder}
    bench = await open_bench(workspace=True, session={"sandbox": sandbox}, settings=config)
    before = bench.tree()
    done = await bench.run("git reset --hard HEAD~1")
    assert {*bench.at("local.cfg", "data/seed")} <= {*done.changed}
    await bench.undo(done.change_id)
    assert bench.tree() == before


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize("loss", ["mv d ../moved", "mv d ../moved; mkdir d; echo new >d/x"], ids=["moved", "replaced"])
async def test_nothing_is_changed_unsaved_in_a_folder_that_has_moved_from_under_the_shell(open_bench, loss, shell):
    bench = await open_bench(workspace=True, session={"shell": shell}, trust_undo=True, ask="destructive")
    for command in ("rm x", "echo lost >x"):
        bench.sh("rm -rf d ../moved; mkdir d; echo x >d/x")
        await bench.run(f"cd {bench.place.folder}/d")
        bench.sh(loss)
        before = bench.tree()
        with pytest.raises(InvalidRequest, match=r"moved or replaced.*Nothing ran"):
            await bench.run(command)
        assert (bench.sh("cat ../moved/x"), bench.tree(), (await bench.keep.change_list()).changes) == (
            "x\n",
            before,
            [],
        )
    done = await bench.run("touch here")
    assert (done.changed, done.note) == (bench.at("d/here" if "mkdir" in loss else "here"), None)


@pytest.fixture(params=[False, True], ids=["plain", "sandbox"])
async def coding(request, open_bench, place):
    if request.param:
        request.getfixturevalue("bubblewrap")
    place.sh(f"{REPOSITORY} echo data/ >>.gitignore; mkdir data; echo rows >data/rows")
    config = {"ask": "destructive", "trust_undo": True, "workspace": place.folder}
    return await open_bench(workspace=True, session={"sandbox": request.param}, settings=config)


async def test_an_ignored_file_that_an_earlier_part_exposes_to_git_is_saved(coding):
    before = coding.tree(), coding.sh(STATE)
    for command in (
        "git reset --hard && git clean -fd",
        "rm .gitignore; git clean -fd",
        "sed -i /data/d .gitignore; git clean -fd",
        "git checkout . && git stash -u",
        "git reset --hard && git add -A && git reset --hard",
        "git add -f data && git rm -rf data",
        "for n in 1 2; do git clean -fd; git reset --hard; done",
    ):
        done = await coding.run(command)
        done = await coding.run(command, confirm=True) if done.preview and "for" in command else done
        assert coding.at("data/rows")[0] in (done.changed or ()), (command, done.text())
        await coding.undo(done.change_id)
        assert (coding.tree(), coding.sh(STATE)) == before, command
    # It could not be saved, and these have no need to.
    coding.sh("truncate -s 60M data/big; echo data/ >.git/info/exclude")
    for command in ("rm c && git clean -fd", "git add -A && git stash -u", "git clean -fd && git reset --hard"):
        assert (await coding.run(command)).status == "done", command
    for command in (
        "sed -i s/a/b/ src/a && git add src/a && git stash",
        "git checkout --theirs . ; git add -A && git rebase --continue",
    ):
        assert (await coding.run(command)).status == "done", command
    coding.sh("rm .git/info/exclude; echo data/ >>.gitignore")
    assert (await coding.run("git reset --hard && git clean -fd")).preview


async def test_ignored_files_are_spared_where_the_rules_stay_as_they_are(coding):
    coding.sh("git commit -qam rules; truncate -s 60M data/big")
    for command in (
        "git reset --hard && git clean -fd",
        "git checkout -- . && git clean -fd",
        "git stash && git clean -fd",
        "git restore . && git stash -u",
        "git checkout -b new && git add -A && git commit -qm new && git checkout main",
    ):
        coding.sh("echo mine >c; echo new >untracked")
        before = coding.tree(), coding.sh(STATE)
        done = await coding.run(command)
        assert (done.status, "data/big" in done.text()) == ("done", False), done.text()
        await coding.undo(done.change_id)
        assert (coding.tree(), coding.sh(STATE)) == before, command
    assert (await coding.run("git reset --hard HEAD~ && git clean -fd")).preview
    for hide in ("git add .gitignore", "git reset -q; git update-index --assume-unchanged .gitignore"):
        coding.sh(f"echo more/ >>.gitignore; {hide}")
        assert (await coding.run("git reset --hard && git clean -fd")).preview, hide


async def test_git_mv_saves_and_asks_about_ignored_files_as_mv_does(coding):
    coding.sh("echo log >src/deep/x.log")
    before = coding.tree(), coding.sh(STATE)
    for command, asks in {
        "git mv -f c data/rows": 1,
        "git mv src lib": 1,
        "git mv c src": 0,
        "git mv src/a .": 0,
    }.items():
        done = await coding.run(command)
        assert bool(done.preview) == asks, done.text()
        undone = await coding.undo((await coding.run(command, confirm=True) if asks else done).change_id)
        assert (undone.conflicts, coding.tree(), coding.sh(STATE)) == ([], *before), command


async def test_git_asks_once_the_session_has_pointed_it_at_another_repository(coding, tmp_path):
    coding.sh(f"git clone -q . {tmp_path}/other; echo mine >{tmp_path}/other/c")
    other = tmp_path / "other"
    for variable in (f"GIT_DIR={other}/.git", f"GIT_WORK_TREE={other}", f"GIT_INDEX_FILE={other}/.git/index"):
        await coding.run(f"export {variable}")
        asked = await coding.run("git reset --hard")
        assert asked.status == "needs_confirmation", variable
        assert "the repository's refs" not in asked.preview
        await coding.run(f"unset {variable.partition('=')[0]}")
    assert (await coding.run("git reset --hard")).change_id


async def test_a_submodule_that_git_moves_or_removes_asks_and_comes_back_whole(coding, tmp_path):
    coding.sh(f"""
    git clone -q . {tmp_path}/library; git -c protocol.file.allow=always submodule -q add {tmp_path}/library lib/sub
    git commit -qam library; echo mine >lib/sub/x.log
    """)
    state = f"{STATE} cat lib/sub/.git .git/modules/lib/sub/config; git -C lib/sub status -s --ignored"
    before = coding.tree(), coding.sh(state)
    for command in ("git rm -f lib/sub", "cd lib && git rm -rf -- 's*'", "git mv lib/sub moved"):
        await coding.run(f"cd {coding.place.folder}")
        assert (await coding.run(command)).preview, command
        undone = await coding.undo((await coding.run(command, confirm=True)).change_id)
        assert (undone.conflicts, coding.tree(), coding.sh(state)) == ([], *before), command
    for command in ("git rm -f c", "git reset --hard", "git rm -f --cached lib/sub"):
        assert (await coding.run(command)).change_id, command


async def test_a_save_that_blocks_ends_with_the_commands_timeout(coding):
    coding.sh("mkfifo src/.gitignore; echo mine >c")
    with pytest.raises(ShellkeepError, match=r"timed out .* while its files were saved, so nothing ran"):
        await coding.run("git reset --hard", timeout_secs=1)
    coding.sh("rm src/.gitignore")
    assert (coding.sh("cat c"), (await coding.keep.change_list()).changes) == ("mine\n", [])
    assert (await coding.run("git reset --hard")).change_id
