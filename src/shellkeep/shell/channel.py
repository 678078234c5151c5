"""One supervised shell on a target, and the turns that it takes."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable
from typing import Self

from shellkeep.errors import LinkLost, TargetError
from shellkeep.output.text import Stream
from shellkeep.quoting import quote, to_bytes, to_name
from shellkeep.shell import protocol
from shellkeep.shell.framing import Deframer, Frame, FrameKind, new_nonce
from shellkeep.shell.turn import Escort, Turn
from shellkeep.targets.base import Completed, Process, Reader, Target, one_line
from shellkeep.tasks import Tasks

_START_SECS = 30
_QUIT_SECS = 2
_BOTH_STREAMS = 2


class Channel:
    def __init__(self, target: Target, process: Process, tag: str) -> None:
        self.label = target.label
        self.tag = tag
        self.dialect = protocol.POSIX
        self.shell_path = ""
        self.folder = ""
        self.worker_pid = 0
        self.worker_status: int | None = None
        self.turn = Turn()
        self._process = process
        self._token = secrets.token_hex(8)
        self._worker = ""
        self._worker_gone: set[Stream] = {"stdout", "stderr"}
        self._closed_streams = 0
        self._quit = False
        self._relayed = False
        self._releasing = False
        self._waiter: asyncio.Future[None] | None = None
        self._pumps = Tasks()
        self._pumps.start(self._pump("stdout", process.stdout))
        self._pumps.start(self._pump("stderr", process.stderr))

    @classmethod
    async def open(cls, target: Target, *, prefer_bash: bool) -> Self:
        channel = cls(target, await target.spawn(["sh"]), secrets.token_hex(8))
        complaint = bytearray()
        channel.turn = Turn(lambda _, data: complaint.extend(data[:300]))
        try:
            async with asyncio.timeout(_START_SECS):
                await channel.send(protocol.supervisor(channel._token, channel.tag, prefer_bash=prefer_bash))
                await channel.until(lambda: bool(channel.folder))
            if channel.lost:
                cause = one_line(complaint) or "it ended at once"
                raise TargetError(
                    f"No shell started on {target.label}: {cause}. It needs sh, mkfifo and a writable folder like /tmp."
                )
        except BaseException as error:
            await channel.abort()
            if isinstance(error, TimeoutError):
                raise TargetError(f"No shell started on {target.label} within {_START_SECS} s. Try again.") from None
            raise
        return channel

    @property
    def lost(self) -> bool:
        return self._closed_streams > 0

    @property
    def has_worker(self) -> bool:
        return not self._worker_gone and not self.lost

    @property
    def worker_is_gone(self) -> bool:
        """Dead, with all its output read."""
        return len(self._worker_gone) == _BOTH_STREAMS

    async def start_worker(self, *, wait: bool = True) -> None:
        """Without `wait`, the first turn travels with the setup, and shows whether there is a worker."""
        self.worker_pid = 0
        self._worker = new_nonce()
        self._worker_gone = set()
        self.worker_status = None
        self._releasing = False
        setup = protocol.worker(self.dialect, self._token, self.tag, self.folder)
        await self.send(f"\nstart{self._token} {self._worker}\n{setup}")
        if wait:
            await self.ask(":")

    async def set_path(self, path: str) -> None:
        """For this worker, or if there is none, for all that are started later."""
        await self.send(f"export PATH={quote(path)}\n" if self.has_worker else f"\npath{self._token} {path}\n")

    async def run(self, text: str, *, report: str = "-") -> Completed | None:
        """Run a piece of our own in the worker. None if its end was not heard."""
        output = {"stdout": bytearray(), "stderr": bytearray()}
        turn = Turn(lambda stream, data: output[stream].extend(data))
        await self.begin(turn, f"__sk_begin {turn.nonce} 0; {{ {text}\n}} {self.dialect.back}", report=report)
        await self.finished()
        return None if turn.status is None else Completed(turn.status, *map(bytes, output.values()))

    async def run_whole(self, text: str, escort: Escort) -> Completed | None:
        """The same for a piece that must not be killed halfway: if the link is lost, it goes on to its end."""
        output = {"stdout": bytearray(), "stderr": bytearray()}
        turn, spare = Turn(lambda stream, data: output[stream].extend(data)), quote(self.folder + "/spare")
        # With no one to hear its end, the worker must still live to run what comes afterwards.
        body = f"__sk_begin {turn.nonce} 0; trap '' PIPE; {{ {text}\n}} {self.dialect.back}"
        tidy = f"; trap - PIPE; test ! -e {spare} || rm -f {spare} {quote(self.folder + '/afterwards')}"
        await self.begin(turn, f"__sk_spare; {escort.around(turn, body)}", after=tidy)
        await self.finished()
        return None if turn.status is None else Completed(turn.status, *map(bytes, output.values()))

    async def ask(self, text: str, *, report: str = "-") -> bytes:
        """The standard output of a short piece of our own."""
        done = None
        try:
            async with asyncio.timeout(_START_SECS):
                done = await self.run(text, report=report)
        except BaseException as error:
            await self.abort()
            if not isinstance(error, TimeoutError):
                raise
        if not done:
            raise LinkLost(f"The shell on {self.label} stopped answering before the command was sent. Try again.")
        return done.stdout

    async def begin(self, turn: Turn, body: str, *, report: str = "-", after: str = "", relay: bool = False) -> None:
        """Send a turn. With `relay`, whatever its children write after its end is kept out of later turns."""
        if self._releasing:
            await self.finished()
            self._releasing = False
        self.turn = turn
        self._relayed = relay
        fifos = self.folder if relay else None
        await self.send(protocol.turn(self.dialect, turn.nonce, body, report=report, after=after, fifos=fifos))

    async def finished(self, stop: asyncio.Future[None] | None = None) -> bool:
        """Wait for the end of the turn, the worker or the link. False if `stop` came first."""
        return await self.until(lambda: len(self.turn.ended | self._worker_gone) == _BOTH_STREAMS, stop)

    async def release_relay(self) -> None:
        """Cut off the last turn's children. The next turn waits for that; the caller does not."""
        if not self._relayed:
            return
        self._relayed = False
        if self.has_worker:
            await self.begin(Turn(), "__sk_release")
            self._releasing = True
        else:
            await self.send(f"\nrelease{self._token}\n")

    async def until(self, condition: Callable[[], bool], stop: asyncio.Future[None] | None = None) -> bool:
        if stop:
            stop.add_done_callback(self._wake)
        try:
            while not (condition() or self._closed_streams == _BOTH_STREAMS):
                if stop and stop.done():
                    return False
                self._waiter = asyncio.get_running_loop().create_future()
                await self._waiter
        finally:
            if stop:
                stop.remove_done_callback(self._wake)
        return True

    async def exit_code(self) -> int | None:
        """How a lost channel's supervisor ended, if that is known."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_QUIT_SECS):
                return await self._process.wait()
        return None

    async def close(self) -> None:
        """End the shells, and leave alone whatever they started."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_QUIT_SECS):
                    if self.has_worker:
                        await self.send("\\command trap - EXIT; \\command exit\n")
                    await self.until(lambda: self.worker_is_gone)
                    await self.send(f"\nquit{self._token}\n")
                    await self.until(lambda: self._quit)
                    self._process.close_stdin()
                    await self._process.wait()
        finally:
            await self.abort()

    async def abort(self) -> None:
        """Drop the link. Unless the supervisor has quit, it then ends everything that was started through it."""
        self._closed_streams = _BOTH_STREAMS
        self._wake()
        self._process.close_stdin()
        async with self._pumps:
            await self._process.close()

    async def send(self, text: str) -> None:
        await self._process.write(to_bytes(text))

    async def _pump(self, stream: Stream, reader: Reader) -> None:
        deframer = Deframer(self._token)
        try:
            while data := await reader.read():
                for event in deframer.feed(data):
                    turn = self.turn
                    if isinstance(event, Frame):
                        self._on_frame(stream, event)
                    elif (turn.begun or stream == "stderr") and stream not in turn.ended | self._worker_gone:
                        turn.sink(stream, event)
        finally:
            self._closed_streams = min(self._closed_streams + 1, _BOTH_STREAMS)
            self._wake()

    def _on_frame(self, stream: Stream, frame: Frame) -> None:
        turn = self.turn
        match frame.kind:
            case FrameKind.BEGIN if frame.nonce == turn.nonce:
                turn.begun = True
                return
            case FrameKind.STATE if frame.nonce == turn.nonce:
                turn.state = frame.payload
                return
            case FrameKind.ASIDE if frame.nonce in turn.asides:
                output, _, code = frame.payload.rpartition(b" ")
                turn.asides[frame.nonce].append(Completed(int(code) if code.isdigit() else 1, output, b""))
                return
            case FrameKind.END if frame.nonce == turn.nonce:
                turn.ended.add(stream)
                if stream == "stdout":
                    status, _, turn.flags = to_name(frame.payload).partition(" ")
                    turn.status = int(status)
            case FrameKind.DIED if frame.nonce == self._worker:
                self._worker_gone.add(stream)
                self.worker_status = int(frame.payload)
            case FrameKind.WORKER:
                self.worker_pid = int(frame.payload)
            case FrameKind.READY if not self.folder:
                name, self.shell_path, self.folder = to_name(frame.payload).split("\n", 2)
                self.dialect = protocol.dialect_of(*name.split(" ", 1))
            case FrameKind.QUIT:
                self._quit = True
        self._wake()

    def _wake(self, _: object = None) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
