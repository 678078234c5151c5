"""How much of one command's output goes into the log: all of a little, and of a flood its start, glimpses and end."""

from typing import NamedTuple

BURST_CHARS = 32_000
CHARS_PER_SEC = 16_000
GLIMPSE_CHARS = 2_000
END_CHARS = 8_000
_EVENT_CHARS = 150  # what a line of the log takes beside its text


class Piece(NamedTuple):
    stream: str
    text: str
    skipped: int  # characters of this stream that were left out just before `text`


class Sampler:
    """A token bucket that keeps each stream's newest text while it is empty. Memory and time per call are bounded."""

    def __init__(self, burst: int, now: float) -> None:
        self._burst = self._allowance = min(burst, BURST_CHARS)
        self._refilled = now
        self._runs: list[tuple[str, list[str]]] = []
        self._tails: dict[str, tuple[str, int]] = {}  # the newest text, and how many characters it is the end of

    @property
    def holds_text(self) -> bool:
        return bool(self._runs or self._tails)

    def add(self, stream: str, text: str) -> bool:
        """Whether all of it is sure to be given out."""
        taken = 0
        if self._allowance > 0 and not self._tails:
            head = text[: self._allowance]
            taken = len(head)
            self._allowance -= taken
            if self._runs and self._runs[-1][0] == stream:
                self._runs[-1][1].append(head)
            else:
                self._runs.append((stream, [head]))
        if rest := len(text) - taken:
            tail, count = self._tails.pop(stream, ("", 0))
            tail = text[-END_CHARS:] if rest >= END_CHARS else tail[rest - END_CHARS :] + text[taken:]
            self._tails[stream] = (tail, count + rest)
        return not rest

    def take(self, now: float) -> list[Piece]:
        """What the rate allows by now."""
        self._allowance = min(self._burst, self._allowance + int((now - self._refilled) * CHARS_PER_SEC))
        self._refilled = now
        pieces = self._take_runs()
        if self._allowance > 0:
            glimpses = self._take_tails(max(GLIMPSE_CHARS, self._allowance))
            self._allowance -= sum(len(piece.text) for piece in glimpses)
            pieces += glimpses
        return pieces

    def take_rest(self) -> list[Piece]:
        return self._take_runs() + self._take_tails(END_CHARS)

    def _take_runs(self) -> list[Piece]:
        runs, self._runs = self._runs, []
        return [Piece(stream, "".join(parts), 0) for stream, parts in runs]

    def _take_tails(self, limit: int) -> list[Piece]:
        pieces = []
        for stream, (tail, count) in self._tails.items():
            text = tail[-limit:]
            if len(text) < count:
                text = text[text.find("\n", 0, len(text) // 2) + 1 :]  # resume at the start of a line
            pieces.append(Piece(stream, text, count - len(text)))
        self._tails.clear()
        return pieces


class OpenLines:
    """Each stream's line that has not ended. A line that only grows, as a row of dots does, costs what it gains."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._now: dict[str, str] = {}
        self._given: dict[str, str] = {}

    def set(self, stream: str, text: str) -> None:
        self._now[stream] = text

    def end(self, stream: str) -> None:
        self._now.pop(stream, None)
        self._given.pop(stream, None)

    def take(self) -> list[tuple[str, str, bool]]:
        """For each line that has changed: its stream, text, and whether that goes on from what was given before."""
        changes = []
        for stream, text in self._now.items():
            given = self._given.get(stream, "")
            if text != given and self._allowance > 0:
                more = bool(given) and text.startswith(given)
                new = text[len(given) :] if more else text[-GLIMPSE_CHARS:]
                changes.append((stream, new, more))
                self._allowance -= len(new) + _EVENT_CHARS
                self._given[stream] = text
        return changes
