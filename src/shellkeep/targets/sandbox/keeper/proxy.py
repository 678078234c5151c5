"""An HTTP proxy on the sandbox's loopback, which leads to the hosts that the operator has named and to no others."""

from __future__ import annotations

import contextlib
import socket
import threading
from urllib.parse import urlsplit

from .refusals import Refusals, endpoint
from .room import Room

PORT = 61080  # above the ports that Linux hands out
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_AT_ONCE = 256
_LONGEST_HEAD = 1 << 16
_PATIENCE_SECS = 30
_HOP_HEADERS = (b"host:", b"connection:", b"keep-alive:", b"proxy-")


class _Declined(Exception):
    """Its arguments are a status line and an explanation."""


class Proxy:
    def __init__(self, room: Room, refusals: Refusals, hosts: list[str]) -> None:
        self._room = room
        self._refusals = refusals
        self._hosts = hosts
        self._slots = threading.Semaphore(_AT_ONCE)
        self._listener = room.new_socket(socket.AF_INET)
        self._listener.bind(("127.0.0.1", PORT))
        self._listener.listen(socket.SOMAXCONN)

    def serve(self) -> None:
        while self._slots.acquire():
            threading.Thread(target=self._attend, args=(self._listener.accept()[0],), daemon=True).start()

    def _attend(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            try:
                self._relay(client)
            except _Declined as declined:
                status, text = declined.args
                head = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(text.encode()) + 1}\r\n\r\n"
                client.sendall(f"{head}{text}\n".encode())
                client.shutdown(socket.SHUT_WR)
                while client.recv(_LONGEST_HEAD):  # closing on an unread body would reset the answer away
                    pass
            finally:
                self._slots.release()

    def _relay(self, client: socket.socket) -> None:
        client.settimeout(_PATIENCE_SECS)
        head, rest = _read_head(client)
        name, port, passed_on = _understand(head)
        with self._dial(name, port) as server:
            if not passed_on:
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            for end in (client, server):
                end.settimeout(None)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.sendall(passed_on + rest)
            sending = threading.Thread(target=_pour, args=(client, server), daemon=True)
            sending.start()
            _pour(server, client)
            sending.join()

    def _dial(self, name: str, port: int) -> socket.socket:
        wanted = endpoint(name, port)
        if name in LOOPBACK and (own := self._dial_inside(name, port)):
            return own
        if wanted in self._hosts or wanted.rpartition(":")[0] in self._hosts:
            try:
                return socket.create_connection((name, port), _PATIENCE_SECS)
            except (OSError, UnicodeError) as error:
                raise _Declined("502 Bad Gateway", f"{wanted} cannot be reached: {error}") from None
        if name in LOOPBACK:
            self._refusals.add_if_outside(name, port)
            raise _Declined("403 Forbidden", f"Nothing in the sandbox listens on {wanted}, nor is it an allowed host.")
        self._refusals.add("host", wanted)
        raise _Declined("403 Not in sandbox_hosts", f"The sandbox may not reach {wanted}: it is not in sandbox_hosts.")

    def _dial_inside(self, name: str, port: int) -> socket.socket | None:
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with contextlib.suppress(OSError), self._room.new_socket(family) as attempt:
                if name in ("localhost", address) and not attempt.connect_ex((address, port)):
                    return attempt.dup()
        return None


def _read_head(client: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _LONGEST_HEAD or not (more := client.recv(_LONGEST_HEAD)):
            raise _Declined("400 Bad Request", "The request's head is unfinished or over 64 kB.")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def _understand(head: bytes) -> tuple[str, int, bytes]:
    """The host, the port, and the head to send there, which is empty for a tunnel."""
    first, *headers = head.split(b"\r\n")
    try:
        method, target, version = first.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        port = 80 if url.port is None else url.port
        if not url.hostname or (method != "CONNECT" and url.scheme != "http"):
            raise ValueError(target)
    except ValueError:
        raise _Declined("400 Bad Request", "This is a proxy. Send CONNECT, or a whole http:// address.") from None
    name = url.hostname.removesuffix(".")
    if method == "CONNECT":
        return name, port, b""
    # One request for each connection, or the next, meant for another host, would go to this one.
    upgrades = any(header.lower().startswith(b"upgrade:") for header in headers)
    lines = [
        f"{method} {url.path or '/'}{'?' if url.query else ''}{url.query} {version}".encode(),
        f"Host: {url.netloc.rpartition('@')[2]}".encode(),
        b"Connection: Upgrade" if upgrades else b"Connection: close",
        *(header for header in headers if not header.lower().startswith(_HOP_HEADERS)),
    ]
    return name, port, b"\r\n".join(lines) + b"\r\n\r\n"


def _pour(source: socket.socket, sink: socket.socket) -> None:
    how = socket.SHUT_RDWR  # after a failure, the other direction ends too
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        how = socket.SHUT_WR
    with contextlib.suppress(OSError):
        sink.shutdown(how)
