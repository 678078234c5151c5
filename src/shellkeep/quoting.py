"""The one place where text becomes shell words, and where bytes from a target become text."""

import re
import shlex
from collections.abc import Iterable

from shellkeep.errors import InvalidRequest

QUOTED = r"""'[^']*+'|"(?>[^"\\]++|\\.)*+"|\$'(?>[^'\\]++|\\.)*+'|\\."""
_PIECE = re.compile(QUOTED, re.DOTALL)
_WORD_OR_STRAY = re.compile(rf"""((?>[^ \t\r\n'"\\$]++|{QUOTED}|\$)++)|['"\\]""", re.DOTALL)
_OPERATOR = re.compile(r"\|[|&]?|&&?|;|[\d&]?(?:>>?|<{1,3})(?:&\d|/dev/null)?")
_C_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)", re.DOTALL)
_C_LETTERS = dict(zip(b"abeEfnrtv", b"\a\b\x1b\x1b\f\n\r\t\v", strict=True))


def quote(word: str) -> str:
    """One word for a POSIX shell, never taken for an assignment, an alias or a keyword."""
    return "'" + word.replace("'", "'\\''") + "'"


def join(words: Iterable[str]) -> str:
    """A command line for a POSIX shell to run."""
    return " ".join(map(quote, words))


def display(words: Iterable[str]) -> str:
    """A command line for a person to read, quoted only where needed."""
    return shlex.join(words)


def split_words(text: str, instead: str = "") -> list[str]:
    """Split as a shell would, with no expansion. Given the tool to use `instead`, an operator is refused."""
    words = []
    for match in _WORD_OR_STRAY.finditer(text):
        if match[1] is None:
            fault = "ends in a lone backslash" if match[0] == "\\" else f"has an unclosed {match[0]} quote"
            raise InvalidRequest(f"The command {fault}. Close or escape it.")
        if instead and _OPERATOR.fullmatch(match[1]):
            raise InvalidRequest(
                f"`{match[1]}` needs a shell, and this call runs without one. "
                f"Use {instead}, or quote it to pass it as text."
            )
        if match[1] != "\\\n":
            words.append(unquote(match[1]))
    return words


def unquote(word: str) -> str:
    """The value of a word as a shell prints it."""
    return _PIECE.sub(_unquote_piece, word)


def _unquote_piece(match: re.Match[str]) -> str:
    piece = match[0]
    match piece[0]:
        case "'":
            return piece[1:-1]
        case '"':
            return re.sub(r'\\([$`"\\])', r"\1", piece[1:-1]) if "\\" in piece else piece[1:-1]
        case "$":
            return to_name(_C_ESCAPE.sub(_c_escape, to_bytes(piece[2:-1])))
    return piece[1:].replace("\n", "")


def _c_escape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8) & 0xFF if code[0] in b"01234567" else _C_LETTERS.get(code[0], code[0])])


def to_bytes(text: str) -> bytes:
    """Encode for a target. Names that came through `to_name` get their original bytes back."""
    return text.encode("utf-8", "surrogateescape")


def to_name(data: bytes) -> str:
    """Decode a path or value that goes back to the target. It may hold surrogates: never show it as it is."""
    return data.decode("utf-8", "surrogateescape")


def to_text(data: bytes | str) -> str:
    """Text that is safe in a result, from bytes or from a `to_name` string."""
    return (to_bytes(data) if isinstance(data, str) else data).decode("utf-8", "replace")


def visible(text: object, *, keep: str = "") -> str:
    """Text in which nothing can hide: control, direction and zero-width characters not in `keep` appear as escapes."""

    def shown(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() or found[0] in keep else ascii(found[0])[1:-1]

    return re.sub(r"[^ -~]", shown, str(text))
