"""Runs the scripts that keep and read jobs on a target. docs/formats.md describes the record."""

import contextlib

from shellkeep.errors import InvalidRequest, LinkLost, TargetError
from shellkeep.scripts import script
from shellkeep.shell.machine import Completed, Machine

_RETRIES = 4
_NO_TABLE = 3


async def run(machine: Machine, name: str, *arguments: str) -> Completed:
    """Run a script that is safe to repeat. A job outlives its link, so following it should too."""
    text = script(__file__, name)
    for _ in range(_RETRIES):
        with contextlib.suppress(LinkLost):
            return await machine.script(text, *arguments)
    return await machine.script(text, *arguments)


async def port_open(machine: Machine, port: int, tag: str | None = None) -> bool:
    """As the processes with `tag` see it."""
    if not 0 < port < 65536:
        raise InvalidRequest(f"{port} is not a TCP port. Give a number from 1 to 65535.")
    done = await run(machine, "listening", str(port), f"{port:04X}", tag or "")
    if done.exit_code == _NO_TABLE:
        raise TargetError(f"{machine.target.label} has neither /proc nor netstat to show its ports. Use wait_for.")
    return done.exit_code == 0
