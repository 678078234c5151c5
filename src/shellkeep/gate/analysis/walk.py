"""A walk through a command: what it has found so far, and what words and programs may ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from shellkeep.gate.analysis.scope import ShellScope, Value
from shellkeep.gate.analysis.values import Unknown
from shellkeep.gate.context import Context
from shellkeep.gate.rules.table import rule_book
from shellkeep.gate.syntax.nodes import Substitution
from shellkeep.gate.verdict import Part, Risk, Touch, Verdict

_EXTRA_WORK = 100_000
"""How many characters may be judged again, for loops, calls and values, beyond the command's own length."""


class Input(NamedTuple):
    kind: str
    """ "none", "pipe", "file" or "text"."""
    value: str = Unknown("")


class Walk(ABC):
    def __init__(self, context: Context, size: int) -> None:
        self.scope = ShellScope(context)
        self.rules = rule_book(context.rules)
        self.stdin = Input("none")
        self.parts: list[Part] = []
        self.programs: set[str] = set()
        self.writes_files = self.may_detach = False
        self.ordered = True
        self.estimated: str | None = None
        self.braced: str | None = None
        self.unset: set[str] = set()
        self.emptied: list[Touch] = []
        """The files that the current pipeline cuts to nothing as it starts."""
        self._work = _EXTRA_WORK + size

    def verdict(self) -> Verdict:
        parts = tuple(dict.fromkeys(self.parts)) if len(self.parts) > 1 else tuple(self.parts)
        ordered = self.ordered and len(parts) == len(self.parts)
        programs, unset = frozenset(self.programs), frozenset(self.unset)
        return Verdict(
            parts, True, programs, self.writes_files, self.may_detach, ordered, self.estimated, unset, self.braced
        )

    def afford(self, characters: int) -> bool:
        self._work -= characters
        return self._work >= 0 or not characters

    def note(self, text: str, risk: Risk, reason: str, *, hidden: bool = False) -> None:
        scope = self.scope
        self.parts.append(Part(text, risk, reason, (), False, hidden, scope.remote, scope.away, bounded=not hidden))
        self.may_detach |= hidden

    @abstractmethod
    def code(self, code: str, scope: ShellScope) -> None: ...
    @abstractmethod
    def wrapped(self, arguments: Sequence[str], scope: ShellScope, *, plain: bool) -> str: ...
    @abstractmethod
    def substitute(self, piece: Substitution) -> str: ...
    @abstractmethod
    def set_variable(self, text: str, name: str, values: Sequence[Value]) -> None: ...
