"""What the test servers share."""

import contextlib
import os
import shutil
import signal
import socket
import time

import platformdirs

# Read at import, before any test changes HOME.
CACHE = platformdirs.user_cache_path("shellkeep-tests")
_SET_UP_SECS = 1800


class Unavailable(Exception):
    """This machine cannot provide a server. The message says what it lacks."""


class Service:
    """`start` and `close` as a context manager."""

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()


@contextlib.contextmanager
def set_up_time():
    """Give what is built or started once for the whole suite a time limit of its own, in place of the test's."""
    left, _ = signal.getitimer(signal.ITIMER_REAL)
    signal.setitimer(signal.ITIMER_REAL, _SET_UP_SECS if left else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left)


def find_program(name, package):
    if path := shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin"):
        return path
    raise Unavailable(f"{name} is not installed (Debian package {package})")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=60, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
