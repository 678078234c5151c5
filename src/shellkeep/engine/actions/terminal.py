"""Starting a program on a session's terminal, and typing lines that a shell there may run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.sessions import Session
from shellkeep.gate.classify import Context, classify
from shellkeep.gate.footprint import Footprint, Gap
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.output.redact import Redactor
from shellkeep.results import Result

if TYPE_CHECKING:
    from shellkeep.shell.terminal import Terminal, Typing

# We cannot ask a terminal's shell what a name means now, so after one of these no name is taken for a known read.
_REDEFINES = re.compile(r"\(\s*\)|PATH|(?:^|[\s;&|])(?:alias|function|source|\.|eval|export|hash|enable|bind)\s")


@dataclass(kw_only=True, eq=False)
class StartProgram(ShellText[Result]):
    session: Session = field()
    also: tuple[Part, ...] = (
        Part("a terminal", Risk.CHANGE, "whatever is then typed to this program needs no further approval"),
    )

    goes_on = True

    has_terminal = True

    async def run(self, permit: Permit) -> Result:
        from shellkeep.shell.terminal import Terminal

        session, shell = self.session, self.session.shell
        if earlier := session.terminal:
            session.terminal = None
            await earlier.close()
        launch = self.place.launch(shell.shell_path, shell.prelude(), self.text, terminal=True)
        session.terminal_redactor = permit.redactor.including(())
        session.terminal_redefined = "PATH" in shell.changed_variables
        session.terminal = await Terminal.start(
            self.place.unconfined, launch, session.terminal_redactor, permit.call.core.store
        )
        permit.call.record.note("terminal")
        session.terminal.on_end(permit.call.record.terminal_ended)
        if session.ended:
            await session.terminal.close()
        return Result()


@dataclass(kw_only=True, eq=False)
class TypeLines(ShellText[Result]):
    session: Session = field()
    terminal: "Terminal"
    typing: "Typing"

    goes_on = True

    has_terminal = True

    def __post_init__(self) -> None:
        if self.typing.unknown:
            reason = "completion, history or editing keys have altered the line, so what it runs is unknown"
            self.also += (Part("the line", Risk.DESTRUCTIVE, reason, hidden=True),)
        if self.session.terminal_redefined or not self.session.shell.state.own_commands.isdisjoint(self.text.split()):
            self.also += (Part("the line", Risk.CHANGE, "names may have been given another meaning in this shell"),)

    @property
    def shown(self) -> str:
        return "[REDACTED:password]" if self.typing.secret else self.text

    @property
    def shell(self) -> None:
        return None

    @property
    def variables(self) -> Mapping[str, str]:
        return {}  # that shell's own are unknown

    @property
    def redactor(self) -> Redactor:
        return self.session.terminal_redactor or self.session.redactor

    @property
    def identity(self) -> object:
        return self.typing.pending

    def classify(self, context: Context) -> Verdict:
        # Joined, one line could quote the next, though the shell may well run each by itself.
        verdicts, whole = [classify(line, context) for line in self.typing.lines], classify(self.text, context)
        if whole.parsed and len(verdicts) > 1:
            verdicts.append(whole)
        parts = tuple(part for verdict in verdicts for part in verdict.parts)
        if self.typing.secret:
            hidden = "a line typed at a password prompt, which a shell may run"
            parts = tuple(replace(part, text="", reason=hidden) for part in parts)
        return Verdict(
            parts,
            writes_files=any(verdict.writes_files for verdict in verdicts),
            may_detach=any(verdict.may_detach for verdict in verdicts),
        )

    def footprint(self, verdict: Verdict) -> Footprint:
        found = super().footprint(verdict)
        return found._replace(gaps=(*found.gaps, Gap("the line", "it may go on after the reply")))

    async def run(self, permit: Permit) -> Result:
        self.place.redactor.add(permit.judgement.secrets)
        self.session.terminal_redefined |= bool(_REDEFINES.search(self.text))
        await self.terminal.send(self.typing)
        return Result()
