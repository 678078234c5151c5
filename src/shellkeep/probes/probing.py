"""What the scripts that look at a target before a command runs have in common."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from shellkeep.gate.analysis.values import escape_glob
from shellkeep.gate.context import Context
from shellkeep.gate.verdict import PathUse
from shellkeep.quoting import join, quote

LATE = "shellkeep: cut short"
"""A line on stderr that says that a script's answer is partial."""
WIDENS_GLOBS = re.compile(r"\b(?:dotglob|globstar|nocaseglob|GLOBIGNORE)(?![\w.-])")
"""The options and the variable under which a glob matches more than it does in sh."""
SAME_IN_ANY_SHELL = re.compile(r"(?:[^?(\[]|\[[A-Za-z0-9]+\])*")
"""Shells and locales differ on other globs, such as `?` and `[^a]`."""
_LOCALE = ("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE")


class Printed(Protocol):
    @property
    def stdout(self) -> bytes: ...


class Prober(Protocol):
    """As much of a Machine as judging needs."""

    async def script(self, text: str, *arguments: str, timeout: float = ...) -> Printed: ...


class Globbing(NamedTuple):
    """What decides how a command's globs expand."""

    shell: str
    options: Sequence[str] = ()
    """The statements that would set all of its options."""

    def applied_to(self, text: str, variables: Mapping[str, str]) -> str:
        """A script of ours, made to expand globs in the same way. With -p, bash reads no BASH_ENV."""
        if "bash" not in posixpath.basename(self.shell):
            return text
        setup = [each for each in self.options if re.fullmatch(r"shopt -s (?:(?:dot|nocase|ext)glob|globstar)", each)]
        setup += ["shopt -s dotglob"] if variables.get("GLOBIGNORE") else []
        setup += [f"{name}={quote(variables[name])}" for name in _LOCALE if name in variables]
        return "exec " + join([self.shell, "-p", "-c", "\n".join([*setup, text]), "sh"]) + ' "$@"'


def request(use: PathUse, path: str | None = None) -> str:
    """One argument for a script: `g` and a glob, or `p` and a path."""
    return ("g" if use.glob else "p") + (use.path if path is None else path)


def requests_for(use: PathUse) -> list[str]:
    """One for each place that it may name."""
    return [request(use, path) for path in (use.path, *use.elsewhere)]


def absolute(path: str, context: Context, *, glob: bool = False) -> str | None:
    """None if the folder that it starts from is not known."""
    if path.startswith("/"):
        return path
    base, rest = (context.home, path[2:]) if path == "~" or path.startswith("~/") else (context.folder, path)
    return base and f"{(escape_glob(base) if glob else base).rstrip('/')}/{rest}"
