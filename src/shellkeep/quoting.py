"""The one place where text becomes shell words, and where bytes from a target become text."""

import shlex
from collections.abc import Iterable


def quote(word: str) -> str:
    """One word for a POSIX shell, never taken for an assignment, an alias or a keyword."""
    return "'" + word.replace("'", "'\\''") + "'"


def join(words: Iterable[str]) -> str:
    """A command line for a POSIX shell to run."""
    return " ".join(map(quote, words))


def display(words: Iterable[str]) -> str:
    """A command line for a person to read, quoted only where needed."""
    return shlex.join(words)


def to_bytes(text: str) -> bytes:
    """Encode for a target. Names that came through `to_name` get their original bytes back."""
    return text.encode("utf-8", "surrogateescape")


def to_name(data: bytes) -> str:
    """Decode a path or value that goes back to the target. It may hold surrogates: never show it as it is."""
    return data.decode("utf-8", "surrogateescape")


def to_text(data: bytes | str) -> str:
    """Text that is safe in a result, from bytes or from a `to_name` string."""
    return (to_bytes(data) if isinstance(data, str) else data).decode("utf-8", "replace")
