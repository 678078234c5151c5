"""output_read: page through or search a stored output."""

import asyncio
from typing import NamedTuple

from shellkeep.errors import InvalidRequest
from shellkeep.output.budget import MAX_CONTEXT, REPLY_CHARS
from shellkeep.output.patterns import Pattern, compile_pattern
from shellkeep.output.record import StoredOutput, StreamLog
from shellkeep.output.redact import apply_masks
from shellkeep.output.search import Lines, Search
from shellkeep.output.text import CUT, STREAMS, Stream

_NOTES_ROOM = 780
_LINE_WIDTH = REPLY_CHARS - _NOTES_ROOM - 100
_FOUND_WIDTH = 2000
_BATCH = 1 << 20
_LONGEST_VALUE = 1024


class Page(NamedTuple):
    result: str
    lines_total: int


class _Reply:
    def __init__(self, limit: int | None, grouped: bool) -> None:
        self.parts: list[str] = []
        self.lines = 0
        self.heading = ""
        self.last_number = 0
        self.next_number: int | None = None  # the first line that did not fit
        self._room = REPLY_CHARS - _NOTES_ROOM
        self._limit = limit
        self._grouped = grouped

    def add(self, lines: Lines) -> None:
        for number, line in lines:
            gap = "--\n" if self._grouped and 0 < self.last_number < number - 1 else ""
            text = line.decode(errors="ignore").removesuffix("\n")  # a gap can leave half of a character
            text = f"{self.heading}{gap}{number}: {text}\n"
            if len(text) > self._room or self.lines == self._limit:
                self.next_number = number
                return
            self.parts.append(text)
            self._room -= len(text)
            self.lines, self.last_number, self.heading = self.lines + 1, number, ""


async def read_page(
    record: StoredOutput, stream: Stream | None, grep: str | None, context: int, offset: int, limit: int | None
) -> Page:
    _check(stream, context, offset, limit)
    pattern = compile_pattern(grep, within_line=True) if grep else None
    names = [stream] if stream else [name for name in STREAMS if record.logs[name].size]
    reply = _Reply(limit, grouped=bool(pattern and context))
    notes = []
    for name in names:
        log = record.logs[name]
        if reply.next_number is not None:
            notes.append(f'{name} has {log.lines} lines: read them with stream="{name}".')
            break
        reply.heading, reply.last_number = f"[{name}]\n" if len(names) > 1 else "", 0
        await _read_stream(record, log, pattern, context, offset, reply)
        if reply.next_number is not None:
            which = f'stream="{name}", ' if len(names) > 1 else ""
            notes.append(f"More follows: go on with {which}offset={reply.next_number}.")
    total = sum(record.logs[name].lines for name in names)
    if not reply.lines:
        last = max((record.logs[name].lines for name in names), default=0)
        notes.append("No line matches." if pattern and offset <= last else f"No lines here: the last line is {last}.")
    if any("[…" in part for part in reply.parts):
        notes.append("[…] marks a cut in a line: grep shows the text around a match.")
    if note := record.note():
        notes.append(note)
    return Page("".join(reply.parts) + "".join(f"[{note}]\n" for note in notes), total)


def _check(stream: str | None, context: int, offset: int, limit: int | None) -> None:
    if stream is not None and stream not in STREAMS:
        raise InvalidRequest('stream is "stdout" or "stderr". Leave it out to read both.')
    if not 0 <= context <= MAX_CONTEXT:
        raise InvalidRequest(f"context is a number of lines. Give one from 0 to {MAX_CONTEXT}.")
    if offset < 1:
        raise InvalidRequest("offset is a line number. Give 1 or more.")
    if limit is not None and limit < 1:
        raise InvalidRequest("limit is a number of lines. Give 1 or more, or leave it out.")


async def _read_stream(
    record: StoredOutput, log: StreamLog, pattern: Pattern | None, context: int, offset: int, reply: _Reply
) -> None:
    position, end = log.position_before(offset), log.size
    while position < end and reply.next_number is None:
        extent, page = log.extent_at(position)
        if page is None:
            position = extent.position + extent.size
            continue
        run = _Run(record, pattern, context, extent.line, offset, after_gap=log.starts_in_gap(extent))
        ended = False
        while not ended and reply.next_number is None:
            # Pages are read here, since the store may reuse their slots; the search can be slow, and gets a thread.
            size = min(end - position, _BATCH if pattern else _BATCH // 16)
            data = log.read(position, size)
            position += len(data)
            ended = len(data) < size or position == end
            await asyncio.to_thread(reply.add, run.feed(data, ended=ended, before_gap=len(data) < size))


class _Run:
    """Searches pages that have no gap between them."""

    def __init__(
        self, record: StoredOutput, pattern: Pattern | None, context: int, line: int, offset: int, *, after_gap: bool
    ) -> None:
        self._record = record
        self._skip = max(0, offset - line)
        self._held = CUT if after_gap else b""
        self._search = Search(pattern, context, _FOUND_WIDTH if pattern else _LINE_WIDTH, max(line, offset))

    def feed(self, data: bytes, *, ended: bool, before_gap: bool) -> Lines:
        data, self._held = self._held + data, b""
        if before_gap and not data.endswith(b"\n"):
            data += CUT
        if self._skip:
            pieces = data.split(b"\n", self._skip)
            self._skip -= len(pieces) - 1
            data = b"" if self._skip else pieces[-1]
        if self._record.is_stale:  # masked before the search, or a pattern could probe a secret
            if not ended:
                spans = self._record.redactor.known_spans(data)
                end = max(0, len(data) - _LONGEST_VALUE)
                end = next((stop for start, stop, _ in spans if start < end < stop), end)
                data, self._held = apply_masks(data, spans, 0, end), data[end:]
            data = self._record.remask(data)
        yield from self._search.feed(data)
        if ended:
            yield from self._search.finish()
