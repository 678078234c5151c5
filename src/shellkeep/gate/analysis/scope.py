"""What one shell knows at a point in a command: its variables, functions and folder."""

from collections.abc import Iterable
from typing import NamedTuple

from shellkeep.gate.analysis.values import HOLE, Trust, Unknown, shape_of, trust_of
from shellkeep.gate.context import Context
from shellkeep.gate.syntax.nodes import Function
from shellkeep.gate.verdict import Remote

MAX_VALUES = 64
_MAX_ARRAY = 128
_MAX_FOLDERS = 4
_MAX_PATH = 4096
_NUMBERS = frozenset({"?", "$", "!", "#", "RANDOM", "SRANDOM", "SECONDS", "LINENO", "PPID", "BASHPID", "UID", "EUID"})
_NUMBERS |= {"EPOCHSECONDS", "PIPESTATUS", "OPTIND", "SHLVL", "COLUMNS", "LINES"}
_SET_BY_THE_SHELL = frozenset({"_", "-", "@", "*", "REPLY", "OPTARG", "MAPFILE", "BASH_REMATCH", "BASH_COMMAND"})
_SET_BY_THE_SHELL |= {"BASH_EXECUTION_STRING", "BASH_ARGV", "FUNCNAME", "DIRSTACK", "OLDPWD"}

Value = str | tuple[str, ...] | None
"""A tuple is an array, and None is whatever the variable held before the command."""


class _Branch(NamedTuple):
    before: dict[str, tuple[Value, ...]]
    held: dict[str, tuple[Value, ...]]
    folders: tuple[str, ...]


class ShellScope:
    """A variable has a set of possible values, since we cannot tell which branches run."""

    def __init__(self, context: Context, parent: "ShellScope | None" = None) -> None:
        self.context = context
        self.parent = parent
        self.folders: tuple[str, ...] = parent.folders if parent else ("",)
        """The likeliest first. Each is absolute, from `~`, or from where the command starts."""
        self.away: bool = parent.away if parent else False
        self.remote: Remote | None = parent.remote if parent else None
        self.folders_if_cd_failed: tuple[str, ...] = ()
        self.functions: dict[str, list[Function]] = {}
        self.certain_functions: set[str] = set()
        self.aliases: dict[str, str] = {}
        self._variables: dict[str, tuple[Value, ...]] = {}
        self._branches: list[_Branch] = []

    def elsewhere(self, remote: Remote | None = None) -> "ShellScope":
        """The scope of a shell on another host or in a container."""
        scope = ShellScope(Context(self.context.credentials, docker=self.context.docker, rules=self.context.rules))
        scope.away, scope.remote = True, remote or self.remote
        return scope

    @property
    def is_certain(self) -> bool:
        return not self._branches

    def assigned(self, name: str) -> bool:
        return self._variables.get(name, (None,)) != (None,) or (self.parent is not None and self.parent.assigned(name))

    def values(self, name: str) -> tuple[str | tuple[str, ...], ...]:
        held = self._variables.get(name, (None,))
        return tuple(value for item in held for value in (self._before(name) if item is None else (item,)))

    def _before(self, name: str) -> tuple[str | tuple[str, ...], ...]:
        context = self.context
        if name in _NUMBERS:
            return (Unknown(f"${name}", Trust.NUMBER),)
        if name in _SET_BY_THE_SHELL or name.isdigit():
            return (Unknown(f"${name}"),)
        if name == "PWD":
            folders = map(self.absolute, self.folders)
            unknown = Unknown("$PWD", Trust.NAME)
            return tuple(
                dict.fromkeys(each if each.startswith("/") and HOLE not in each else unknown for each in folders)
            )
        if self.parent and self.parent.assigned(name):
            return (*self.parent.values(name), "")  # it may not have been exported
        if name in context.variables:
            unexported = ("",) if self.parent and name in context.changed_variables else ()
            return (context.variables[name], *unexported)
        if name in context.changed_variables:
            return (Unknown(f"${name}"),)
        return (context.home or "~",) if name == "HOME" else (Unknown(f"${name}", Trust.INHERITED),)

    def assign(self, name: str, values: Iterable[Value]) -> None:
        new = _fewer(name, values)
        if self._branches:
            branch = self._branches[-1]
            before = branch.before.setdefault(name, self._variables.get(name, (None,)))
            branch.held[name] = _fewer(name, branch.held.get(name, before) + new)
        self._variables[name] = new

    def restore(self, name: str, values: tuple[Value, ...]) -> None:
        """Take back a change that lasted for one command."""
        self._variables[name] = values
        if self._branches and name in self._branches[-1].held:
            self._branches[-1].held[name] = _fewer(name, self._branches[-1].before[name] + values)

    def enter(self) -> None:
        """Begin commands that may not run, or that run in a subshell."""
        self._branches.append(_Branch({}, {}, self.folders))

    def leave(self, *, subshell: bool) -> dict[str, tuple[Value, ...]]:
        """End them. Gives the earlier values of the variables that they changed."""
        branch = self._branches.pop()
        self._variables.update(branch.before)
        if subshell:
            self.folders = branch.folders
            return {}
        self.may_be_in(branch.folders)
        for name, values in branch.held.items():
            self.assign(name, values)
        return {name: before for name, before in branch.before.items() if _keys(before) != _keys(branch.held[name])}

    def change_folder(self, to: str) -> None:
        path = to if type(to) is str else shape_of(to) if isinstance(to, Unknown) else HOLE
        folders = (join_path(folder, path) for folder in self.folders)
        self.folders = tuple(dict.fromkeys(folder if len(folder) < _MAX_PATH else HOLE for folder in folders))

    def may_be_in(self, folders: tuple[str, ...]) -> None:
        if folders and folders != self.folders:
            merged = tuple(dict.fromkeys(self.folders + folders))
            self.folders = merged if len(merged) <= _MAX_FOLDERS else (*merged[: _MAX_FOLDERS - 1], HOLE)

    def absolute(self, path: str) -> str:
        return join_path(self.context.folder or "", path)


def join_path(folder: str, path: str) -> str:
    if not folder or path.startswith(("/", "~/", HOLE)) or path == "~":
        return path
    return folder if path in ("", ".") else f"{folder.rstrip('/')}/{path}"


def _keys(values: Iterable[Value]) -> dict[object, Value]:
    """Values by what tells them apart: equal text may be known in one and unknown in another."""
    return {
        (value.shape, value.trust) if isinstance(value, Unknown) else (type(value), value): value for value in values
    }


def _short(value: Value) -> Value:
    if not isinstance(value, tuple) or len(value) <= _MAX_ARRAY:
        return value
    return (Unknown("...", max(map(trust_of, value)), splits=True),)


def _fewer(name: str, values: Iterable[Value]) -> tuple[Value, ...]:
    distinct = tuple(_keys(map(_short, values)).values())
    return distinct if len(distinct) <= MAX_VALUES else (one_of(name, distinct),)


def one_of(name: str, values: Iterable[Value]) -> Unknown:
    """One unknown value that stands for too many known ones."""
    return Unknown(f"${name}", max(trust_of(value) if isinstance(value, str) else Trust.ANY for value in values))
