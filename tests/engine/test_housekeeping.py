"""With `workspace` and `trust_undo`, the agent's own processes and build output are its to end, and nothing else is."""

import os
import shlex
import subprocess

import pytest

from shellkeep import classify
from shellkeep.probes.own_processes import signalling_own
from tests.support.agent import eventually, long_sleep, running

PROJECT = """
git init -q; printf 'node_modules\n__pycache__\n.*_cache\ndata\n*.pyc\n' >.gitignore
mkdir -p __pycache__ pkg/__pycache__ odd/__pycache__ node_modules/a unlocked/node_modules .pytest_cache data kept/.next
touch __pycache__/a.pyc pkg/__pycache__/b.pyc odd/__pycache__/results.csv node_modules/a/index.js package-lock.json
touch unlocked/node_modules/patched.js .pytest_cache/CACHEDIR.TAG data/rows pkg/b.py pkg/b.pyc pkg/lone.pyc old.py
mkdir -p ../other/__pycache__ linked; touch ../other/__pycache__/c.pyc linked/yarn.lock
ln -s ../data linked/node_modules
mkdir -p noted/__pycache__; touch noted/__pycache__/a.pyc.txt __pycache__/a.pyc.1234
"""


@pytest.fixture
async def coder(open_engine, work):
    subprocess.run(["sh", "-ec", PROJECT], cwd=work, check=True)
    return await open_engine(workspace=".", trust_undo=True)


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf __pycache__ pkg/__pycache__ .pytest_cache",
        "rm -rf node_modules/ && python3 -c pass",
        "rm -rf node_modules/a",
        "rm -rf p*/__pycache__",
        "rm pkg/b.pyc",
        "rm -f pkg/b*.py[co] && python3 -c pass",
        "rm -f *.log; rm -f data/*.tmp; python3 -c pass",
        "python3 -c pass; find pkg -name __pycache__ -prune -exec rm -rf {} +; rm -rf p*/__pycache__",
        "find pkg -name __pycache__ -type d -exec rm -rf {} +",
        "cd pkg && find . -path '*/__pycache__/*' -delete",
        "rm -rf .mypy_cache; python3 -c pass",
        "rm -rf node_modules old.py",
    ],
)
async def test_what_the_project_rebuilds_is_cleared_unasked(coder, command):
    result = await coder.session_exec(command=command)
    assert (result.status, result.exit_code) == ("done", 0), result.text()


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf data",
        "rm -rf node_modules data",
        "rm -rf unlocked/node_modules",
        "rm -rf odd/__pycache__",
        "rm -rf noted/__pycache__",
        "rm pkg/lone.pyc",
        "rm -rf linked/node_modules/",
        "rm -rf linked/node_modules/*",
        "rm -rf node_modules/../data",
        "rm -rf ../other/__pycache__",
        "find . -name __pycache__ -exec rm -rf {} +",
        "find pkg -name __pycache__ -exec rm -rf {} data ';'",
        "mv data node_modules/; rm -rf node_modules",
        "rm -rf node_modules $(cat list)",
        "gzip data/rows && rm data/*.gz",
        "touch stamp; find data -type f ! -newer stamp -delete",
    ],
)
async def test_what_only_looks_like_it_still_asks(coder, command):
    assert (await coder.session_exec(command=command)).status == "needs_confirmation"


STOPS = [
    "kill $!",
    "kill %1",
    "kill -9 {pid}",
    "kill -s TERM $pid",
    "kill $(cat pidfile)",
    "kill $(pgrep -f {pattern})",
    "pgrep -f {pattern} | xargs kill",
    "pkill -9 -f {pattern}; sleep 0",
]


@pytest.mark.parametrize("stop", STOPS)
async def test_its_own_process_is_stopped_unasked(coder, stop):
    sleep = long_sleep()
    pid = (await coder.session_exec(command=f"{sleep} & pid=$!; echo $pid | tee pidfile")).stdout.strip()
    await eventually(lambda: running(sleep))
    assert (await coder.session_exec(command=stop.format(pid=pid, pattern=shlex.quote(f"^{sleep}")))).status == "done"
    await eventually(lambda: not running(sleep))


