"""Reads `.rules` files. docs/rules.md describes the format."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shellkeep.errors import SettingsError
from shellkeep.gate.verdict import How, Risk, Use

TRAITS = {
    "words": "its long options have one dash",
    "ordered": "its options end at the first operand",
    "attached": "an option's value may only follow `=`",
    "any-case": "its subcommands may be in any letter case",
    "verbs": "a subcommand with no rule is judged by its verb",
    "looks": "a subcommand with no rule is a read if its words say that it only looks",
    "simple": "it changes only the paths that it names, and leaves no child",
    "writes-text": "it can put text from its arguments or input into a file",
    "wipes": "it formats or erases a disk",
    "builtin": "it is part of the shell",
    "in-shell": "the command that it runs can change this shell",
    "assigns": "NAME=value may come before the command that it runs",
    "joins": "it hands the command that it runs to a shell, as text",
    "away": "the command that it runs sees other files",
    "launches": "some of its arguments may be a command",
}
SWITCH, ATTACHED = "", "?"
"""The roles of an option with no value, and of one whose value is optional."""
ROLES = frozenset({*Use, SWITCH, ATTACHED, "text", "none", "code", "program", "folder", "variable"})
_LISTS = ("flags", "shared", "operands", "pattern", "recursive", "prints", "touches", "runs", "traits", "handler")
_SECRET = "secret"


class Rating(NamedTuple):
    risk: Risk
    reason: str
    origin: str = ""
    """The file and line that say so."""
    secret: bool = False


class RuleText(NamedTuple):
    """One rule, as written."""

    file: str
    number: int
    header: str
    body: str

    @property
    def commands(self) -> list[list[str]]:
        return [command.split() for command in self.header.partition(" = ")[0].split(",")]

    @property
    def same_as(self) -> list[str]:
        kind, _, command = self.header.partition(" = ")[2].partition(":")
        return command.split() if kind.strip().lower() == "same" else []

    @property
    def rating(self) -> Rating:
        return self.rate(self.header.partition(" = ")[2], self.number)

    def lines(self) -> Iterator[tuple[int, str, str]]:
        """The number, first word and rest of each indented line."""
        for number, line in enumerate(self.body.split("\n"), self.number):
            if (words := line.split(None, 1)) and not words[0].startswith("#"):
                yield number, words[0].lower(), "".join(words[1:]).rstrip()

    def rate(self, text: str, number: int) -> Rating:
        name, _, reason = (each.strip() for each in text.partition(":"))
        name = name.lower()
        if not reason or name not in (*Risk, _SECRET):
            raise self.mistake(number, f"Write `= RISK: reason`, where RISK is one of {', '.join(Risk)} or {_SECRET}")
        risk = Risk.DESTRUCTIVE if name == _SECRET else Risk(name)
        return Rating(risk, reason, f"{self.file}:{number}", name == _SECRET)

    def mistake(self, number: int, advice: str) -> SettingsError:
        return SettingsError(f"{self.file}:{number}: a mistake on line {number}. {advice}.")


class RuleFile:
    """Finds a program's rules without parsing the others, since the hook starts a process for each command."""

    def __init__(self, name: str, text: str) -> None:
        self._name, self._text = name, text
        self._headers = [(found[1], found.start(1)) for found in re.finditer(r"\n([^\s#].*)", "\n" + text)]

    def entries(self, program: str = "") -> Iterator[RuleText]:
        """Those whose header holds the name."""
        for index, (header, start) in enumerate(self._headers):
            if program in header:
                end = self._headers[index + 1][1] - 1 if index + 1 < len(self._headers) else None
                number = self._text.count("\n", 0, start - 1) + 1
                yield RuleText(self._name, number, " ".join(header.split()), self._text[start - 1 + len(header) : end])

    def check(self) -> None:
        """Raises SettingsError for the first line that is not well formed."""
        before = RuleText(self._name, 1, "", self._text[: self._headers[0][1] - 1] if self._headers else self._text)
        for number, _, _ in before.lines():
            raise before.mistake(number, "An indented line must follow a header, such as `tool list = read: lists`")
        for entry in self.entries():
            if not entry.header.isprintable():
                raise entry.mistake(
                    entry.number, "It holds an invisible character, such as a colour code. Take that out"
                )
            if not all(entry.commands) or " = " not in entry.header:
                raise entry.mistake(entry.number, "Write a header as `COMMAND = RISK: reason`, and indent other lines")
            if not entry.same_as:
                entry.rate(entry.header.partition(" = ")[2], entry.number)
            elif any(len(command) > 1 for command in entry.commands):
                raise entry.mistake(entry.number, "Only a program, not a subcommand, can be the same as another")
            Details([entry], {})


