"""Clean and redact a stream, however it is split into chunks."""

from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import NamedTuple

from shellkeep.output.clean import Cleaner
from shellkeep.output.redact import Redactor
from shellkeep.output.secrets.repeats import Repeats
from shellkeep.output.text import CUT, Range, Span, char_start

# A line that is passed on in pieces is judged with this much of what follows and of what came before.
_AHEAD = 4096
_BEHIND = 1024


class Scrubbed(NamedTuple):
    text: bytes
    suspects: list[Range]  # the only parts of the text where the pattern `also` can match


class Scrubber:
    """Gives out whole lines, and pieces of a line that is too long to hold."""

    def __init__(self, redactor: Redactor, also: str = "") -> None:
        self._redactor = redactor
        self._also = also
        self.cleaner = Cleaner()
        self._repeats = Repeats(redactor.wording)
        self._before = b""  # text already given out that bears on what comes next
        self._held = b""
        self._in_secret = False  # the text given out ends in the mask of a secret that goes on

    def feed(self, data: bytes) -> Scrubbed:
        return self._redact(self.cleaner.feed(data), last=False)

    def finish(self) -> Scrubbed:
        return self._redact(self.cleaner.finish(), last=True)

    def unfinished(self) -> bytes:
        """The text that is held back, without anything that may be the start of a secret."""
        if not (line := self._held + self.cleaner.unfinished()):
            return b""
        data = self._before + line
        spans = self._redactor.scan(data).spans
        return self._mask(data, spans, self._start(spans), self._redactor.safe_length(data))

    def _redact(self, text: bytes, *, last: bool) -> Scrubbed:
        if not text and not (last and self._held):
            return Scrubbed(b"", [])
        data = self._before + self._held + text
        in_bulk = self._repeats.frames and len(data) == len(text) and data.endswith(b"\n")
        if in_bulk and (masked := self._repeats.mask(data, self._redactor.known_in(data), self._by_rules)):
            return Scrubbed(masked, [(0, len(masked))])
        spans, suspects, opener, samples = self._redactor.scan(data, self._also)
        self._repeats.learn(data, samples, spans)
        start = self._start(spans)
        # By a cut that was made before its value was known.
        cut_short = start > 0 and any(begin < start < stop for begin, stop, _ in spans)
        if last or data.endswith(b"\n"):
            end, self._before, self._in_secret = len(data), opener, False
        else:
            end = self._cut(data, spans, opener)
        self._held = data[end:]
        if not spans:
            moved = [(max(a, start) - start, min(b, end) - start) for a, b in suspects if b > start and a < end]
            return Scrubbed(data[start:end], moved)
        # The mark lets `mask_again` drop the part of the secret that was given out.
        masked = (CUT if cut_short else b"") + self._mask(data, spans, start, end)
        return Scrubbed(masked, [(0, len(masked))])

    def _mask(self, data: bytes, spans: list[Span], start: int, end: int) -> bytes:
        shown = spans[bisect_right(spans, start, key=itemgetter(1)) : bisect_left(spans, end, key=itemgetter(0))]
        mask = self._redactor.wording.mask
        parts: list[bytes] = []
        for begin, stop, kind in shown:
            parts += data[start:begin], mask(data[begin:stop], kind)
            start = stop
        return b"".join([*parts, data[start:end]])

    def _by_rules(self, lines: bytes) -> bytes | None:
        """None if a block stays open, which bears on what comes next."""
        spans, _, opener, samples = self._redactor.scan(lines)
        self._repeats.learn(lines, samples, spans)
        return None if opener else self._mask(lines, spans, 0, len(lines)) if spans else lines

    def _start(self, spans: list[Span]) -> int:
        start = len(self._before)
        if self._in_secret:
            return next((stop for begin, stop, _ in spans if begin < start < stop), start)
        return start

    def _cut(self, data: bytes, spans: list[Span], opener: bytes) -> int:
        """Choose where to stop in a line that has not ended, and note what its next piece must know."""
        end = char_start(data, max(len(self._before), len(data) - _AHEAD))
        begin, stop, _ = next((span for span in spans if span[0] < end < span[1]), (end, end, ""))
        self._in_secret = stop > end and stop > len(data) - _BEHIND
        if not self._in_secret:
            end = stop
        behind = max(0, end - _BEHIND)
        announcement = b""
        if self._in_secret:
            first = max(0, begin - 256, data.rfind(b"\n", 0, begin) + 1)
            announcement = data[first : min(begin + 256, behind)]
        self._before = opener + announcement + data[behind:end]
        return end
