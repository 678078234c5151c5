"""Judging a caller's command where it would run, for every action that runs one."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import ClassVar, TypeVar

from shellkeep.engine.action import Action, Judgement
from shellkeep.engine.call import Call
from shellkeep.engine.exposure import shows_stored_secrets, within_reach
from shellkeep.engine.sessions import Session
from shellkeep.errors import InvalidRequest
from shellkeep.gate.classify import Context, classify, classify_words
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.output.redact import MASK
from shellkeep.probes.effects import describe_effects
from shellkeep.probes.inspection import inspect
from shellkeep.probes.probing import WIDENS_GLOBS, Globbing
from shellkeep.quoting import join, to_bytes, to_text
from shellkeep.scripts import script
from shellkeep.shell.session import ShellSession

T = TypeVar("T")

MAX_COMMAND_BYTES = 1_000_000
_ALWAYS_MATTER = ("HOME", "PATH", "CDPATH", "OLDPWD", "IFS", "GLOBIGNORE")
_LONG_CHARACTERS = 4000
_NAMES_CHECKED = 200
_NO_PROGRAM = Part("the text", Risk.READ, "parses, and runs no program")
_USE_AS_ROOT = (
    "Nothing ran: sudo needs a password here, and the configured one is given only to as_root. "
    "Leave out sudo, and call server_run or session_create with as_root=true."
)
_ALL_MASKED = (
    "This command prints secrets, so every value in its output is masked. To use one, assign it, as in "
    "TOKEN=$(...) PROGRAM, or pipe it into the program that needs it."
)
_HOLDS_MASK = (
    "Refused: the command holds a [REDACTED:...] mask, and could write it over the real secret. "
    "Change only the lines that you need, with server_file_edit."
)


def check_text(command: str) -> None:
    if len(command) * 4 > MAX_COMMAND_BYTES and len(to_bytes(command)) > MAX_COMMAND_BYTES:
        raise InvalidRequest("The command is over the limit of 1 MB. Write large content with server_file_write.")
    if not command.strip():
        raise InvalidRequest("The command is empty. Give one to run.")


@dataclass(kw_only=True, eq=False)
class ShellText(Action[T]):
    text: str
    words: Sequence[str] | None = None
    """Set if it runs with no shell."""
    argv: Sequence[str] = ()
    """What runs in place of `words`, where the tool adds words of its own or of the operator's."""
    also: tuple[Part, ...] = ()
    """What the tool itself does around it."""
    inside: tuple[str, str] | None = None
    """A container in which it starts a process, out of its host's sight, and that process's tag."""

    has_terminal: ClassVar[bool] = False

    runs_text = True

    @property
    def shown(self) -> str:
        return self.text

    @property
    def commands(self) -> Sequence[str]:
        return (self.shown,)

    @property
    def script(self) -> str:
        """What the target's shell is given."""
        return self.text if self.words is None else f"exec {join(self.argv or self.words)}"

    @property
    def shell(self) -> ShellSession | None:
        return self.session.shell if self.session else None

    @property
    def variables(self) -> Mapping[str, str]:
        return self.shell.state.values if self.shell else self.place.facts.environment

    @property
    def identity(self) -> object:
        named = {*re.findall(r"\w+", self.text), *_ALWAYS_MATTER}
        variables = {name: value for name, value in self.variables.items() if name in named}
        return variables, self.shell.identity if self.shell else None

    @property
    def blocks(self) -> Mapping[str, str | None]:
        return {"Command": self.shown}

    @property
    def takes_guard(self) -> bool:
        """Whether `run` sees to its judgement's guard."""
        return False

    def context(self, call: Call) -> Context:
        variables = self.variables
        return Context(
            credentials=self.route.host.credentials,
            variables=variables,
            folder=self.folder,
            home=variables.get("HOME") or self.place.facts.home or None,
            docker=self.route.host.docker,
            changed_variables=self.shell.changed_variables if self.shell else frozenset(),
            rules=call.core.settings.rule_files,
        )

    def classify(self, context: Context) -> Verdict:
        return classify(self.text, context) if self.words is None else classify_words(self.words, context)

    async def outline(self, call: Call) -> Verdict:
        return await self._by_text(Context(self.route.host.credentials, rules=call.core.settings.rule_files))

    async def judge(self, call: Call) -> Judgement:
        context, machine = self.context(call), self.place.machine
        verdict = await self._by_text(context)
        if not verdict.parsed and (complaint := await self._syntax_error()):
            return Judgement(verdict, complaint=complaint)
        if self.session and self.shell:
            self._prepare_checkpoint(verdict, self.session)
            verdict = await self._in_session(verdict, self.session)
        found = await inspect(
            verdict,
            machine,
            context,
            check_git_config=self.rules.minds_changes,
            may_presume=self.takes_guard,
            shopts=self._shopts if any(use.glob for part in verdict.parts for use in part.paths) else (),
        )
        verdict = found.verdict
        if (verdict.writes_files or verdict.may_detach) and verdict.risk is not Risk.READ and MASK.search(self.text):
            return Judgement(verdict, objection=_HOLDS_MASK)
        if verdict.risk is not Risk.BLOCKED and await self._sudo_would_fail(verdict):
            return Judgement(verdict, objection=_USE_AS_ROOT)
        remotes = {part.remote for part in verdict.parts if part.remote}
        behind = await call.core.hosts.rules_behind(remotes) if remotes else None
        secrets = [*found.secrets, *await within_reach(self.text, verdict, self.route, self.place, context)]
        from_store = shows_stored_secrets(self.text, verdict)
        notes = [*filter(None, [found.note, _ALL_MASKED if from_store else None])]
        return Judgement(verdict, behind, secrets, notes, guard=found.guard, prints_secrets=from_store)

    async def effects(self, call: Call, verdict: Verdict) -> list[str]:
        context, remarks = self.context(call), []
        paths = (part.text for part in verdict.parts if any(use.use.changes and not use.known for use in part.paths))
        if unset := sorted(verdict.unset & {*re.findall(r"\$\{?(\w+)(?!\w|:?[-=?])", " ".join(paths))}):
            remarks = [f"${name} is unset, so it expands to nothing unless the command sets it." for name in unset[:5]]
            context = replace(context, variables={**context.variables, **dict.fromkeys(unset, "")})
            verdict = await self._by_text(context)
        if WIDENS_GLOBS.search(self.text) and any(use.glob for part in verdict.parts for use in part.paths):
            remarks.append("The command sets how globs expand, so they may match more than is counted here.")
        own = self.shell
        globbing = Globbing(own.shell_path, own.state.options) if own else Globbing(self.place.facts.shell)
        return [*remarks, *await describe_effects(verdict, self.place.machine, context, globbing=globbing)]

    @property
    def _shopts(self) -> list[str]:
        """The session's options, and those that the text may turn on."""
        named = (f"shopt -s {name}" for name in WIDENS_GLOBS.findall(self.text))
        return [*(self.shell.state.options if self.shell else ()), *named]

    async def _by_text(self, context: Context) -> Verdict:
        is_short = len(self.text) < _LONG_CHARACTERS
        verdict = self.classify(context) if is_short else await asyncio.to_thread(self.classify, context)
        if self.also or not verdict.parts:
            return replace(verdict, parts=self.also + verdict.parts or (_NO_PROGRAM,))
        return verdict

    async def _sudo_would_fail(self, verdict: Verdict) -> bool:
        """The configured password goes to as_root alone, so a yes to the command's own sudo would be wasted."""
        if not self.route.host.sudo_password or self.route.as_root or self.has_terminal:
            return False
        sudos = [part.words for part in verdict.parts if part.words[:1] == ("sudo",) and not part.away]
        options = [word for words in sudos for word in takewhile(lambda word: word.startswith("-"), words[1:])]
        if not sudos or any(
            re.fullmatch(r"-[A-Za-z]*[SAnV]\w*|--(stdin|askpass|non-int.*|version|help)", each) for each in options
        ):
            return False
        return bool((await self.place.machine.script(script(__file__, "sudo_is_open"))).exit_code)

    async def _syntax_error(self) -> str | None:
        """The target shell's own complaint, if it too cannot parse the text."""
        shell = self.shell.shell_path if self.shell else self.place.facts.shell
        done = await self.place.machine.script(script(__file__, "check_syntax"), shell, stdin=to_bytes(self.text))
        return to_text(done.stderr) if done.exit_code == 2 else None

    def _prepare_checkpoint(self, verdict: Verdict, session: Session) -> None:
        """If it will probably run at once, the look for its checkpoint shares a round trip with the checks."""
        runs = not self.rules.read_only and (self.rules.allow or not self.rules.asks_before(verdict.risk))
        if runs and session.workspace and session.auto_snapshot and verdict.risk in (Risk.CHANGE, Risk.DESTRUCTIVE):
            session.workspace.look_ahead()

    async def _in_session(self, verdict: Verdict, session: Session) -> Verdict:
        """A name that the session has given another meaning is no known read, and no rule or trust covers it."""
        shell, rules, names = session.shell, self.rules, verdict.programs
        redefined = set(names & (shell.state.own_commands | session.destructive_names))
        is_read = verdict.risk is Risk.READ
        may_be_trusted = self.route.host.trusts_undo and rules.asks_before(verdict.risk)
        minded = (rules.minds_changes or session.workspace) if is_read else may_be_trusted
        if minded or rules.allow or rules.only_programs is not None:
            too_many = len(names) > _NAMES_CHECKED or session.current is not None
            redefined |= names if too_many else await shell.redefined(names)
        parts = [
            Part(name, Risk.DESTRUCTIVE, "this session defined it to do something destructive", hidden=True)
            if name in session.destructive_names
            else Part(name, Risk.CHANGE, "in this session it is a function, an alias or another file than at the start")
            for name in sorted(redefined)
        ]
        return replace(verdict, parts=(*verdict.parts, *parts), may_detach=True) if parts else verdict
