"""The rules of gitignore(5).

They are matched here, since git will not look inside a nested repository, and since a restore also needs the rules
that held when the checkpoint was taken. The tests compare the outcome with git's.
"""

import re
import string
from collections.abc import Iterable

from shellkeep.errors import ShellkeepError

_NAMED_SETS = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": "".join(map(chr, range(33, 127))),
    "lower": string.ascii_lowercase,
    "print": "".join(map(chr, range(32, 127))),
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_MEMBER = r"\[:([^\]]{0,16}):\]|(\\.|[^\\])(?:-(\\.|[^\]\\]))?"
_ANY_FOLDERS = "(?:.*/)?"


class Patterns:
    """One ignore file. Like git it matches bytes, which are held here as Latin-1."""

    def __init__(self, content: bytes) -> None:
        import re2

        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.dot_nl = True
        options.log_errors = False
        options.max_mem = 64 << 20
        self._set = re2.Set.FullMatchSet(options)
        self._ignores: list[bool] = []
        try:
            for line in content.decode("latin-1").removeprefix("\xef\xbb\xbf").split("\n"):
                if not line.startswith("#") and (expression := _expression(line.removeprefix("!"))):
                    self._set.Add(expression.encode())
                    self._ignores.append(not line.startswith("!"))
            self._set.Compile()
        except re2.error:
            raise ShellkeepError(
                "A .gitignore file or checkpoint_ignores has too many patterns to match. Shorten it."
            ) from None

    def verdict(self, path: bytes, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches ignores the path. None if none matches."""
        matched = self._set.Match((b"d" if is_folder else b"f") + path)
        return self._ignores[max(matched)] if matched else None


def _expression(line: str) -> str | None:
    line = line.removesuffix("\r")
    glob = line.rstrip(" ")
    if (len(glob) - len(glob.rstrip("\\"))) % 2:  # an escaped space stays
        glob = line[: len(glob) + 1]
    kind = "d" if glob.endswith("/") else "."
    glob = glob.removesuffix("/")
    if not (body := _translate(glob.removeprefix("/"))):
        return None
    return kind + ("" if "/" in glob else _ANY_FOLDERS) + body


def _translate(glob: str) -> str | None:
    """None for a malformed glob, which matches nothing."""
    parts = []
    at = 0
    while at < len(glob):
        start, letter = at, glob[at]
        at += 1
        if letter == "*":
            while glob.startswith("*", at):
                at += 1
            crosses = at - start > 1 and (start == 0 or glob[start - 1] == "/")
            if crosses and glob.startswith("/", at):
                parts.append(_ANY_FOLDERS)
                at += 1
            else:
                parts.append(".*" if crosses and at == len(glob) else "[^/]*")
        elif letter == "?":
            parts.append("[^/]")
        elif letter == "[":
            letters, at = _bracket(glob, at)
            if not letters:
                return None
            parts.append(f"[{_literal(sorted(letters))}]")
        elif letter != "\\":
            parts.append(_literal(letter))
        elif at < len(glob):
            parts.append(_literal(glob[at]))
            at += 1
        else:
            return None
    return "".join(parts)


def _bracket(glob: str, at: int) -> tuple[set[str], int]:
    """The letters that a bracket expression matches, and where it ends."""
    negated = glob.startswith(("!", "^"), at)
    at = first = at + negated
    letters: set[str] = set()
    while at == first or not glob.startswith("]", at):
        if not (member := re.compile(_MEMBER).match(glob, at)):
            return set(), at
        name, low, high = member.groups()
        if low:
            letters.update(low[-1], map(chr, range(ord(low[-1]), ord((high or low)[-1]) + 1)))
        elif name in _NAMED_SETS:
            letters.update(_NAMED_SETS[name])
        else:
            return set(), at
        at = member.end()
    return (set(map(chr, range(256))) - letters if negated else letters) - {"/"}, at + 1


def _literal(letters: Iterable[str]) -> str:
    return "".join(f"\\x{ord(letter):02x}" for letter in letters)
