"""The viewer's socket and its lifetime, as a guest in somebody else's event loop."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from shellkeep.errors import ShellkeepError
from shellkeep.settings import Settings
from shellkeep.tasks import Tasks
from shellkeep.viewer.access import Access
from shellkeep.viewer.app import App
from shellkeep.viewer.control import Control
from shellkeep.viewer.looks import Looks


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class Viewer:
    """A running viewer. `url` holds its token, so it is for the person alone."""

    def __init__(self, audit_folder: Path, port: int, settings: Settings, control: bool) -> None:
        access = Access(audit_folder)
        self._looks = Looks(settings)
        self._control = Control(settings, self._looks) if control else None
        self._app = App(audit_folder, access, self._looks, self._control)
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # it would show the token
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise ShellkeepError(
                f"The viewer cannot listen on port {port} ({os.strerror(error.errno or 0)}). If a viewer is already "
                "there, it shows every server. Otherwise choose another port, or 0 for any free one."
            ) from None
        if port and not control:  # a control token is never stored, and no earlier token may stand in for it
            access.share_with_successors(port)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{access.token}/"
        self._server = _Guest(config)
        self._tasks = Tasks()
        self._tasks.start(self._server.serve([listener]))

    async def close(self) -> None:
        self._app.closing = self._server.should_exit = True
        for listener in self._server.servers if self._server.started else ():
            listener.close()  # first, since a page that is cut off connects again at once
        # A page that has stopped reading would hold up a polite close.
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await self._tasks.wait()
        await self._looks.close()
        if self._control:
            await self._control.close()
