"""One program on a terminal, from its start to the end of its process tree."""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from shellkeep.errors import InvalidRequest, LinkLost, TargetError
from shellkeep.output.patterns import compile_pattern
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.quoting import to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.launch import Launch
from shellkeep.shell.machine import Machine
from shellkeep.shell.protocol import TAG_VARIABLE
from shellkeep.shell.terminal.display import Display
from shellkeep.shell.terminal.draft import Glance
from shellkeep.shell.terminal.foreground import RELAY, Foreground, look, may_start_shell
from shellkeep.shell.terminal.guard import Guard
from shellkeep.shell.terminal.keyboard import Keyboard, Typing
from shellkeep.shell.terminal.scrollback import Scrollback
from shellkeep.targets.base import Process, TerminalSize, one_line
from shellkeep.tasks import Tasks

SIZE = TerminalSize(rows=40, columns=120)

_START_SECS = 30
_WRITE_SECS = 10
_WORK_SECS = 0.001
# How long the output must pause for the screen to count as settled.
_QUIET_WHEN_WAITING = 0.04
_QUIET_WHEN_UNSURE = 0.4
_QUIET_WHEN_WORKING = 1.5
# The longest wait for a screen that keeps changing, and for a program that is still starting or computing.
_RESTLESS_SECS = 3
_SILENT_SECS = 10


@dataclass(frozen=True)
class Screen:
    text: str
    running: bool
    exit_code: int | None
    """None after the end means that the link was lost."""
    matched: bool | None
    """None if nothing was waited for."""
    output_id: str | None
    """The scrollback's."""


