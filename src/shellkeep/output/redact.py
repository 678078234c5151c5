"""Replace secrets with `[REDACTED:word]`."""

import re
from collections.abc import Iterable, Sequence

from shellkeep.output.secrets.known import KnownValues, forms
from shellkeep.output.secrets.literals import in_command, is_requoted
from shellkeep.output.secrets.names import is_secret_name
from shellkeep.output.secrets.scanner import MASK, Findings, scan, settle
from shellkeep.output.secrets.stores import stored_values
from shellkeep.output.secrets.wording import Wording
from shellkeep.output.text import ANY_CUT, Span, Stream, char_start

__all__ = ["MASK", "Redactor", "apply_masks", "is_secret_name"]

_NOTHING = KnownValues(())
# Endings that would make the start of a token, a value or a URL's password into a whole one.
_COMPLETIONS = (b"7" * 64, b"7@h", b"7'</")
_LAST_WORD = re.compile(rb"(?<![\w+/=.~-])(?=[\w+/=.~-]*?[0-9][A-Za-z]|[\w+/=.~-]*?[a-z][A-Z])[\w+/=.~-]{12,}\Z")

_SOURCE_FILE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kts?|scala|rb|php|[ch](?:pp)?|cc|cs|swift|dart|exs?|lua|vue|svelte|md|rst|snap)$"
    r"|(?:^|/)(?:tests?|specs?|__tests__|testdata|fixtures)/(?:[^/]+/){0,3}[^/]+$"
)
_MOST_AUTHORED = 5000
_SHORT = 200
_CLEAN_KEPT = 32


