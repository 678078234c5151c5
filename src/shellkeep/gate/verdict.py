"""What the classifier says about a command."""

from dataclasses import dataclass
from enum import StrEnum


class Risk(StrEnum):
    READ = "read"
    CHANGE = "change"
    DESTRUCTIVE = "destructive"
    BLOCKED = "blocked"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {risk: rank for rank, risk in enumerate(Risk)}


@dataclass(frozen=True, slots=True)
class Remote:
    """Another host that a part reaches, through ssh, scp, rsync, docker -H and the like."""

    host: str
    user: str | None = None
    port: int | None = None


@dataclass(frozen=True, slots=True)
class Part:
    """One thing that the command does: a program run, a redirection, an assignment."""

    text: str
    risk: Risk
    reason: str
    words: tuple[str, ...] = ()
    """The program and its arguments with quoting removed. Empty if the part runs no program."""
    plain: bool = True
    """No redirection to a file, assignment or substitution goes with the words, so an `allow` rule can cover it."""
    hidden: bool = False
    """What it runs cannot be told from the text."""
    remote: Remote | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    parts: tuple[Part, ...]
    parsed: bool = True

    @property
    def risk(self) -> Risk:
        return max((part.risk for part in self.parts), key=_RANKS.__getitem__, default=Risk.READ)

    @property
    def reasons(self) -> list[str]:
        """Why the command has its risk: the reasons of its worst parts."""
        worst = self.risk
        return list(dict.fromkeys(part.reason for part in self.parts if part.risk is worst))
