"""Replace secrets with `[REDACTED:kind]`."""

import re
from collections.abc import Iterable

from shellkeep.output.secrets.known import KnownValues, forms
from shellkeep.output.secrets.names import is_secret_name
from shellkeep.output.secrets.scanner import MASK, Findings, Span, scan, settle
from shellkeep.output.text import ANY_CUT, char_start

__all__ = ["MASK", "Redactor", "apply_masks", "is_secret_name"]

_NOTHING = KnownValues(())
# Endings that would make the start of a token, a value or a URL's password into a whole one.
_COMPLETIONS = (b"7" * 64, b"7@h", b"7'</")
_LAST_WORD = re.compile(rb"(?<![\w+/=.~-])(?=[\w+/=.~-]*?[0-9][A-Za-z]|[\w+/=.~-]*?[a-z][A-Z])[\w+/=.~-]{12,}\Z")

_SHORT = 200
_CLEAN_KEPT = 32


class Redactor:
    """Finds secrets by their form, by their surroundings, and by the exact values that it was given.

    An exact value is ignored if it is under 6 characters (8 for a number), one character repeated, or an everyday
    word such as `password`. Each line of a value counts as a value.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._parent: Redactor | None = None
        self._values: set[bytes] = set()
        self._known = _NOTHING
        self._known_at = 0
        self._clean: dict[str, int] = {}  # every call logs the same host, user and folder
        self.add(secrets)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self._values.update(forms(value))

    def including(self, values: Iterable[str]) -> "Redactor":
        """A redactor that knows these values too, and whatever this one learns later."""
        child = Redactor(values)
        child._parent = self
        return child

    @property
    def version(self) -> int:
        """Grows whenever a value is learnt."""
        return len(self._values) + (self._parent.version if self._parent else 0)

    def redact(self, text: str) -> str:
        version = self.version
        if self._clean.get(text) == version:
            return text
        data = text.encode(errors="surrogatepass")
        if (masked := self.mask(data)) is not data:
            return masked.decode(errors="surrogatepass")
        if len(text) <= _SHORT:
            if len(self._clean) >= _CLEAN_KEPT:
                self._clean.clear()
            self._clean[text] = version
        return text

    def mask(self, data: bytes) -> bytes:
        return apply_masks(data, spans) if (spans := self.spans(data)) else data

    def spans(self, data: bytes) -> list[Span]:
        """Start, end and kind of each secret, in order. No span holds a line break."""
        return scan(data, self._known_values()).spans

    def scan(self, data: bytes, also: str) -> Findings:
        return scan(data, self._known_values(), also)

    def known_spans(self, data: bytes) -> list[Span]:
        return settle(data, list(self._known_values().find(data, 0, len(data))))

    def mask_again(self, data: bytes) -> bytes:
        """Mask values that were learnt after `data` was redacted, and drop the parts of them that a cut left."""
        known = self._known_values()
        parts = ANY_CUT.split(apply_masks(data, self.known_spans(data)))
        for index in range(1, len(parts), 2):
            before, after = parts[index - 1], parts[index + 1]
            parts[index - 1] = before[: len(before) - known.opening(before)]
            parts[index + 1] = after[known.closing(after) :]
        return b"".join(parts)

    def safe_length(self, data: bytes) -> int:
        """How much of an unfinished text can be shown, whatever follows it."""
        end = len(data) - self._known_values().opening(data)
        if len(data) - end < 3 and data[end - 1 : end + 1].isalpha():
            end = len(data)  # a word that happens to end as some value starts
        for completion in _COMPLETIONS:
            end = min([end, *(start for start, stop, _ in self.spans(data + completion) if stop > len(data))])
        word = _LAST_WORD.search(data[-256:])
        return char_start(data, min(end, len(data) - len(word[0])) if word else end)

    def _known_values(self) -> KnownValues:
        if self._parent and not self._values:
            return self._parent._known_values()
        if self._known_at != (version := self.version):
            inherited = self._parent._known_values().values if self._parent else ()
            self._known, self._known_at = KnownValues(self._values.union(inherited)), version
        return self._known


def apply_masks(data: bytes, spans: Iterable[Span], start: int = 0, end: int | None = None) -> bytes:
    """`data[start:end]`, with a mask for each span that reaches into it."""
    end = len(data) if end is None else end
    parts = []
    for span_start, span_end, kind in spans:
        if span_end > start and span_start < end:
            parts += [data[start:span_start], b"[REDACTED:%b]" % kind.encode()]
            start = span_end
    parts.append(data[start:end])
    return b"".join(parts)
