"""A second channel beside a terminal. It hands over the launch script, and ends the tree if the server goes away.

A hang-up alone is not enough: `nohup` and `setsid` survive it, and Docker does not pass it on.
"""

import asyncio
import contextlib
from typing import Self

from shellkeep.errors import TargetError
from shellkeep.quoting import quote, to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.targets.base import Process

_LEAVE_SECS = 2


class Guard:
    def __init__(self, process: Process) -> None:
        self._process = process

    @classmethod
    async def start(cls, machine: Machine, tag: str, fifo: str, launch: bytes) -> Self:
        """Returns once the `launch` script can be read from `fifo`. The reader removes it."""
        guard = cls(await machine.target.spawn(["sh"]))
        try:
            values = f"tag={tag} fifo={quote(fifo)} script={quote(to_name(launch))}"
            await guard._process.write(to_bytes(f"{{ {values}\n{script(__file__, 'guard')}\n}}\n"))
            if not await guard._process.stdout.read():
                raise TargetError(f"No FIFO could be made on {machine.target.label}. {machine.storage_advice}")
        except BaseException:
            await guard.close(ended=True)
            raise
        return guard

    async def watch(self, session: int | None) -> None:
        """Name the terminal's first process, or None once it is gone and its number may pass to a stranger."""
        await self._process.write(b"%d\n" % session if session else b"\n")

    async def close(self, *, ended: bool) -> None:
        """Unless the tree has `ended`, the guard ends it."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LEAVE_SECS):
                    await self._process.write(b"ended\n" if ended else b"")
                    self._process.close_stdin()
                    await self._process.wait()
        finally:
            await self._process.close()
