"""Put new bytes in a file, all or nothing, by a script that finishes or undoes its work without us.

An existing file is rewritten in place. Renaming another over it would cut its hard links, drop its owner and ACLs,
and leave a container that mounts it with the old content.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator

from shellkeep.content.text import cause, printable
from shellkeep.errors import LinkLost, ShellkeepError
from shellkeep.files.locating import Location
from shellkeep.quoting import join, quote, to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.shell.turn import Escort
from shellkeep.targets.base import Process, Target, drain, wind_up
from shellkeep.undo import Locked, NothingChanged
from shellkeep.undo.backups import Content, digest

_STEP_SECS = 120
_WIND_UP_SECS = 10
LOCK_SECS = 10
_TURN_BYTES = 120_000  # where printf is a program, its argument must be under 128 kB


class FileChanged(NothingChanged):
    """The file is no longer what the change was planned for, and nothing was written."""


class CheckFailed(ShellkeepError):
    """The check rejected the new content, and the old state is back."""


class NotWritten(NothingChanged):
    """The write failed, and the file is as it was."""


class Write:
    """A running write script."""

    def __init__(self, process: Process, place: Location) -> None:
        self._process = process
        self._place = place
        self._heard = b""

    async def tell(self, data: bytes, *, expect: str) -> None:
        """Send content or a verdict, and raise unless the script then reports `expect`."""
        word = ""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STEP_SECS):
                await self._process.write(data)
                if expect != "trial":
                    self._process.close_stdin()
                while b"\n" not in self._heard and (chunk := await self._process.stdout.read()):
                    self._heard += chunk
                line, _, self._heard = self._heard.partition(b"\n")
                word = line.decode(errors="replace")
                if word == expect:
                    return
                self._process.close_stdin()
                raise _failure(self._place, word, await drain(self._process.stderr))
        raise _failure(self._place, word, b"")


@contextlib.asynccontextmanager
async def writing(
    target: Target, place: Location, old: Content | None, new: Content, *, on_trial: bool, locks: str = ""
) -> AsyncIterator[Write]:
    """Write `new` if the file still holds `old`. On trial, it stays only if the block tells the script `keep`."""
    process = await target.spawn(_command(place, old, new, locks, on_trial=on_trial))
    try:
        write = Write(process, place)
        await write.tell(new.data, expect="trial" if on_trial else "written")
        yield write
    finally:
        await wind_up(process, _WIND_UP_SECS)


def fits_a_turn(data: bytes) -> bool:
    """Whether it can travel as a word of shell text."""
    return len(data) <= _TURN_BYTES and not re.search("[\0-\b\x7f\udc80-\udcff]", to_name(data))


async def write_in_one_turn(
    machine: Machine, place: Location, old: Content | None, new: Content, escort: Escort, *, locks: str, copy: str
) -> bool:
    """The same in a warm shell, between the save and the seal of its record, which makes one round trip of all three.

    False if nothing was tried, since the save failed or `copy` does not hold the old content.
    """
    command = join(_command(place, old, new, locks, copy=copy))
    done = await machine.run_whole(f"\\command printf %s {quote(to_name(new.data))} | {command}", escort, _STEP_SECS)
    word = done.stdout.decode(errors="replace").partition("\n")[0] if done else ""
    if escort.held or word == "unsaved":
        return False
    if word != "written":
        raise _failure(place, word, done.stderr if done else b"")
    return True


def _command(
    place: Location, old: Content | None, new: Content, locks: str, *, on_trial: bool = False, copy: str = ""
) -> list[str]:
    lock = locks and f"{locks}/{digest(to_bytes(place.path))[:2]}"
    facts = [*_facts(old or Content(b"", None)), *_facts(new), lock, str(LOCK_SECS), "yes" if on_trial else "", copy]
    return ["sh", "-c", script(__file__, "write"), "sh", place.path, place.first_missing, *facts]


def _failure(place: Location, word: str, stderr: bytes) -> ShellkeepError:
    name = place.shown
    match word.partition(" "):
        case "changed", _, _:
            return FileChanged(f"{name} changed in the meantime, so nothing was written. Read it again and retry.")
        case "locked", _, holder:
            return Locked(name, printable(holder))
        case "failed", _, staging:
            why = cause(stderr) + (f" (in the temporary folder {printable(staging)})" if staging else "")
            return NotWritten(f"Could not write {name}: {why}. It is as it was: mend that and retry.")
        case "overtaken", _, _:
            return ShellkeepError(f"{name} failed its check, and was replaced meanwhile. Read it again.")
        case "torn", _, copy:
            where = f" The old content is in {copy}." if copy else ""
            return ShellkeepError(f"{name} could not be put back as it was: {cause(stderr)}.{where}")
    reason = f" ({cause(stderr)})" if stderr else ""
    return LinkLost(f"The target stopped answering while {name} was written{reason}. Read it to see what it holds.")


def _facts(content: Content) -> tuple[str, str, str]:
    return digest(content.data), "" if content.mode is None else f"{content.mode:o}", str(len(content.data))
