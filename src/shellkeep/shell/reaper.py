"""Ends process trees on one host. Callers share each scan of its process table, so that many at once stay cheap."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable

from shellkeep.quoting import quote
from shellkeep.shell.channel import Channel
from shellkeep.shell.processes import SCAN, Table
from shellkeep.shell.protocol import BASH, INTERRUPT_SIGNAL

GRACE_SECS = 1.0
_GIVE_UP_SECS = 3.0
_NAPS_PER_ROUND = 30

Selector = Callable[[Table], set[int]]


class Reaper:
    def __init__(self, run: Callable[[str, str], Awaitable[bytes]]) -> None:
        self._run = run
        self._orders: list[str] = []
        self._nested = False
        self._next: asyncio.Task[Table] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def end_family(self, tag: str, roots: Collection[int] = ()) -> list[int]:
        """End all that carries `tag`, the `roots`, and their descendants. Returns the survivors."""
        table = await self._round()
        victims = table.with_descendants([*table.family(tag), *roots])
        return await self._end(table, victims, lambda later: later.with_descendants(later.family(tag)))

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
            orders = [f"true >{stop_file}", _end_sh(worker) if is_delicate else _signal(INTERRUPT_SIGNAL, [worker])]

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
            self._next = asyncio.create_task(self._run_round())
        return await asyncio.shield(self._next)

    async def _run_round(self) -> Table:
        async with self._one_at_a_time:
            orders, nested = "\n".join(["naps=0", *self._orders]), self._nested
            self._orders, self._nested, self._next = [], False, None
            return Table(await self._run(f"{{ {orders}\n}} 2>/dev/null\n{SCAN}", "nested" if nested else ""))


def _end_sh(worker: int) -> str:
    """Let a plain sh save its state if it is waiting for a child, else kill it.

    It runs a trap only between commands. While it reads a substitution, it would go on to run `rm -r a/$(slow)` with
    what it has so far. Stopping its child wakes it for a moment, in which its wchan is 0, so that is waited out.
    """
    return (
        f'while at=; read -r at </proc/{worker}/wchan; [ "$at" = 0 ] && [ $((naps += 1)) -le {_NAPS_PER_ROUND} ]; '
        "do sleep 0.01; done; "
        f"case $at in *wait*|*suspend*) kill -{INTERRUPT_SIGNAL} {worker};; *) kill -KILL {worker};; esac"
    )


def _signal(name: str, pids: Collection[int]) -> str:
    return f"kill -{name} {' '.join(map(str, pids))}" if pids else ""
