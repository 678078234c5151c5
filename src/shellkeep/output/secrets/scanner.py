"""Run the rules over text at the cost of about one pass."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from shellkeep.output.patterns import Pattern, PatternSet, compile_bytes
from shellkeep.output.secrets.known import KnownValues
from shellkeep.output.secrets.repeats import SAMPLED
from shellkeep.output.text import Range, Span, line_around

if TYPE_CHECKING:
    from shellkeep.output.secrets.rules import Sign

__all__ = ["MASK", "Findings", "Span", "scan", "settle"]

MASK = re.compile(r"\[REDACTED:[a-z0-9_-]{1,40}\]")
_MASK_BYTES = re.compile(MASK.pattern.encode())
_GENERAL_KINDS = ("password", "secret", "token", "key", "cookie")
_WIDE_TEXT = r"(?:[ -~]\x00{1,3}){6}"  # UTF-16 or UTF-32, which a terminal shows as if the NULs were not there
_SMALL = 4096
_CROWDED = 256  # bytes for each suspect line, below which the lines are cheaper to take together
_CROWD = 6
_STRETCH = 64 * 1024


class Findings(NamedTuple):
    spans: list[Span]  # in order, apart from each other, and within one line each
    suspects: list[Range]  # whole lines, outside which neither a rule nor `also` matched
    opener: bytes  # the line that announced a block which is still open at the end
    samples: Sequence[tuple[Span, int]] = ()  # the first that each rule found, with the start of its match


def scan(data: bytes, known: KnownValues, also: str = "") -> Findings:
    """Find the secrets in `data`. The same pass narrows down where the pattern `also` can match."""
    found = _scan(data, known, also)
    if 0 not in data or not compile_bytes(_WIDE_TEXT).search(data):
        return found
    if not (hidden := _scan(data.replace(b"\0", b""), known, "").spans):
        return found
    places = [at for at, byte in enumerate(data) if byte]
    spans = [(places[start], places[end - 1] + 1, kind) for start, end, kind in hidden]
    return found._replace(spans=settle(data, found.spans + spans))


def _scan(data: bytes, known: KnownValues, also: str) -> Findings:
    suspects = [(0, len(data))] if len(data) <= _SMALL else _suspects(data, _lookout(known, also))
    if len(suspects) > 1:  # most are there for `also`, and one look at them all is cheaper than one at each
        lines = b"".join([data[start:end] for start, end in suspects])
        if not _rule_set().present(lines) and not any(known.find(lines, 0, len(lines))):
            return Findings([], suspects, b"")
    spans: list[Span] = []
    opener = b""
    done: dict[int, int] = {}
    samples: dict[int, list[tuple[Span, int]]] = {}
    for start, end in suspects:
        for index in _rule_set().present(data[start:end]):
            pattern, locate = compile_bytes(_rules()[index].pattern), _rules()[index].locate
            position = max(start, done.get(index, 0))
            sampled = samples.setdefault(index, [])
            while position < end and (match := pattern.search(data, position, end)):
                position = match.end(pattern.groups and 1)
                for span in locate(data, match):
                    position = max(position, span[1])
                    if span[2]:
                        spans.append(span)
                        if len(sampled) < SAMPLED:
                            sampled.append((span, match.start()))
                    else:
                        opener += data[max(0, match.start() - 256) : match.end()].rpartition(b"\n")[2] + b"\n"
            done[index] = position
        if known.values:
            spans.extend(known.find(data, start, end))
    if not spans:
        return Findings(spans, suspects, opener)
    return Findings(settle(data, spans), suspects, opener, [each for found in samples.values() for each in found])


def settle(data: bytes, spans: list[Span]) -> list[Span]:
    """Join spans that touch, and leave out what is a mask already. The first and most telling kind stays."""
    joined: list[Span] = []
    reach = -1
    for span in sorted(spans, key=itemgetter(0)):
        start, end, kind = span
        if start > reach:
            if start < end:
                joined.append(span)
                reach = end
            continue
        first, _, chosen = joined[-1]
        if start == first and (kind in _GENERAL_KINDS, kind) < (chosen in _GENERAL_KINDS, chosen):
            chosen = kind
        reach = max(reach, end)
        joined[-1] = (first, reach, chosen)
    if b"[REDACTED:" not in data:
        return joined
    outside: list[Span] = []
    for start, end, kind in joined:
        for mask in _MASK_BYTES.finditer(data, max(0, start - 50), end + 50):
            if mask.start() < end and mask.end() > start:
                if mask.start() > start:
                    outside.append((start, mask.start(), kind))
                start = mask.end()
        if start < end:
            outside.append((start, end, kind))
    return outside


def _suspects(data: bytes, lookout: Pattern) -> list[Range]:
    found: list[Range] = []
    position = crowd = 0
    while position < len(data) and (match := lookout.search(data, position)):
        start, end = line_around(data, match.span()[1] - 1, position)
        crowd = crowd + 1 if start - position < _CROWDED else 0
        if crowd >= _CROWD:
            start, end = found[-_CROWD + 1][0], data.find(b"\n", end + _STRETCH) + 1 or len(data)
            crowd, found[-_CROWD + 1 :] = 0, []
        found.append((start, end))
        position = end
    return found


@cache
def _rules() -> "list[Sign]":
    from shellkeep.output.secrets.rules import RULES  # compiles patterns, which start-up need not wait for

    return RULES


@cache
def _rule_set() -> PatternSet:
    return PatternSet(rule.cue or rule.pattern for rule in _rules())


@lru_cache(maxsize=16)
def _lookout(known: KnownValues, also: str) -> Pattern:
    sources = [*(rule.cue or rule.pattern for rule in _rules()), *known.sources, also]
    return compile_bytes.__wrapped__("|".join(f"(?:{source})" for source in sources if source), capture=False)
