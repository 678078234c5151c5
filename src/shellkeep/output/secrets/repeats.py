"""Mask in bulk the secrets of a stream that holds one on line after line, always between the same words.

Judging a match costs many times more than finding it. So once the rules have found many secrets in one frame, every
later value of their look in that frame is taken for one too, and the rules get only what is left.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from shellkeep.output.secrets.names import NAME_BYTES
from shellkeep.output.secrets.wording import Wording
from shellkeep.output.text import Span

SAMPLED = 200
_ENOUGH = 12
# Each stands for the secrets of one frame while the rules run. Clean text is UTF-8, and holds none of them.
_PLACEHOLDERS = [bytes([byte]) for byte in range(0xF8, 0x100)]
_LONGEST_LEAD = 100
_TOKEN_START = 3
_GENERATED = rb"(?=[A-Za-z_+/=.-]{0,64}+[0-9]|(?>[A-Z]*+[a-z]++){3})[\w+/=.-]{8,}+"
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
    """The usual frames of one stream."""

    def __init__(self, wording: Wording) -> None:
        self.frames: list[_Frame] = []
        self._wording = wording

    def learn(self, data: bytes, samples: Sequence[tuple[Span, int]], spans: Iterable[Span]) -> None:
        """`samples` are what single rules found, and where each match began. `spans` are what was masked in the end."""
        if len(samples) >= _ENOUGH:
            masked = set(spans)
            seen = Counter(_frame(data, *sample) for sample in samples if sample[0] in masked)
            usual = (frame for frame, count in seen.most_common() if frame and count >= _ENOUGH)
            self.frames = list(dict.fromkeys([*self.frames, *usual]))[: len(_PLACEHOLDERS)]

    def mask(self, data: bytes, known: Sequence[bytes], by_rules: Callable[[bytes], bytes | None]) -> bytes | None:
        """None if the frames might cut into another secret, and the rules must see all of it."""
        if b"---" in data or b"Private-Lines" in data:
            return None
        left, taken = data, []
        for frame, placeholder in zip(self.frames, _PLACEHOLDERS, strict=False):
            if len(parts := _pattern(frame).split(left)) > 1:  # other text, a lead and a value, in turn
                left = placeholder.join(parts[::3])
                taken.append((frame, placeholder, parts))
        self.frames = [frame for frame, _, _ in taken]
        for value in known:
            if data.count(value) != left.count(value) + sum(parts[2::3].count(value) for _, _, parts in taken):
                return None
        if (masked := by_rules(left)) is None:
            return None
        for frame, placeholder, parts in reversed(taken):
            if masked is not left:
                if len(others := masked.split(placeholder)) != len(parts) // 3 + 1:
                    return None
                parts[::3] = others
            parts[2::3] = self._wording.masks(parts[2::3], frame.kind)
            masked = b"".join(parts)
        return masked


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
    lead = rb"%b(?<![\w.-]%b)%b" % (fixed, fixed, lead[len(fixed) :])
    if frame.is_token:
        return re.compile(rb"()(%b%b)(?=%b)" % (lead, frame.value, follower))
    return re.compile(rb"(%b)(%b)(?=%b)" % (lead, frame.value, follower))
