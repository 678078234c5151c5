"""Processes on this machine."""

import asyncio
import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from shellkeep.errors import TargetError
from shellkeep.targets.base import Target, TerminalSize, check_argv

_READ_SIZE = 65536
_EXIT_GRACE_SECS = 3.0

# Opening a terminal by name, as a session leader, makes it the controlling one. No Python runs after the fork.
_ON_TERMINAL = 'terminal=$1; shift; exec "$@" <>"$terminal" >&0 2>&0'


class Descriptor:
    """One end of a pipe or terminal, used without blocking the event loop."""

    def __init__(self, fd: int | None) -> None:
        self._fd = fd
        self._loop = asyncio.get_running_loop()
        self._chunk: bytes | None = None
        self._watching = False
        self._reader: asyncio.Future[None] | None = None
        self._writer: asyncio.Future[None] | None = None
        self._writing = asyncio.Lock()
        if fd is not None:
            os.set_blocking(fd, False)

    async def read(self) -> bytes:
        # One chunk for each turn of the loop, which keeps a flood from starving other tasks.
        while self._chunk is None and self._fd is not None:
            if not self._watching:
                self._loop.add_reader(self._fd, self._on_readable, self._fd)
                self._watching = True
            self._reader = self._loop.create_future()
            await self._reader
        chunk, self._chunk = self._chunk, None
        return chunk or b""

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._writing:
            while rest and self._fd is not None:
                try:
                    rest = rest[os.write(self._fd, rest) :]
                except BlockingIOError:
                    self._writer = self._loop.create_future()
                    self._loop.add_writer(self._fd, self._on_writable, self._fd)
                    await self._writer
                except OSError:
                    return

    def close(self) -> None:
        if (fd := self._fd) is not None:
            self._fd = None
            self._loop.remove_reader(fd)
            self._on_writable(fd)
            _wake(self._reader)
            os.close(fd)

    def _on_readable(self, fd: int) -> None:
        # The watch stays between reads, which saves two system calls each. It ends when nobody takes the bytes.
        if self._chunk is not None:
            self._loop.remove_reader(fd)
            self._watching = False
            return
        try:
            self._chunk = os.read(fd, _READ_SIZE)
        except BlockingIOError:
            return
        except OSError:  # a terminal reports its end as EIO
            self._chunk = b""
        _wake(self._reader)

    def _on_writable(self, fd: int) -> None:
        self._loop.remove_writer(fd)
        _wake(self._writer)


def _wake(waiter: asyncio.Future[None] | None) -> None:
    if waiter and not waiter.done():
        waiter.set_result(None)


class LocalProcess:
    def __init__(self, child: subprocess.Popen[bytes], stdin: int, stdout: int, stderr: int | None) -> None:
        self._child = child
        self._stdin = Descriptor(stdin)
        self.stdout = Descriptor(stdout)
        self.stderr = Descriptor(stderr)

    async def write(self, data: bytes) -> None:
        await self._stdin.write(data)

    def close_stdin(self) -> None:
        self._stdin.close()

    async def wait(self) -> int:
        # Polling needs neither a thread nor a descriptor for each child, and callers wait once the output has ended.
        delay = 0.0005
        while (code := self._child.poll()) is None:
            await asyncio.sleep(delay)
            delay = min(delay * 1.5, 0.05)
        return code if code >= 0 else 128 - code

    async def close(self) -> None:
        for end in (self._stdin, self.stdout, self.stderr):
            end.close()
        try:
            async with asyncio.timeout(_EXIT_GRACE_SECS):
                await self.wait()
        except TimeoutError:
            self.kill()
        except asyncio.CancelledError:
            # It keeps its grace, in which a supervisor ends its commands and removes its folder.
            asyncio.get_running_loop().call_later(_EXIT_GRACE_SECS, self.kill)
            raise

    def kill(self) -> None:
        """End its process group, if it still runs."""
        if self._child.poll() is None:
            with contextlib.suppress(OSError):  # sudo belongs to root
                os.killpg(self._child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(0.1)


class LocalTarget(Target):
    label = "local"

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = dict(os.environ if environment is None else environment)

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> LocalProcess:
        check_argv(argv)
        environment = self.environment | {"PATH": self.path} if self.path else self.environment
        ours: list[int] = []
        theirs: list[int] = []
        try:
            if terminal:
                argv = ["/bin/sh", "-c", _ON_TERMINAL, "sh", _open_terminal(terminal, ours, theirs), *argv]
            else:
                _open_pipes(ours, theirs)
            stdin, stdout, stderr = theirs * 3 if terminal else theirs
            child = subprocess.Popen(  # noqa: ASYNC220 - returns as soon as the program is loaded
                argv, stdin=stdin, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
            )
        except OSError as error:
            for fd in ours:
                os.close(fd)
            raise TargetError(_why_not(argv[0], error)) from None
        finally:
            for fd in theirs:
                os.close(fd)
        return LocalProcess(child, ours[0], ours[1], None if terminal else ours[2])


def _open_pipes(ours: list[int], theirs: list[int]) -> None:
    for we_write in (True, False, False):
        reading, writing = os.pipe()
        ours.append(writing if we_write else reading)
        theirs.append(reading if we_write else writing)


def _open_terminal(size: TerminalSize, ours: list[int], theirs: list[int]) -> str:
    import termios

    controller, device = os.openpty()
    ours.append(controller)
    theirs.append(device)
    ours.append(os.dup(controller))
    termios.tcsetwinsize(device, size)
    return os.ttyname(device)


def _why_not(program: str, error: OSError) -> str:
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "This machine's limit on open files is reached. Destroy some sessions, or raise `ulimit -n`."
    if error.errno == errno.ENOENT:
        return f"{program} was not found on this machine. Install it, or add its folder to PATH."
    return f"{program} could not start: {error.strerror}."
