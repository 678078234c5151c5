"""Typing in two steps, so that the gate can judge between them what a shell would run."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from shellkeep.errors import InvalidRequest
from shellkeep.output.redact import Redactor
from shellkeep.shell.machine import Machine
from shellkeep.shell.terminal import draft as drafts
from shellkeep.shell.terminal.commands import unfinished
from shellkeep.shell.terminal.draft import Draft, Glance
from shellkeep.shell.terminal.keys import CTRL_C, ENTERS, ESCAPE, keystrokes
from shellkeep.shell.terminal.line import Line, edit

_READY_SECS = 0.3
_DIGEST_SECS = 2
_CHECKING_SECS = 10
_AFTER_INTERRUPT_SECS = 0.05


class Console(Protocol):
    async def view(self) -> Glance: ...
    async def write(self, keys: Sequence[str]) -> None: ...
    async def await_response(self) -> None: ...
    def begin_input(self, echoes: Sequence[str], *, to_shell: bool) -> None: ...


@dataclass(frozen=True, repr=False)
class Typing:
    """Keys that have not been sent yet."""

    lines: list[str]
    """The commands that they would, or might, make a shell run. Judge each alone: joined, one could quote another."""
    unknown: bool
    """A shell would run something that may differ from `lines`."""
    password: str | None
    """What would stand at a password prompt. With this set, none of the input may be logged."""
    folder: str | None
    pending: str
    """What earlier calls left on the line."""
    keys: list[str]
    program_share: int
    view: Glance
    before: Draft
    after: Draft | None
    """None if all keys go to a program."""
    turn: int

    @property
    def secret(self) -> bool:
        return self.password is not None


class Keyboard:
    def __init__(self, machine: Machine, console: Console, redactor: Redactor) -> None:
        self._machine = machine
        self._console = console
        self._redactor = redactor
        self._draft = Draft()
        self._password = Line()
        self._turn = 0
        self._sending = asyncio.Lock()

    async def prepare(self, text: str | None, names: Sequence[str]) -> Typing:
        keys = keystrokes(text, names)
        async with self._sending:
            turn, draft, view = self._turn, self._draft, await self._view_when_ready(_READY_SECS)
        share = drafts.program_share(view, keys)
        password = None
        if self._password.text or view.asks_password(draft):
            entered, left = edit(self._password, keys)
            password = (entered[0] if entered else left).text
        lines: list[str] = []
        unknown, after = False, None
        if share:
            pending = draft.line.text
            rest = Draft() if share < len(keys) else None
        else:
            rest = drafts.for_shell(draft, view)
            pending = "\n".join([*rest.held, rest.line.text])
        if rest:
            entered, left = edit(rest.line, keys[share:])
            more = await unfinished(self._machine, view.front.shell or "bash", rest.held, entered)
            sure = not share and view.at_prompt(rest)
            lines, unknown, held = drafts.commands(rest, view, entered, more, sure=sure)
            doubt = left.continues and (entered[-1].altered if entered else rest.after_unknown)
            after = Draft(held if left.continues else (), left, after_unknown=doubt)
        pending = self._redactor.redact(pending) if password is None else ""
        return Typing(lines, unknown, password, view.front.folder, pending, keys, share, view, draft, after, turn)

    async def send(self, typing: Typing) -> None:
        async with self._sending:
            if typing.turn != self._turn:
                raise InvalidRequest("Other input reached the terminal first. Look at the screen, then type again.")
            self._turn += 1
            keys, share = typing.keys, typing.program_share
            entered, left = edit(self._password, keys)
            self._password = left if typing.secret and not entered else Line()
            self._redactor.add([typing.password or ""])
            self._console.begin_input([line.text for line in entered], to_shell=share < len(keys))
            try:
                await self._type_to_program(keys[:share], typing.view)
                await self._type(keys[share:])
            except _ShellTookOver:
                raise InvalidRequest(
                    "A shell took over from the program, so Enter and what follows it were not sent. "
                    "Look at the screen, clear the line with Ctrl-C, and type the command to the shell."
                ) from None
            except BaseException:
                self._draft = Draft(line=Line(altered=True), after_unknown=True)  # some of the keys may have gone
                raise
            self._draft = typing.after or self._draft

    async def _type_to_program(self, keys: Sequence[str], view: Glance) -> None:
        """Nobody has judged these keys, so each Enter is sent only if the program is seen to be still there."""
        began, start = time.monotonic(), 0
        for index, key in enumerate([*keys, None]):
            if key is not None and key not in ENTERS:
                continue
            if text := keys[start:index]:
                self._draft = drafts.after_program(self._draft, text, raw=view.front.raw)
                await self._type(text)
            if key is None:
                return
            unhurried = time.monotonic() - began < _CHECKING_SECS
            if view.shell_near or unhurried:
                if text and view.front.raw:
                    await self._console.await_response()
                patience = _DIGEST_SECS if view.shell_near else _READY_SECS if view.front.waiting else 0
                view = await self._view_when_ready(patience if unhurried else 0)
                if not view.program_takes_input and drafts.for_shell(self._draft, view).line.altered:
                    raise _ShellTookOver
            await self._type([key])
            self._draft, start = Draft(), index + 1

    async def _type(self, keys: Sequence[str]) -> None:
        start = 0
        for index, key in enumerate(keys[:-1], 1):
            # An interrupt discards what arrives with it, and an Escape would join the next key.
            if key in (CTRL_C, ESCAPE) and keys[index] != key:
                await self._console.write(keys[start:index])
                await asyncio.sleep(_AFTER_INTERRUPT_SECS)
                start = index
        if keys:
            await self._console.write(keys[start:])

    async def _view_when_ready(self, patience: float) -> Glance:
        give_up = time.monotonic() + patience
        while (view := await self._console.view()).front.waiting is False and time.monotonic() < give_up:
            await asyncio.sleep(0.02)
        return view


class _ShellTookOver(Exception):
    pass
