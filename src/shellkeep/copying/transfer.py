"""Moves a copy's bytes: a sender at the source, and at the destination a receiver and a script that places the copy.

Each of the two hashes all that it sends or receives, and the copy takes its place only if the hashes agree.
"""

import asyncio
import contextlib
import hashlib
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from shellkeep.content.text import cause, printable
from shellkeep.copying.archive import Omit, Repacker
from shellkeep.copying.ends import End, PlannedCopy
from shellkeep.errors import LinkLost, ShellkeepError
from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.targets.base import Process, wind_up
from shellkeep.tasks import Tasks
from shellkeep.undo import NothingChanged

STALL_SECS = 120
_PLACE_SECS = 900
_WIND_UP_SECS = 10
_STDERR_KEPT = 4096
_TICK_SECS = 1
_NOTHING = "Nothing was copied."


@dataclass
class Copied:
    files: int
    size: int
    sha256: str | None
    """Of a single file."""
    left_out: dict[str, str] = field(default_factory=dict)
    lost_set_id: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Script:
    """One of the three, running."""

    def __init__(self, end: End, process: Process, tasks: Tasks) -> None:
        self.end, self.process = end, process
        self.stderr = tasks.start(self._listen())

    async def _listen(self) -> bytes:
        start = end = b""
        while chunk := await self.process.stderr.read():
            start, end = (start + chunk)[:_STDERR_KEPT], (end + (start + chunk)[_STDERR_KEPT:])[-_STDERR_KEPT:]
        return start + end

    async def hash(self, doing: str) -> str:
        """Raises unless it ended well."""
        stderr, code = await self.stderr, await self.process.wait()
        if code is None:
            raise self.lost(_NOTHING)
        found = re.findall(rb"\nsha256 ([0-9a-f]{64})\n", stderr)
        if code or not found:
            raise self.failure(doing, re.sub(rb"\nsha256 \w+\n", b"\n", stderr))
        return to_name(found[-1])

    async def word(self) -> str:
        line = b""
        while b"\n" not in line and len(line) < _STDERR_KEPT and (chunk := await self.process.stdout.read()):
            line += chunk
        return to_name(line).removesuffix("\n")

    def failure(self, doing: str, stderr: bytes) -> ShellkeepError:
        said = printable(to_name(stderr.strip().partition(b"\n")[0][:300]))
        why = said.removeprefix("tar: ") if said.startswith("tar: ") else cause(stderr)
        advice = "Try as_root." if "denied" in why else "Mend that and try again."
        return ShellkeepError(f"Could not {doing} {self.end.shown}: {why}. {_NOTHING} {advice}")

    def lost(self, outcome: str) -> LinkLost:
        return LinkLost(f"The link to {self.end.machine.target.label} was lost. {outcome} Try again.")


