"""Apply a budget's `grep` and `keep` to one stream as it flows, holding only what a reply could show."""

from collections.abc import Callable, Iterable

from shellkeep.output.budget import Budget
from shellkeep.output.excerpt import Excerpt
from shellkeep.output.highlights import Highlight
from shellkeep.output.patterns import compile_pattern
from shellkeep.output.search import Lines, Search
from shellkeep.output.text import CUT, count_characters, count_newlines, marked

Remask = Callable[[bytes], bytes]

_GROUP = b"\xff"  # marks a line that follows a gap; never part of UTF-8, and no line of its own


def decode(data: bytes, remask: Remask, *, cut_before: bool = False, cut_after: bool = False) -> str:
    """Decode part of a redacted text, whose cut ends may hold half of a character or of a late secret."""
    data = remask(marked(data, cut_before, cut_after))
    data = data[len(CUT) if cut_before else 0 : -len(CUT) if cut_after else None]
    return data.replace(_GROUP, b"--\n").decode(errors="ignore")


class Ends:
    """A text while it is short, and then its first and its last `size` bytes, which never overlap."""

    def __init__(self, size: int) -> None:
        self.whole = True
        self.characters = 0
        self._size = size
        self._head = b""
        self._tail = bytearray()

    def add(self, text: bytes) -> None:
        self.characters += count_characters(text)
        if not self.whole and len(text) >= self._size:
            self._tail = bytearray(memoryview(text)[-self._size :])
            return
        self._tail += text
        if len(self._tail) > 2 * self._size:
            if self.whole:
                self.whole, self._head = False, bytes(self._tail[: self._size])
            del self._tail[: -self._size]

    def head(self) -> bytes:
        return bytes(self._tail) if self.whole else self._head

    def tail(self) -> bytes:
        return bytes(self._tail if self.whole else self._tail[-self._size :])


class Selection:
    def __init__(self, budget: Budget | None, limit: int) -> None:
        grep = budget.grep if budget else None
        self._pattern = compile_pattern(grep.pattern, within_line=True) if grep else None
        self._search = Search(self._pattern, grep.context, max(limit, 200)) if grep else None
        self._grouped = bool(grep and grep.context)
        self._keep = budget.keep.ends() if budget and budget.keep else None
        size = 4 * limit + 4  # a character takes up to four bytes
        self._front = Ends(size)  # the lines that `keep` takes from the start, or all lines
        self._rest = Ends(size)
        self._newlines = 0
        self._open_line = False
        self._last_number = 0

    @property
    def shortened(self) -> bool:
        return bool(self._search and self._search.shortened)

    def feed(self, text: bytes, newlines: int) -> None:
        if not self._search:
            self._add(text, newlines)
        elif not (self._keep and not self._keep[1] and self._newlines >= self._keep[0]):
            self._add_found(self._search.feed(text))

    def finish(self) -> None:
        if self._search:
            self._add_found(self._search.finish())

    def excerpt(self, highlights: Iterable[Highlight], remask: Remask) -> Excerpt:
        lines = self._newlines + self._open_line  # that passed the grep
        first, last, characters = 1, lines, self._front.characters
        start, end = decode(self._front.head(), remask, cut_after=not self._front.whole), None
        head, tail = self._keep or (last, 0)
        if last > head and tail:
            count = min(tail, last - head)
            data = self._rest.tail()
            pieces = data.rsplit(b"\n", count + (not self._open_line))
            complete = len(pieces) > count + (not self._open_line)
            ending = data[len(pieces[0]) + 1 :] if complete else data
            complete = complete or self._rest.whole
            end = decode(ending if head else ending.removeprefix(_GROUP), remask, cut_before=not complete)
            first = last - count + 1 if complete and not head else 1
            characters += self._rest.characters
            if complete and self._front.whole and (not head or head + tail >= last):
                start, end = start + end, None
        else:
            last = min(last, head)
            end = None if self._front.whole else decode(self._front.tail(), remask, cut_before=True)
        if self._pattern:
            kept = [] if self._keep else [line for line in highlights if self._pattern.search(line.text)]
        else:
            kept = [line for line in highlights if line.number <= head or line.number > lines - tail]
        between = characters - len(start) - len(end or "")
        return Excerpt(start, end, between, first, last, kept, numbered=not self._pattern)

    def _add_found(self, lines: Lines) -> None:
        parts = []
        for number, line in lines:
            follows_gap = self._grouped and 0 < self._last_number < number - 1
            parts.append(_GROUP + line if follows_gap else line)
            self._last_number = number
        if text := b"".join(parts):
            self._add(text, count_newlines(text))

    def _add(self, text: bytes, newlines: int) -> None:
        wanted = self._keep[0] - self._newlines if self._keep else newlines + 1
        if wanted > newlines:
            self._front.add(text)
        elif wanted > 0:
            rest = text.split(b"\n", wanted)[-1]
            self._front.add(text[: len(text) - len(rest)])
            self._rest.add(rest)
        else:
            self._rest.add(text)
        self._newlines += newlines
        self._open_line = not text.endswith(b"\n")
