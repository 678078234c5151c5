"""Follows a job's raw log from an offset, giving clean and redacted text."""

import asyncio
import re
import time
from collections.abc import Callable

from shellkeep.output.patterns import Pattern
from shellkeep.output.redact import Redactor
from shellkeep.output.scrub import Scrubber
from shellkeep.shell.jobs import scripts
from shellkeep.shell.jobs.record import Snapshot
from shellkeep.shell.machine import Machine

_CONTEXT = 64 * 1024  # read again before the offset, so that a secret which straddles it is seen whole
_FIRST_FETCH = 256 * 1024
_LARGEST_FETCH = 4 * 1024 * 1024
_SLICE = 128 * 1024
_MATCH_OVERLAP = 8 * 1024
# What follows a hole may be the end of a secret: the rest of a line, and then the body of a key.
_AFTER_A_HOLE = rb"[^\n]{0,4096}\n?(?:[A-Za-z0-9+/=]{16,80}\r?\n){0,200}(?:[A-Za-z0-9+/=]*\r?\n(?=-----END))?"

DROPPED = b"[older output was dropped: the log keeps only its newest part]\n"
UNWRITTEN = b"[output is missing here: the log could not be written, as on a full disk]\n"


class LogReader:
    def __init__(
        self,
        machine: Machine,
        record: str,
        redactor: Redactor,
        offset: int,
        sink: Callable[[bytes], None],
        pattern: Pattern | None = None,
    ) -> None:
        self.matched = False
        self.replaced = False  # whether the text that was given out had bytes that are not UTF-8
        self._machine = machine
        self._record = record
        self._redactor = redactor
        self._offset = offset
        self._sink = sink
        self._pattern = pattern
        self._position = max(0, offset - _CONTEXT)
        self._scrubber = Scrubber(redactor)
        self._after_hole = False
        self._shown: bytes | None = None  # the part of a line that came before the offset, once that is reached
        self._recent = b""  # the end of the text that the pattern has been tried on
        self._stale = 0  # how much of that came before the offset
        self._line_open = False

    def behind(self, snapshot: Snapshot) -> bool:
        return self._position < snapshot.end

    async def advance(self, snapshot: Snapshot, deadline: float) -> None:
        """Read up to the snapshot's end, or until the `deadline` has passed."""
        size = _FIRST_FETCH
        for index, (start, end) in enumerate(snapshot.segments):
            if self._position < start:
                self._skip_to(start, UNWRITTEN if index or len(snapshot.segments) == 1 else DROPPED)
            while self._position < end:
                if data := await self._fetch(start, min(end - self._position, size)):
                    await self._take(data)
                else:
                    self._skip_to(end, DROPPED)
                if time.monotonic() > deadline and self._position > self._offset:
                    return self._try_unfinished()
                size = min(size * 2, _LARGEST_FETCH)
        return self._try_unfinished()

    def finish(self, *, closed: bool) -> int:
        """Give out the last line, and return the offset to go on from."""
        if self._position < self._offset:
            return self._offset
        self._reach_offset()
        safe = self._scrubber.unfinished()
        last = self._scrubber.finish().text if closed else safe
        self._emit(last)
        # One past the end says that what had been held back, as the possible start of a secret, was shown too.
        return self._position + (last != safe)

    async def _fetch(self, segment: int, size: int) -> bytes:
        block = 4096 if size < _FIRST_FETCH else 65536
        blocks, extra = divmod(self._position - segment, block)
        count = -(-(extra + size) // block)
        path = f"{self._record}/log.{segment}"
        done = await scripts.run(self._machine, "read", path, str(block), str(blocks), str(count))
        return done.stdout[extra : extra + size]

    async def _take(self, data: bytes) -> None:
        if self._after_hole and (torn := re.match(_AFTER_A_HOLE, data)):
            self._after_hole, data = False, data[torn.end() :]
            self._position += torn.end()
        old = max(0, self._offset - self._position)
        self._position += len(data)
        self._scrubber.feed(data[:old])
        for start in range(old, len(data), _SLICE):
            self._reach_offset()
            self._emit(self._scrubber.feed(data[start : start + _SLICE]).text)
            await asyncio.sleep(0)

    def _skip_to(self, position: int, note: bytes) -> None:
        if position > self._offset:
            self._reach_offset()
            self._emit(self._scrubber.unfinished())
            self._sink(b"\n" + note if self._line_open else note)
            self._shown, self._line_open = b"", False
        self._position, self._scrubber, self._after_hole = position, Scrubber(self._redactor), True

    def _reach_offset(self) -> None:
        if self._shown is None:
            self._shown = self._scrubber.unfinished()
            self._stale = len(self._shown)

    def _emit(self, text: bytes) -> None:
        shown = self._shown or b""
        if not text:
            return
        if shown.startswith(text):
            new, self._shown = b"", shown[len(text) :]
        else:
            # A line that was redrawn, or turned out to hold a secret, comes again whole.
            new, self._shown = text.removeprefix(shown), b""
            self._stale = self._stale if text.startswith(shown) else 0
        if new:
            self._sink(new)
            self.replaced |= self._scrubber.cleaner.replaced and "\ufffd".encode() in new
            self._line_open = not new.endswith(b"\n")
        if self._pattern and not self.matched:
            text = self._recent + text
            self._search(text)
            cut = max(0, len(text) - _MATCH_OVERLAP)
            cut = text.find(b"\n", cut - 1, -1) + 1 or cut if cut else 0
            self._recent, self._stale = text[cut:], max(0, self._stale - cut)

    def _try_unfinished(self) -> None:
        if self._pattern and not self.matched and self._position >= self._offset:
            self._reach_offset()
            line = self._scrubber.unfinished()
            if not line.startswith(self._shown or b""):
                self._stale = 0
            self._search(self._recent + line)

    def _search(self, text: bytes) -> None:
        position = 0
        while self._pattern and position < len(text) and (match := self._pattern.search(text, position)):
            if match.end() > self._stale:
                self.matched = True
                return
            position = max(match.end(), position + 1)
