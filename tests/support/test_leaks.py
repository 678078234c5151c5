"""The leak check, run on a small suite that leaks in each way."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent import long_sleep, running
from tests.support.services import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are seen on Linux only")

SLEEP = long_sleep()
SUITE = f"""
import asyncio, os, subprocess, pytest

kept = []

@pytest.fixture(scope="session")
def anyio_backend(): return "asyncio"

@pytest.fixture(scope="session")
def server():
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as shell:
        yield shell

@pytest.fixture
async def tidy():
    task = asyncio.create_task(asyncio.sleep(600))
    with open(os.devnull), subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        yield
    task.cancel()

def test_child(): kept.append(subprocess.Popen("{SLEEP}".split()))
def test_zombie(): kept.append(subprocess.Popen(["true"]))
def test_orphan(): os.system("env -i setsid {SLEEP} &")
def test_descriptor(): os.open(os.devnull, os.O_RDONLY)
async def test_task(): kept.append(asyncio.create_task(asyncio.sleep(600)))
async def test_tidy_fixture(tidy): pass
def test_wider_fixture_asked_for_late(request): request.getfixturevalue("server")
def test_orphan_of_a_server(server):
    server.stdin.write(b"({SLEEP} &); echo\\n")
    server.stdout.readline()
def test_helper_of_a_server(server): server.stdin.write(b"cat\\n")
"""


def test_each_kind_of_leak_fails_its_own_test_and_no_other(tmp_path):
    (tmp_path / "test_leaky.py").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nanyio_mode = auto\nleak_grace = 0.3\n")
    plugins = ["--disable-plugin-autoload", "-p", "anyio.pytest_plugin", "-p", "tests.support.leaks"]
    command = [sys.executable, "-m", "pytest", *plugins, tmp_path]
    report = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    assert dict(re.findall(r"ERROR at teardown of test_(\w+) _+\nLeaked (\w+)", report)) == {
        "child": "process",
        "zombie": "process",
        "orphan": "process",
        "orphan_of_a_server": "process",
        "descriptor": "descriptor",
        "task": "task",
    }, report
    assert "9 passed, 6 errors" in report
    wait_until(lambda: not running(SLEEP), "the leaked processes to be ended")
