"""The end of a route, once reached."""

import posixpath
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from shellkeep.errors import InvalidRequest
from shellkeep.output.redact import Redactor
from shellkeep.quoting import to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Facts, Machine

if TYPE_CHECKING:
    from shellkeep.shell.launch import Launch
    from shellkeep.targets.sandbox.target import SandboxTarget


@dataclass
class Place:
    machine: Machine
    facts: Facts
    folder: str
    """Where one-shot commands and relative paths start."""
    redactor: Redactor
    has_init: bool = True
    """Whether something there can be relied on to reap orphans."""
    sandbox: "SandboxTarget | None" = None
    env_read: tuple[str | None, float] = (None, 0)
    """The last folder whose .env was read for its secrets, and when."""

    @property
    def unconfined(self) -> Machine:
        """For our own records, which a sandbox hides."""
        return self.machine.outside or self.machine

    @property
    def login_folder(self) -> str:
        """Where a session or a lone program starts. In a sandbox that is its workspace."""
        return self.folder if self.sandbox else self.facts.login_folder

    async def resolve_folder(self, folder: str, start: str | None = None) -> str:
        path = folder if folder.startswith(("/", "~")) else posixpath.join(start or self.folder, folder)
        done = await self.machine.script(script(__file__, "resolve_folder"), path)
        if done.exit_code:
            raise InvalidRequest(f"{folder} is not a folder on {self.machine.target.label}. Name one that exists.")
        return to_name(done.stdout)

    def launch(self, shell: str, prelude: str, command: str, *, terminal: bool = False) -> "Launch":
        """A job or a terminal, which is started from `unconfined` and enters the sandbox by itself."""
        from shellkeep.shell.launch import Launch

        if self.sandbox and not terminal:
            self.sandbox.keep_temporary()  # a job outlives its sandbox
        return Launch(
            shell, to_bytes(prelude), command, partial(self.sandbox.wrap, terminal=terminal) if self.sandbox else None
        )
