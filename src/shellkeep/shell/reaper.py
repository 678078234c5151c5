"""Ends process trees on one host. Callers share each scan of its process table, so that many at once stay cheap."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable

from shellkeep.quoting import join, quote
from shellkeep.scripts import script
from shellkeep.shell.channel import Channel
from shellkeep.shell.processes import Table
from shellkeep.shell.protocol import BASH, INTERRUPT_SIGNAL
from shellkeep.tasks import Tasks

GRACE_SECS = 1.0
_GIVE_UP_SECS = 3.0

Selector = Callable[[Table], set[int]]


class Reaper:
    def __init__(self, run: Callable[[str], Awaitable[bytes]], owner: Tasks) -> None:
        self._run = run
        self._owner = owner
        self._orders: list[str] = []
        self._nested = False
        self._next: asyncio.Task[Table] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def end_family(self, tag: str, leader: int | None, *, hang_up: bool) -> list[int]:
        table = await self._round()
        members = table.with_descendants(table.session(leader) if leader else ())
        victims = members | table.with_descendants(table.family(tag))
        first = [_signal("HUP", members)] if hang_up else []
        return await self._end(table, victims, lambda later: later.with_descendants(later.family(tag)), first)

    async def interrupt(self, channel: Channel, spared: Collection[int], *, nested: bool) -> list[int]:
        """End the channel's running command, and its worker with it, which drops the rest of the line."""
        nonce = channel.turn.nonce
        table = await self._round(nested=nested)
        worker = table.worker(channel.tag, channel.worker_pid)
        victims = table.of_command(channel.tag, nonce, worker, spared)
        orders = []
        if worker and worker not in victims:
            stop_file = quote((f"/proc/{worker}/root" if nested else "") + channel.folder + "/stop")
            is_delicate = victims and channel.dialect is not BASH
            orders = [f"true >{stop_file}", f"end_sh {worker}" if is_delicate else _signal(INTERRUPT_SIGNAL, [worker])]

        def select(later: Table) -> set[int]:
            return later.of_command(channel.tag, nonce, None, spared)

        return await self._end(table, victims, select, orders, worker)

    async def _end(
        self, table: Table, victims: set[int], select: Selector, first: Iterable[str] = (), worker: int | None = None
    ) -> list[int]:
        # Stopped first, no parent sees a child die and moves on to its next command.
        orders = [_signal("STOP", victims), *first, _signal("TERM", victims), _signal("CONT", victims)]
        victims = victims | {worker} if worker else victims
        began, pause = time.monotonic(), 0.005
        while victims:
            known = {pid: table.processes[pid].started for pid in victims}
            table = await self._round(orders)
            victims = set(table.still_there(known))
            victims |= table.with_descendants(victims - {worker}) | select(table)
            waited = time.monotonic() - began
            if not victims or waited > _GIVE_UP_SECS:
                break
            orders = [_signal("STOP", victims), _signal("KILL", victims)] if waited >= GRACE_SECS else []
            if not orders:
                await asyncio.sleep(min(pause, GRACE_SECS - waited))
                pause *= 2
        return sorted(victims)

    async def _round(self, orders: Iterable[str] = (), *, nested: bool = False) -> Table:
        """Carry out `orders`, then scan, together with every other caller that is waiting."""
        self._orders += filter(None, orders)
        self._nested |= nested
        if self._next is None:
            self._next = self._owner.start(self._run_round())
        return await asyncio.shield(self._next)

    async def _run_round(self) -> Table:
        async with self._one_at_a_time:
            arguments = join(["\n".join(self._orders), "nested" if self._nested else ""])
            self._orders, self._nested, self._next = [], False, None
            return Table(await self._run(f"(set -- {arguments}\n{script(__file__, 'round')}\n) 2>/dev/null"))


def _signal(name: str, pids: Collection[int]) -> str:
    return f"kill -{name} {' '.join(map(str, pids))}" if pids else ""
