"""One stream of a command, from raw bytes to what the store, the budget and the highlights hold of it."""

from shellkeep.output.budget import REPLY_CHARS, Budget
from shellkeep.output.excerpt import Excerpt
from shellkeep.output.highlights import ERROR_LOOKING, Highlight, Highlights
from shellkeep.output.record import Record
from shellkeep.output.scrub import Scrubbed, Scrubber
from shellkeep.output.selection import Ends, Selection, decode
from shellkeep.output.text import Stream

_REPLY_BYTES = 4 * REPLY_CHARS + 4
_LATEST_CHARS = 200


class Flow:
    def __init__(self, record: Record, stream: Stream, budget: Budget | None) -> None:
        self.log = record.logs[stream]
        self.selection = Selection(budget, (budget and budget.max_chars) or REPLY_CHARS)
        self.highlights = Highlights()
        self._remask = record.remask
        self._scrubber = Scrubber(record.redactor, ERROR_LOOKING)
        self._ends = Ends(_REPLY_BYTES)  # whatever the budget or the store leaves out

    def feed(self, data: bytes) -> bytes:
        return self._take(self._scrubber.feed(data), last=False)

    def finish(self) -> bytes:
        text = self._take(self._scrubber.finish(), last=True)
        self.selection.finish()
        return text

    def excerpt(self) -> Excerpt:
        """What the budget selected."""
        return self.selection.excerpt(self._highlights(), self._remask)

    def unfinished(self) -> str:
        return decode(self._scrubber.unfinished(), self._remask)

    def latest_line(self) -> str:
        recent = self._ends.tail()[-4096:]
        text = decode(recent, self._remask, cut_before=len(recent) < self.log.size) + self.unfinished()
        return text.rstrip().rpartition("\n")[2][-_LATEST_CHARS:]

    def since(self, position: int, unfinished: str) -> Excerpt:
        """All from a position on, whatever the budget, followed by the text of an unfinished line."""
        size, tail = self.log.size - position, self._ends.tail()
        last = self.log.newlines + 1 if unfinished else self.log.lines
        if size <= len(tail):
            data = tail[len(tail) - size :]
            first = self.log.newlines - data.count(b"\n") + 1
            start, end = decode(data, self._remask, cut_before=self._is_mid_line(position)) + unfinished, None
        else:
            extent, page = self.log.extent_at(position)
            first = extent.line + (page or b"").count(b"\n", 0, position - extent.position)
            data = self.log.read(position, min(_REPLY_BYTES, size - len(tail))) if position else self._ends.head()
            start = decode(data, self._remask, cut_before=self._is_mid_line(position), cut_after=True)
            end = decode(tail, self._remask, cut_before=True) + unfinished
        return Excerpt(start, end, first, last, self._highlights())

    def _is_mid_line(self, position: int) -> bool:
        return position > 0 and self.log.read(position - 1, 1) != b"\n"

    def _highlights(self) -> list[Highlight]:
        return [line._replace(text=self._remask(line.text)) for line in self.highlights.found]

    def _take(self, scrubbed: Scrubbed, *, last: bool) -> bytes:
        text, suspects = scrubbed
        if text:
            newlines = self.log.newlines
            self.log.append(text)
            self._ends.add(text)
            self.selection.feed(text, self.log.newlines - newlines)
            self.highlights.feed(text, suspects, newlines + 1, last=last)
        return text
