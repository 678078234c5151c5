"""A file's bytes as the text that an agent sees, with the way back from that text to the bytes. Pure."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from shellkeep.errors import InvalidRequest
from shellkeep.quoting import to_bytes, to_name

FindSecrets = Callable[[bytes], Iterable[tuple[int, int, str]]]

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
SNIFF_BYTES = 8192


class SecretSpan(NamedTuple):
    """One line's part of a secret, by position in the decoded text."""

    start: int
    end: int
    mask: str


class FileText:
    """`raw` holds the file exactly, but for its byte-order mark. `view` is what is shown and matched."""

    def __init__(self, data: bytes, find_secrets: FindSecrets) -> None:
        self.mark, self.encoding = declared_encoding(data)
        body = data[len(self.mark) :]
        if self.encoding != "utf-8":
            try:
                body = body.decode(self.encoding).encode()
            except UnicodeDecodeError:
                self.mark, self.encoding, body = b"", "utf-8", data
        self.is_binary = b"\0" in body[:SNIFF_BYTES]
        self.secrets: list[SecretSpan] = []
        raw: list[str] = []
        masked: list[str] = []
        at = length = 0
        for start, end, kind in _secret_lines(body, find_secrets):
            plain, value, mask = to_name(body[at:start]), to_name(body[start:end]), f"[REDACTED:{kind}]"
            raw += plain, value
            masked += plain, mask
            at, length = end, length + len(plain) + len(value)
            self.secrets.append(SecretSpan(length - len(value), length, mask))
        rest = to_name(body[at:])
        self.raw = "".join([*raw, rest])
        self.masked = "".join([*masked, rest])

    @cached_property
    def view(self) -> "ShownText":
        return ShownText(self, fold_line_ends=True)

    @cached_property
    def has_foreign_bytes(self) -> bool:
        return re.search("[\udc80-\udcff]", self.raw) is not None

    @property
    def ends_lines_with_cr(self) -> bool:
        return "\n" not in self.raw and "\r" in self.raw

    @property
    def form(self) -> str:
        """The encoding and line ends in words, or "" for plain UTF-8 with LF."""
        words = []
        if self.mark:
            words.append(self.encoding.upper() + " with a byte-order mark")
        if self.has_foreign_bytes:
            words.append("bytes that are not UTF-8, shown as \ufffd")
        if pairs := self.raw.count("\r\n"):
            words.append("CRLF line ends" if pairs == self.raw.count("\n") else "mixed line ends")
        elif self.ends_lines_with_cr:
            words.append("CR line ends")
        return ", ".join(words)

    def require_encodable(self, text: str) -> None:
        if self.has_foreign_bytes and not text.isascii():
            raise InvalidRequest(
                "The file is not UTF-8 (it may be cp1252 or Shift-JIS), and the new text is not ASCII, so the file "
                "would hold two encodings. Keep to ASCII, or first convert the file with iconv."
            )

    def encode(self, raw: str) -> bytes:
        return self.mark + (to_bytes(raw) if self.encoding == "utf-8" else raw.encode(self.encoding))


class ShownText:
    """Masks stand for secrets, and one visible character for each that cannot be shown."""

    def __init__(self, text: FileText, *, fold_line_ends: bool) -> None:
        self._text = text
        self._folds = fold_line_ends
        self.string = with_stand_ins(text.masked.replace("\r\n", "\n") if fold_line_ends else text.masked)

    def to_raw(self, position: int) -> int | None:
        """The same position in the raw text, or None inside a mask."""
        position += bisect_left(self._folded, position)
        index = bisect_right(self._mask_starts, position - 1) - 1
        if index < 0:
            return position
        secret = self._text.secrets[index]
        beyond = position - self._mask_starts[index] - len(secret.mask)
        return secret.end + beyond if beyond >= 0 else None

    @cached_property
    def _folded(self) -> list[int]:
        pairs = re.finditer("\r\n", self._text.masked if self._folds else "")
        return [pair.start() - earlier for earlier, pair in enumerate(pairs)]

    @cached_property
    def _mask_starts(self) -> list[int]:
        starts, shift = [], 0
        for start, end, mask in self._text.secrets:
            starts.append(start + shift)
            shift += len(mask) - (end - start)
        return starts


def declared_encoding(data: bytes) -> tuple[bytes, str]:
    return next((pair for pair in _BYTE_ORDER_MARKS if data.startswith(pair[0])), (b"", "utf-8"))


def with_stand_ins(text: str) -> str:
    """Character for character: control pictures for control codes, and U+FFFD for bytes that are not UTF-8."""
    return text.translate(_stand_ins()) if re.search("[\0-\b\v-\x1f\x7f-\x9f\udc80-\udcff]", text) else text


def printable(name: str) -> str:
    """A path or message on one line."""
    return with_stand_ins(name).replace("\n", "\u240a")


def cause(stderr: bytes) -> str:
    """The reason in a utility's first complaint, without the names of the utility and our temporary files."""
    # A shell may warn as it starts, as bash does of an unknown locale.
    first = next((line for line in stderr.strip().splitlines() if b": warning: " not in line), b"")
    return printable(to_name(first.rpartition(b": ")[2][:300])).rstrip(".") or "the target gave no reason"


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Only LF ends one, as for grep and compilers."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


@cache
def _stand_ins() -> dict[int, int]:
    pictures = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
    return pictures | {0x7F: 0x2421} | dict.fromkeys([*range(0x80, 0xA0), *range(0xDC80, 0xDD00)], 0xFFFD)


def _secret_lines(data: bytes, find_secrets: FindSecrets) -> Iterator[tuple[int, int, str]]:
    """Secrets cut at line ends, so that lines keep their numbers and each shows its own mask."""
    at = 0
    for start, end, kind in sorted([*find_secrets(data), *_obscured_secrets(data, find_secrets)]):
        for line in re.compile(rb"[^\r\n]+").finditer(data, max(start, at), end):
            yield line.start(), line.end(), kind
        at = max(at, end)


def _obscured_secrets(data: bytes, find_secrets: FindSecrets) -> Iterator[tuple[int, int, str]]:
    """Those that colour codes break up, or the NULs of UTF-16 without a byte-order mark."""
    if b"\x1b" not in data and b"\0" not in data:
        return
    noise = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]|\0+")
    if not (found := list(find_secrets(noise.sub(b"", data)))):
        return
    gaps, removed = [], [0]
    for match in noise.finditer(data):
        gaps.append(match.start() - removed[-1])
        removed.append(removed[-1] + len(match[0]))
    for start, end, kind in found:
        yield start + removed[bisect_right(gaps, start)], end + removed[bisect_left(gaps, end)], kind
