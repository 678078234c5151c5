"""Judges one run of a program: applies its rule, and checks the paths that it names."""

import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, pairwise
from typing import Any

from shellkeep.gate.analysis import looks, unknown, widening
from shellkeep.gate.analysis.options import Options
from shellkeep.gate.analysis.paths import PathLog
from shellkeep.gate.analysis.scope import ShellScope
from shellkeep.gate.analysis.values import Glob, Trust, Unknown, after, joined, may_be_several, shape_of, trust_of
from shellkeep.gate.analysis.variables import changed_for
from shellkeep.gate.analysis.walk import Walk
from shellkeep.gate.rules.format import Details, Rating
from shellkeep.gate.rules.table import ProgramRule
from shellkeep.gate.verdict import Effect, How, Part, Remote, Risk, Use

SYSTEM_FOLDERS = frozenset({"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"})
_HELPER_FOLDERS = ("/usr/libexec", "/usr/libexec/ApplicationFirewall")
_CONSUMER_OPTION = r"(?i)-(i$|.*(env|key|cert|identity|conf|cred|secret|netrc|ssl|tls|pem|auth|exclude|ignore))"
_OWN_HELP = ("docker", "kubectl", "git", "systemctl", "gh", "glab", "helm", "terraform", "tofu", "pip", "shellkeep")
_WRITES = (Use.WRITE, Use.EDIT, Use.CREATE)
OVERWRITES = "the check of overwritten files"
_UNKNOWN_OUTPUT = Unknown("")


