"""A command that the client's own shell runs. The pipeline does all its steps but that one."""

import re
from dataclasses import dataclass

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.call import Call
from shellkeep.gate.context import Context
from shellkeep.gate.footprint import Footprint, Gap
from shellkeep.gate.verdict import Verdict
from shellkeep.hook.events import ShellEvent
from shellkeep.hook.reads import classify_for_client


@dataclass(kw_only=True, eq=False)
class ClientCommand(ShellText[Permit]):
    event: ShellEvent
    project: str | None

    @property
    def identity(self) -> object:
        """A client's PATH can differ from one start to the next, so only the variables that the text names count."""
        named = {"HOME", *re.findall(r"\w+", self.text)}
        return self.event.client, {name: value for name, value in self.variables.items() if name in named}

    @property
    def workspace_root(self) -> str | None:
        return self.project

    def classify(self, context: Context) -> Verdict:
        return classify_for_client(self.text, context)

    def footprint(self, verdict: Verdict) -> Footprint:
        known = super().footprint(verdict)
        doubts = {
            "it may run in another folder, which the client does not tell": not self.event.folder_is_sure,
            "it goes on in the background, and its end is not seen": self.event.in_background,
            "its variables may differ in the client's shell": not self._named_variables.isdisjoint(self.variables),
        }
        gaps = (Gap(self.text, doubt) for doubt, holds in doubts.items() if holds)
        return known._replace(gaps=(*gaps, *known.gaps))

    async def effects(self, call: Call, verdict: Verdict) -> list[str]:
        if self.event.folder is None:
            return ["The client does not tell the folder, so nothing was counted."]
        doubt = [] if self.event.folder_is_sure else ["The folder is assumed: the command may run in another."]
        return [*doubt, *await super().effects(call, verdict)]

    async def run(self, permit: Permit) -> Permit:
        if permit.recording:
            permit.recording.detach()
        return permit

    @property
    def _named_variables(self) -> set[str]:
        return set(re.findall(r"\$\{?(\w+)", self.text)) - {"HOME"}

    async def _syntax_error(self) -> None:
        """The client's shell may be zsh and take what ours does not. Such text is asked about."""
