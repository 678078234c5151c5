"""Makes the sandbox's connections for it, so that a Unix socket is reached only if the sandbox itself listens on it.

To check an address and let the call go on would not do: another thread could change the address, or the descriptor,
in between. So every `connect` is made here, on a copy of the descriptor and of the address.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import ipaddress
import os
import select
import socket
import stat
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

from . import kernel
from .refusals import Refusals, endpoint
from .room import Room

_RECEIVE, _ANSWER, _STILL_WAITS = 0xC0502100, 0xC0182101, 0x40082102
_GO_ON = 1
_LONGEST_ADDRESS = 128
_SO_COOKIE, _TCP_CLOSED, _DNS_PORT = 57, 7, 53
_NETLINK_SOCK_DIAG, _ERROR, _DONE = 4, 2, 3
# Lists the listening Unix sockets, each with its name and its file.
_LIST = struct.pack("=IHHIIBxxxIIIQ", 40, 20, 0x301, 0, 0, 1, 1 << 10, 0, 3, 0)
_NAME, _FILE = 0, 1
_NAME_SERVICES = (b"/nscd/", b"/sss/")  # the C library tries these unasked, and does without


class _Waiting(NamedTuple):
    """A system call, as the kernel describes it."""

    id: int
    thread: int
    number: int
    descriptor: int
    address: int
    length: int


class Connections:
    def __init__(self, room: Room, refusals: Refusals, *, listen: int, has_network: bool) -> None:
        self._room = room
        self._refusals = refusals
        self._listen = listen
        self._has_network = has_network
        self._ours: set[bytes] = set()

    def serve(self, calls: int) -> None:
        """Answer one process tree's calls until it has ended."""
        poll = select.poll()
        poll.register(calls, select.POLLIN)
        while poll.poll()[0][1] & select.POLLIN:
            with contextlib.suppress(FileNotFoundError):  # its thread was killed meanwhile
                waiting = _Waiting(*struct.unpack_from("=QI4xi12xi4xQi", fcntl.ioctl(calls, _RECEIVE, bytes(80))))
                threading.Thread(target=self._answer, args=(os.dup(calls), waiting), daemon=True).start()

    def _answer(self, calls: int, waiting: _Waiting) -> None:
        error, listens = errno.EIO, waiting.number == self._listen
        try:
            with _socket_of(waiting) as theirs:
                if not (listens or 0 <= waiting.length <= _LONGEST_ADDRESS):
                    raise OSError(errno.EINVAL, "the address is too long")
                address = b"" if listens else kernel.read_memory(waiting.thread, waiting.address, waiting.length)
                fcntl.ioctl(calls, _STILL_WAITS, struct.pack("Q", waiting.id))  # so that was no later process
                if not listens:
                    self._connect(waiting.thread, theirs, address)
                elif theirs.family == socket.AF_UNIX:
                    self._ours.add(theirs.getsockopt(socket.SOL_SOCKET, _SO_COOKIE, 8))
            error = 0
        except OSError as failure:
            error = failure.errno or errno.EIO
        finally:
            with contextlib.suppress(OSError):
                outcome = (0, _GO_ON) if listens else (-error, 0)
                fcntl.ioctl(calls, _ANSWER, struct.pack("=QqiI", waiting.id, 0, *outcome))
            os.close(calls)

    def _connect(self, thread: int, theirs: socket.socket, address: bytes) -> None:
        if theirs.family in (socket.AF_INET, socket.AF_INET6):
            self._connect_by_ip(theirs, address)
        elif theirs.family != socket.AF_UNIX:
            if any(address[4:]):  # with netlink, our own rights could reach more than the kernel
                raise OSError(errno.EPERM, "only the kernel can be reached")
            _connect(theirs, address)
        elif address[2:3] != b"\0":
            self._connect_to_file(thread, theirs, address[2:].partition(b"\0")[0])
        elif (theirs.type, address[2:]) in self._own_listeners(_NAME):
            _connect(theirs, address)
        else:
            raise OSError(errno.ECONNREFUSED, "not the sandbox's own")

    def _connect_by_ip(self, theirs: socket.socket, address: bytes) -> None:
        error = 0
        try:
            _connect(theirs, address)
        except OSError as failure:
            error = failure.errno or 0
            raise
        finally:
            if not self._has_network:
                with contextlib.suppress(OSError, ValueError):
                    self._note(theirs, address, error)

    def _note(self, theirs: socket.socket, address: bytes, error: int) -> None:
        port = int.from_bytes(address[2:4], "big")
        ip = ipaddress.ip_address(address[4:8] if theirs.family == socket.AF_INET else address[8:24])
        if port == _DNS_PORT:
            self._refusals.add("lookup", str(ip))
        elif error and theirs.type == socket.SOCK_STREAM:
            if not ip.is_loopback and error == errno.ENETUNREACH:
                self._refusals.add("address", endpoint(str(ip), port))
            elif ip.is_loopback and theirs.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _TCP_CLOSED:
                self._refusals.add_if_outside(str(ip), port)

    def _connect_to_file(self, thread: int, theirs: socket.socket, path: bytes) -> None:
        file = kernel.open_as(thread, path)
        try:
            found = os.fstat(file)
            if not stat.S_ISSOCK(found.st_mode):
                raise OSError(errno.ECONNREFUSED, "not a socket")
            if os.fstatvfs(file).f_flag & os.ST_RDONLY:
                if not any(name in path for name in _NAME_SERVICES):
                    self._refusals.add("socket", os.fsdecode(path))
                raise OSError(errno.EACCES, "outside the sandbox")
            identity = struct.pack("II", found.st_ino & 0xFFFFFFFF, _device(thread, file))
            if (theirs.type, identity) not in self._own_listeners(_FILE):
                raise OSError(errno.ECONNREFUSED, "left behind, or not the sandbox's own")
            _connect(theirs, struct.pack("H", socket.AF_UNIX) + b"/proc/self/fd/%d" % file)
        finally:
            os.close(file)

    def _own_listeners(self, fact: int) -> list[tuple[int, bytes]]:
        """The type of each, and its name or its file."""
        found: list[tuple[int, bytes]] = []
        with self._room.new_socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as table:
            table.send(_LIST)
            while True:
                for kind, row in _records(table.recv(1 << 16), struct.Struct("=IH10x")):
                    if kind in (_DONE, _ERROR):
                        return found
                    if row[8:16] in self._ours:
                        found.append((row[1], dict(_records(row[16:], struct.Struct("=HH"))).get(fact, b"")))


@contextlib.contextmanager
def _socket_of(waiting: _Waiting) -> Iterator[socket.socket]:
    copy = kernel.copy_descriptor(waiting.thread, waiting.descriptor)
    try:
        theirs = socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise
    with theirs:
        yield theirs


def _connect(theirs: socket.socket, address: bytes) -> None:
    kernel.call("connect", theirs.fileno(), address, len(address))


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        size, kind = header.unpack_from(data, start)
        yield kind, data[start + header.size : start + size]
        start += (size + 3) & ~3


def _device(thread: int, file: int) -> int:
    """As the kernel numbers it. `stat` gives another number on btrfs and on overlays."""
    mount = kernel.field(f"/proc/self/fdinfo/{file}", b"mnt_id")
    with open(f"/proc/{thread}/mountinfo", "rb") as rows:
        major, minor = next((row.split()[2] for row in rows if row.startswith(mount + b" ")), b"0:0").split(b":")
    return int(major) << 20 | int(minor)