class Invocation:
    """Handlers in gate/programs refine one of these through `rate`, `hide`, `use`, `run` and `run_code`."""

    options: Options

    def __init__(self, walker: Walk, arguments: Sequence[str], text: str, *, plain: bool) -> None:
        self.walker = walker
        self.scope = walker.scope
        self.arguments = arguments
        self.text = text
        self.plain = plain
        self.name = str(arguments[0])
        self.risk = Risk.READ
        self.reason = ""
        self.origin = "no rule"
        self.hidden = False
        self.prints_secret = False
        self.appends = False
        self.bounded = False
        self.exact = False
        self.remote = self.scope.remote
        self.effect: Effect | None = None
        self.output: str = _UNKNOWN_OUTPUT
        self.paths = PathLog(self.scope)
        self.recursive = False
        self._remotes: list[Remote | None] = []

    def rate(self, risk: Risk, reason: str, origin: str = "") -> None:
        """Raise the risk. The reason continues a sentence that starts with the program's name."""
        if not self.reason or risk.rank > self.risk.rank:
            self.risk, self.reason, self.origin = risk, f"{self.name[:80]} {reason}", origin or self.origin

    def lower(self, reason: str) -> None:
        """Make a read of what the rule alone cannot tell is one, unless a user's rule has the last word."""
        if len(self.options.rule.entries) < 2:
            self.risk, self.reason = Risk.READ, f"{self.name} {reason}"

    def reveal(self, reason: str) -> None:
        self.prints_secret = True
        self.rate(Risk.DESTRUCTIVE, reason)

    def hide(self, reason: str) -> None:
        self.hidden = True
        self.rate(Risk.DESTRUCTIVE, reason)

    def use(self, path: str, use: Use, **how: Any) -> None:
        """`how` holds the fields of its Touch that differ from the usual for this use."""
        touches = self.paths.touches
        start = len(touches)
        if self.paths.add(path, use, recursive=self.recursive) and use in _WRITES:
            self.rate(Risk.CHANGE, f"writes {path[:200]}")
            if use is Use.WRITE and not self.appends:
                self.paths.overwrites()
        if how:
            touches[start:] = [touch._replace(**how) for touch in touches[start:]]
        if use is Use.WRITE and self.paths.is_device(path):
            self.exact = False
            self.rate(Risk.DESTRUCTIVE, f"writes to {path[:200]}, which is a device or a kernel setting")

    def run(self, arguments: Sequence[str], scope: ShellScope | None = None) -> str:
        """Judge a command that this one starts, and give its output."""
        return self.walker.wrapped(arguments, scope or self.scope, plain=self.plain)

    def run_code(self, code: str, scope: ShellScope | None = None) -> None:
        """Judge text that this program hands to a shell: a new one, unless `scope` is given."""
        code = joined([code])
        if isinstance(code, Unknown) and code.trust is Trust.ANY:
            self.hide("runs text that is only known when it runs")
        elif isinstance(code, Unknown) and code.trust is not Trust.NUMBER:
            self.rate(Risk.CHANGE, "puts text that is only known when it runs into a command")
        self.walker.code(code, scope or ShellScope(self.scope.context, self.scope))

    def suspect(self, command: str | Sequence[str], scope: ShellScope | None = None) -> bool:
        """Judge shell text or words that it may well run. They count only if they are destructive or worse."""
        walker, start = self.walker, len(self.walker.parts)
        scope = scope or ShellScope(self.scope.context, self.scope)
        if not walker.afford(len(command) + 50):
            self.hide("has too many arguments that may be commands")
        elif isinstance(command, str):
            walker.code(command, scope)
        else:
            self.run(command, scope)
        # Prose is full of things that do not parse, or that look like a program with an unknown name.
        found = [part for part in walker.parts[start:] if part.risk.rank >= Risk.DESTRUCTIVE.rank]
        walker.parts[start:] = [part for part in found if not part.hidden or part.rule not in ("", "no rule")]
        return len(walker.parts) > start

    def judge_by_words(self, arguments: Sequence[str], *, verbs: bool = True, launches: bool = True) -> None:
        """For arguments that no rule describes."""
        if launches and any(map(self.suspect, islice(unknown.commands_among(arguments, self.walker.rules.find), 4))):
            return
        if verbs and (verb := unknown.losing_verb(arguments)):
            self.rate(Risk.DESTRUCTIVE, f"is told to {verb.lstrip('-')}, which deletes or stops something", "its verb")

    def judge_by_name(self, name: str, arguments: Sequence[str]) -> None:
        """For a script or a task, whose content is not seen."""
        if unknown.is_named_for_loss(name) and not unknown.rehearses(arguments):
            self.rate(Risk.DESTRUCTIVE, f"runs {name[:80]}, which is named for destroying something", "its name")

    def reach_too(self, remote: Remote | None) -> None:
        """Note one of several hosts that the program reaches. Each gets a part of its own."""
        self._remotes.append(remote)

    def assign(self, word: str) -> None:
        """Judge a NAME=value that is put in a command's environment."""
        name, equals, _ = word.partition("=")
        if "=" not in shape_of(word) and isinstance(word, Unknown):
            self.rate(Risk.CHANGE, "sets a variable whose name is only known when it runs")
        elif equals:
            self.walker.set_variable(str(word), name, [after(word, len(name) + 1)])

    def judge(self) -> list[Part]:
        program = self.arguments[0]
        folder, slash, name = shape_of(program).rpartition("/")
        if "\0" in name or isinstance(program, Glob):
            self.hide("is a program whose name is only known when it runs")
            self.guess(self.arguments[1:])
        else:
            is_docker = program == self.scope.context.docker
            if not slash and not self.scope.away:
                self.walker.programs.add(name)
            rule = self.walker.rules.find("docker" if is_docker else name)
            if rule or (rule := self.walker.rules.find(name.lower())):
                self._apply(rule)
                self._mind_session(rule)
                if not is_docker and not self.walker.rules.find(name):  # macOS finds a program in any letter case
                    self.bounded = self.exact = False
                    self.rate(Risk.CHANGE, f"is not certain to be what {name} means")
            else:
                self.rate(Risk.CHANGE, "is not a known read")
                self.guess(self.arguments[1:])
                self.judge_by_words(self.arguments[1:])
                self.judge_by_name(name, self.arguments[1:])
            if name.lower() == "shellkeep" and widening.widens(self.arguments[1:]):
                asked = " ".join([*self.options.rule.steps, *self.options.operands[:1]])[:40]
                self.rate(Risk.BLOCKED, f"{asked} is for a person to run, in their own terminal".lstrip())
            if slash and folder not in SYSTEM_FOLDERS and folder not in _HELPER_FOLDERS and not is_docker:
                self.name, self.bounded, self.exact = str(program), False, False
                self.rate(Risk.CHANGE, "is a file that could do anything")
                if may_be_several(program) and trust_of(program) is Trust.ANY:
                    self.hide("is a program whose name is only known when it runs")
        replaces = tuple(self.paths.replaced) if self.risk is Risk.CHANGE else ()
        if replaces:
            self.rate(Risk.DESTRUCTIVE, self.paths.loss, OVERWRITES)
        self.bounded |= self.risk is Risk.READ
        self.walker.may_detach |= not self.bounded
        words = tuple(map(str, self.arguments))
        scope, uses = self.scope, tuple(self.paths.uses)
        part = Part(
            self.text, self.risk, self.reason, words, self.plain, self.hidden, self.remote, scope.away, uses,
            self.bounded, self.effect, tuple(self.paths.touches), self.exact, self.paths.wipes, replaces,
            self.prints_secret, self.origin,
        )  # fmt: skip
        others = [replace(part, remote=remote) for remote in self._remotes[:-1]]
        return [part, *others, *self.paths.refusals(self.text, self.name, self.remote)]

    def _apply(self, rule: ProgramRule) -> None:
        options = self.options = Options(rule, self.arguments[1:])
        details = options.rule.details
        self.name, self.origin = options.rule.name, options.rule.outcome.origin or self.origin
        if len(options.own) == 1 and self._only_describes_itself(options.own[0]):
            self.rate(Risk.READ, "prints its version or its help")
            return
        self._rate_by_rule(details)
        self.recursive = bool(details.recursive) and options.meets(details.recursive)
        self.bounded = "simple" in details.traits
        self.exact = not options.unlisted
        self.walker.writes_files |= "writes-text" in details.traits
        if details.prints:
            self._predict_output(details.prints)
        moves = options.roles and any(role in ("folder", "variable") for role, _ in options.roles)
        if moves:
            self.scope.enter()
        for role, value in options.roles:
            self.give_role(value, role)
        for handler in handlers(options.rule):
            handler(self)
        if details.operands or not details.handler:
            self._judge_operands(details)
        if details.runs is not None and not details.handler:
            self.run_command()
        if self.risk is Risk.CHANGE:
            verbs, launches = options.rule.inherits("verbs"), options.rule.inherits("launches")
            self.judge_by_words([*options.rule.steps, *options.own], verbs=verbs, launches=launches)
            if self.risk is Risk.CHANGE and self._only_looks(rule):
                self.risk, self.reason = Risk.READ, f"{self.name} only looks, by its words"
        if moves:
            self.scope.leave(subshell=True)
        if self.risk is not Risk.READ:
            self._settle_footprint(details)

    def _only_looks(self, program: ProgramRule) -> bool:
        rule = self.options.rule
        if "looks" not in program.details.traits or len(program.entries) > 1 or len(rule.entries) > 1:
            return False
        is_open = rule is program or not rule.entries or rule.outcome.risk is Risk.READ
        has_own_word = self.origin not in (rule.outcome.origin, program.outcome.origin, "no rule")
        return is_open and not has_own_word and looks.only_looks(self.arguments[1:])

    def _settle_footprint(self, details: Details) -> None:
        options, paths = self.options, self.paths
        paths.wipes |= "wipes" in details.traits
        if details.touches:
            how, parents = How(details.touches[0]), options.meets(details.touches[1:])
            paths.touches = [touch._replace(how=how, parents=parents) for touch in paths.touches]
        self.exact &= self.bounded and bool(paths.touches) and not self.hidden
        self.exact &= not any(isinstance(argument, Unknown) for argument in self.arguments)
        if self.exact:
            self._mind_globs(options)

    def _mind_globs(self, options: Options) -> None:
        for operand in options.operands[: options.dashes]:
            if isinstance(operand, Glob) and operand[0] in "*?[":
                self.paths.add(operand, Use.WORD)

    def _mind_session(self, rule: ProgramRule) -> None:
        context = self.scope.context
        if context.changed_variables and "builtin" not in rule.details.traits:
            program = rule.name.partition(" ")[0]
            if variable := changed_for(program, context.changed_variables, context.variables):
                self.exact = False
                self.rate(Risk.CHANGE, f"obeys {variable}, which this session has changed")

    def _only_describes_itself(self, argument: str) -> bool:
        options = self.options
        has_other_options = bool(options.outer_flags.keys() - {argument})
        if has_other_options or "builtin" in options.rule.details.traits:
            return False
        # A rule that matched by a glob, or a runner such as `npm test`, may hand the option to a project's own code.
        if argument == "--help":
            return options.rule.parent is None or self.name.partition(" ")[0] in _OWN_HELP
        return argument == "--version" and (len(self.arguments) == 2 or self.name == "docker compose")

    def _rate_by_rule(self, details: Details) -> None:
        options = self.options
        outcome = options.rule.outcome
        roles = details.operands
        if roles and roles[-1] in ("none", "write") and outcome.risk is Risk.READ:
            if roles[-1] == "none" and len(options.operands) >= len(roles):
                options.doubt(options.operands[len(roles) - 1])
            elif len(roles) > 1 and (several := next(filter(may_be_several, options.operands), None)):
                options.doubt(several)
        if options.rule.children and options.operands and type(options.operands[0]) is not str:
            self.hide("has a subcommand that is only known when it runs")
        usual = outcome.risk.rank
        if met := [case for when, case in options.rule.cases if options.meets(when, surely=case.risk.rank < usual)]:
            worst = max(met, key=lambda case: case.risk.rank)
            if worst.risk.rank >= outcome.risk.rank or not options.unlisted:
                outcome = worst
        if details.dry and options.rehearses(details.dry[0]):
            outcome = details.dry[1]
        if options.unlisted and outcome.risk is Risk.READ:
            unlisted = Rating(Risk.CHANGE, f"with {options.unlisted[:80]} is not a known read")
            outcome = details.otherwise or unlisted
        self.prints_secret = outcome.secret
        if options.rule.children and options.operands and outcome is options.rule.outcome:
            self.rate(outcome.risk, f"{options.operands[0][:40]} {outcome.reason}", outcome.origin)
        else:
            self.rate(outcome.risk, outcome.reason, outcome.origin)
        if not details.any_flag and self.risk is Risk.READ:
            self._mind_globs(options)

    def _judge_operands(self, details: Details) -> None:
        options = self.options
        roles = details.operands or ["text" if options.rule.outcome.risk is Risk.READ else "guess"]
        if details.pattern and options.has(*details.pattern):
            roles = roles[1:]
        if roles == ["guess"]:
            self.guess(options.operands, options.own)
        elif roles != ["text"]:
            for index, operand in enumerate(options.operands):
                self.give_role(operand, roles[min(index, len(roles) - 1)])
            if len(roles) > 1 and roles[-1] == "read" and options.operands and may_be_several(options.operands[0]):
                self.give_role(options.operands[0], "read")  # its later words are files
            if self.recursive and roles[-1] == "read" and len(options.operands) < len(roles):
                self.give_role(".", "read")

    def give_role(self, value: str, role: str) -> None:
        if role == "code":
            self.run_code(value)
        elif role == "program":
            self.run([value, Unknown("...", Trust.NAME)])
        elif role == "folder":
            self.scope.change_folder(value)
        elif role == "variable":
            self.assign(value)
        elif role.startswith("unlisted "):
            if self.risk is not Risk.READ and not re.match(_CONSUMER_OPTION, role.partition(" ")[2]):
                self.guess([value])
        elif role == "guess":
            self.guess([value])
        elif role not in ("text", "none"):
            self.use(value, Use.SEARCH if role == "read" and self.recursive else Use(role))

    def guess(self, operands: Sequence[str], arguments: Sequence[str] | None = None) -> None:
        """Check arguments that may be paths. One after an option like `--key` goes to its consumer."""
        arguments = operands if arguments is None else arguments
        handed = {
            id(value)
            for option, value in pairwise(arguments)
            if option.startswith("-") and "=" not in option and re.match(_CONSUMER_OPTION, option)
        }
        for operand in operands:
            is_consumed = id(operand) in handed
            if operand.startswith("-") or "=" in operand:
                option, equals, _ = operand.partition("=")
                is_consumed |= bool(re.match(_CONSUMER_OPTION, "-" + option))
                operand = after(operand, len(option) + 1) if equals else ""
            if operand and "://" not in operand and "\n" not in operand:
                path = after(operand, 1) if operand.startswith("@") else operand
                self.paths.add(path, Use.LIST if is_consumed else Use.GUESS)
        if widening.among(arguments):
            self.rate(Risk.BLOCKED, widening.REASON)

    def run_command(self, scope: ShellScope | None = None) -> None:
        """Judge the command that follows a wrapper's own arguments."""
        options, traits = self.options, self.options.rule.details.traits
        command, start = options.command, 0
        scope = scope or (self.scope.elsewhere(self.remote) if "away" in traits else self.scope)
        if "in-shell" not in traits:
            self.scope.enter()
        while "assigns" in traits and start < len(command) and re.match(r"[^\0=]+=|-$", shape_of(command[start])):
            self.assign(command[start])
            start += 1
        own = self.arguments[1 : len(self.arguments) - len(command) + start]
        wild = Trust.ANY if scope.away else Trust.NAME
        if self.risk is Risk.READ and any(may_be_several(word) and trust_of(word) >= wild for word in own):
            self.hide("has an argument that may turn into the command that it runs")
        if command[start:] and "joins" in traits:
            self.run_code(joined(command[start:]), scope if scope.away else None)
        elif command[start:]:
            self.output = self.run(command[start:], scope)
        if "in-shell" not in traits:
            self.scope.leave(subshell=True)

    def _predict_output(self, prints: list[str]) -> None:
        options, (kind, *conditions) = self.options, prints
        values = [*options.operands, *(value for values in options.flags.values() for value in values)]
        if kind == "input":
            reads_files = len(options.operands) >= len(options.rule.details.operands)
            if not reads_files and not options.meets(conditions):
                self.output = Unknown("", trust_of(self.walker.stdin.value))
        elif kind == "number" and (not conditions or options.meets(conditions)):
            self.output = Unknown("", Trust.NUMBER)
        elif (kind == "number" or not conditions or options.meets(conditions)) and not any(
            trust_of(value) is Trust.ANY or re.search(r"[+/%]-|%n|%x", value) for value in values
        ):
            self.output = Unknown("", Trust.NAME)


@cache
def handlers(rule: ProgramRule) -> list[Callable[[Invocation], None]]:
    """The handlers of a rule and of those above it, outermost first."""
    found = list(handlers(rule.parent)) if rule.parent else []
    if rule.details.handler:
        module, _, function = rule.details.handler.partition(".")
        found.append(getattr(importlib.import_module(f"shellkeep.gate.programs.{module}"), function))
    return found
