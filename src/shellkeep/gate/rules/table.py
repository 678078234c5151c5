"""Loads the `.rules` files. A rule is a header and some indented lines:

    git stash list|show, git reflog = read: shows saved work
      flags -pu -n= --stat --output=write
      > git stash list
      > change: git stash show --output=x

The header names commands, their risk and the reason. A word after the first is a subcommand, and may be a glob.
`NAME = same: COMMAND` makes one program stand for another.

flags     The options that keep the risk. `-ab` is two of them, `-n=` takes a value, `-i?` only an attached one, `-#`
          is a number, `--no-*` a family, and `*` means that the program has no harmful option. After `=` comes the
          value's role.
shared    The same, and they hold for the subcommands too.
operands  The role of each operand; the last repeats. A role is a verdict.Use, `text`, `code` (for a shell), `program`,
          `folder` (where it runs), `variable` (NAME=value), or `none` (no more are allowed).
pattern   Options that stand in for the first operand, as grep's `-e` does.
when      `when -f --force drop = destructive: reason`. A condition is an option, `-X=glob`, a glob for an operand,
          `(none)` for no operands, or several joined by `&`. It lowers the risk only if every option is listed.
else      The risk and reason of a read with an option or operand that is not listed. It is a change by default.
recursive The options that make it descend into folders, or `always`.
touches   What happens to the paths that it changes, as a verdict.How; then the options that take in their parents.
runs      It runs the command that follows its options and this many operands.
prints    Its output is a `number`, `names`, or lines of its `input`; then any conditions for that.
traits    See TRAITS.
handler   `module.function` in gate/programs, for what a table cannot say.
>         An example, which runs as a test. It has the rule's risk unless it starts with another.
"""

import itertools
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import NamedTuple

from shellkeep.gate.verdict import Risk

TRAITS = {
    "words": "its long options have one dash",
    "ordered": "its options end at the first operand",
    "simple": "it changes only the paths that it names, and leaves no child",
    "writes-text": "it can put text from its arguments or input into a file",
    "builtin": "it is part of the shell",
    "in-shell": "the command that it runs can change this shell",
    "assigns": "NAME=value may come before the command that it runs",
    "joins": "it hands the command that it runs to a shell, as text",
    "away": "the command that it runs sees other files",
    "wipes": "it formats or erases a disk",
    "attached": "an option's value may only follow `=`",
}
SWITCH, ATTACHED = "", "?"
"""The roles of an option with no value, and of one whose value is optional."""

_HEADER = re.compile(r"^([^\s#].*?) = (\w+): (.*)\n((?: .*\n)*)", re.MULTILINE)


class Rating(NamedTuple):
    risk: Risk
    reason: str


class Details:
    """The indented lines of a rule."""

    def __init__(self, body: str, inherited: dict[str, str]) -> None:
        lines: dict[str, list[str]] = {}
        self.cases: list[tuple[list[str], Rating]] = []
        self.otherwise: Rating | None = None
        self.examples: list[str] = []
        for line in body.splitlines():
            key, _, text = line.strip().partition(" ")
            if key == "when":
                conditions, _, outcome = text.partition(" = ")
                self.cases.append((conditions.split(), _outcome(outcome)))
            elif key == "else":
                self.otherwise = _outcome(text)
            elif key == ">":
                self.examples.append(text)
            else:
                lines.setdefault(key, []).extend(text.split())
        self.traits = frozenset(lines.pop("traits", ()))
        self.shared = inherited | _flags(lines.pop("shared", []), "words" in self.traits)
        self.flags = self.shared | _flags(lines.pop("flags", []), "words" in self.traits)
        self.any_flag = "*" in self.flags
        self.families = tuple(flag[:-1] for flag in self.flags if flag.endswith("*") and flag != "*")
        self.operands = lines.pop("operands", [])
        self.pattern = lines.pop("pattern", [])
        self.recursive = lines.pop("recursive", [])
        self.prints = lines.pop("prints", [])
        self.touches = lines.pop("touches", [])
        self.runs = int(lines.pop("runs")[0]) if "runs" in lines else None
        self.handler = "".join(lines.pop("handler", ()))
        if unknown := [*lines, *self.traits - TRAITS.keys()]:
            raise ValueError(f"Unknown words in a rule: {unknown}")


class ProgramRule:
    def __init__(self, name: str, parent: "ProgramRule | None") -> None:
        self.name = name
        self.parent = parent
        self.children: dict[str, ProgramRule] = {}
        self.header: tuple[str, str, str] | None = None
        """Risk, reason and body, as written. None for a step such as `docker volume`, which only has subcommands."""

    @cached_property
    def details(self) -> Details:
        return Details(self.header[2] if self.header else "", self.parent.details.shared if self.parent else {})

    @cached_property
    def outcome(self) -> Rating:
        if self.header:
            return Rating(Risk(self.header[0]), self.header[1])
        above = self.parent and (self.parent.details.otherwise or self.parent.outcome)
        return above if above and above.risk is not Risk.READ else Rating(Risk.CHANGE, "is not a known read")

    @cached_property
    def _globs(self) -> list[str]:
        return [word for word in self.children if "*" in word]

    def child(self, word: str) -> "ProgramRule | None":
        if word in self.children:
            return self.children[word]
        return next((self.children[glob] for glob in self._globs if fnmatchcase(word, glob)), None)


def _outcome(text: str) -> Rating:
    risk, _, reason = text.partition(": ")
    return Rating(Risk(risk), reason)


def _flags(tokens: list[str], words: bool) -> dict[str, str]:
    flags = {}
    for token in tokens:
        name, equals, role = token.partition("=")
        role = (role or "text") if equals else ATTACHED if name.endswith("?") else SWITCH
        name = name.removesuffix("?")
        whole = words or name.startswith("--") or name == "*"
        flags.update(dict.fromkeys([name] if whole else [f"-{letter}" for letter in name[1:]], role))
    return flags


def headers() -> Iterator[tuple[str, str, str, str]]:
    folder = os.path.dirname(__file__)
    for name in sorted(os.listdir(folder)):
        if name.endswith(".rules"):
            with open(os.path.join(folder, name), encoding="utf-8") as file:
                yield from _HEADER.findall(file.read())


@cache
def _index() -> dict[str, list[tuple[str, tuple[str, str, str]]]]:
    index: dict[str, list[tuple[str, tuple[str, str, str]]]] = {}
    for commands, risk, reason, body in headers():
        for command in commands.split(", "):
            programs, _, rest = command.partition(" ")
            for program in programs.split("|"):
                index.setdefault(program, []).append((rest, (risk, reason, body)))
    return index


def rule_for(program: str) -> ProgramRule | None:
    if program not in _index():
        # python3.12, pip3 and gcc-13 are their programs under a versioned name.
        program = program.rstrip("0123456789.").removesuffix("-")
        if program not in ("python", "pip", "pypy", "php", "ruby", "perl", "gcc", "g++", "clang", "lua", "node"):
            return None
    return _build(program)


@cache
def _build(program: str) -> ProgramRule:
    root = ProgramRule(program, None)
    for rest, header in _index()[program]:
        if header[0] == "same":
            first, *others = header[1].split()
            rule = _build(first)
            for word in others:
                rule = rule.children[word]
            return rule
        for path in itertools.product(*(word.split("|") for word in rest.split())):
            rule = root
            for word in path:
                rule = rule.children.setdefault(word, ProgramRule(f"{rule.name} {word}", rule))
            if rule.header:
                raise ValueError(f"Two rules for {rule.name}")
            rule.header = header
    return root