class Redactor:
    """Finds secrets by their form, by their surroundings, and by the exact values that it was given.

    An exact value is ignored if it is under 6 characters (8 for a number), one character repeated, or an everyday
    word such as `password`. Each line of a value counts as a value.
    """

    def __init__(self, secrets: Iterable[str] = (), parent: "Redactor | None" = None) -> None:
        self._parent = parent
        self.wording: Wording = parent.wording if parent else Wording()
        self._authored: dict[bytes, None] = parent._authored if parent else {}
        self._commands: Sequence[str] = parent._commands if parent else ()
        self._from_store: bool = parent._from_store if parent else False
        self._values: set[bytes] = set()
        self._strict: Redactor | None = None
        self._in_sources: dict[tuple[bytes, int], list[Span]] = {}
        self._known = _NOTHING
        self._known_at = 0
        self._clean: dict[str, int] = {}  # every call logs the same host, user and folder
        self.add(secrets)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self._values.update(forms(value))

    def including(self, values: Iterable[str]) -> "Redactor":
        """A redactor that knows these values too, and whatever this one learns later."""
        return Redactor(values, self)

    def joined(self, others: Iterable["Redactor"]) -> "Redactor":
        """A redactor that also knows the values that the others know now."""
        redactor, seen = self.including(()), set(self._lineage())
        for each in {each for other in others for each in other._lineage()} - seen:
            redactor._values |= each._values
        return redactor

    def _lineage(self) -> list["Redactor"]:
        return [self, *(self._parent._lineage() if self._parent else ())]

    def about(self, commands: Sequence[str]) -> "Redactor":
        """For what is said of these commands: their syntax shows, and their secrets do not, however quoted."""
        if all(self._is_plain(command) for command in commands):
            return self
        redactor = self.including(
            data[start:end].decode(errors="replace")
            for data in map(_encode, commands)
            for start, end, _ in self._literals(data)
        )
        redactor._commands = commands
        return redactor

    def of_secret_store(self) -> "Redactor":
        """For the output of a program that prints secrets, in which every value counts as one."""
        redactor = self.including(())
        redactor._from_store = True
        return redactor

    def of_stream(self, stream: Stream) -> "Redactor":
        """A secret store's complaints are ordinary text."""
        if stream == "stdout" or not self._from_store:
            return self
        redactor = self.including(())
        redactor._from_store = False
        return redactor

    def for_the_record(self) -> "Redactor":
        """A redactor that also masks what the agent wrote, for the log and for requests, which others read."""
        if not self._authored:
            return self
        if not self._strict:
            self._strict = self.including(())
            self._strict._authored = {}
        return self._strict

    @property
    def version(self) -> int:
        """Grows whenever a value is learnt."""
        return len(self._values) + (self._parent.version if self._parent else 0)

    def redact(self, text: str) -> str:
        """For a message or a label. Output goes through `mask`, `spans` or `scan`."""
        version = self.version
        if self._clean.get(text) == version:
            return text
        data = _encode(text)
        if spans := self._in_message(text, data):
            return apply_masks(data, self.wording.worded(data, spans)).decode(errors="surrogatepass")
        if len(text) <= _SHORT:
            if len(self._clean) >= _CLEAN_KEPT:
                self._clean.clear()
            self._clean[text] = version
        return text

    def allow_authored(self, paths: Iterable[str], text: str, *, around: bytes | None = None) -> None:
        """Stop masking what only looks secret in `text`, if the agent itself writes that into a source file.

        `around` is the whole file, if `text` is a part of it.
        """
        if any(map(_SOURCE_FILE.search, paths)):
            given = text.encode(errors="replace")
            data = around or given
            found = dict.fromkeys(data[start:end] for start, end, _ in scan(data, _NOTHING).spans[:_MOST_AUTHORED])
            self._authored.update((value, None) for value in found if value in given)
            for value in list(self._authored)[:-_MOST_AUTHORED]:
                del self._authored[value]

    def mask(self, data: bytes) -> bytes:
        return apply_masks(data, spans) if (spans := self.spans(data)) else data

    def spans(self, data: bytes) -> list[Span]:
        """Start, end and word of each secret, in order. No span holds a line break."""
        return self.wording.worded(data, self.scan(data).spans)

    def scan(self, data: bytes, also: str = "") -> Findings:
        """Its spans have kinds and not words, so looking at part of a secret uses up no word."""
        found = self._recognised(data, also)
        if self._from_store:
            return found._replace(spans=settle(data, [*found.spans, *stored_values(data)]), suspects=[(0, len(data))])
        return found

    def _recognised(self, data: bytes, also: str = "") -> Findings:
        found = scan(data, self._known_values(), also)
        if not (self._authored and found.spans):
            return found
        spans = [span for span in found.spans if data[span[0] : span[1]] not in self._authored]
        if len(spans) < len(found.spans):  # a value that is known to be a secret stays one, whoever wrote it
            spans = settle(data, [*spans, *self._known_values().find(data, 0, len(data))])
        return found._replace(spans=spans)

    def known_in(self, data: bytes) -> list[bytes]:
        return self._known_values().present(data)

    def known_spans(self, data: bytes) -> list[Span]:
        return self.wording.worded(data, settle(data, list(self._known_values().find(data, 0, len(data)))))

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
            end = min([end, *(start for start, stop, _ in self.scan(data + completion).spans if stop > len(data))])
        word = _LAST_WORD.search(data[-256:])
        return char_start(data, min(end, len(data) - len(word[0])) if word else end)

    def _is_plain(self, command: str) -> bool:
        return self.redact(command) is command and not (
            is_requoted(_encode(command)) and self._literals(_encode(command))
        )

    def _in_message(self, text: str, data: bytes) -> list[Span]:
        if not self._commands:
            return self._recognised(data).spans
        source = next((_encode(command) for command in self._commands if text in command), None)
        if source is None:
            return self._literals(data)
        if (key := (source, self.version)) not in self._in_sources:
            self._in_sources = {key: self._literals(source)}
        if len(source) == len(data):
            return self._in_sources[key]
        # A piece of a command may lack what tells its secret, as `echo app:x` does without `| chpasswd`.
        at, size = source.find(data), len(data)
        inside = (span for span in self._in_sources[key] if span[1] > at and span[0] < at + size)
        moved = [(max(0, start - at), min(size, end - at), kind) for start, end, kind in inside]
        return settle(data, self._literals(data) + moved)

    def _literals(self, data: bytes) -> list[Span]:
        spans = in_command(data, lambda text: self._recognised(text).spans)
        return settle(data, spans) if spans else spans

    def _known_values(self) -> KnownValues:
        if self._parent and not self._values:
            return self._parent._known_values()
        if self._known_at != (version := self.version):
            inherited = self._parent._known_values().values if self._parent else ()
            self._known, self._known_at = KnownValues(self._values.union(inherited)), version
        return self._known


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def apply_masks(data: bytes, spans: Iterable[Span], start: int = 0, end: int | None = None) -> bytes:
    """`data[start:end]`, with a mask for each span that reaches into it."""
    end = len(data) if end is None else end
    parts: list[bytes] = []
    for span_start, span_end, word in spans:
        if span_end > start and span_start < end:
            parts += data[start:span_start], f"[REDACTED:{word}]".encode()
            start = span_end
    parts.append(data[start:end])
    return b"".join(parts)
