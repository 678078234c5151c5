"""A shell's state as it reported it, and the text that gives that state to another shell."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from shellkeep.quoting import QUOTED, join, quote, to_name, unquote
from shellkeep.shell.protocol import EXIT_HOOK, INTERRUPT_SIGNAL, TAG_VARIABLE

_STATEMENT = re.compile(rf"""((?>[^\n'"\\$]++|{QUOTED}|\$)*+)\n""", re.DOTALL)
_VARIABLE = re.compile(r"(?:declare -(\S+) |(export|readonly) )?([A-Za-z_]\w*)(?:=(.*))?", re.DOTALL | re.ASCII)
_TRAP = re.compile(r"trap -- (.*) (?:SIG)?(\S+)", re.DOTALL)
_FUNCTION = re.compile(r"^(\S+) \(\) $", re.MULTILINE)
_OUR_FUNCTION = re.compile(
    r"^(?:__sk_\w+ \(\) \n.*?^}\n|declare -f\w* __sk_\w+\n|trap \(\) \n{ \n[^\n]*\n *__sk_rechain.*?^}\n)",
    re.MULTILINE | re.DOTALL,
)
# The shell keeps these itself.
_NOT_CARRIED = re.compile(
    rf"__sk_\w*|{TAG_VARIABLE}|_|PWD|PPID|E?UID|GROUPS|SHLVL|LINENO|S?RANDOM|SECONDS|EPOCH\w+|FUNCNAME|DIRSTACK|HISTCMD"
    r"|PIPESTATUS|SHELLOPTS|BASHOPTS|BASHPID|BASH_(?!ENV$)\w+|COMP_WORDBREAKS"
)


@dataclass(frozen=True)
class Variable:
    statement: str
    """Shell text that recreates it."""
    quoted: str | None

    @property
    def exported(self) -> bool:
        return bool(re.match(r"declare -\w*x|export |.*; export \w+(?:; readonly \w+)?\Z", self.statement, re.DOTALL))

    @property
    def value(self) -> str | None:
        """None for an array, or a name with no value."""
        return None if self.quoted is None or self.quoted.startswith("(") else unquote(self.quoted)


@dataclass(frozen=True)
class ShellState:
    folder: str
    variables: Mapping[str, Variable] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    traps: Mapping[str, str] = field(default_factory=dict)
    """The user's actions, by signal."""
    exit_hook_set: bool = True
    umask: str = ""
    children: frozenset[int] = frozenset()
    functions: str = ""
    arguments: tuple[str, ...] = ()

    def updated(self, report: bytes, nonce: str) -> Self:
        """The state after `report`. A part that was left out, or that a stray writer garbled, stays as it was."""
        folder, variables, options, aliases, traps, umask, children, functions, again, *rest = to_name(report).split(
            "\x1f" + nonce
        )
        actions = parse_traps(traps)
        actions.pop(INTERRUPT_SIGNAL, None)
        on_exit = actions.pop("EXIT", "")
        if action := on_exit.removeprefix(EXIT_HOOK):
            actions["EXIT"] = action
        definitions = (line.removeprefix("alias ").removeprefix("-- ") for line in _STATEMENT.findall(aliases))
        return replace(
            self,
            folder=folder.removesuffix("\n") if folder.startswith("/") else self.folder,
            variables=parse_variables(variables),
            options=tuple(re.findall(r"^(?:set [-+]o|shopt -[su]) [\w-]+$", options, re.MULTILINE)),
            aliases={line.partition("=")[0]: line for line in definitions if "=" in line and "__sk_" not in line},
            traps=actions,
            exit_hook_set=on_exit.startswith(EXIT_HOOK),
            umask=umask.strip() if umask.strip().isdigit() else self.umask,
            children=self.children | {int(pid) for pid in children.split() if pid.isdigit()},
            functions=_OUR_FUNCTION.sub("", functions) if functions and functions == again else self.functions,
            arguments=tuple(rest[0].split("\x1e" + nonce)[:-1]) if rest else self.arguments,
        )

    @cached_property
    def values(self) -> dict[str, str]:
        return {name: value for name, variable in self.variables.items() if (value := variable.value) is not None}

    @cached_property
    def own_commands(self) -> frozenset[str]:
        """The names of its aliases and, where the shell can list them, its functions."""
        return frozenset(self.aliases).union(_FUNCTION.findall(self.functions))

    def changed_variables(self, start: "ShellState") -> frozenset[str]:
        names = self.variables.keys() | start.variables.keys()
        return frozenset(name for name in names if self.variables.get(name) != start.variables.get(name))

    def restoration(self, start: "ShellState", *, with_traps: bool) -> list[str]:
        """Statements that bring a fresh shell, which began like `start`, to this state. The folder is left out."""
        statements = [f"umask {self.umask}"] if self.umask != start.umask else []
        for name in sorted(self.changed_variables(start)):
            variable = self.variables.get(name)
            statements.append(f"unset -v {name}" + (f"; {variable.statement}" if variable else ""))
        if self.arguments:
            statements.append(f"set -- {join(self.arguments)}")
        statements += [f"\\alias {definition}" for definition in self.aliases.values()]
        if with_traps:
            statements += [f"\\trap -- {quote(action)} {name}" for name, action in self.traps.items() if name != "EXIT"]
        options = [option for option in self.options if option not in start.options]
        if self.functions:
            # A body may need extglob to parse, and has had its aliases expanded already.
            before = [option for option in self.options if option.endswith((" extglob", " expand_aliases"))]
            statements += [r"\shopt -s extglob; \shopt -u expand_aliases", self.functions]
            options = before + options
        return statements + [f"\\command {option}" for option in options]


def _matches(pattern: re.Pattern[str], statements: str) -> Iterator[re.Match[str]]:
    return filter(None, map(pattern.fullmatch, _STATEMENT.findall(statements)))


def parse_traps(listing: str) -> dict[str, str]:
    return {match[2]: unquote(match[1]) for match in _matches(_TRAP, listing)}


def parse_variables(listing: str) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for match in _matches(_VARIABLE, listing):
        flags, keyword, name, quoted = match.groups()
        if _NOT_CARRIED.fullmatch(name) or (quoted is None and not flags and not keyword):
            continue
        # A POSIX sh lists a variable once with its value, then again under `export` and `readonly`.
        earlier = variables.get(name) if keyword else None
        statement = f"{earlier.statement}; {keyword} {name}" if earlier else match[0]
        variables[name] = Variable(statement, quoted)
    return variables
