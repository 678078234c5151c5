"""One stream of a command, from raw bytes to what the store, the budget and the highlights hold of it."""

from collections.abc import Callable

from shellkeep.output.budget import REPLY_CHARS, Budget
from shellkeep.output.excerpt import Excerpt
from shellkeep.output.highlights import ERROR_LOOKING, Highlight, Highlights
from shellkeep.output.record import StoredOutput
from shellkeep.output.scrub import Scrubbed, Scrubber
from shellkeep.output.selection import Ends, Selection, decode
from shellkeep.output.text import Stream, count_characters

_REPLY_BYTES = 4 * REPLY_CHARS + 4
_LATEST_CHARS = 200


class Flow:
    def __init__(
        self, record: StoredOutput, stream: Stream, budget: Budget | None, tell: Callable[[Stream, str], None] | None
    ) -> None:
        self.log = record.logs[stream]
        self.selection = Selection(budget, (budget and budget.max_chars) or REPLY_CHARS)
        self.highlights = Highlights()
        self._record, self._stream, self._tell = record, stream, tell
        self._scrubber = Scrubber(record.redactor.of_stream(stream), ERROR_LOOKING)
        self._ends = Ends(_REPLY_BYTES)  # whatever the budget or the store leaves out

    def feed(self, data: bytes) -> None:
        self._take(self._scrubber.feed(data), last=False)

    def finish(self) -> None:
        self._take(self._scrubber.finish(), last=True)
        self.selection.finish()

    def excerpt(self) -> Excerpt:
        """What the budget selected."""
        return self.selection.excerpt(self._highlights(), self._record.remask)

    def unfinished(self) -> str:
        text = self._scrubber.unfinished()
        self._record.replaced |= self._scrubber.cleaner.replaced
        return decode(text, self._record.remask)

    def latest_line(self) -> str:
        recent = self._ends.tail()[-4096:]
        text = decode(recent, self._record.remask, cut_before=len(recent) < self.log.size) + self.unfinished()
        return text.rstrip().rpartition("\n")[2][-_LATEST_CHARS:]

    def since(self, position: int, unfinished: str) -> Excerpt:
        """All from a position on, whatever the budget, followed by the text of an unfinished line."""
        size, tail = self.log.size - position, self._ends.tail()
        last = self.log.newlines + 1 if unfinished else self.log.lines
        mid_line = position > 0 and self.log.read(position - 1, 1) != b"\n"
        if size <= len(tail):
            data = tail[len(tail) - size :]
            start = decode(data, self._record.remask, cut_before=mid_line) + unfinished
            return Excerpt(start, None, 0, self.log.newlines - data.count(b"\n") + 1, last, self._highlights())
        extent, page = self.log.extent_at(position)
        passed = (page or b"")[: position - extent.position]
        data = self.log.read(position, min(_REPLY_BYTES, size - len(tail))) if position else self._ends.head()
        start = decode(data, self._record.remask, cut_before=mid_line, cut_after=True)
        end = decode(tail, self._record.remask, cut_before=True)
        between = self.log.characters - extent.character - count_characters(passed) - len(start) - len(end)
        return Excerpt(start, end + unfinished, between, extent.line + passed.count(b"\n"), last, self._highlights())

    def _highlights(self) -> list[Highlight]:
        return [line._replace(text=self._record.remask(line.text)) for line in self.highlights.found]

    def _take(self, scrubbed: Scrubbed, *, last: bool) -> None:
        text, suspects = scrubbed
        self._record.replaced |= self._scrubber.cleaner.replaced
        if text:
            newlines = self.log.newlines
            self.log.append(text)
            self._ends.add(text)
            self.selection.feed(text, self.log.newlines - newlines)
            self.highlights.feed(text, suspects, newlines + 1, last=last)
            if self._tell:
                self._tell(self._stream, text.decode())