class Details:
    """The indented lines of a rule. Those of later entries add to or replace those of earlier ones."""

    def __init__(self, entries: list[RuleText], inherited: dict[str, str]) -> None:
        self.cases: list[tuple[list[str], Rating]] = []
        self.dry: tuple[list[str], Rating] | None = None
        self.otherwise: Rating | None = None
        self.examples: list[tuple[int, str]] = []
        lines: dict[str, list[str]] = {}
        for entry in entries:
            if entry is not entries[0]:  # what was built in may not lower what a user has raised
                self.cases = [case for case in self.cases if case[1].risk.rank >= entry.rating.risk.rank]
                self.dry = None if entry.rating.risk is Risk.BLOCKED else self.dry
            for key, words in self._read(entry).items():
                lines[key] = lines.get(key, []) + words if key in ("flags", "shared", "traits") else words
        self.traits = frozenset(lines.get("traits", ()))
        self.shared = inherited | _flags(lines.get("shared", []), "words" in self.traits)
        self.flags = self.shared | _flags(lines.get("flags", []), "words" in self.traits)
        self.any_flag = "*" in self.flags
        self.families = tuple(flag[:-1] for flag in self.flags if flag.endswith("*") and flag != "*")
        self.operands = lines.get("operands", [])
        self.pattern = lines.get("pattern", [])
        self.recursive = lines.get("recursive", [])
        self.prints = lines.get("prints", [])
        self.touches = lines.get("touches", [])
        self.runs = int(lines["runs"][0]) if "runs" in lines else None
        self.handler = "".join(lines.get("handler", ()))

    def _read(self, entry: RuleText) -> dict[str, list[str]]:
        lines: dict[str, list[str]] = {}
        for number, key, text in entry.lines():
            if key in ("when", "dry"):
                conditions, _, outcome = " ".join(text.split()).partition(" = ")
                case = (conditions.split(), entry.rate(outcome, number))
                if key == "dry":
                    self.dry = case
                else:
                    self.cases.append(case)
            elif key == "else":
                self.otherwise = entry.rate(text, number)
            elif key == ">":
                self.examples.append((number, text))
            elif advice := _fault(key, words := text.split()):
                raise entry.mistake(number, advice)
            else:
                lines.setdefault(key, []).extend(words)
        return lines


def _fault(key: str, words: list[str]) -> str | None:
    if key not in _LISTS:
        return f"`{key}` is no keyword. Use one of: when, dry, else, >, {', '.join(_LISTS[:-1])}"
    if not words:
        return f"Give `{key}` a value"
    if key in ("flags", "shared"):
        if stray := next((word for word in words if word[0] != "-" and word != "*"), None):
            return f"`{stray}` is no option. Start it with a dash"
        return _not_among({word.partition("=")[2] for word in words}, ROLES, "role")
    if key == "runs":
        return None if words[0].isdecimal() else "Give `runs` the number of operands before the command"
    if key == "touches":
        return _not_among({words[0]}, frozenset(How), "way to touch")
    if key == "traits":
        return _not_among({*words}, frozenset(TRAITS), "trait")
    return _not_among({*words}, ROLES, "role") if key == "operands" else None


def _not_among(words: set[str], known: frozenset[str], what: str) -> str | None:
    if words <= known:
        return None
    return f"`{min(words - known)}` is no {what}. Use one of: {', '.join(sorted(known - {SWITCH, ATTACHED}))}"


def _flags(tokens: list[str], words: bool) -> dict[str, str]:
    flags = {}
    for token in tokens:
        name, equals, role = token.partition("=")
        role = (role or "text") if equals else ATTACHED if name.endswith("?") else SWITCH
        name = name.removesuffix("?")
        whole = words or name.startswith("--") or name == "*"
        flags.update(dict.fromkeys([name] if whole else [f"-{letter}" for letter in name[1:]], role))
    return flags
