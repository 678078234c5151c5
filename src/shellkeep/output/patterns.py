"""RE2 patterns, which match in linear time whoever wrote them. The library loads on first use."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Protocol, cast

from shellkeep.errors import InvalidRequest

MAX_PATTERN_CHARS = 4096
_OWN_PATTERN_MEMORY = 64 << 20  # a ceiling that thousands of known values need; usual patterns take under 1 MB
_SYNTAX = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?>\[:\w+:\]|\\.|[^\]\\])*+\]|\$", re.DOTALL)


class Match(Protocol):
    def start(self, group: int = 0) -> int: ...
    def end(self, group: int = 0) -> int: ...
    def span(self, group: int = 0) -> tuple[int, int]: ...


class Pattern(Protocol):
    """The part of a compiled RE2 pattern that we use."""

    @property
    def groups(self) -> int: ...
    def search(
        self, text: str | bytes | bytearray, pos: int | None = None, endpos: int | None = None
    ) -> Match | None: ...


def compile_pattern(text: str, *, within_line: bool = False) -> Pattern:
    """Compile a user's pattern for text or UTF-8 bytes. `^` and `$` match at every line, CRLF or not."""
    import re2

    if len(text) > MAX_PATTERN_CHARS:
        raise InvalidRequest(f"The pattern is longer than {MAX_PATTERN_CHARS} characters. Shorten it.")
    options = re2.Options()
    options.log_errors = False
    options.never_nl = within_line
    options.never_capture = within_line
    try:
        re2.compile(text, options)  # alone first, so that the message quotes the user's own text
        for_crlf = _SYNTAX.sub(lambda part: r"(?:\r?$)" if part[0] == "$" else part[0], text)
        return cast(Pattern, re2.compile("(?m)" + for_crlf, options))
    except UnicodeEncodeError:
        raise InvalidRequest("The pattern is not valid Unicode. Remove its lone surrogate.") from None
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise InvalidRequest(
            f"Bad regex pattern: {' '.join(cause.split())[:200]}. Use RE2 syntax (no lookaround or backreferences), "
            "with a backslash before a special character that is meant literally."
        ) from None


@lru_cache(maxsize=256)
def compile_bytes(source: str, *, capture: bool = True) -> Pattern:
    """Compile one of our own patterns for raw bytes, which need not be UTF-8."""
    import re2

    options = _byte_options()
    options.never_capture = not capture
    return cast(Pattern, re2.compile(source.encode(), options))


class PatternSet:
    """Tells in one pass which of many patterns occur in some bytes."""

    def __init__(self, sources: Iterable[str]) -> None:
        import re2

        self._set = re2.Set.SearchSet(_byte_options())
        for source in sources:
            self._set.Add(source.encode())
        self._set.Compile()

    def present(self, data: bytes) -> list[int]:
        return sorted(self._set.Match(data) or ())


def literal(data: bytes) -> str:
    """The source of a byte pattern that matches exactly `data`."""
    return "\\x" + data.hex(" ").replace(" ", "\\x")


def _byte_options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = _OWN_PATTERN_MEMORY
    return options
