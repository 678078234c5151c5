"""Reading the log while servers write, rotate and prune it. Memory is bounded whatever its size."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from shellkeep.audit.log import VERSION
from shellkeep.audit.presence import live_servers
from shellkeep.audit.segments import segment_path, segment_sizes

Event = dict[str, Any]
Position = dict[int, int]  # how far each file has been read, by its number

_CHUNK_BYTES = 1 << 20  # longer than any line that a server writes
_CALL = b'"event":"call"'
_LINE_START = b'{"v":'


class Tail:
    """Whole lines from a position onwards, in the order in which each server wrote them."""

    def __init__(self, folder: Path, position: Position | None = None) -> None:
        self._folder = folder
        self.position = position or {}

    def read(self) -> bytes:
        """The next lines, or nothing for now. A line is held back until its end is there."""
        sizes = segment_sizes(self._folder)
        # A file that has shrunk was emptied or replaced, and is read again from its start.
        self.position = {number: at for number, at in self.position.items() if at <= sizes.get(number, -1)}
        for number, size in reversed(sizes.items()):
            while chunk := _read(self._folder, number, at := self.position.get(number, 0), size):
                if end := chunk.rfind(b"\n") + 1:
                    self.position[number] = at + end
                    return chunk[:end]
                if len(chunk) < _CHUNK_BYTES:
                    break
                self.position[number] = at + len(chunk)  # too long to be ours
        return b""

    def poll(self) -> tuple[bytes, set[str]]:
        """The next lines. With none left, a server that is not in the set has died and said all that it will."""
        alive = live_servers(self._folder)
        return self.read(), alive


def before_last(folder: Path, calls: int, max_bytes: float = float("inf")) -> Position:
    """The position just before the last so many calls, looking back about `max_bytes` at most."""
    position = segment_sizes(folder)
    for number in position:
        while end := position[number]:
            if calls <= 0 or max_bytes <= 0:
                return position
            start = max(0, end - _CHUNK_BYTES)
            chunk = _read(folder, number, start, end)
            begin = chunk.find(b"\n", 0, -1) + 1 if start else 0
            if (found := chunk.count(_CALL, begin)) >= calls:
                at = len(chunk)
                for _ in range(calls):
                    at = chunk.rfind(_CALL, begin, at)
                begin = chunk.rfind(b"\n", 0, at) + 1
            position[number] = start + begin
            calls -= found
            max_bytes -= end - start
    return position


def parse(lines: bytes) -> Iterator[Event | None]:
    """Each line's event, or None for a line that is damaged or from a newer format."""
    for line in lines.split(b"\n"):
        if not line.strip():
            continue
        event = _event(line)
        yield event
        # A server that wrote just as another tore its line leaves a whole line glued to the torn one.
        if event is None and (start := line.rfind(_LINE_START)) > 0 and (event := _event(line[start:])):
            yield event


def time_of(event: Event) -> float | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(str(event.get("time"))).timestamp()
    return None


def _event(line: bytes) -> Event | None:
    try:
        event = json.loads(line.decode("utf-8", "replace"))
    except (ValueError, RecursionError):
        return None
    whole = isinstance(event, dict) and event.get("v") == VERSION and isinstance(event.get("event"), str)
    return event if whole else None


def _read(folder: Path, number: int, start: int, end: int) -> bytes:
    if start >= end:
        return b""
    try:
        with segment_path(folder, number).open("rb") as file:
            file.seek(start)
            return file.read(min(end - start, _CHUNK_BYTES))
    except FileNotFoundError:
        return b""
