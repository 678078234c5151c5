"""Seeing one command through on a channel: how it ended, by itself or because we stopped it."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from shellkeep.errors import LinkLost
from shellkeep.output.text import Stream
from shellkeep.shell.channel import Channel
from shellkeep.shell.machine import Machine

Stop = asyncio.Future[None]
"""Resolved to end a command early."""

_HELD_BYTES = 65536
_OBITUARY = re.compile(rb"(?:\S*sh: line \d+: +\d+ )?(?:Terminated|Killed|Virtual timer expired)(?:  +[^\n]*)?\n\Z")


@dataclass
class Outcome:
    exit_code: int = 0
    stopped: bool = False
    notes: list[str] = field(default_factory=list)


async def see_through(machine: Machine, channel: Channel, stop: Stop, spared: Collection[int] = ()) -> Outcome:
    """Wait for the channel's turn to end, or end it once `stop` resolves."""
    turn = channel.turn
    if await channel.finished(stop):
        status = channel.worker_status if turn.status is None else turn.status
        if status is None:
            raise unknown_outcome(channel)
        return Outcome(status)

    # The shell may announce the death that we cause. That is not the command's output.
    sink, held = turn.sink, bytearray()

    def hold_errors(stream: Stream, data: bytes) -> None:
        if stream == "stderr":
            held.extend(data)
            data = bytes(held[:-_HELD_BYTES])
            del held[:-_HELD_BYTES]
        if data:
            sink(stream, data)

    turn.sink = hold_errors
    survivors = await machine.interrupt(channel, spared)
    while obituary := _OBITUARY.search(held, max(0, len(held) - 1024)):
        del held[obituary.start() :]
    sink("stderr", bytes(held))
    outcome = Outcome(stopped=True, notes=survivor_notes(survivors))
    if not survivors and not channel.worker_is_gone:
        outcome.notes.append(f"{channel.label} did not confirm that the command ended. Check before running it again.")
    return outcome


def survivor_notes(survivors: list[int]) -> list[str]:
    return [f"These processes could not be ended: {', '.join(map(str, survivors[:20]))}."] if survivors else []


def unknown_outcome(channel: Channel, cause: str = "") -> LinkLost:
    return LinkLost(
        f"The link to {channel.label} was lost while the command ran, so its outcome is unknown. It was not run again: "
        f"check its effects first. {cause or 'The next call reconnects.'}"
    )
