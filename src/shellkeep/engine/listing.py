"""The inventory as last read. Ansible takes seconds, so it runs aside, and again only after a change."""

import asyncio
import time
from pathlib import Path

from shellkeep.engine.host import Host
from shellkeep.errors import SettingsError, ShellkeepError
from shellkeep.output.redact import Redactor, is_secret_name
from shellkeep.targets.inventory import LISTING_SECS, Inventory, listing, read_listing, version_of
from shellkeep.tasks import Tasks

_RETRY_SECS = 30  # the cause may lie elsewhere: in a vault password, or in a cloud's API


class InventoryFile:
    def __init__(self, redactor: Redactor) -> None:
        self.last: Inventory | None = None
        self._redactor = redactor
        self._failure: str | None = None
        self._failed_at = 0.0
        self._version: object = None
        self._tasks = Tasks()
        self._reading: asyncio.Task[None] | None = None

    @property
    def problem(self) -> str | None:
        return f"{self._failure} Its hosts stay as last read." if self._failure and self.last else self._failure

    def insist(self) -> None:
        """Raises if there is an inventory that has never been read."""
        if self._failure and not self.last:
            raise SettingsError(self._failure)

    def expire(self, *, forget: bool) -> None:
        self._version = None
        if forget:
            self.last = self._failure = self._reading = None

    def begin(self, path: Path | None, local: Host) -> None:
        is_due = self._failure and time.monotonic() - self._failed_at > _RETRY_SECS
        if path and ((version := version_of(path)) != self._version or is_due):
            self._version, self._failed_at = version, time.monotonic()
            self._reading = self._tasks.start(self._list(path, local))

    async def read(self, path: Path, local: Host) -> None:
        self.begin(path, local)
        while self._reading and not self._reading.done():
            await asyncio.wait([self._reading])

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _list(self, path: Path, local: Host) -> None:
        inventory, failure = None, None
        try:
            done = await (await local.login()).machine.script(*listing(path), timeout=LISTING_SECS)
            inventory = await asyncio.to_thread(read_listing, path, done)
            self._redactor.add(text for name, text in inventory.variables if is_secret_name(name))
        except SettingsError as error:
            failure = str(error)
        except ShellkeepError as error:
            failure = f"The inventory {path} cannot be read: {error}"
        if self._reading is asyncio.current_task():  # else a later reading has overtaken it
            self.last, self._failure, self._failed_at = inventory or self.last, failure, time.monotonic()
