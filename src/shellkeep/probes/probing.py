"""What the scripts that look at a target before a command runs have in common."""

import re
from typing import Protocol

from shellkeep.gate.analysis.values import escape_glob
from shellkeep.gate.context import Context
from shellkeep.gate.verdict import PathUse

LATE = "shellkeep: cut short"
"""A line on stderr that says that a script's answer is partial."""
WIDENS_GLOBS = re.compile(r"\b(?:dotglob|globstar|nocaseglob|GLOBIGNORE)(?![\w.-])")
"""The options and the variable under which a glob matches more than it does in sh."""


class Printed(Protocol):
    @property
    def stdout(self) -> bytes: ...


class Prober(Protocol):
    """As much of a Machine as judging needs."""

    async def script(self, text: str, *arguments: str, timeout: float = ...) -> Printed: ...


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
