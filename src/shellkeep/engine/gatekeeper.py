"""The gate, as calls meet it: judge a command where it would run, and get a yes for it if it needs one."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from shellkeep.engine.call import Call, Question
from shellkeep.engine.exposure import within_reach
from shellkeep.engine.places import Place
from shellkeep.engine.sessions import Session
from shellkeep.errors import ConfirmationRequired, InvalidRequest, Refused, ShellkeepError
from shellkeep.gate.classify import Context, classify, classify_words
from shellkeep.gate.policy import Rules, needs_approval
from shellkeep.gate.preview import preview
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.output.redact import MASK
from shellkeep.probes.effects import describe_effects, touched_paths
from shellkeep.probes.inspection import inspect
from shellkeep.quoting import join, to_bytes, to_text
from shellkeep.requests.approvals import VALID_SECS

if TYPE_CHECKING:
    from shellkeep.shell.terminal import Typing

MAX_COMMAND_BYTES = 1_000_000
_ALWAYS_MATTER = ("HOME", "PATH", "CDPATH", "OLDPWD", "IFS", "GLOBIGNORE")
_LONG_CHARACTERS = 4000
_NAMES_CHECKED = 200
_DEFINED = re.compile(r"(?<![\w.-])([\w.-]++)[ \t]*\([ \t]*\)|\b(?:function|alias)[ \t]+([\w.-]+)")


@dataclass
class Command:
    text: str
    place: Place
    rules: Rules
    folder: str
    words: Sequence[str] | None = None
    """Set if it runs with no shell."""
    session: Session | None = None
    also: tuple[Part, ...] = ()
    """What the tool itself does around it."""
    typed: "Typing | None" = None
    """Set if it is typed to a terminal's shell."""
    argv: Sequence[str] = ()
    """What runs in place of `words`, where the tool adds words of its own or of the operator's."""
    inside: tuple[str, str] | None = None
    """A container in which it starts a process, out of its host's sight, and that process's tag."""

    @property
    def shown(self) -> str:
        return "[REDACTED:password]" if self.typed and self.typed.secret else self.text

    @property
    def script(self) -> str:
        """What the target's shell is given."""
        if self.words is None:
            return self.text
        return f"exec {join(self.argv or self.words)}"

    @cached_property
    def variables(self) -> Mapping[str, str]:
        if self.typed:
            return {}  # that shell's own are unknown
        return self.session.shell.state.values if self.session else self.place.facts.environment

    @property
    def where(self) -> dict[str, str | None]:
        return where(self.place, self.folder)

    @property
    def identity(self) -> object:
        """All that decides what the text means. An approval holds only while this stays the same."""
        named = {*re.findall(r"\w+", self.text), *_ALWAYS_MATTER}
        variables = {name: value for name, value in self.variables.items() if name in named}
        shell = self.session.shell.identity if self.session else None
        return self.where, variables, shell, self.typed and self.typed.pending


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    asks: bool = False
    secrets: Sequence[str] = ()
    """Values that the command assigns, or might come across in credential files."""
    notes: list[str] = field(default_factory=list)
    syntax_error: str | None = None


def where(place: Place, folder: str | None = None) -> dict[str, str | None]:
    address = place.host.address
    return {
        "Host": place.host.name + (f" ({address.endpoint})" if address else ""),
        "Container": place.container,
        "User": place.facts.user + (" (as_root)" if place.as_root else ""),
        "Folder": folder,
        "Sandbox": "yes" if place.sandbox else None,
    }


def check_text(command: str) -> None:
    if len(command) * 4 > MAX_COMMAND_BYTES and len(to_bytes(command)) > MAX_COMMAND_BYTES:
        raise InvalidRequest("The command is over the limit of 1 MB. Write large content with server_file_write.")
    if not command.strip():
        raise InvalidRequest("The command is empty. Give one to run.")


