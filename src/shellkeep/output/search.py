"""Select lines from a stream, as `grep -n -C` does, in bounded memory however long a line is."""

from collections import deque
from collections.abc import Iterator

from shellkeep.output.patterns import Pattern
from shellkeep.output.text import around, char_start, count_characters, count_newlines, cut_of, line_around

Lines = Iterator[tuple[int, bytes]]

_HELD = 256 * 1024  # a longer line is searched piece by piece
_OVERLAP = 8192  # and a match in it is found if it is no longer than this
_MATCH_WIDTH = 1000
_CUT_ROOM = 40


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
        self._wide: _WideLine | None = None  # a line that is too long to hold

    def feed(self, text: bytes) -> Lines:
        data = self._held + text
        position = 0
        if self._wide and (position := data.find(b"\n") + 1):
            yield from self._end_wide(self._wide, data[:position])
        end = data.rfind(b"\n") + 1
        yield from self._select(data, position, end)
        self._held = data[end:]
        if len(self._held) > max(_HELD, 2 * self._width):
            self._wide = self._wide or _WideLine(self._pattern, self._width)
            self._held = self._wide.take(self._held)

    def finish(self) -> Lines:
        data, self._held = self._held, b""
        yield from self._end_wide(self._wide, data) if self._wide else self._select(data, 0, len(data))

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
            yield from self._take(self._fit(data[start:stop]))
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
            yield self._number, self._fit(data[start:stop])
            self._number, self._after, start = self._number + 1, self._after - 1, stop
        self._number += count_newlines(data[start:end])
        last: list[tuple[int, bytes]] = []
        while len(last) < self._context and end > start:
            begin = data.rfind(b"\n", start, end - 1) + 1 or start
            last.append((self._number - len(last) - 1, self._fit(data[begin:end])))
            end = begin
        self._before.extend(reversed(last))

    def _end_wide(self, wide: "_WideLine", rest: bytes) -> Lines:
        self._wide, self.shortened = None, True
        line = wide.end(rest)
        yield from self._take(line) if wide.match or not self._pattern else self._pass_over(line, 0, len(line))

    def _fit(self, line: bytes) -> bytes:
        if len(line) <= self._width or count_characters(line) <= self._width:
            return line
        self.shortened = True
        return _WideLine(self._pattern, self._width).end(line)


class _WideLine:
    """Keeps what will be shown of one line, and counts the rest."""

    def __init__(self, pattern: Pattern | None, width: int) -> None:
        self.match: tuple[int, bytes] | None = None  # the text around the first, after how many characters
        self._pattern = pattern
        self._width = width
        self._half = (width - _CUT_ROOM) // 2
        self._start = b""
        self._passed = 0  # characters before the present piece

    def take(self, piece: bytes) -> bytes:
        """Look through a piece, and give back the end of it with which the next must start."""
        self._look(piece, len(piece) - 1)  # short of the end, where `$` would match
        keep = char_start(piece, len(piece) - max(_OVERLAP, self._width))
        self._passed += count_characters(piece[:keep])
        return piece[keep:]

    def end(self, rest: bytes) -> bytes:
        piece = rest.removesuffix(b"\n")
        self._look(piece, len(piece))
        before, shown = self.match or (0, self._start)
        last = b"" if self.match else piece[char_start(piece, len(piece) - self._half) :]
        after = self._passed + count_characters(piece) - before - count_characters(shown + last)
        return cut_of(before) + shown + cut_of(after) + last + rest[len(piece) :]

    def _look(self, piece: bytes, end: int) -> None:
        self._start = self._start or piece[: char_start(piece, self._half)]
        # A later piece is searched from its second byte, where `^` cannot match.
        if self._pattern and not self.match and (found := self._pattern.search(piece, min(1, self._passed), end)):
            start, stop = around(piece, found.start(), min(self._half, _MATCH_WIDTH))
            self.match = self._passed + count_characters(piece[:start]), piece[start:stop]
