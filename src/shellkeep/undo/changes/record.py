"""One change's folder on its target: making it, sealing it, and reading what it holds."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, TypeVar

from shellkeep.content.text import cause
from shellkeep.errors import ShellkeepError
from shellkeep.quoting import join, quote, to_bytes
from shellkeep.scripts import script
from shellkeep.shell.machine import Completed, Machine
from shellkeep.undo.changes.saving import NOT_INSTALLED, Saving, Summary, recorder_path, recorder_text
from shellkeep.undo.changes.steps import PathChange, PathState, read_steps, records, states

FORMAT = 1
LONGEST_ARGUMENT = 30_000
"""In characters, of up to 4 bytes each. Linux takes 128 kB."""
_TIMEOUT_SECS = 900
_Item = TypeVar("_Item")


class ChangeRecord:
    def __init__(self, machine: Machine, store: str, change_id: str) -> None:
        self.machine = machine
        self.store = store
        self.id = change_id
        self.folder = f"{store}/{change_id}"
        self.sealer = f"{self.folder}/seal"
        """A script that seals it, once it is saved."""

    @classmethod
    async def at(cls, machine: Machine, change_id: str) -> Self:
        return cls(machine, f"{await machine.data_folder()}/changes/v{FORMAT}", change_id)

    def copy_of(self, path: str, side: str) -> str:
        """Where the "old" or "new" content of a path lies, if it was kept."""
        return f"{self.folder}/{side}{path}"

    async def save(self, text: str, shell: Sequence[str]) -> Saving:
        """`text` is a `saving_text`, for the program `shell`."""
        done = await self.run(text, shell=shell)
        if done.exit_code == NOT_INSTALLED:
            recorder, size = recorder_path(self.store), str(len(recorder_text()))
            done = await self.machine.script(script(__file__, "install"), recorder, size, stdin=recorder_text())
            if done.exit_code:
                return Saving(gaps={"disk": [""]})
            done = await self.run(text, shell=shell)
        return Saving.read(done.stdout)

    async def seal(self, *, late: bool = False) -> Summary:
        """It can be asked again, and gives the same answer."""
        return Summary.read(await self._ask("store", join(["finish", self.folder, "late" if late else ""])))

    async def remove(self, change_ids: Sequence[str], *, older_than_days: int | None = None) -> None:
        """Of this record's store."""
        sweep = "" if older_than_days is None else f"\nsweep {older_than_days}"
        await self._ask("store", join(["forget", self.store, *change_ids]) + sweep)

    async def load(self) -> tuple[list[PathChange], list[list[str]]] | None:
        """Its steps and the records of each of its repositories. None if the folder is gone."""
        output = await self._ask("store", join(["load", self.folder]))
        if not output:
            return None
        steps, *repositories = map(records, output.split(b"\0")[:-1])
        return read_steps(steps), repositories

    async def look(self, paths: Iterable[str], *, inside: Iterable[str] = ()) -> dict[str, PathState]:
        """Those of `paths` that exist, and all that is directly in the folders `inside`."""
        lines = records(await self._ask("undo", f"{self.probe}\nlook {join(paths)}\nlook_inside {join(inside)}"))
        if "X" in lines:
            raise ShellkeepError(f"The files could not be listed on {self.machine.target.label}. Try again.")
        return {path: state for _, path, state in states(lines)}

    async def alike(self, pairs: Sequence[tuple[str, str]]) -> list[bool | None]:
        """Whether each copy holds the same as its path. None if there is no such copy."""
        answers = await self._read(["alike"], [name for pair in pairs for name in pair])
        return [None if answer == ord("?") else answer == ord("y") for answer in answers]

    async def contents(self, files: Sequence[str], most: int) -> list[bytes | None]:
        """None for one that cannot be read, or has more than `most` bytes."""
        mark = secrets.token_hex(16)
        output = await self._read(["contents", str(most + 1), mark], files)
        pieces = output.split(mark.encode())[:-1]
        return [piece[1:] if piece[:1] == b"1" and len(piece) <= most + 1 else None for piece in pieces]

    async def lay_out(self, blobs: Sequence[tuple[PathState, str]]) -> None:
        """Give the blobs in the folder `blobs` the names of copies."""
        words = (word for state, copy in blobs for word in (state.type, f"{self.folder}/blobs/{state.blob}", copy))
        await self._ask("undo", join(["lay_out", *words]))

    @property
    def probe(self) -> str:
        return f"probe {quote(self.store)} || probe /"

    async def run(self, text: str, *, shell: Sequence[str] = ("sh",), private: bool = False) -> Completed:
        """A `private` text does not show in `ps`."""
        if private or len(text) > LONGEST_ARGUMENT:
            whole = to_bytes(f"{{ {text}\n}} </dev/null")  # without its last brace, no part of it runs
            return await self.machine.script(
                'exec "$@"', *shell, "-c", 'eval "$(cat)"', stdin=whole, timeout=_TIMEOUT_SECS
            )
        if shell == ("sh",):
            return await self.machine.script(text, timeout=_TIMEOUT_SECS)
        return await self.machine.script('exec "$@"', *shell, "-c", text, timeout=_TIMEOUT_SECS)

    async def _read(self, call: Sequence[str], files: Sequence[str]) -> bytes:
        """New contents may still lie in packs."""
        wants_new = any(name.startswith(self.copy_of("/", "new")) for name in files)
        first = f"unpack {quote(self.folder)}\n" if wants_new else ""
        return await self._ask("undo", first + join([*call, *files])) if files else b""

    async def _ask(self, library: str, calls: str) -> bytes:
        done = await self.run(f"{script(__file__, library)}\n{calls}")
        if done.exit_code:
            raise ShellkeepError(
                f"The record of change {self.id} failed on {self.machine.target.label}: {cause(done.stderr)}. "
                f"{self.machine.storage_advice}"
            )
        return done.stdout


def batches(items: Sequence[_Item], size: int = 400) -> Iterator[Sequence[_Item]]:
    """As many names as one program can surely be given."""
    return (items[start : start + size] for start in range(0, len(items), size))
