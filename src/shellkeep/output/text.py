"""Small operations on UTF-8 bytes, the form in which output moves through the pipeline."""

import re
from typing import Literal

Stream = Literal["stdout", "stderr"]
STREAMS: tuple[Stream, Stream] = ("stdout", "stderr")
Range = tuple[int, int]
Span = tuple[int, int, str]  # where a secret starts and ends, and its kind
REPLACED = "Bytes that are not UTF-8 were replaced by U+FFFD: od or base64 shows them."

CUT = "[…]".encode()  # stands where part of a line is left out
ANY_CUT = re.compile(r"(\[…(?: [0-9]+ characters cut …)?\])".encode())
_CONTINUATIONS = bytes(range(0x80, 0xC0))


def cut_of(characters: int) -> bytes:
    return f"[… {characters} characters cut …]".encode() if characters > 0 else b""


def marked(data: bytes, cut_before: bool, cut_after: bool) -> bytes:
    return (CUT if cut_before else b"") + data + (CUT if cut_after else b"")


def count_characters(data: bytes) -> int:
    return len(data if data.isascii() else data.translate(None, _CONTINUATIONS))


def count_newlines(data: bytes) -> int:
    # `count` looks at every byte, while `replace` jumps between newlines: three times as fast on long lines.
    if len(data) > 4096 and data.count(b"\n", 0, 512) < 12:
        return len(data) - len(data.replace(b"\n", b""))
    return data.count(b"\n")


def char_start(data: bytes, position: int) -> int:
    """Move `position` back to the start of the character that it falls in."""
    position = max(0, min(position, len(data)))
    floor = max(0, position - 3)
    while floor < position < len(data) and data[position] & 0xC0 == 0x80:
        position -= 1
    return position


def line_around(data: bytes, position: int, floor: int = 0) -> Range:
    """The line that holds `position`, with its newline. It starts no earlier than `floor`."""
    return data.rfind(b"\n", floor, position) + 1 or floor, data.find(b"\n", position) + 1 or len(data)


def around(line: bytes, position: int, width: int) -> Range:
    """About `width` bytes of a line, such that `position` shows."""
    start = char_start(line, min(position - width // 4, len(line) - width))
    return start, char_start(line, start + width)
