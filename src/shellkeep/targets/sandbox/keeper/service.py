"""One for each sandbox in which something runs. Its standard input is the socket at which `entry` knocks."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import socket
import threading

from .connections import Connections
from .proxy import Proxy
from .refusals import Refusals
from .room import Room


class _Guests:
    """The process trees inside. The service ends with the last."""

    def __init__(self, room: Room, connections: Connections) -> None:
        self._room = room
        self._connections = connections
        self._count = 0
        self._counting = threading.Lock()

    def admit(self, door: socket.socket) -> None:
        with self._counting:
            self._count += 1
        threading.Thread(target=self._attend, args=(door,), daemon=True).start()

    def _attend(self, door: socket.socket) -> None:
        try:
            with door, contextlib.suppress(ConnectionError):
                socket.send_fds(door, [b"."], self._room.namespaces)
                for calls in socket.recv_fds(door, 1, 1)[1]:
                    with open(calls, "rb", buffering=0):
                        self._connections.serve(calls)
        finally:
            with self._counting:
                self._count -= 1
                if not self._count:
                    self._room.close()
                    os._exit(0)


def main(folder: str, plan: str) -> None:
    given = json.loads(plan)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    room, refusals = Room(folder, given["bwrap"], given["caches"]), Refusals(folder)
    guests = _Guests(room, Connections(room, refusals, listen=given["listen"], has_network=given["network"]))
    if given["hosts"]:
        threading.Thread(target=Proxy(room, refusals, given["hosts"]).serve, daemon=True).start()
    listener = socket.socket(fileno=0)
    while True:
        guests.admit(listener.accept()[0])
