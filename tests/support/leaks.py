"""Fails any test that leaves a process, a descriptor or a task behind.

What a fixture of wider scope opens is its own, and so is whatever runs below its processes. Processes inside
containers are not seen, and processes are seen on Linux only.
"""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import time
from pathlib import Path

import pytest

# Every descendant is marked with our pid, as the value of a limit that binds only real-time processes. Unlike a
# parent, a session or a variable, a limit stays with a process through a double fork, setsid, `env -i` and sshd.
_MARK = getattr(resource, "RLIMIT_RTTIME", None)
_POLL_SECS = 0.02

_held = set()  # what existed before the present test, or belongs to a wider fixture


def pytest_addoption(parser):
    parser.addini("leak_grace", "seconds that a test's leftovers get to end by themselves", type="float", default=10.0)


def pytest_configure():
    _mark(os.getpid())


@contextlib.contextmanager
def unwatched():
    """For starting a daemon whose helpers come and go on their own."""
    _mark(0)
    try:
        yield
    finally:
        _mark(os.getpid())


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.scope == "function":
        return (yield)
    before = _processes() | _descriptors()
    try:
        return (yield)
    finally:
        _held.update((_processes() | _descriptors()) - before)


@pytest.fixture(autouse=True)
def no_leaks(request):
    """Set up before a test's other fixtures, so it looks once they are all torn down."""
    _held.clear()
    _held.update(_processes(), _descriptors())
    yield
    deadline = time.monotonic() + request.config.getini("leak_grace")
    if any(_left()):
        time.sleep(_POLL_SECS)
    if _descriptors() - _held:
        gc.collect()  # or the verdict would depend on when the collector last ran
    while any(left := _left()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECS)
    pids, descriptors = left
    found = [f"process {pid}: {_command(pid)}" for pid in pids] + [f"descriptor {fd}: {to}" for fd, to in descriptors]
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    _fail_for(found)


@pytest.fixture(autouse=True)
def no_leaks_in_the_loop(request, no_leaks):
    if "anyio_backend" in request.fixturenames:
        request.getfixturevalue("no_tasks_left")


@pytest.fixture
async def no_tasks_left(request):
    """It keeps the event loop open, whose closing would cancel the evidence."""
    before = _tasks()
    yield
    deadline = time.monotonic() + request.config.getini("leak_grace")
    while (left := _tasks() - before) and time.monotonic() < deadline:
        await asyncio.wait(left, timeout=deadline - time.monotonic())
    _fail_for([f"task {task!r}" for task in left])


def _fail_for(found):
    if found:
        pytest.fail("\n".join(f"Leaked {leak}" for leak in found), pytrace=False)


def _tasks():
    """Without those in which anyio runs tests and fixtures."""
    return {task for task in asyncio.all_tasks() if "TestRunner." not in getattr(task.get_coro(), "__qualname__", "")}


def _mark(value):
    if _MARK is not None:
        resource.setrlimit(_MARK, (10**12 + value, resource.getrlimit(_MARK)[1]))


def _left():
    return [pid for pid in _processes() - _held if _is_stray(pid)], _descriptors() - _held


def _processes():
    if _MARK is None:
        return set()
    found, ours = set(), resource.getrlimit(_MARK)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if resource.prlimit(pid, _MARK) == ours:
                found.add(pid)
    return found - {os.getpid()}


def _is_stray(pid):
    try:
        state, parent = _status(pid)
        if state == "Z":
            return parent == os.getpid()  # an orphan's remains are init's to collect
        while parent > 1 and parent not in _held:
            parent = _status(parent)[1]
    except OSError:
        return os.path.exists(f"/proc/{pid}")
    return parent not in _held


def _status(pid):
    state, parent, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return state.decode(), int(parent)


def _command(pid):
    with contextlib.suppress(OSError):
        words = Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ")
        return words[:200].decode(errors="replace") or "ended, but never waited for"
    return "gone"


def _descriptors():
    found = set()
    for fd in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # the listing's own
            os.fstat(fd)
            found.add((fd, os.readlink(f"/dev/fd/{fd}").removesuffix(" (deleted)") if _MARK is not None else ""))
    return found