async def judge(call: Call, command: Command, *, record: bool = True) -> Judgement:
    """Raises Refused if the command may not run at all."""
    context = _context(call, command)
    verdict = await off_loop_if_long(command.text, lambda: _classify(command, context))
    if not verdict.parsed and (message := await _syntax_error(command)):
        return Judgement(Verdict(()), syntax_error=message)
    if command.typed and command.typed.secret:
        hidden = "a line typed at a password prompt, which a shell may run"
        verdict = replace(verdict, parts=tuple(replace(part, text="", reason=hidden) for part in verdict.parts))
    if command.also:
        verdict = replace(verdict, parts=command.also + verdict.parts)
    if command.session:
        verdict = await _in_session(verdict, command, command.session)
    found = await inspect(verdict, command.place.machine, context, check_git_config=command.rules.minds_changes)
    verdict = found.verdict
    if record:
        call.record.verdict(verdict.risk, verdict.reasons)
    if (verdict.writes_files or verdict.may_detach) and verdict.risk is not Risk.READ and MASK.search(command.text):
        raise Refused(
            "Refused: the command holds a [REDACTED:...] mask, and could write it over the real secret. "
            "Change only the lines that you need, with server_file_edit."
        )
    remotes = {part.remote for part in verdict.parts if part.remote}
    behind = await call.core.hosts.rules_behind(remotes) if remotes else None
    asks = needs_approval(verdict, command.rules, as_root=command.place.as_root, remotes=behind)
    secrets = [*found.secrets, *await within_reach(command.text, verdict, command.place, context)]
    return Judgement(verdict, asks, secrets, [found.note] if found.note else [])


async def admit(call: Call, command: Command) -> Judgement:
    """Returns only if the command may run now."""
    place, session = command.place, command.session
    call.redactor = session.redactor if session else place.redactor
    locate(call, place, command.shown, command.folder, session)
    judgement = await judge(call, command)
    verdict = judgement.verdict
    if judgement.asks:

        async def describe() -> str:
            remarks = await effects(call, command, verdict)
            return preview(verdict, command.where, {"Command": command.shown}, remarks, call.redact)

        await get_approval(call, verdict.risk, command.identity, describe)
    elif command.rules.asks_before(verdict.risk):
        call.record.approved("allow rule")
    if session and verdict.risk is Risk.DESTRUCTIVE:
        session.destructive_names.update(name for found in _DEFINED.findall(command.text) for name in found if name)
    return judgement


async def admit_action(
    call: Call,
    place: Place,
    rules: Rules,
    verdict: Verdict,
    *,
    identity: object = None,
    folder: str | None = None,
    blocks: Mapping[str, str | None] | None = None,
    remarks: Iterable[str] = (),
    asks: bool = False,
) -> bool:
    """The same for what a tool does by itself, such as writing a file. True if a preview was shown for it."""
    call.record.verdict(verdict.risk, verdict.reasons)
    asks |= needs_approval(verdict, rules, as_root=place.as_root)

    async def describe() -> str:
        return preview(verdict, where(place, folder), blocks or {}, remarks, call.redact)

    if asks:
        await get_approval(call, verdict.risk, (where(place, folder), identity), describe)
    call.record.started(required=verdict.risk is not Risk.READ)
    return asks


async def get_approval(call: Call, risk: Risk, identity: object, describe: Callable[[], Awaitable[str]]) -> None:
    """Returns after a yes for exactly this call. Otherwise raises ConfirmationRequired."""
    approvals, confirm_by = call.core.approvals, call.core.settings.confirm_by
    dialog = None if confirm_by == "argument" else call.caller.dialog
    confirmed = call.arguments.get("confirm", False)
    key = approvals.key(call.tool, call.arguments, (risk, identity))
    request = approvals.find(key)
    by_argument = confirmed and not dialog and confirm_by != "person"
    if request and (request.approved or by_argument) and approvals.use(request):
        call.record.approved("terminal" if request.approved else "argument")
        return

    text = await describe()
    request = approvals.add(key, text, approvals.find(key))
    call.record.previewed(text)
    in_terminal = f"a person runs `shellkeep approve {request.ticket}` in a terminal, and you then repeat this call"
    if dialog:
        with call.clock_stopped():
            accepted = await dialog(Question(request.ticket, text))
        if accepted and approvals.use(request):
            call.record.approved("dialog")
            return
        next_step = (
            "The client's approval dialog gave no yes: it was declined, dismissed or never shown. confirm=true does "
            f"not stand in for it. Either {in_terminal}; or, if the dialog is broken, the operator sets "
            'confirm_by = "argument".'
        )
    elif confirm_by == "person":
        next_step = f"Only a person's yes counts here, and confirm=true is not enough: {in_terminal}."
    else:
        stale = "No preview matches this exact call and the present state, so here is a new one. " * confirmed
        next_step = (
            f"{stale}Show this to the user. If they agree, repeat the same call with confirm=true within "
            f"{VALID_SECS // 60} minutes; it runs once."
        )
    raise ConfirmationRequired(risk, f"Needs confirmation; nothing ran.\n{text}\n{next_step}")


