"""A password or passphrase that prints masked and is fetched only when needed."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Self

from shellkeep.errors import TargetError
from shellkeep.quoting import to_name
from shellkeep.targets.local import LocalTarget
from shellkeep.tasks import Tasks

COMMAND_TIMEOUT_SECS = 25.0  # less than a start may take, since sudo waits for it
_MAX_BYTES = 4096

OnReveal = Callable[[str], object]


class Secret:
    """`on_reveal` is told each value before its first use, so that it can be redacted from then on."""

    def __init__(self, source: str | Callable[[], Awaitable[str]], *, on_reveal: OnReveal | None = None) -> None:
        self._source = source
        self._on_reveal = on_reveal
        self._value: str | None = None
        self._fetching = asyncio.Lock()
        self._failure: TargetError | None = None

    @classmethod
    def from_env(cls, name: str, *, environ: Mapping[str, str] = os.environ, on_reveal: OnReveal | None = None) -> Self:
        return cls(partial(_read_variable, name, environ), on_reveal=on_reveal)

    @classmethod
    def from_command(cls, command: str, *, on_reveal: OnReveal | None = None) -> Self:
        """The first line that a shell command prints on this machine. It gets no terminal and no input."""
        return cls(partial(_run_command, command), on_reveal=on_reveal)

    async def reveal(self) -> str:
        earlier_failure = self._failure
        async with self._fetching:
            if self._failure and self._failure is not earlier_failure:
                raise self._failure  # callers that queued behind a failed fetch share its answer
            if self._value is None:
                try:
                    value = self._source if isinstance(self._source, str) else await self._source()
                except TargetError as error:
                    self._failure = error
                    raise
                if self._on_reveal:
                    self._on_reveal(value)
                self._value = value
            return self._value

    def forget(self) -> None:
        """Fetch the value anew next time, since it was rejected."""
        self._value = None

    def __repr__(self) -> str:
        return "Secret(********)"


async def _read_variable(name: str, environ: Mapping[str, str]) -> str:
    if not (value := environ.get(name, "").rstrip("\r\n")):
        raise TargetError(
            f"The password is missing: {name} is not set. Set it in the environment that starts Shellkeep."
        )
    return value


async def _run_command(command: str) -> str:
    # Messages name neither the command nor its output: either may hold the password.
    advice = "Run the host's *_command setting in a terminal, and unlock the password manager."
    output = bytearray()

    async def collect() -> None:
        while chunk := await process.stdout.read():
            output.extend(chunk[: _MAX_BYTES + 1 - len(output)])

    process = await LocalTarget().spawn(["/bin/sh", "-c", 'eval "$1" </dev/null 2>/dev/null', "sh", command])
    try:
        async with Tasks() as tasks:
            collecting = tasks.start(collect())
            async with asyncio.timeout(COMMAND_TIMEOUT_SECS):
                code = await process.wait()
            await asyncio.wait([collecting], timeout=0.2)  # an agent that it started may keep the pipe open
    except TimeoutError:
        process.kill()
        raise TargetError(f"The password command did not finish in {COMMAND_TIMEOUT_SECS:g} s. {advice}") from None
    finally:
        await process.close()
    line = bytes(output).partition(b"\n")[0].removesuffix(b"\r")
    if code:
        raise TargetError(f"The password command failed with exit code {code}. {advice}")
    if not 0 < len(line) <= _MAX_BYTES:
        raise TargetError(f"The password command printed no password of 1 to {_MAX_BYTES} bytes. {advice}")
    return to_name(line)
