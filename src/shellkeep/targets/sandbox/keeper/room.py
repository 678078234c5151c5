"""The namespaces that all of a sandbox's processes share. One process stays in them, to make sockets there."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct
import sys
import threading

from . import kernel
from .entry import python

_REQUEST = struct.Struct("iii")


class Room:
    """As the service sees it, from outside."""

    def __init__(self, folder: str, bwrap: list[str], caches: list[str]) -> None:
        self._line, theirs = socket.socketpair()
        self._asking = threading.Lock()
        with theirs:
            argv = [*bwrap, "--", *python(folder, "room"), *caches]
            self._pid = os.posix_spawn(argv[0], argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)])
        made = socket.recv_fds(self._line, 1, 3)[1]
        if not made:
            sys.exit(1)  # bwrap has said why
        ours = [os.stat(f"/proc/self/ns/{kind}").st_ino for kind in ("user", "net")]
        self.namespaces = [each for each in made if os.fstat(each).st_ino not in ours]

    def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        with self._asking:
            self._line.sendall(_REQUEST.pack(family, kind, protocol))
            made = socket.recv_fds(self._line, 1, 1)[1]
        if not made:
            raise OSError(errno.EAFNOSUPPORT, "no such socket can be made in the sandbox")
        return socket.socket(fileno=made[0])

    def close(self) -> None:
        self._line.shutdown(socket.SHUT_RDWR)
        os.waitpid(self._pid, 0)


def main(folder: str, *caches: str) -> None:
    for number, cache in enumerate(caches):
        with contextlib.suppress(OSError):
            _layer(cache, f"{folder}/caches/{number}")
    line = socket.socket(fileno=0)
    socket.send_fds(line, [b"."], [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net", "mnt")])
    while request := line.recv(_REQUEST.size):
        try:
            with socket.socket(*_REQUEST.unpack(request)) as made:
                socket.send_fds(line, [b"."], [made.fileno()])
        except OSError:
            line.send(b"!")


def _layer(cache: str, place: str) -> None:
    """Show `cache` at `place`/both, with all that is written going elsewhere. If that fails, `both` is missing."""
    if os.path.realpath(cache) != cache:
        return  # it may lead anywhere, and would be mounted over that
    lower = os.open(cache, os.O_PATH | os.O_DIRECTORY)  # by number, since the options cannot hold every name
    for name in ("written", "work", "both"):
        os.makedirs(f"{place}/{name}", exist_ok=True)
    options = f"lowerdir=/proc/self/fd/{lower},upperdir={place}/written,workdir={place}/work,userxattr"
    try:
        kernel.call("mount", b"overlay", os.fsencode(f"{place}/both"), b"overlay", 0, os.fsencode(options))
    except OSError:
        os.rmdir(f"{place}/both")
