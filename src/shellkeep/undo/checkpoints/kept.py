"""The old and new contents of recorded changes, which outlast the checkpoints around them."""

import time
from collections.abc import Sequence

from shellkeep.quoting import join
from shellkeep.shell.machine import Machine
from shellkeep.undo.checkpoints.diff import unified
from shellkeep.undo.checkpoints.plan import Step
from shellkeep.undo.checkpoints.store import WAIT, Store, change_name


class Kept:
    """What `Workspace.altered` kept for the workspace at `root`. It needs no session."""

    def __init__(self, machine: Machine, root: str) -> None:
        self._machine = machine
        self._root = root

    async def read(self, blobs: Sequence[str]) -> list[bytes]:
        return await (await self._open()).read_blobs(blobs) if blobs else []

    async def export(self, blobs: Sequence[str], folder: str) -> None:
        """Write each content into `folder` on the target, as a private file named by its id."""
        if blobs:
            await (await self._open()).run("saved", join(["export_blobs", folder, *sorted(set(blobs))]))

    async def diff(self, steps: list[Step]) -> str:
        return await unified(await self._open(), steps)

    async def release(self, changes: Sequence[str]) -> None:
        """Their contents go with the next pruning, unless a checkpoint holds them."""
        if changes:
            await (await self._open()).run("saved", join(["release", *map(change_name, changes)]))

    async def _open(self) -> Store:
        store = await Store.open(self._machine, self._root)
        store.wait_until(time.monotonic() + WAIT, "a change's contents")
        return store
