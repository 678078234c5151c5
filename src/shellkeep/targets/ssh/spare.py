"""A channel that is opened before anyone needs it, which saves the next program's start a round trip."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import asyncssh
from asyncssh.packet import String

from shellkeep.targets.ssh.channel import WINDOW, ChannelProcess
from shellkeep.tasks import Tasks


class SpareChannel(ChannelProcess):
    """Nothing runs on the host until `run`, so what then starts is as fresh as on any other channel."""

    def __init__(self, connection: asyncssh.SSHClientConnection, owner: Tasks) -> None:
        super().__init__(lambda: None)
        self._command: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._starting = owner.start(self._start(connection))

    async def run(self, command: str, on_end: Callable[[], None]) -> bool:
        """False if the channel is of no use. `on_end` is then never called."""
        self._command.set_result(command)
        if not await self._starting:
            return False
        self._on_end = on_end
        if self._ended:
            on_end()
        return True

    def discard(self) -> None:
        """For when its connection is being closed."""
        self._starting.cancel()

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        # asyncssh opens a channel and sends its command in one call. So the request is held back on its way out.
        async def send_later(request: bytes, *arguments: bytes) -> Any:
            return await send(request, *([String(await self._command)] if request == b"exec" else arguments))

        super().connection_made(chan)
        send = chan._make_request
        chan._make_request = send_later  # type: ignore[method-assign]

    async def _start(self, connection: asyncssh.SSHClientConnection) -> bool:
        with contextlib.suppress(asyncssh.Error, OSError):
            await connection.create_session(lambda: self, "exit", encoding=None, window=WINDOW)
            return True
        return False
