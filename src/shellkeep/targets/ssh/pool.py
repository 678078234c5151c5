"""The connections to one host, and which of them takes the next channel."""

import asyncio
import contextlib

import asyncssh

from shellkeep.errors import TargetError
from shellkeep.targets.base import TerminalSize
from shellkeep.targets.ssh.channel import WINDOW, ChannelProcess
from shellkeep.targets.ssh.dial import Dialer
from shellkeep.targets.ssh.spare import SpareChannel
from shellkeep.tasks import Tasks

IDLE_SECS = 30.0
OPEN_TIMEOUT_SECS = 30.0
_CHANNELS = 10  # sshd's default MaxSessions. A lower limit shows itself by a refusal.
_DIALS_AT_ONCE = 4


class _Link:
    def __init__(self, dialing: asyncio.Task[asyncssh.SSHClientConnection]) -> None:
        self.dialing = dialing
        self.users = 0  # channels, and callers about to open one
        self.full = False
        self.has_served = False
        self.spare: SpareChannel | None = None
        self.takes_spares = True
        self.idle_timer: asyncio.TimerHandle | None = None

    @property
    def connection(self) -> asyncssh.SSHClientConnection | None:
        done = self.dialing.done() and not self.dialing.cancelled() and not self.dialing.exception()
        return self.dialing.result() if done else None

    @property
    def is_dead(self) -> bool:
        return self.connection.is_closed() if self.connection else self.dialing.done()

    @property
    def has_room(self) -> bool:
        return self.users < _CHANNELS and not self.full and not self.is_dead


class Pool:
    def __init__(self, dialer: Dialer) -> None:
        self.dialer = dialer
        self._links: list[_Link] = []
        self._tasks = Tasks()
        self._closed = False
        self._keeps_a_link = True

    async def open(self, command: str, terminal: TerminalSize | None) -> ChannelProcess:
        """Run `command` on a new channel. It must do nothing before it gets input: it may be sent more than once."""
        while True:
            link = await self._reserve()
            # asyncssh leaks a channel whose opening is cancelled, so the opening always runs to its end.
            opening = self._tasks.start(self._open_on(link, command, terminal))
            try:
                await asyncio.wait([opening])  # from Python 3.14, shield would log an abandoned opening's failure
            except asyncio.CancelledError:
                opening.add_done_callback(_abandon)
                raise
            if process := opening.result():
                if link.connection and link.has_room and link.takes_spares and link in self._links:
                    link.spare = link.spare or SpareChannel(link.connection, self._tasks)
                return process

    def keep_no_idle_link(self) -> None:
        self._keeps_a_link = False
        self._drop_surplus()

    async def close(self) -> None:
        self._closed = True
        links = list(self._links)
        for link in links:
            self._drop(link)
        await self._tasks.wait()
        for link in links:
            if link.connection:
                link.connection.close()
                await link.connection.wait_closed()

    async def _reserve(self) -> _Link:
        while not self._closed:
            for dead in [link for link in self._links if link.is_dead]:
                self._drop(dead)
            link = next((link for link in self._links if link.has_room), None)
            if not link:
                dials = [link for link in self._links if not link.connection]
                # The first login goes alone, so that a wrong password is tried once.
                if len(dials) >= (_DIALS_AT_ONCE if len(dials) < len(self._links) else 1):
                    await self._connected(dials[0])
                    continue
                link = _Link(self._tasks.start(self.dialer.dial()))
                self._links.append(link)
            link.users += 1
            return link
        raise self._closed_error()

    async def _connected(self, link: _Link) -> asyncssh.SSHClientConnection:
        if not link.dialing.done():
            await asyncio.wait([link.dialing])
        if link.dialing.cancelled():
            raise self._closed_error()
        return link.dialing.result()

    async def _open_on(self, link: _Link, command: str, terminal: TerminalSize | None) -> ChannelProcess | None:
        """None means that another link should be tried."""
        label = self.dialer.label
        process: ChannelProcess | None = None

        def release() -> None:
            self._release(link, made_room=True)

        def make_process() -> ChannelProcess:
            nonlocal process
            link.has_served = True
            process = ChannelProcess(release)
            return process

        was_idle = link.connection is not None
        try:
            connection = await self._connected(link)
            async with asyncio.timeout(OPEN_TIMEOUT_SECS):
                if not terminal and (spare := link.spare):
                    link.spare = None
                    if await spare.run(command, release):
                        process = spare
                        return process
                    link.takes_spares = False  # MaxSessions is low, and each refusal is a line in sshd's log
                await connection.create_session(
                    make_process,
                    command,
                    request_pty=bool(terminal),
                    term_type="xterm-256color" if terminal else None,
                    term_size=(terminal.columns, terminal.rows) if terminal else None,
                    encoding=None,
                    window=WINDOW,
                )
            return process
        except TimeoutError:
            problem = f"{label} did not open a session within {OPEN_TIMEOUT_SECS:g} s. Check its load, and try again."
        except (asyncssh.Error, OSError) as error:
            if link.is_dead:
                if was_idle or link.has_served:
                    return None
                problem = f"{label} closed the connection right after the login. Check its sshd log."
            elif process:
                wanted = "a terminal" if terminal else "to run a command"
                problem = f"{label} refused {wanted} ({error}). Check what its sshd allows this user and key."
            elif link.has_served:
                link.full = True
                return None
            else:
                problem = f"{label} accepted the login but refuses sessions ({error}). Check MaxSessions in its sshd."
        finally:
            if not process:
                self._release(link, made_room=False)
        if process:
            process.abandon()
        raise TargetError(problem)

    def _release(self, link: _Link, *, made_room: bool) -> None:
        link.users -= 1
        link.full = link.full and not made_room
        if link.users or link not in self._links:
            return
        if link.full:  # of programs that outlive their channels
            self._drop(link)
            return
        if link.idle_timer:
            link.idle_timer.cancel()
        link.idle_timer = asyncio.get_running_loop().call_later(IDLE_SECS, self._drop_surplus)

    def _drop_surplus(self) -> None:
        """Close idle links, but keep room for one more channel."""
        for link in self._links[::-1]:
            is_last = self._keeps_a_link and not any(other.has_room for other in self._links if other is not link)
            if not (link.users or is_last):
                self._drop(link)

    def _drop(self, link: _Link) -> None:
        with contextlib.suppress(ValueError):
            self._links.remove(link)
        if link.idle_timer:
            link.idle_timer.cancel()
        if link.spare:
            link.spare.discard()
        link.dialing.cancel()
        if link.connection:
            link.connection.close()

    def _closed_error(self) -> TargetError:
        return TargetError(f"The connection to {self.dialer.label} has been closed for good. Start a new session.")


def _abandon(opening: asyncio.Task[ChannelProcess | None]) -> None:
    if not opening.cancelled() and not opening.exception() and (process := opening.result()):
        process.abandon()
