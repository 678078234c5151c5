"""Separates a shell's own reports from the command output that shares their stream.

A frame is RS, the channel's random token, a nonce, one letter for its kind, a payload, and NUL. Shell strings cannot
hold NUL, so no payload ends a frame early.
"""

import secrets
from enum import Enum
from typing import NamedTuple

NONCE_LENGTH = 8


class FrameKind(Enum):
    READY = b"R"
    WORKER = b"W"
    BEGIN = b"B"
    STATE = b"S"
    ASIDE = b"A"
    END = b"E"
    DIED = b"D"
    QUIT = b"Q"


class Frame(NamedTuple):
    nonce: str
    kind: FrameKind
    payload: bytes


_KINDS = {kind.value: kind for kind in FrameKind}


def new_nonce() -> str:
    return secrets.token_hex(NONCE_LENGTH // 2)


class Deframer:
    def __init__(self, token: str) -> None:
        self._opening = b"\x1e" + token.encode()
        self._held = b""
        self._frame: list[bytes] | None = None

    def feed(self, data: bytes) -> list[bytes | Frame]:
        """The output and complete frames in `data`, in order. Bytes that may open a frame wait for the next call."""
        data = self._held + data
        limit = self._start_of_partial_opening(data)
        self._held = data[limit:]
        events: list[bytes | Frame] = []
        position = 0
        while True:
            opening = data.find(self._opening, position, limit)
            self._take(data[position : limit if opening < 0 else opening], events)
            if opening < 0:
                return events
            # A frame still open here was cut short by its writer's death, and is dropped.
            self._frame = []
            position = opening + len(self._opening)

    def _take(self, piece: bytes, events: list[bytes | Frame]) -> None:
        if self._frame is not None:
            inside, closed, piece = piece.partition(b"\0")
            self._frame.append(inside)
            if closed:
                body, self._frame = b"".join(self._frame), None
                if kind := _KINDS.get(body[NONCE_LENGTH : NONCE_LENGTH + 1]):
                    events.append(Frame(body[:NONCE_LENGTH].decode("latin-1"), kind, body[NONCE_LENGTH + 1 :]))
        if piece:
            events.append(piece)

    def _start_of_partial_opening(self, data: bytes) -> int:
        start = data.rfind(b"\x1e", max(0, len(data) - len(self._opening) + 1))
        return start if start >= 0 and self._opening.startswith(data[start:]) else len(data)