class Transfer:
    """First `stage`, then `place`. The destination must still be in the state `saved`."""

    def __init__(
        self,
        plan: PlannedCopy,
        saved: str,
        withheld: Omit,
        progress: Callable[[int], None],
    ) -> None:
        self._plan, self._saved = plan, saved
        self._progress = progress
        self._moved = 0
        self._repacker = Repacker(withheld) if plan.is_folder else None
        self._hash = ""
        self._placer: _Script | None = None

    async def stage(self, stack: contextlib.AsyncExitStack) -> None:
        """Have the whole copy ready beside its destination. Unless it is placed, it goes when `stack` closes."""
        plan, to = self._plan, self._plan.destination.at
        stage = f"{(to.first_missing or to.path).rpartition('/')[0]}/.shellkeep-copy-{secrets.token_hex(6)}"
        mode = plan.source.mode if plan.is_folder else plan.source.mode & 0o1777
        tasks = await stack.enter_async_context(Tasks())

        async def start(end: End, name: str, *arguments: str) -> _Script:
            process = await end.machine.target.spawn(["sh", "-c", script(__file__, name), "sh", *arguments])
            stack.push_async_callback(wind_up, process, 0 if name == "send" else _WIND_UP_SECS)
            return _Script(end, process, tasks)

        self._placer = placer = await start(
            plan.destination, "place", to.path, stage, to.kind, self._saved, f"{mode:05o}", *plan.kept
        )
        sender = await start(plan.source, "send", plan.source.at.path, *(f"./{name}" for name in plan.left_out))
        receiver = await start(plan.destination, "receive", stage, plan.source.at.kind)
        async with self._watched(tasks):
            if (word := await placer.word()) != "ready":
                raise await self._refusal(placer, word, _NOTHING)
            await receiver.process.write(b"\n")
            await self._relay(sender, receiver)

    async def place(self) -> Copied:
        placer, source = self._placer, self._plan.source
        assert placer
        word = ""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PLACE_SECS):
                await placer.process.write(b"commit\n")
                word = await placer.word()
        outcome, _, leftover = word.partition(" ")
        if not outcome.startswith("placed"):
            raise await self._refusal(placer, word, "The destination is either as it was or the whole copy.")
        if packed := self._repacker:
            copied = Copied(packed.files, packed.size, None, self._plan.left_out | packed.left_out, packed.lost_set_id)
        else:
            copied = Copied(1, self._moved, self._hash, lost_set_id=[source.at.path] if source.mode & 0o6000 else [])
        if "-unowned" in outcome:
            copied.notes.append("This user could not give the copy the owner and group of what it replaced.")
        if "-late" in outcome:
            copied.notes.append(f"The old folder changed as it was replaced, so it is kept in {printable(leftover)}.")
        elif leftover:
            copied.notes.append(f"Some of what it replaced could not be deleted, and lies in {printable(leftover)}.")
        return copied

    async def _relay(self, sender: _Script, receiver: _Script) -> None:
        packer, read, written = self._repacker, hashlib.sha256(), hashlib.sha256()
        while not receiver.stderr.done() and (data := await sender.process.stdout.read()):
            self._moved += len(data)
            if packer:
                read.update(data)
                written.update(data := packer.feed(data))
            await receiver.process.write(data)
        if receiver.stderr.done():
            await receiver.hash("write")
            raise receiver.lost(_NOTHING)
        self._hash = await sender.hash("read")
        if packer:
            written.update(data := packer.finish())
            await receiver.process.write(data)
        receiver.process.close_stdin()
        hashes = self._hash, await receiver.hash("write")
        if hashes != ((read.hexdigest(), written.hexdigest()) if packer else hashes[::-1]):
            raise ShellkeepError(f"What arrived has another SHA-256 than what was sent. {_NOTHING} Try again.")

    @contextlib.asynccontextmanager
    async def _watched(self, tasks: Tasks) -> AsyncIterator[None]:
        """Reports progress, and ends the block once nothing has moved for too long."""

        async def watch() -> None:
            seen, since = 0, time.monotonic()
            while time.monotonic() - since < STALL_SECS:
                await asyncio.sleep(_TICK_SECS)
                if self._moved != seen:
                    seen, since = self._moved, time.monotonic()
                    self._progress(seen)
            limit.reschedule(0)

        try:
            async with asyncio.timeout(None) as limit:
                watching = tasks.start(watch())
                try:
                    yield
                finally:
                    watching.cancel()
        except TimeoutError:
            raise ShellkeepError(f"No byte moved for {STALL_SECS} s. {_NOTHING} Check both ends.") from None

    async def _refusal(self, placer: _Script, word: str, if_lost: str) -> ShellkeepError:
        name = placer.end.shown
        match word.partition(" "):
            case "changed", _, _:
                return NothingChanged(f"{name} changed in the meantime. {_NOTHING} Look at it, then try again.")
            case "clash", _, _:
                return NothingChanged(
                    f"The copy has no room for a credential file in {name}, which must stay. {_NOTHING}"
                )
            case "failed", _, _:
                return placer.failure("write", await placer.stderr)
            case "torn", _, old:
                return ShellkeepError(f"{name} could not be replaced, or put back. It now lies in {printable(old)}.")
        return placer.lost(if_lost)
