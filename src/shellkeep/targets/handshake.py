"""Starts a program on the far side of a hop (SSH, Docker, sudo) with exact arguments and clean streams.

The hop runs a small fixed `sh` script, which prints a marker and then reads the program's arguments from its input.
What comes before the marker is the hop's own: a login script's chatter, a prompt, or the reason for a failure.
Nothing runs until the marker has been seen, so a start that fails is safe to repeat.
"""

import asyncio
import contextlib
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence

from shellkeep.quoting import join, to_bytes
from shellkeep.scripts import script
from shellkeep.targets.base import Process, Reader, TerminalSize, check_argv, one_line
from shellkeep.tasks import Tasks

START_TIMEOUT_SECS = 30.0
_NOISE_KEPT = 4096
_QUOTED_CHARS = 300

Watcher = Callable[[Process, bytes], Awaitable[None]]


class NotStarted(Exception):
    """The hop ended or stalled before the marker. Each target turns this into a TargetError in its own words."""

    def __init__(self, noise: bytes, exit_code: int | None, *, stalled: bool = False) -> None:
        self.noise = one_line(noise)
        self.exit_code = exit_code
        self.stalled = stalled

    def meaning(self, failures: Sequence[tuple[str, str]]) -> str | None:
        """The message beside the first pattern that is found in what the hop said."""
        return next((message for pattern, message in failures if re.search(pattern, self.noise, re.IGNORECASE)), None)

    @property
    def detail(self) -> str:
        """The hop's last words, on one line."""
        if self.noise:
            return f'it said "{self.noise[-_QUOTED_CHARS:]}"'
        return "it said nothing" if self.exit_code is None else f"exit code {self.exit_code}"


class Handshake:
    """One start of one program: have the hop run `sh` with `sh_arguments`, then `complete` it."""

    def __init__(self, argv: Sequence[str], terminal: TerminalSize | None = None, *, linger_secs: float = 0) -> None:
        """After a cancel, the hop has `linger_secs` to pass on the end of input before its output is closed too."""
        self._linger_secs = 0 if terminal else linger_secs
        token = secrets.token_hex(8)
        self._line = _exec_line(argv)
        self._terminal = terminal
        self._marker = f"<{token}>".encode()  # differs from the token, since hops echo their command in errors
        text = script(__file__, "on_terminal" if terminal else "on_pipes").replace("\n", "; ")
        self.sh_arguments = ["-c", text, "sh", token, *map(str, terminal or ())]

    async def complete(
        self, hop: Process, on_noise: Watcher | None = None, *, once_there: Callable[[], Awaitable[None]] | None = None
    ) -> Process:
        """Start the program, or close `hop` and raise NotStarted. `on_noise` sees its stderr or terminal so far.

        `once_there` may still prevent the start, by raising.
        """
        stdout = _Preamble(hop, hop.stdout, on_noise if self._terminal else None)
        stderr = _Preamble(hop, hop.stderr, on_noise)
        try:
            try:
                async with asyncio.timeout(START_TIMEOUT_SECS):
                    if await self._arrive(stdout, stderr):
                        if once_there:
                            await once_there()
                        return await self._hand_over(hop, stdout)
                    exit_code = await hop.wait()
            except TimeoutError:
                raise NotStarted(stdout.noise + stderr.noise, None, stalled=True) from None
            raise NotStarted(stdout.noise + b"\n" + stderr.noise, exit_code)
        except BaseException as error:
            try:
                if self._linger_secs and isinstance(error, asyncio.CancelledError):
                    hop.close_stdin()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(hop.wait(), self._linger_secs)
            finally:
                await hop.close()
            raise

    async def _arrive(self, stdout: "_Preamble", stderr: "_Preamble") -> bool:
        if self._terminal:
            return await stdout.skip(self._marker)
        async with Tasks() as tasks:
            skipping_stdout = tasks.start(stdout.skip(self._marker))
            return all([await stderr.skip(self._marker), await skipping_stdout])

    async def _hand_over(self, hop: Process, stdout: "_Preamble") -> Process:
        await hop.write(self._line)
        if not self._terminal:
            return hop
        await stdout.skip(self._marker)  # even if this one is lost with the link, the program may have run
        return Wrapped(hop, stdout=stdout)


class Wrapped:
    """A process with one of its streams replaced."""

    def __init__(self, inner: Process, *, stdout: Reader | None = None, stderr: Reader | None = None) -> None:
        self._inner = inner
        self.stdout = stdout or inner.stdout
        self.stderr = stderr or inner.stderr

    async def write(self, data: bytes) -> None:
        await self._inner.write(data)

    def close_stdin(self) -> None:
        self._inner.close_stdin()

    async def wait(self) -> int | None:
        return await self._inner.wait()

    async def close(self) -> None:
        await self._inner.close()


class _Preamble:
    """A stream that can be skipped up to a marker, and read on from there."""

    def __init__(self, hop: Process, reader: Reader, watcher: Watcher | None) -> None:
        self._hop = hop
        self._reader = reader
        self._watcher = watcher
        self._unread = b""
        self.noise = b""

    async def skip(self, marker: bytes) -> bool:
        while chunk := await self.read():
            noise, found, self._unread = (self.noise + chunk).partition(marker)
            self.noise = noise[-_NOISE_KEPT:]
            if found:
                return True
            if self._watcher:
                await self._watcher(self._hop, self.noise)
        return False

    async def read(self) -> bytes:
        unread, self._unread = self._unread, b""
        return unread or await self._reader.read()


def _exec_line(argv: Sequence[str]) -> bytes:
    check_argv(argv)
    line = "exec " + join(argv)
    if "\n" in line:
        # Every line break lies inside single quotes. $1 stands in for it, so that the whole stays one line.
        line = 'set -- "$(printf "\\n.")"; set -- "${1%.}"; ' + line.replace("\n", "'\"$1\"'")
    return to_bytes(line + "\n")
