"""Find in bulk the secrets of output that holds one on line after line, always between the same words.

Judging a match costs many times more than finding it. So once a rule has found several secrets in one frame,
every later value of their look in that frame is taken for one too, and the rule goes on with what is left.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import accumulate, repeat
from typing import NamedTuple

from shellkeep.output.secrets.names import NAME_BYTES
from shellkeep.output.text import Span

_ENOUGH = 4
_MOST_FRAMES = 32  # for one rule in one text, since each costs a pass over it
_LONGEST_LEAD = 100
_TOKEN_START = 3
_GENERATED = rb"(?=[A-Za-z_+/=.-]{0,64}+[0-9])[\w+/=.-]{8,}+"
_TOKEN_REST = rb"[\w+/=.-]{16,}+"
_IS_GENERATED = re.compile(_GENERATED)
_NUMBER = re.compile(rb"[0-9]+")
_NEXT_WORD = re.compile(rb"[\r\n]|.\w{0,40}.?")


class _Frame(NamedTuple):
    lead: bytes  # in it and in the follower, 0 stands for any number
    is_token: bool  # the lead is then the start of the secret itself
    value: bytes  # a pattern
    follower: bytes
    kind: str


class Repeats:
    """What one rule has found in one text."""

    def __init__(self, data: bytes) -> None:
        self.left: bytes | bytearray = data
        """The text, with what was found in bulk blanked out."""
        self._data = data
        self._seen: Counter[_Frame] = Counter()
        self._passes = 0

    def like(self, span: Span, match_start: int, end: int) -> list[Span]:
        """Count a secret. If its frame is a usual one by now, give the others in that frame, up to `end`."""
        if self._passes == _MOST_FRAMES or not (frame := _frame(self._data, span, match_start)):
            return []
        self._seen[frame] += 1
        if self._seen[frame] < _ENOUGH or end - span[1] < _ENOUGH * _LONGEST_LEAD:
            return []
        self._passes += 1
        self.left = self.left if isinstance(self.left, bytearray) else bytearray(self.left)
        parts = _pattern(frame).split(bytes(self.left[span[1] : end]))  # other text, a lead and a value, in turn
        sizes = list(map(len, parts))
        edges = list(accumulate(sizes, initial=span[1]))
        parts[1::3], parts[2::3] = map(bytes, sizes[1::3]), map(bytes, sizes[2::3])
        self.left[span[1] : end] = b"".join(parts)
        return list(zip(edges[1 if frame.is_token else 2 :: 3], edges[3::3], repeat(frame.kind)))


def _frame(data: bytes, span: Span, match_start: int) -> _Frame | None:
    start, end, kind = span
    if not 0 <= start - match_start < _LONGEST_LEAD or not (follower := _NEXT_WORD.match(data, end)):
        return None
    generated = _IS_GENERATED.fullmatch(data, start, end)
    if is_token := start == match_start:
        lead, start = data[start : start + _TOKEN_START], start + _TOKEN_START
    else:
        before = data[max(0, match_start - _LONGEST_LEAD) : match_start]
        lead = before[len(before.rstrip(NAME_BYTES)) :] + data[match_start:start]
    if b"\n" in lead or lead[-1:].isdigit() or (not generated and end - start > _LONGEST_LEAD):
        return None
    value = (_TOKEN_REST if is_token else _GENERATED) if generated else re.escape(data[start:end])
    # Elsewhere only the word that follows tells whether the value has ended.
    ends_at_space = follower[0].startswith(b" ") and not lead.endswith((b" ", b"\t", b'"', b"'"))
    after = b" " if ends_at_space else follower[0]
    return _Frame(_NUMBER.sub(b"0", lead), is_token, value, _NUMBER.sub(b"0", after), kind)


@lru_cache(maxsize=64)
def _pattern(frame: _Frame) -> re.Pattern[bytes]:
    lead, follower = (re.escape(text).replace(b"0", b"[0-9]{1,12}+") for text in (frame.lead, frame.follower))
    # The check that no name runs into the lead comes after its fixed start, which a search can then skip to.
    fixed = re.escape(frame.lead.partition(b"0")[0])
    return re.compile(rb"(%b(?<![\w.-]%b)%b)(%b)(?=%b)" % (fixed, fixed, lead[len(fixed) :], frame.value, follower))