@pytest.mark.parametrize("stop", STOPS[-3:])
async def test_the_look_for_a_pattern_does_not_count_itself(coder, stop):
    sleep = long_sleep()
    await coder.session_exec(command=f"{sleep} &")
    await eventually(lambda: running(sleep))
    assert (await coder.session_exec(command=stop.format(pattern=shlex.quote(sleep)))).status == "done"
    await eventually(lambda: not running(sleep))


@pytest.mark.parametrize("stop", ["pkill -f {}", "pkill -nf {}", "kill $(pgrep --newest -f {})"])
async def test_the_look_for_a_pattern_does_not_hide_another_process(coder, stop):
    sleep = long_sleep()
    with subprocess.Popen(sleep.split()) as other:
        try:
            assert (await coder.session_exec(command=stop.format(shlex.quote(sleep)))).status == "needs_confirmation"
        finally:
            other.kill()


async def test_a_process_of_its_own_job_is_too(coder):
    sleep = long_sleep()
    job = (await coder.session_exec(command=sleep, background=True)).job_id
    await eventually(lambda: running(sleep))
    assert (await coder.session_exec(command=f"pkill -f '^{sleep}'")).status == "done"
    assert (await coder.server_job(job, "wait")).exit_code == 143


@pytest.mark.parametrize("stop", [*STOPS[2:], "kill $! {pid}", "echo {pid} | xargs kill"])
async def test_another_process_still_asks(coder, work, stop):
    sleep = long_sleep()
    with subprocess.Popen(sleep.split()) as other:
        try:
            await coder.session_exec(command=f"{sleep} & pid={other.pid}; echo $pid >pidfile")
            asked = await coder.session_exec(command=stop.format(pid=other.pid, pattern=shlex.quote(f"^{sleep}")))
            assert asked.status == "needs_confirmation"
        finally:
            other.kill()


@pytest.mark.parametrize("command", ["kill -9 -1", "kill -- -1", "kill 0", "kill 1", "pkill -v -f x", "kill $X"])
async def test_what_would_reach_any_process_is_never_its_own(coder, work, command):
    """These are only judged."""
    session = coder._core.sessions.get((await coder.session_create("local")).session_id)
    assert await signalling_own(command, classify(command), session.place.machine, str(work), session.tags) == []


@pytest.mark.parametrize("config", [{"workspace": "."}, {"trust_undo": True}])
async def test_it_takes_both_settings(coder, open_engine, work, config):
    keep = await open_engine(**config)
    session = (await keep.session_create("local", workspace=str(work))).session_id
    for command in ("rm -rf node_modules; python3 -c pass", "kill %1"):
        assert (await keep.session_exec(session, command)).status == "needs_confirmation"


async def test_a_home_folder_is_no_project(coder, open_engine, work):
    keep = await open_engine(workspace=".", trust_undo=True, environ={"PATH": os.environ["PATH"], "HOME": str(work)})
    assert (await keep.session_exec(command="rm -rf node_modules")).status == "needs_confirmation"


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("shopt -s globstar", "rm data/**/deep"),
        ("shopt -s dotglob", "rm data/*hidden"),
        ("shopt -s nocaseglob", "rm data/ROW*"),
        ("GLOBIGNORE=x", "rm data/*hidden"),
        ("export LC_ALL=C.UTF-8", "rm data/?.csv"),
        (":", "shopt -s globstar; rm -r data/**/node_modules"),
        (":", "bash -O dotglob -c 'rm data/*hidden'"),
        (":", "rm data/[^x]ows"),
        (":", "rm ../other/[^x]otes"),
    ],
)
async def test_a_glob_that_matches_more_in_the_session_than_in_sh_still_asks(coder, work, before, command):
    files = "mkdir -p data/a/b/node_modules; touch data/a/b/deep data/.hidden data/é.csv ../other/notes"
    subprocess.run(["sh", "-ec", files], cwd=work, check=True)
    await coder.session_exec(command=before)
    assert (await coder.session_exec(command=command)).status == "needs_confirmation"
