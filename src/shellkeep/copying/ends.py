"""What is at a copy's two ends, and what the copy would do there."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property

from shellkeep.content.text import cause, printable
from shellkeep.copying.archive import MAX_ENTRIES, too_many_entries
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.files.locating import Location
from shellkeep.gate.credentials import OWN, Credentials
from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

_MOST_NAME_BYTES = 64 << 20
_MOST_CREDENTIALS = 2000


@dataclass(frozen=True)
class End:
    machine: Machine
    at: Location
    credentials: Credentials
    mode: int
    size: int
    """Of a folder, roughly."""
    names: list[str] = field(repr=False)
    """All in a folder that is no folder, relative to it."""

    @property
    def shown(self) -> str:
        return f"{self.at.shown} on {self.machine.target.label}"

    def withheld(self, name: str, is_folder: bool = False) -> str | None:
        """Why nothing is read or written under this name."""
        for top in (self.at.path, *self.at.aliases):
            path = f"{top.rstrip('/')}/{name}"
            if reason := (OWN if self.credentials.is_own(path) else None) if is_folder else self.credentials.why(path):
                return reason
        return None


async def look_at(machine: Machine, at: Location, credentials: Credentials) -> End:
    if at.is_kernel_file:
        raise InvalidRequest(f"{at.shown} belongs to the kernel. Read it with server_file_read.")
    if at.kind != "folder":
        return End(machine, at, credentials, at.mode, at.size, [])
    done = await machine.script(script(__file__, "inventory"), at.path, str(_MOST_NAME_BYTES), timeout=120)
    if done.exit_code or b"find: " in done.stderr:
        raise ShellkeepError(f"Could not list all of {at.shown}: {cause(done.stderr)}. Try as_root, or a part of it.")
    if len(done.stdout) >= _MOST_NAME_BYTES or done.stdout.count(b"\0") > MAX_ENTRIES:
        raise too_many_entries()
    try:
        size, mode, *names, _ = to_name(done.stdout).split("\0")
        return End(
            machine,
            at,
            credentials,
            int(mode, 8) & 0o7777,
            int(f"0{size}".split()[0]) * 1024,
            [name[2:] for name in names],
        )
    except ValueError:
        raise ShellkeepError(f"Could not list {at.shown}: {cause(done.stderr)}.") from None


async def state_of(end: End) -> str:
    """A hash that changes with anything at or below it."""
    if end.at.kind == "missing":
        return ""
    done = await end.machine.script(f'{script(__file__, "state")}\nstate "$1"', end.at.path, timeout=120)
    return to_name(done.stdout).strip()


@dataclass(frozen=True)
class PlannedCopy:
    source: End
    destination: End
    left_out: dict[str, str]
    """Names in the source, and why each is withheld."""

    @property
    def is_folder(self) -> bool:
        return self.source.at.kind == "folder"

    def withheld(self, name: str, is_folder: bool = False) -> str | None:
        if name in self._ordinary and not is_folder:
            return None
        return self.source.withheld(name, is_folder) or self.destination.withheld(name, is_folder)

    @cached_property
    def kept(self) -> list[str]:
        """The credential files of a folder that is replaced. No undo could bring them back, so they stay."""
        return sorted(name for name in self.destination.names if self.destination.withheld(name))

    @cached_property
    def deleted(self) -> list[str]:
        return sorted(set(self.destination.names).difference(self._ordinary, self.kept))

    @cached_property
    def _ordinary(self) -> set[str]:
        return set(self.source.names).difference(self.left_out)


async def plan_copy(source: End, machine: Machine, to: Location, credentials: Credentials) -> PlannedCopy:
    if to.kind == "folder" and source.at.kind == "file":
        name = printable(source.at.path.rpartition("/")[2])
        raise InvalidRequest(f"{to.shown} is a folder, and to_path is the copy's own name. Give {to.shown}/{name}.")
    if to.kind == "file" and source.at.kind == "folder":
        raise InvalidRequest(f"{to.shown} is a file, and a folder cannot replace it. Give another to_path.")
    if to.kind not in ("missing", "folder"):
        to.require_file()
    if not to.writable:
        raise InvalidRequest(f"Permission denied: {to.shown} is read-only for this user. Try as_root, or another path.")
    destination = await look_at(machine, to, credentials)
    found = ((name, source.withheld(name) or destination.withheld(name)) for name in source.names)
    return await _plan(source, destination, await asyncio.to_thread(lambda: {name: why for name, why in found if why}))


async def plan_again(plan: PlannedCopy) -> PlannedCopy:
    """For what the destination holds by now."""
    was = plan.destination
    return await _plan(plan.source, await look_at(was.machine, was.at, was.credentials), plan.left_out)


async def _plan(source: End, destination: End, left_out: dict[str, str]) -> PlannedCopy:
    planned = PlannedCopy(source, destination, left_out)
    await asyncio.to_thread(lambda: planned.deleted)
    if max(len(left_out), len(planned.kept)) > _MOST_CREDENTIALS:
        raise InvalidRequest(f"The folder holds over {_MOST_CREDENTIALS:,} credential files. Copy a part without them.")
    return planned
