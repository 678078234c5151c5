"""What a programmer does in a session every day."""

from functools import partial

import pytest

from shellkeep import InvalidRequest
from tests.shell.launching import only

REPOSITORY = """git init -qb main; git config user.name t; git config user.email t@example.com
save() { echo "$1" >a; git add a; git commit -qm "$1"; }
save base; git checkout -qb side; save theirs; git checkout -q main; save ours"""


@pytest.fixture
async def run(open_engine):
    keep = await open_engine(ask="never", reply_within=20)
    return partial(keep.session_exec, (await keep.session_create("local")).session_id)


@pytest.mark.parametrize(
    ("start", "finish", "subject"),
    [
        ("git rebase side", "git rebase --continue", "ours"),
        ("git merge side", "git merge --continue", "Merge branch 'side'"),
        ("true", "git commit --amend", "ours"),
    ],
)
async def test_git_keeps_a_prepared_message(run, start, finish, subject):
    await run(f"{REPOSITORY}; {start}; echo both >a; git add a")
    assert (await run(finish)).exit_code == 0
    assert (await run("git log -1 --format=%s; git status -s")).stdout == subject + "\n"
    assert (await run("git commit --allow-empty")).exit_code == 1


async def test_an_interactive_rebase_says_how_to_give_its_plan(run):
    await run(f"{REPOSITORY}; save more")
    refused = await run("git rebase -i HEAD~2")
    advice = refused.stderr.partition("as in: ")[2].partition(". ")[0]
    assert (refused.exit_code, (await run(advice)).exit_code) == (1, 0)
    assert (await run("git log --format=%s; cat a")).stdout == "ours\nbase\nmore\n"


async def test_a_job_beside_a_running_command_names_its_folder(open_engine, work):
    keep = await open_engine(reply_within=3)
    session = (await keep.session_create("local")).session_id
    assert (await keep.session_exec(session, "mkdir sub && cd sub && sleep 60")).status == "running"
    job = await keep.session_exec(session, "pwd", background=True)
    assert (job.cwd, f"starts in {work}," in job.note) == (str(work), True)
    assert (await keep.server_job(job.job_id, action="wait")).result == f"{work}\n"


@only("local", "ssh")
@pytest.mark.parametrize("shell", ["sh", "bash"])
async def test_the_chosen_shell_runs_commands_and_jobs_and_comes_back_after_an_exit(place, there, shell):
    session = await there.session_create(**place.session_arguments, shell=shell)
    run = partial(there.session_exec, session.session_id)
    await run("exit")
    job = await there.server_job((await run('basename "$0"', background=True)).job_id, action="wait")
    assert [session.shell, (await run('basename "$0"')).stdout.strip(), job.result.strip()] == [shell] * 3


@only("docker")
async def test_a_missing_bash_is_an_error_if_it_was_asked_for(place, there):
    with pytest.raises(InvalidRequest, match="has no bash"):
        await there.session_create(**place.session_arguments, shell="bash")
