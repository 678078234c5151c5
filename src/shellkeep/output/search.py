"""Select lines from a stream, as `grep -n -C` does, in bounded memory however long a line is."""

from collections import deque
from collections.abc import Iterator

from shellkeep.output.patterns import Pattern
from shellkeep.output.text import CUT, around, char_start, count_newlines, line_around

Lines = Iterator[tuple[int, bytes]]

_HELD = 256 * 1024  # a longer line is searched piece by piece
_OVERLAP = 8192  # and a match in it is found if it is no longer than this
_MATCH_WIDTH = 1000


class Search:
    """Yields the number and text of each selected line. With no pattern, that is every line.

    A line wider than `width` bytes is shortened: to the part around its first match, or else to its two ends.
    """

    def __init__(self, pattern: Pattern | None, context: int, width: int, number: int = 1) -> None:
        self.shortened = False
        self._pattern = pattern
        self._context = context
        self._width = width
        self._number = number
        self._before: deque[tuple[int, bytes]] = deque(maxlen=context)
        self._after = 0
        self._held = b""
        self._long_start: bytes | None = None  # the start of a line that is too long to hold
        self._long_match: bytes | None = None

    def feed(self, text: bytes) -> Lines:
        data = self._held + text
        position = 0
        if self._long_start is not None and (position := data.find(b"\n") + 1):
            yield from self._end_long_line(data[:position])
        end = data.rfind(b"\n") + 1
        yield from self._select(data, position, end)
        self._held = data[end:]
        if len(self._held) > max(_HELD, 2 * self._width):
            self._search_piece(self._held, len(self._held) - 1)  # short of the end, where `$` would match
            self._held = self._held[char_start(self._held, len(self._held) - max(_OVERLAP, self._width)) :]

    def finish(self) -> Lines:
        data, self._held = self._held, b""
        yield from self._select(data, 0, len(data)) if self._long_start is None else self._end_long_line(data)

    def _select(self, data: bytes, position: int, end: int) -> Lines:
        while position < end:
            found = position
            if self._pattern:
                match = self._pattern.search(data, position, end)
                if not match or (match.start() == end and data.endswith(b"\n", 0, end)):
                    break
                found = match.start()
            start, stop = line_around(data, found, position)
            if start > position:
                yield from self._pass_over(data, position, start)
            yield from self._take(self._fit(data[start:stop], found - start if self._pattern else None))
            position = stop
        if position < end:
            yield from self._pass_over(data, position, end)

    def _take(self, line: bytes) -> Lines:
        while self._before:
            yield self._before.popleft()
        yield self._number, line
        self._number += 1
        self._after = self._context

    def _pass_over(self, data: bytes, start: int, end: int) -> Lines:
        """Go through lines that do not match, some of which are context."""
        while self._after and start < end:
            stop = data.find(b"\n", start, end) + 1 or end
            yield self._number, self._fit(data[start:stop], None)
            self._number, self._after, start = self._number + 1, self._after - 1, stop
        self._number += count_newlines(data[start:end])
        last: list[tuple[int, bytes]] = []
        while len(last) < self._context and end > start:
            begin = data.rfind(b"\n", start, end - 1) + 1 or start
            last.append((self._number - len(last) - 1, self._fit(data[begin:end], None)))
            end = begin
        self._before.extend(reversed(last))

    def _search_piece(self, piece: bytes, end: int) -> None:
        continued = self._long_start is not None
        if not continued:
            self._long_start = piece[: char_start(piece, self._width)]
        # A later piece is searched from its second byte, where `^` cannot match.
        if self._pattern and not self._long_match and (match := self._pattern.search(piece, int(continued), end)):
            shown = around(piece, match.start(), min(self._width // 2, _MATCH_WIDTH))
            shown = CUT + shown.removeprefix(CUT) if continued else shown
            self._long_match = shown if end == len(piece) else shown.removesuffix(CUT) + CUT

    def _end_long_line(self, rest: bytes) -> Lines:
        text = rest.removesuffix(b"\n")
        self._search_piece(text, len(text))
        start, match = self._long_start or b"", self._long_match
        self._long_start = self._long_match = None
        self.shortened = True
        line = (match or self._ends(start, text)) + rest[len(text) :]
        if match or not self._pattern:
            yield from self._take(line)
        else:
            yield from self._pass_over(line, 0, len(line))

    def _fit(self, line: bytes, match: int | None) -> bytes:
        if len(line) <= self._width or len(line.decode(errors="replace")) <= self._width:
            return line
        self.shortened = True
        text = line.removesuffix(b"\n")
        short = self._ends(text, text) if match is None else around(text, match, min(self._width // 2, _MATCH_WIDTH))
        return short + line[len(text) :]

    def _ends(self, start: bytes, end: bytes) -> bytes:
        half = max(0, self._width - len(CUT) - 4) // 2
        return start[: char_start(start, half)] + CUT + end[char_start(end, len(end) - half) :]
