"""Secrets whose exact values are known."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote

from shellkeep.output.patterns import PatternSet, literal
from shellkeep.output.secrets.names import words

MIN_CHARS = 6
_MIN_DIGITS = 8
_PIECE_CHARS = 256  # longer values are matched piece by piece, so that a stream needs only a short memory
_PREFIX_BYTES = 16
_PLAIN_SEARCH_BYTES = 256 * 1024  # values times text, below which no pattern is worth compiling
_TRIVIAL = words(
    "password passwd secret default example changeme enabled disabled required optional undefined localhost "
    "postgres testing production development redacted"
)


def forms(value: str) -> Iterator[bytes]:
    """The byte strings to look for: each line of a value as it is, in a JSON string and in a URL."""
    for line in value.replace("\r", "\n").split("\n"):
        if _is_trivial(line := line.strip()):
            continue
        try:
            raw = line.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            raw = line.encode(errors="replace")
        text = raw.decode(errors="replace")
        if len(raw) <= _PIECE_CHARS:
            yield from (raw, quote(raw, safe="").encode())
        for form in {text, json.dumps(text, ensure_ascii=False)[1:-1]}:
            for start in range(0, len(form), _PIECE_CHARS):
                end = min(start + _PIECE_CHARS, len(form))
                yield form[max(0, end - _PIECE_CHARS) : end].encode()


def _is_trivial(value: str) -> bool:
    """Masking a value this common would hide ordinary output, and give the value away by where it is masked."""
    return (
        len(value) < (_MIN_DIGITS if value.isdigit() else MIN_CHARS)
        or value.lower() in _TRIVIAL
        or not value.strip(value[0])
        or value.startswith(("-----BEGIN ", "-----END "))
    )


class KnownValues:
    """A fixed set of byte strings, and the ways to find them."""

    def __init__(self, values: Iterable[bytes]) -> None:
        self.values = sorted(values)

    @cached_property
    def sources(self) -> list[str]:
        """For each value, a pattern that its start matches."""
        return [literal(value[:_PREFIX_BYTES]) for value in self.values]

    @cached_property
    def _set(self) -> PatternSet:
        return PatternSet(self.sources)

    def present(self, data: bytes) -> list[bytes]:
        """Those that may occur in `data`."""
        if len(self.values) > 4 and len(self.values) * len(data) > _PLAIN_SEARCH_BYTES:
            return [self.values[index] for index in self._set.present(data)]
        return self.values

    def find(self, data: bytes, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        for value in self.present(data[start:end]):
            position = data.find(value, start, end)
            while position >= 0:
                yield position, position + len(value), "secret"
                position = data.find(value, position + len(value), end)

    def opening(self, data: bytes) -> int:
        """The length of the longest end of `data` with which a value starts."""
        return max((_overlap(data, value) for value in self.values), default=0)

    def closing(self, data: bytes) -> int:
        """The length of the longest start of `data` with which a value ends."""
        return max((_overlap(value, data[: len(value)]) for value in self.values), default=0)


def _overlap(left: bytes, right: bytes) -> int:
    position = left.find(right[:1], max(0, len(left) - len(right))) if right else -1
    while position >= 0 and not right.startswith(left[position:]):
        position = left.find(right[:1], position + 1)
    return len(left) - position if position >= 0 else 0
