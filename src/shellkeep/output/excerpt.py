"""Fit text into a reply: its start, its end, and the error-looking lines from between."""

from collections.abc import Sequence
from typing import NamedTuple

from shellkeep.output.highlights import Highlight
from shellkeep.output.text import CUT, cut_of

_CUT = CUT.decode()
_SMALLEST = 120  # below this, a marker with figures would leave no room for the text
_USUAL_LINE = 200  # up to this many characters, a count of lines says how much is cut


class Excerpt(NamedTuple):
    """A text, or only its two ends. Its lines have the numbers `first` to `last`."""

    start: str
    end: str | None  # None if `start` is the whole text
    between: int  # characters, if there are two ends
    first: int
    last: int
    highlights: Sequence[Highlight] = ()
    numbered: bool = True  # False after a grep, when only the count of lines is known

    def wanted(self) -> int:
        """The characters that showing all of it takes."""
        if self.end is None:
            return len(self.start)
        return len(self.start) + len(self.end) + _marker_room(self) + sum(map(_cost, self.highlights))

    @property
    def characters(self) -> int:
        return len(self.start) + (0 if self.end is None else self.between + len(self.end))


class Fitted(NamedTuple):
    text: str
    lines: int  # shown whole or in part
    cut: bool


def fit_both(first: Excerpt, second: Excerpt, limit: int) -> tuple[Fitted, Fitted]:
    """Split a limit between two streams. Each may have half, and what the other does not need."""
    granted = min(first.wanted(), max(limit // 2, limit - second.wanted()))
    return fit(first, granted), fit(second, min(second.wanted(), limit - granted))


def fit(excerpt: Excerpt, limit: int) -> Fitted:
    """Render at most `limit` characters, markers included."""
    if excerpt.end is None and len(excerpt.start) <= limit:
        return Fitted(excerpt.start, excerpt.last - excerpt.first + 1, False)
    if limit < _SMALLEST and excerpt.wanted() > limit:
        room = limit - len(cut_of(excerpt.characters).decode())
        head, tail = _ends(excerpt, room if room >= 0 else max(0, limit - len(_CUT)))
        middle = cut_of(excerpt.characters - len(head + tail)).decode() if room >= 0 else _CUT
        return Fitted((head + middle + tail)[:limit], count_lines(head + tail), True)
    room = limit - _marker_room(excerpt)
    # Lines that show even beside the most highlights need none. The others compete for that room.
    chosen = _choose(_hidden(excerpt.highlights, excerpt, *_ends(excerpt, room // 2)), room // 2)
    head, tail = _ends(excerpt, room - sum(map(_cost, chosen)))
    chosen = _hidden(chosen, excerpt, head, tail)
    first, last = _hidden_range(excerpt, head, tail)
    middle = _marker(excerpt, head, tail, bool(chosen))
    if chosen:
        middle += "".join(f"{line.number}: {line.text.decode()}\n" for line in chosen) + _CUT + "\n"
    lines = count_lines(head) + count_lines(tail) + sum(first < line.number < last for line in chosen)
    lines = min(lines, excerpt.last - excerpt.first + 1)
    return Fitted(head + ("\n" if head and not head.endswith("\n") else "") + middle + tail, lines, True)


def count_lines(text: str) -> int:
    return text.count("\n") + (bool(text) and not text.endswith("\n"))


def _ends(excerpt: Excerpt, room: int) -> tuple[str, str]:
    """A start and an end that fill the room, cut between lines unless that wastes much of it."""
    start, end = excerpt.start, excerpt.start if excerpt.end is None else excerpt.end
    head = start[: max(room * 2 // 5, room - len(end))]
    if len(head) < len(start) and (whole := head.rfind("\n") + 1) > len(head) - min(500, len(head) // 2):
        head = head[:whole]
    begin = max(0, len(end) - (room - len(head)))
    if begin and (whole := end.find("\n", begin - 1, begin + min(500, (len(end) - begin) // 2)) + 1):
        begin = whole
    return head, end[begin:]


def _hidden_range(excerpt: Excerpt, head: str, tail: str) -> tuple[int, int]:
    """The first and last line that is not shown whole."""
    end = excerpt.start if excerpt.end is None else excerpt.end
    starts_mid_line = 0 < len(tail) < len(end) and end[-len(tail) - 1] != "\n"
    first = excerpt.first + head.count("\n")
    return first, max(first, excerpt.last - count_lines(tail) + starts_mid_line)


def _hidden(lines: Sequence[Highlight], excerpt: Excerpt, head: str, tail: str) -> list[Highlight]:
    first, last = _hidden_range(excerpt, head, tail)

    def is_hidden(line: Highlight) -> bool:
        if excerpt.numbered and line.number not in (first, last):
            return first < line.number < last
        text = line.text.replace(CUT, b"").decode()
        return text not in head and text not in tail

    return list(filter(is_hidden, lines))


def _choose(lines: list[Highlight], room: int) -> list[Highlight]:
    chosen = []
    for line in sorted(lines):
        if _cost(line) <= room:
            chosen.append(line)
            room -= _cost(line)
    return sorted(chosen, key=lambda line: line.number)


def _cost(line: Highlight) -> int:
    return len(str(line.number)) + len(line.text) + 3


def _marker(excerpt: Excerpt, head: str, tail: str, highlights: bool) -> str:
    first, last = _hidden_range(excerpt, head, tail)
    if not excerpt.numbered:
        what = f"{last - first + 1} selected {'lines' if last > first else 'line'}"
    else:
        what = f"lines {first}-{last}" if last > first else f"line {first}"
    characters = excerpt.characters - len(head) - len(tail)
    if characters > _USUAL_LINE * (last - first):
        what = f"{characters} characters of {what}"
    return f"[… {what} cut{', except:' if highlights else ''} …]\n"


def _marker_room(excerpt: Excerpt) -> int:
    return 2 * len(str(excerpt.last)) + len(str(excerpt.characters)) + 50
