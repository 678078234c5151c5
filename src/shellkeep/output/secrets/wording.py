"""The word in each secret's mask: `password`, then `password_2` for the next that differs."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from shellkeep.output.text import Span

NUMBERED = 20_000
_TELLING_BYTES = 2048  # a stream has seen this much of a secret, however long, by the time that it masks it


class Wording:
    """Secrets are numbered in the order in which they show. Past a bound, memory stays flat: a keyed hash serves."""

    def __init__(self) -> None:
        self._key = os.urandom(16)
        self._words: dict[int, str] = {}
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def worded(self, data: bytes, spans: Iterable[Span]) -> list[Span]:
        """The spans, each with its word in place of its kind."""
        key, known = self._key, self._words.get
        return [
            (start, end, known(identity := hash(key + data[start:end][:_TELLING_BYTES])) or self._new(identity, kind))
            for start, end, kind in spans
        ]

    def _new(self, identity: int, kind: str) -> str:
        if len(self._words) >= NUMBERED:
            return f"{kind}_{identity % 10**15}"
        number = next(self._numbers[kind])
        return self._words.setdefault(identity, f"{kind}_{number}" if number > 1 else kind)
