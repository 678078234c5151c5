"""A written file on trial: a guard on the target applies it, and rolls it back unless told in time that it passed."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from shellkeep.content.text import cause
from shellkeep.errors import ShellkeepError, TargetError
from shellkeep.quoting import to_text
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.targets.base import Process, drain, wind_up

_STEP_SECS = 30
_ASK_SECS = 2
_LINK_SECS = 3

Word = Literal["", "keep", "revert"]


class TrialTerms(NamedTuple):
    path: str
    old_mode: int | None
    """None if the file is new."""
    new_sha256: str
    seconds: int
    folder: str
    shell: str
    apply: str


class TrialState(NamedTuple):
    applied: int | None
    """The exit code of the first `apply`, once it has ended."""
    outcome: str
    """Empty while it lasts, then `kept`, `reverted`, `overtaken` or `torn`."""
    reapplied: int | None
    output: str
    second_output: str
    is_put_back: bool
    has_later_content: bool


class Trial:
    def __init__(self, folder: str, arming: Process) -> None:
        self.folder = folder
        self._arming = arming

    async def start(self) -> None:
        """The file is written: the time begins, and `apply` runs. That may cut the link before any answer comes."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ASK_SECS + _LINK_SECS):
                await self._arming.write(b"apply\n")
                await self._arming.stdout.read()

    async def drop(self) -> None:
        """The file is as it was, so there is nothing to guard."""
        await self._arming.write(b"drop\n")

    async def ask(self, machine: Machine, word: Word = "", *, until: Literal["status", "outcome"]) -> TrialState:
        """Waits a moment for `apply` or the whole trial to end. Raises TargetError if the guard cannot be reached."""
        arguments = self.folder, word, until, str(_ASK_SECS)
        done = await machine.script(script(__file__, "ask"), *arguments, timeout=_ASK_SECS + _LINK_SECS)
        if done.exit_code:
            raise TargetError(f"The record of the trial cannot be read: {cause(done.stderr)}.")
        status, outcome, first, second, reverted, later, _ = to_text(done.stdout).split("\0")
        outcome, _, again = outcome.strip().partition(" ")
        codes = [int(code) if code.strip().isdigit() else None for code in (status, again)]
        return TrialState(codes[0], outcome, codes[1], first, second, bool(reverted), bool(later))

    async def forget(self, machine: Machine) -> None:
        with contextlib.suppress(TargetError):
            await machine.script('rm -rf "$1"', self.folder, timeout=_LINK_SECS)


@contextlib.asynccontextmanager
async def armed(machine: Machine, terms: TrialTerms) -> AsyncIterator[Trial]:
    """Write the file inside the block. If that ends with neither `start` nor `drop`, the write is undone in time."""
    folder = f"{await machine.data_folder()}/trials/v1-{secrets.token_hex(6)}"
    mode = "" if terms.old_mode is None else f"{terms.old_mode:o}"
    arguments = terms.path, mode, terms.new_sha256, str(terms.seconds), terms.folder, terms.shell, terms.apply
    scripts = script(__file__, "arm"), "sh", script(__file__, "guard")
    process = await machine.target.spawn(["sh", "-c", *scripts, folder, *arguments])
    try:
        said = b"the target did not answer"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STEP_SECS):
                said = b"" if await process.stdout.read() else await drain(process.stderr) or said
        if said:
            raise ShellkeepError(
                f"The rollback could not be prepared: {cause(said)}. Nothing was written. {machine.storage_advice}"
            )
        yield Trial(folder, process)
    finally:
        await wind_up(process, _LINK_SECS)
