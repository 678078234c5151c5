"""git's reads, previews and masks, against real repositories."""

import secrets

import pytest

from shellkeep.gate.classify import Context, classify
from shellkeep.probes.effects import describe_effects
from shellkeep.probes.inspection import inspect

pytestmark = pytest.mark.parametrize("place", ["local"], indirect=True)
INIT = "git init -q .; git config user.name T; git config user.email t@example.com"


@pytest.fixture
def context(place):
    place.sh(f"{INIT}; mkdir src; echo 1 > a.txt; echo 1 > src/b.txt; git add .; git commit -qm one")
    return Context(folder=place.folder)


@pytest.fixture
def look(machine, context):
    return lambda command, check=True: inspect(classify(command, context), machine, context, check_git_config=check)


@pytest.fixture
def preview(machine, context):
    async def preview(command):
        return "\n".join(await describe_effects(classify(command, context), machine, context, seconds=60))

    return preview


@pytest.mark.parametrize(
    "key", ["core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "core.pager", "gpg.program"]
)
async def test_a_configured_program_makes_a_read_a_change(look, place, key):
    assert (await look("git status; git diff")).verdict.risk == "read"
    place.sh(f"git config {key} 'touch {place.folder}/ran'")
    for command in ("git status", "cd src && git log -p", "git -C src diff"):
        verdict = (await look(command)).verdict
        assert verdict.risk == "change"
        assert key in verdict.reasons[0]
    assert (await look("git status", check=False)).verdict.risk == "read"
    assert "ran" not in place.sh("ls")


@pytest.mark.parametrize(
    "setup",
    [
        "git config -f extra core.fsmonitor ./x; git config include.path ../extra",
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor ./x",
        "mkdir -p .git/hooks; install -m 755 /dev/null .git/hooks/post-index-change",
        f"mkdir .sub; (cd .sub; {INIT}; git commit -qm x --allow-empty); git add .sub 2>/dev/null;"
        "git -C .sub config core.fsmonitor ./x",
    ],
)
async def test_programs_named_further_away_count_too(look, place, setup):
    place.sh(setup)
    assert (await look("cd src; git status")).verdict.risk == "change"


async def test_settings_that_start_nothing_leave_a_read_alone(look, place):
    place.sh("git config core.fsmonitor false; git config core.sshCommand 'ssh -v'; git config core.hooksPath .husky")
    assert (await look("git status && git log && git -C /nowhere status")).verdict.risk == "read"
    assert (await look("git ls-remote")).verdict.risk == "change"
    assert (await look('git -C "$(cat place)" status')).verdict.risk == "change"


async def test_a_diff_masks_the_old_and_the_new_value(look, place):
    old, new = secrets.token_hex(8), secrets.token_hex(8)
    place.sh(f"echo A={old} > .env; git add -f .env; git commit -qm two; echo A={new} > .env")
    assert {old, new} <= set((await look("cd src && git diff")).secrets)
    place.sh("rm .env")
    assert old in (await look("git show")).secrets
    assert not (await look("git log --oneline; git diff --stat")).secrets


async def test_previews_name_the_work_that_would_be_lost(preview, place):
    place.sh("git commit -qm two --allow-empty; echo 2 > a.txt; echo 2 > src/b.txt; git add src")
    place.sh("touch new; mkdir d; touch d/x")
    assert (
        await preview("git reset --hard") == "git reset would discard uncommitted changes to 2 files: a.txt, src/b.txt"
    )
    assert "take 1 commit off the branch, and discard" in await preview("git reset --hard HEAD~1")
    assert (await preview("git checkout -- .")).endswith("1 file: a.txt")
    assert (await preview("git checkout HEAD -- src")).endswith("1 file: src/b.txt")
    assert (await preview("git restore src")).endswith("0 files.")
    assert await preview("git clean -f") == "git clean would delete 1 untracked path: new"
    assert (await preview("git clean -ffd -e new")).endswith("1 untracked path: d/")
    assert place.sh("cat a.txt; ls d new") == "2\nnew\n\nd:\nx\n"


async def test_a_preview_starts_nothing_and_leaves_the_index_alone(preview, place):
    place.sh(f"""echo '* filter=x' > .gitattributes; echo 2 > a.txt; touch -d 2001-01-01 src/b.txt
        git config filter.x.required true
        for key in core.fsmonitor filter.x.clean filter.x.process; do
        git config $key 'touch {place.folder}/ran'; done""")
    index = place.sh("ls -i .git/index; cksum .git/index")
    assert "1 file: a.txt" in await preview("git reset --hard; git clean -fd")
    assert place.sh("ls -i .git/index; cksum .git/index") == index
    assert "ran" not in place.sh("ls")


async def test_checking_out_a_name_that_is_a_folder_discards_work(look):
    assert [(await look(f"git checkout {name}")).verdict.risk for name in ("dev", "src")] == ["change", "destructive"]
