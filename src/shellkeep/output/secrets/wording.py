"""The word in each secret's mask: `password`, then `password_2` for the next that differs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from shellkeep.output.text import Span

NUMBERED = 20_000
_TELLING_BYTES = 2048  # a stream has seen this much of a secret, however long, by the time that it masks it
_OPENING = len("[REDACTED:")


class Wording:
    """Secrets are numbered in the order in which they show. Past a bound, memory stays flat: a keyed hash serves."""

    def __init__(self) -> None:
        self._key = os.urandom(16)
        self._masks: dict[int, bytes] = {}
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def mask(self, value: bytes, kind: str) -> bytes:
        identity = hash(self._key + value[:_TELLING_BYTES])
        if mask := self._masks.get(identity):
            return mask
        if len(self._masks) >= NUMBERED:
            return _unnumbered(kind) % abs(identity)
        number = next(self._numbers[kind])
        return self._masks.setdefault(identity, f"[REDACTED:{kind}{f'_{number}' if number > 1 else ''}]".encode())

    def masks(self, values: list[bytes], kind: str) -> Iterable[bytes]:
        """The same for thousands at once."""
        if len(self._masks) < NUMBERED or values[0] == values[-1] or max(map(len, values)) > _TELLING_BYTES:
            return map({value: self.mask(value, kind) for value in dict.fromkeys(values)}.__getitem__, values)
        identities = list(map(hash, map(self._key.__add__, values)))
        hashed = ((_unnumbered(kind) + b" ") * len(values) % tuple(map(abs, identities))).split()
        return map(self._masks.get, identities, hashed)

    def worded(self, data: bytes, spans: Iterable[Span]) -> list[Span]:
        """The spans, each with its word in place of its kind."""
        return [(start, end, self.mask(data[start:end], kind)[_OPENING:-1].decode()) for start, end, kind in spans]


def _unnumbered(kind: str) -> bytes:
    return b"[REDACTED:%b_%%x]" % kind.encode()
