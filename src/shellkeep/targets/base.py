"""What every target offers: start a process and move its bytes. Everything else is built on this."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import anyio

from shellkeep.errors import InvalidRequest, LinkLost, TargetError
from shellkeep.quoting import to_text


class TerminalSize(NamedTuple):
    rows: int
    columns: int


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: bytes


class Reader(Protocol):
    async def read(self) -> bytes:
        """The next bytes, or b"" at the end or once the link is lost. Cancelling it loses nothing."""


class Process(Protocol):
    """A started program. Its one owner must `close` it."""

    @property
    def stdout(self) -> Reader: ...

    @property
    def stderr(self) -> Reader:
        """Empty on a terminal, where both streams arrive as stdout."""

    async def write(self, data: bytes) -> None:
        """Send input, waiting while the program is not reading. Input to an ended program is dropped."""

    def close_stdin(self) -> None: ...

    async def wait(self) -> int | None:
        """The exit code (128 + N after signal N), or None if the link was lost first."""

    async def close(self) -> None:
        """Release the pipes or channel, promptly. This need not end a program on another machine."""


class Target(ABC):
    """A place where processes start."""

    label: str
    """The place in words, for messages: "web1", "container db on web1"."""
    path: str | None = None
    """On a host, the PATH that programs start with, in place of the inherited one."""

    @abstractmethod
    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        """Start `argv`, on pipes or on a terminal. Its streams carry nothing but the program's own bytes.

        Raises TargetError, naming the hop and the cause, if the place cannot be reached.
        """

    def anew(self) -> "Target":
        """The same place over links of its own, for its caller to close. Most targets hold no links."""
        return self

    def take_notice(self) -> str | None:
        """What the user should hear of the way here, once."""
        return None

    def let_go(self) -> None:  # noqa: B027
        """Keep no link open for later calls. It still works."""

    async def close(self) -> None:  # noqa: B027 - most targets hold nothing
        """Release what this target holds. A wrapper leaves its inner target open."""


class Absent(Target):
    """A place that could not be found, which says why to whoever uses it."""

    def __init__(self, label: str, why: str) -> None:
        self.label = label
        self._why = why

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        raise TargetError(self._why)


async def drain(reader: Reader) -> bytes:
    """Everything up to the end. One `read` may stop anywhere, even inside a line."""
    data = bytearray()
    while chunk := await reader.read():
        data += chunk
    return bytes(data)


async def run_to_end(target: Target, argv: Sequence[str], stdin: bytes = b"") -> Completed:
    async def send() -> None:
        await process.write(stdin)
        process.close_stdin()

    process = await target.spawn(argv)
    try:
        stdout, stderr, _ = await asyncio.gather(drain(process.stdout), drain(process.stderr), send())
        code = await process.wait()
    finally:
        await process.close()
    if code is None:
        raise link_lost(target)
    return Completed(code, stdout, stderr)


async def wind_up(process: Process, seconds: float) -> None:
    """End its input, give it that long to finish its work, and close it, even while the caller is being cancelled."""
    with anyio.CancelScope(shield=True):
        try:
            process.close_stdin()
            with anyio.move_on_after(seconds):
                await process.wait()
        finally:
            await process.close()


def link_lost(target: Target) -> LinkLost:
    return LinkLost(f"The link to {target.label} was lost. Check what state things are in, then try again.")


def one_line(output: bytes | bytearray) -> str:
    return " ".join(to_text(bytes(output)).split())


def check_argv(argv: Sequence[str]) -> None:
    if any("\0" in word for word in argv):
        raise InvalidRequest("An argument holds a NUL character, which no program can receive. Remove it.")