async def effects(call: Call, command: Command, verdict: Verdict) -> list[str]:
    context = _context(call, command)
    remarks = await describe_effects(verdict, command.place.machine, context)
    session = command.session
    if session is None or verdict.risk is Risk.READ:
        return remarks
    if not (session.workspace and session.auto_snapshot):
        return [*remarks, "Undo: none; this session takes no checkpoints."]
    paths = touched_paths(verdict, context) or []
    # For a glob, the folder that it looks in is the most that it can reach.
    reach = [re.sub(r"/[^/]*[*?[].*", "", path, flags=re.DOTALL) or "/" for path in paths]
    try:
        outside = await session.workspace.covers(reach)
    except ShellkeepError as error:
        return [*remarks, f"Undo: none. {error}"]
    if named := [path for path in outside if path in paths]:
        return [*remarks, f"Undo: NOT covered by the checkpoint, or not wholly: {', '.join(named[:5])}"]
    if outside:
        return [*remarks, f"Undo: may be NOT covered, as the checkpoint leaves out some of {', '.join(outside[:5])}"]
    if paths:
        return [*remarks, "Undo: these files are covered by the checkpoint taken first."]
    return [*remarks, "Undo: a checkpoint is taken first. It covers the workspace's files only, and no ignored ones."]


def locate(call: Call, place: Place, what: str, folder: str | None = None, session: Session | None = None) -> None:
    call.located = True
    call.record.locate(
        host=place.host.name,
        container=place.container,
        user=place.facts.user,
        folder=folder,
        session=session.id if session else None,
        command=what,
    )


async def off_loop_if_long(text: str, classifying: Callable[[], Verdict]) -> Verdict:
    return classifying() if len(text) < _LONG_CHARACTERS else await asyncio.to_thread(classifying)


def _classify(command: Command, context: Context) -> Verdict:
    whole = classify(command.text, context) if command.words is None else classify_words(command.words, context)
    if not command.typed:
        return whole
    # Joined, one line could quote the next, though the shell may well run each by itself.
    verdicts = [classify(line, context) for line in command.typed.lines]
    verdicts += [whole] if whole.parsed and len(verdicts) > 1 else []
    return Verdict(
        tuple(part for verdict in verdicts for part in verdict.parts),
        writes_files=any(verdict.writes_files for verdict in verdicts),
        may_detach=any(verdict.may_detach for verdict in verdicts),
    )


def _context(call: Call, command: Command) -> Context:
    shell = command.session.shell if command.session else None
    return Context(
        credentials=call.core.credentials,
        variables=command.variables,
        folder=command.folder,
        home=command.variables.get("HOME") or command.place.facts.home or None,
        docker=command.place.host.docker,
        changed_variables=shell.changed_variables if shell else frozenset(),
    )


async def _syntax_error(command: Command) -> str | None:
    """The target shell's own complaint, if it too cannot parse the text."""
    shell = command.session.shell.shell_path if command.session else command.place.facts.shell
    script = 'unset BASH_ENV ENV; case $1 in *bash) exec bash -O extglob -n;; esac; exec "$1" -n'
    done = await command.place.machine.script(script, shell, stdin=to_bytes(command.text))
    return to_text(done.stderr) if done.exit_code == 2 else None


async def _in_session(verdict: Verdict, command: Command, session: Session) -> Verdict:
    """A name that the session has given another meaning is neither a known read nor covered by an `allow` rule."""
    shell, rules = session.shell, command.rules
    names = verdict.programs
    redefined = set(names & (shell.state.own_commands | session.destructive_names))
    is_read = verdict.risk is Risk.READ
    if (is_read and (rules.minds_changes or session.workspace)) or rules.allow or rules.only_programs is not None:
        too_many = len(names) > _NAMES_CHECKED or session.current is not None
        redefined |= names if too_many else await shell.redefined(names)
    if not redefined:
        return verdict
    parts = [
        Part(name, Risk.DESTRUCTIVE, "this session defined it to do something destructive", hidden=True)
        if name in session.destructive_names
        else Part(name, Risk.CHANGE, "in this session it is a function, an alias or another file than at the start")
        for name in sorted(redefined)
    ]
    return replace(verdict, parts=(*verdict.parts, *parts), may_detach=True)