class Terminal:
    """Made by `start`. Its owner must `close` it, also after the program has ended."""

    def __init__(
        self,
        machine: Machine,
        process: Process,
        guard: Guard,
        tag: str,
        command: str,
        redactor: Redactor,
        store: OutputStore,
    ) -> None:
        self._machine = machine
        self._process = process
        self._guard = guard
        self.tag = tag
        self._shell_may_follow = may_start_shell(command)
        self._scrollback = Scrollback(store, redactor)
        self._display = Display(SIZE, redactor, self._scrollback)
        self._keyboard = Keyboard(machine, self, redactor)
        self._root = 0
        self._device = ""
        self._exit_code: int | None = None
        self._ended = asyncio.Event()
        self._tell_end: Callable[[str, int | None], None] | None = None
        self._to_shell = False
        self._last_input = self._last_write = time.monotonic()
        self._last_output = 0.0
        self.last_sent: tuple[str, bool] | None = None
        """For its owner: the screen that the caller has, and whether the program ran then."""
        self._tasks = Tasks()
        self._answering = asyncio.Event()
        self._closing: asyncio.Task[list[int]] | None = None

    @classmethod
    async def start(cls, machine: Machine, launch: Launch, redactor: Redactor, store: OutputStore) -> Self:
        tag = secrets.token_hex(8)
        text, fifo = launch.script(tag, script(__file__, "setup")), f"{await machine.data_folder()}/terminal-{tag}"
        argv = ["env", f"{TAG_VARIABLE}={tag}", "sh", "-c", script(__file__, "enter"), "sh", fifo, tag]
        argv += await launch.argv()
        try:
            async with asyncio.timeout(_START_SECS), contextlib.AsyncExitStack() as undo:
                guard = await Guard.start(machine, tag, fifo, text)
                undo.push_async_callback(lambda: asyncio.shield(machine.chores.start(guard.close(ended=False))))
                process = await machine.target.spawn(argv, terminal=SIZE)
                undo.push_async_callback(lambda: asyncio.shield(machine.chores.start(process.close())))
                terminal = cls(machine, process, guard, tag, launch.command, redactor, store)
                await terminal._attach()
                undo.pop_all()
        except TimeoutError:
            raise TargetError(f"No terminal started on {machine.target.label} in {_START_SECS} s. Try again.") from None
        return terminal

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def on_end(self, tell: Callable[[str, int | None], None]) -> None:
        """It is told once how the program ended: done, with its exit code, or stopped or lost."""
        self._tell_end = tell
        if not self.running:
            self._end()

    async def screen(self, wait_for: str | None = None, timeout: float = _SILENT_SECS) -> Screen:
        """The screen once it has settled or, with `wait_for`, once that matches text drawn since the last input."""
        pattern = compile_pattern(wait_for) if wait_for else None
        began = time.monotonic()
        next_look, tried = began, -1.0
        while True:
            running, now = self.running, time.monotonic()
            if pattern and (tried != self._last_output or not running):
                tried = self._last_output
                if self._display.matches(pattern):
                    return self._screen(matched=True)
            if not running or now - began >= timeout:
                return self._screen(matched=False if pattern else None)
            if not pattern and now - began > _RESTLESS_SECS and now - self._last_output < _QUIET_WHEN_UNSURE:
                return self._screen(matched=None)
            # A program may show what was typed as its answer, as an editor does.
            only_echo = pattern and not self._to_shell and now >= next_look and self._quiet >= _QUIET_WHEN_UNSURE
            if only_echo or (not pattern and now >= next_look and self._quiet >= _QUIET_WHEN_WAITING):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout - (now - began)):
                        front = await look(self._machine, self._root, self._device)
                    if not pattern and self._settled(front, now) and self.running:
                        return self._screen(matched=None)
                    if pattern and front.waiting and self._display.matches(pattern, with_echo=True):
                        return self._screen(matched=True)
                next_look = time.monotonic() + min(max((now - began) / 4, 0.02), 2)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(0.01, min(time.monotonic() - now, 0.05))):
                    await self._ended.wait()

    async def prepare(self, input: str | None, keys: Sequence[str] = ()) -> Typing:
        """Work out what typing `input` and then `keys` would do. Nothing is sent."""
        self._require_running()
        return await self._keyboard.prepare(input, keys)

    async def send(self, typing: Typing) -> None:
        self._require_running()
        await self._keyboard.send(typing)

    async def close(self) -> list[int]:
        """End the program and all that it started. Returns the survivors."""
        self._closing = self._closing or self._machine.chores.start(self._close())
        return await asyncio.shield(self._closing)

    async def view(self) -> Glance:
        front = await look(self._machine, self._root, self._device)
        return Glance(front, self._display.cursor_line(), self._shell_may_follow)

    def begin_input(self, echoes: Sequence[str], *, to_shell: bool) -> None:
        self._display.begin_input(echoes)
        self._to_shell = to_shell
        self._last_input = time.monotonic()

    async def write(self, keys: Sequence[str]) -> None:
        text = "".join(keys)
        if self._display.application_keys:
            text = re.sub(r"\x1b\[([ABCD])", "\x1bO\\1", text)
        self._last_write = time.monotonic()
        try:
            async with asyncio.timeout(_WRITE_SECS):
                await self._process.write(to_bytes(text))
        except TimeoutError:
            raise TargetError(
                "The program stopped reading, so only part of the input was sent. See the screen."
            ) from None

    async def await_response(self) -> None:
        """Give keys that travel on another channel than our questions the time to arrive and to act."""
        while time.monotonic() - self._last_write < _QUIET_WHEN_UNSURE and self.running:
            await asyncio.sleep(0.005)
            if self._last_output > self._last_write and self._quiet > 0.01:
                return

    @property
    def _quiet(self) -> float:
        return time.monotonic() - max(self._last_output, self._last_write)

    def _settled(self, front: Foreground, asked: float) -> bool:
        quiet = asked - max(self._last_output, self._last_write)
        if front.waiting and front.shell != RELAY and self._last_output > self._last_write:
            return quiet >= _QUIET_WHEN_WAITING
        if front.busy or not (front.waiting or self._last_output):
            return asked - self._last_input >= _SILENT_SECS
        return quiet >= (_QUIET_WHEN_WORKING if front.waiting is False else _QUIET_WHEN_UNSURE)

    def _screen(self, *, matched: bool | None) -> Screen:
        return Screen(self._display.text(), self.running, self._exit_code, matched, self._scrollback.publish())

    def _end(self) -> None:
        self._display.end()
        self._ended.set()
        tell, self._tell_end = self._tell_end, None
        if tell and self._closing:
            tell("stopped", None)
        elif tell:
            tell("lost" if self._exit_code is None else "done", self._exit_code)

    def _require_running(self) -> None:
        if self.running:
            return
        if self._exit_code is None and not self._closing:
            raise LinkLost(f"The link to {self._machine.target.label} was lost, and the terminal too. Start another.")
        raise InvalidRequest("The terminal's program has ended, so nothing was typed. Start another.")

    async def _attach(self) -> None:
        seen = b""
        while not (found := re.search(rb"<%b (\d+) ([^>]*)>" % self.tag.encode(), seen)):
            if not (data := await self._process.stdout.read()):
                cause = one_line(seen[-300:]) or "it ended at once"
                raise TargetError(f"No terminal started on {self._machine.target.label}: {cause}. Try again.")
            seen += data
        self._root, self._device = int(found[1]), to_name(found[2])
        await self._guard.watch(self._root)
        self._tasks.start(self._await_exit(self._tasks.start(self._pump(seen[found.end() :]))))
        self._tasks.start(self._answer())

    async def _pump(self, data: bytes) -> None:
        while data := data or await self._process.stdout.read():
            began = self._last_output = time.monotonic()
            for _ in self._display.feed(data):
                # Drawing takes at most half of the loop's time. A program that writes faster has to wait.
                if (worked := time.monotonic() - began) > _WORK_SECS:
                    await asyncio.sleep(worked)
                    began = self._last_output = time.monotonic()
            if self._display.replies:
                self._answering.set()
            data = b""
            await asyncio.sleep(0)

    async def _answer(self) -> None:
        while await self._answering.wait():
            self._answering.clear()
            replies, self._display.replies = self._display.replies, ""
            await self._process.write(replies.encode())

    async def _await_exit(self, pump: asyncio.Task[None]) -> None:
        try:
            self._exit_code = await self._process.wait()
            # A child may hold the terminal open, so its end cannot be waited for.
            exited = time.monotonic()
            while not pump.done() and time.monotonic() - exited < (0.1 if self._quiet > 0.1 else _RESTLESS_SECS):
                await asyncio.wait([pump], timeout=0.05)
        finally:
            self._end()
        if self._exit_code is not None:
            await self._guard.watch(None)

    async def _close(self) -> list[int]:
        survivors: list[int] | None = None
        try:
            with contextlib.suppress(TargetError, TimeoutError):  # then the guard does it
                leader = self._root if self.running else None
                # An interactive shell ignores TERM.
                survivors = await self._machine.end_processes(self.tag, leader=leader, hang_up=True)
                async with asyncio.timeout(0 if survivors else 1):
                    await self._ended.wait()
        finally:
            self._end()
            await self._tasks.cancel()
            await asyncio.gather(self._guard.close(ended=survivors is not None), self._process.close())
        return survivors or []
