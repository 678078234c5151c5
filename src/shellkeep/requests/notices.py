"""Tells `notify_command` of each new request. Whatever that command does, it neither delays nor fails a call."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from shellkeep.audit.log import AuditLog
from shellkeep.requests import notifier
from shellkeep.requests.tickets import Ticket
from shellkeep.settings import Settings
from shellkeep.tasks import Tasks

_MOST_AT_ONCE = 32
_GRACE_SECS = 2


class Notices:
    """If requests are `lasting`, a notice is left to finish when the engine closes."""

    def __init__(self, settings: Settings, environ: Mapping[str, str], audit: AuditLog, *, lasting: bool) -> None:
        self._environ = environ
        self.adopt(settings)
        self._audit = audit
        self._lasting = lasting
        self._running: set[subprocess.Popen[bytes]] = set()
        self._tasks = Tasks()

    def adopt(self, settings: Settings) -> None:
        self._command = settings.notify_command
        passwords = settings.secret_variables()
        self._environ = {name: value for name, value in self._environ.items() if name not in passwords}

    def send(self, ticket: Ticket) -> None:
        if not self._command:
            return
        if len(self._running) >= _MOST_AT_ONCE:
            self._audit.event("notify_failed", request=ticket.id, message=f"{_MOST_AT_ONCE} notices still run")
            return
        try:
            # Not through a pipe, which can block, nor a file, which needs room, nor an argument, which all users see.
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", notifier.__file__, self._command, str(notifier.LIMIT_SECS)],
                env={**self._environ, notifier.VARIABLE: json.dumps(ticket.as_json(), ensure_ascii=False)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._audit.event("notify_failed", request=ticket.id, message=str(error))
            return
        self._running.add(process)
        self._tasks.start(self._see_out(process, ticket))

    async def close(self) -> None:
        deadline = time.monotonic() + _GRACE_SECS
        while self._running and not self._lasting and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await self._tasks.cancel()
        for process in () if self._lasting else self._running:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    async def _see_out(self, process: subprocess.Popen[bytes], ticket: Ticket) -> None:
        # Polled: asyncio's own subprocesses are killed when their loop closes.
        while (code := process.poll()) is None:
            await asyncio.sleep(0.05)
        self._running.discard(process)
        if code:
            message = "it ran out of time" if code == -signal.SIGKILL else f"it exited with {code}"
            self._audit.event("notify_failed", request=ticket.id, message=message)
