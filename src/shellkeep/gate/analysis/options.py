"""Splits a program's arguments into subcommands, options and operands, as its rule describes them."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from shellkeep.gate.analysis.values import Glob, Unknown, after, may_be_option, may_be_several, shape_of
from shellkeep.gate.rules.format import ATTACHED, SWITCH, Details
from shellkeep.gate.rules.table import ProgramRule
from shellkeep.gate.verdict import Risk


class Options:
    def __init__(self, rule: ProgramRule, arguments: Sequence[str]) -> None:
        self.rule = rule
        """The rule of the innermost subcommand."""
        self.flags: dict[str, list[str]] = {}
        self.roles: list[tuple[str, str]] = []
        """The values of options, each after its role."""
        self.operands: list[str] = []
        self.command: Sequence[str] = ()
        """What a wrapper runs."""
        self.own: Sequence[str] = arguments
        """The arguments after the subcommand."""
        self.outer_flags = self.flags
        """The options before the first subcommand."""
        self.unlisted: str | None = None
        """The first argument that the rule does not vouch for."""
        self.dashes: int | None = None
        """How many operands came before `--`."""
        self._arguments = arguments
        self._position = 0
        self._slipped = False
        self._read()

    def has(self, *flags: str) -> bool:
        return not self.flags.keys().isdisjoint(flags)

    def values(self, *flags: str) -> list[str]:
        return [value for flag in flags for value in self.flags.get(flag, ())]

    def meets(self, conditions: Iterable[str], *, surely: bool = False) -> bool:
        """`surely` is for a condition that lowers the risk: no other use of its option may take it back."""
        return any(all(self._meets(each, surely) for each in condition.split("&")) for condition in conditions)

    def rehearses(self, conditions: Sequence[str]) -> bool:
        """Whether it is a dry run beyond doubt."""
        given = [each for each in conditions if each.partition("=")[0] in self.flags]
        names = {each.partition("=")[0] for each in given}
        holding = {each.partition("=")[0] for each in given if self._meets(each, True)}
        return bool(given) and not self.unlisted and holding == names

    def _meets(self, condition: str, surely: bool) -> bool:
        if condition.startswith("-"):
            flag, equals, glob = condition.partition("=")
            if (values := self.flags.get(flag)) is None:
                return False
            if equals:
                return bool(values) and (all if surely else any)(fnmatchcase(value.lower(), glob) for value in values)
            is_switch = self.rule.details.flags.get(flag) == SWITCH
            if not (surely and is_switch):
                return True
            # npm and others take `--dry-run false` as one option.
            return "false" not in self.operands and all(value.lower() == "true" for value in values)
        if condition == "(none)":
            return not self.operands
        words = (*self.rule.steps, *self.operands)
        return condition == "always" or any(fnmatchcase(word.lower(), condition) for word in words)

    def _read(self) -> None:
        arguments, details = self._arguments, self.rule.details
        options_ended = False
        while self._position < len(arguments):
            argument = arguments[self._position]
            self._position += 1
            if not options_ended:
                if type(argument) is not str and not details.any_flag and _may_hide_option(argument):
                    self.doubt(argument)
                if argument == "--":
                    options_ended, self.dashes = True, len(self.operands)
                    continue
                if argument.startswith("-") and len(argument) > 1:
                    self._option(argument, details)
                    continue
            # After an option that we do not know, an operand may be its value, and the subcommand may come later.
            may_descend = self.rule.children and (not self.operands or (self.unlisted and len(self.operands) < 3))
            child = self.rule.child(argument) if may_descend and type(argument) is str else None
            if child and not (self.operands and child.outcome.risk is Risk.READ and child.details.runs is None):
                self.flags = {flag: values for flag, values in self.flags.items() if flag in details.shared}
                self.rule, details, self.operands = child, child.details, []
                self.own, options_ended, self.dashes = arguments[self._position :], False, None
            elif len(self.operands) == details.runs:
                self.command = arguments[self._position - 1 :]
                return
            else:
                self.operands.append(argument)
                options_ended |= "ordered" in details.traits

    def doubt(self, argument: str) -> None:
        self.unlisted = self.unlisted or argument

    def _option(self, argument: str, details: Details) -> None:
        if argument.startswith("--") or "words" in details.traits:
            name, equals, _ = argument.partition("=")
            value = after(argument, len(name) + 1) if equals else None
            role = details.flags.get(name)
            if role is None and "words" in details.traits and name[1:] in details.flags:
                name, role = name[1:], details.flags[name[1:]]
            if role is None and not name.startswith(details.families):
                name, role = self._unknown_long(name, details, value)
            self._record(name, role or SWITCH, value)
            return
        if "-#" in details.flags and argument[1:].isdigit():
            return
        for index in range(1, len(argument)):
            name = "-" + argument[index]
            role = details.flags.get(name)
            if role is None and not details.any_flag and not (name[1].isdigit() and "-#" in details.flags):
                self.doubt(name)
            if role:
                rest = index + 1 + argument.startswith("=", index + 1)
                self._record(name, role, after(argument, rest) if index + 1 < len(argument) else None)
                return
            self.flags.setdefault(name, [])

    def _unknown_long(self, name: str, details: Details, value: str | None) -> tuple[str, str]:
        """Many programs accept a long option cut short, so one of those counts as all that it may stand for."""
        if not details.any_flag:
            self.doubt(name)
        named = (part.partition("=")[0] for case in details.cases for item in case[0] for part in item.split("&"))
        if len(name) > 3:
            for flag in (*named, *details.recursive):
                if flag.startswith(name) and flag != name:
                    self.flags.setdefault(flag, [])
                    self.doubt(name)
            if value is not None and (full := next((flag for flag in details.flags if flag.startswith(name)), None)):
                return full, details.flags[full]
        return name, "unlisted" if value is not None else SWITCH

    def _record(self, name: str, role: str, value: str | None) -> None:
        values = self.flags.setdefault(name, [])
        takes_next = role not in (SWITCH, ATTACHED) and "attached" not in self.rule.details.traits
        if value is None and takes_next and self._position < len(self._arguments):
            value = self._arguments[self._position]
            self._position += 1
            # An earlier value that expands to nothing would shift this one into an option's place.
            shifted = self._slipped and value.startswith("-")
            if (shifted or (may_be_several(value) and may_be_option(value))) and not self.rule.details.any_flag:
                self.doubt(value)
            self._slipped |= may_be_several(value)
        if value is not None:
            values.append(value)
            if role not in (SWITCH, ATTACHED, "text"):
                self.roles.append((f"{role} {name}" if role == "unlisted" else role, value))


def _may_hide_option(argument: str) -> bool:
    if isinstance(argument, Glob):
        return argument.startswith("-") and "=" not in argument
    hole_in_name = isinstance(argument, Unknown) and argument.startswith("--") and "=" not in shape_of(argument)
    return hole_in_name or may_be_option(argument)
