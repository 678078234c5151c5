"""The way in: join the sandbox's shared namespaces, hand our connections to the service, and become bwrap."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import socket
import sys

from . import kernel

_TRIES = 3


def python(folder: str, module: str, executable: str = sys.executable) -> list[str]:
    """The command that runs a module of the copy in `folder`. Neither variables nor the current folder can steer it."""
    start = f"import sys; sys.path.append(sys.argv[1]); from keeper.{module} import main; main(*sys.argv[1:])"
    return [executable, "-I", "-S", "-c", start, folder]


def main(folder: str, plan: str, *argv: str) -> None:
    try:
        _enter(folder, plan)
    except OSError as error:
        sys.exit(f"The sandbox could not be entered, so nothing ran: {error}")
    # Python has ignored these signals, and may have set a locale's variable.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as given:
        variables = dict(entry.split(b"=", 1) for entry in given.read().split(b"\0") if entry.find(b"=") > 0)
    os.execve(argv[0], argv, variables)


def _enter(folder: str, plan: str) -> None:
    for _ in range(_TRIES):  # a service may be ending just now
        with _knock(folder, plan) as door, contextlib.suppress(ConnectionError):
            if namespaces := socket.recv_fds(door, 1, 3)[1]:
                for namespace in namespaces:
                    kernel.call("setns", namespace, 0)
                    os.close(namespace)
                given = json.loads(plan)
                calls = kernel.install_filter(given["seccomp"], bytes.fromhex(given["filter"]))
                socket.send_fds(door, [b"."], [calls])
                os.close(calls)
                return
    with open(f"{folder}/complaints", errors="replace") as complaints:
        raise OSError(complaints.read().strip().rpartition("\n")[2] or "its keeper ended at once")


def _knock(folder: str, plan: str) -> socket.socket:
    door, path = socket.socket(socket.AF_UNIX), f"{folder}/door"
    with open(f"{folder}/complaints", "ab") as complaints:
        fcntl.flock(complaints, fcntl.LOCK_EX)
        try:
            if door.connect_ex(path):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
                with socket.socket(socket.AF_UNIX) as listener:
                    listener.bind(path)
                    listener.listen()
                    door.connect(path)
                    _start_service([*python(folder, "service"), plan], listener.fileno(), complaints.fileno())
        finally:
            fcntl.flock(complaints, fcntl.LOCK_UN)
    return door


def _start_service(argv: list[str], listener: int, complaints: int) -> None:
    """With no parent, session, tag or descriptor of ours, so that it does not end with this one process's tree."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            for ours, its in ((listener, 0), (complaints, 1), (complaints, 2)):
                os.dup2(ours, its)
            for name in os.listdir("/proc/self/fd"):
                with contextlib.suppress(OSError):
                    os.set_inheritable(int(name), int(name) <= 2)
            os.chdir("/")
            os.execve(argv[0], argv, {})
    finally:
        os._exit(0)
