"""Pick the error-looking lines of a stream, so that a cut reply can still show them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from shellkeep.output.patterns import PatternSet, compile_bytes
from shellkeep.output.text import Range, around, count_newlines, line_around, marked

# From the surest sign of a failure to the weakest. Each rank has its own quota, so none crowds out a better one.
_RANKS = (
    r"[0-9)]: error:|\berror(?:\[\w+\]| [A-Z]+[0-9]+):|\b(?:FATAL|PANIC|CRITICAL)\b|\b(?i:fatal|panic)"
    r"(?: error)?:|panicked at|Traceback \(most|(?i:segmentation fault|core dumped|out of memory)|undefined reference",
    r"\b(?:ERROR|FAIL|FAILED|FAILURE|SEVERE|Killed)\b|\b[Ee]rror:|[a-z](?:Error|Exception)(?::| in |\r?(?m:$))"
    r"""|ERR!|\[(?i:error|err|crit|emerg)\]|(?i:level)"?[=:] ?"?(?i:error|fatal)|\bnot ok |\*\*\* |(?m:^E(?::|  ) )"""
    r"|(?i:assertion|build|compilation|command) (?:.* )?failed|Exception in ",
    r"(?i:\b(?:error|failed|failure|fatal|exception|aborted|denied|refused|timed out|not found|no such file|cannot"
    r"|could not|unable to|no space left)\b|\b[1-9][0-9]* (?:errors|failures|failing)\b)",
)
ERROR_LOOKING = "|".join(_RANKS)

_HARMLESS = (
    rb"(?i)\b(?:0|no|zero|without) (?:\w+ )?(?:error|fail|exception)\w*(?!:)\b"
    rb"""|\b(?:error|fail|exception)\w*"?(?: count)? ?[=:] ?(?:0|null|nil|none|false|"")(?=$|[,;)}]|\s+\w+[=:]|\s*$)"""
    rb"|[/_-](?:error|fail|exception)\w*|(?:error|fail|exception)\w*[/_.-]\w"
)
_BENIGN_LINE = rb"(?i)\bwarn(?:ing)?\b|\bnote:|(?:\bok|\bpassed)\s*(?:\[.{1,6}\])?\s*$"
_NUMBERS = b"0123456789abcdef\r"  # without these, lines that differ only in counts, times and ids have one shape
_QUOTA = 200  # for each rank: lines of a new shape, and as many repeats
_PATIENCE = 5000  # harmless lines that are all looked at
_MISSES = 32  # after those, how many are looked at in one stretch, for each rank
_MOST_KEPT = 3000
_WIDTH = 300


class Highlight(NamedTuple):
    repeat: bool  # an earlier line differs only in its numbers
    rank: int
    number: int
    text: bytes


class Highlights:
    def __init__(self) -> None:
        self.found: list[Highlight] = []
        self._mid_line = False
        self.renew()

    def renew(self) -> None:
        """Start the quotas again, after the lines found so far have been shown."""
        self._shapes: set[bytes] = set()
        self._room = [_QUOTA] * len(_RANKS)
        self._repeats = _QUOTA
        self._patience = _PATIENCE
        del self.found[_MOST_KEPT // 2 : -_MOST_KEPT // 2]

    def feed(self, text: bytes, suspects: list[Range], number: int, *, last: bool) -> None:
        """Look through the suspect parts of `text`, whose first line has this number."""
        counted = 0
        cut_before, self._mid_line = self._mid_line, not last and not text.endswith(b"\n")
        for start, end in suspects if any(self._room) else ():
            part = text[start:end]
            if not self._repeats and len(part) <= _WIDTH and part.translate(None, _NUMBERS)[:-1] in self._shapes:
                continue
            part = marked(part, cut_before and not start, self._mid_line and end == len(text))
            for index, line, rank, position in self._candidates(part):
                number += count_newlines(text[counted:start])
                counted = start
                self._keep(number + index, line, rank, position)

    def _candidates(self, part: bytes) -> Iterator[tuple[int, bytes, int, int]]:
        """Index, text, rank and place of the match for each line that is worth keeping."""
        indexes, patient = None, self._patience > 0
        if not (self._repeats and patient) and part.find(b"\n") < len(part) - 1:
            part, indexes = self._new_shapes(part)
        taken = set()
        for rank in _rank_set().present(part):
            pattern, position, index, misses = compile_bytes(_RANKS[rank]), 0, 0, 0
            while self._room[rank] and misses < _MISSES and (match := pattern.search(part, position)):
                start, end = line_around(part, match.start(), position)
                index += part.count(b"\n", position, start)
                line = part[start:end].rstrip(b"\r\n")
                if index not in taken:
                    if _is_harmless(line, rank, match.start() - start):
                        misses += rank > 0 and not patient
                        self._patience -= self._patience > 0
                    else:
                        taken.add(index)
                        yield indexes[index] if indexes else index, line, rank, match.start() - start
                position, index = end, index + 1
                if position == len(part):
                    break

    def _new_shapes(self, part: bytes) -> tuple[bytes, list[int]]:
        """Only the first line of each shape not yet kept, and where those lines were."""
        shapes = part.translate(None, _NUMBERS).split(b"\n")
        if not (new := set(shapes) - self._shapes - {b""}):
            return b"", []
        first = dict(zip(reversed(shapes), range(len(shapes) - 1, -1, -1), strict=True))
        indexes = sorted(first[shape] for shape in new)
        lines = part.split(b"\n")
        return b"\n".join([lines[index] for index in indexes]), indexes

    def _keep(self, number: int, line: bytes, rank: int, position: int) -> None:
        if self.found and self.found[-1].number == number and self.found[-1].rank <= rank:
            return  # another piece of the same long line
        start, end = around(line, position, _WIDTH)
        text = marked(line[start:end], start > 0, end < len(line))
        shape = text.translate(None, _NUMBERS)
        if repeat := shape in self._shapes:
            if not self._repeats:
                return
            self._repeats -= 1
        else:
            self._shapes.add(shape)
            self._room[rank] -= 1
        self.found.append(Highlight(repeat, rank, number, text))


def _is_harmless(line: bytes, rank: int, position: int) -> bool:
    """Whether the line reports success, warns, or has the word only in a name such as `src/error.c`."""
    line = line[max(0, position - _WIDTH) : position + _WIDTH]
    if rank == len(_RANKS) - 1 and re.search(_BENIGN_LINE, line):
        return True
    rest, removed = re.subn(_HARMLESS, b" ", line)
    return bool(removed) and not compile_bytes(_RANKS[rank]).search(rest)


@cache
def _rank_set() -> PatternSet:
    return PatternSet(_RANKS)
