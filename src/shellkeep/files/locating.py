"""Where a path leads on the target, what is there, and its bytes."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shellkeep.content.text import cause, printable
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

MAX_FILE_BYTES = 10 * 1024 * 1024


_OBSTACLES = {
    "missing": "does not exist. Read its folder to see what is there.",
    "misplaced": "does not exist: a part of the path is not a folder.",
    "denied": "is in a folder that this user may not enter. Try as_root.",
    "loop": "leads through a loop of symbolic links. Name the real file.",
    "foreign": "leads to a deleted file or into another process's mounts. For a container's file, name the container.",
    "folder": "is a folder. Name a file in it.",
}
_STREAMS = ("kmsg", "trace_pipe", "trace_pipe_raw")


class Peek(NamedTuple):
    """What to bring along of the file or folder that a path turns out to be."""

    most: int = 0
    skip: int | None = None
    """The lines before a page. With none, a file comes only if it has fewer than `most` bytes."""
    margin: int = 0


@dataclass(frozen=True)
class Location:
    path: str
    """Absolute, with no link or `..` left."""
    aliases: list[str]
    """What the path was called at each link on the way."""
    kind: str
    first_missing: str
    """The topmost part of the path that does not exist, or ""."""
    writable: bool
    """Of the file, or else of the nearest folder above it that exists."""
    mode: int
    size: int
    start: bytes | None = field(default=None, repr=False)
    """The file's first bytes, as far as a Peek brought them."""
    page: bytes | None = field(default=None, repr=False)
    """Or else what window.sh printed of it, or list.sh of a folder."""

    @property
    def shown(self) -> str:
        return printable(self.path)

    @property
    def is_kernel_file(self) -> bool:
        return self.path.startswith(("/proc/", "/sys/"))

    def require_file(self) -> None:
        endless = self.is_kernel_file and self.path.rpartition("/")[2] in _STREAMS
        kind = "stream of kernel messages" if endless else self.kind
        if kind != "file":
            obstacle = _OBSTACLES.get(kind, f"is a {kind}, not a regular file. Use a command with a timeout instead.")
            raise InvalidRequest(f"{self.shown} {obstacle}")


async def locate(machine: Machine, paths: list[str], peek: Peek | None = None) -> list[Location]:
    """Resolve absolute paths, which need not exist. `peek` opens the last, if it lies in one of the others."""
    most, skip, margin = peek or Peek()
    sizes = str(most), "" if skip is None else str(skip), str(margin)
    done = await machine.script(script(__file__, "locate"), *sizes, *paths, timeout=120 if most else 30)
    *records, brought = done.stdout.split(b"\0\0", len(paths))
    if len(records) != len(paths):
        raise ShellkeepError(f"Could not look up {printable(paths[-1])}: {cause(done.stderr)}.")
    places = []
    for record in records:
        *aliases, path, kind, missing, writable, facts = to_name(record).split("\0")
        mode, size = facts.split()
        places.append(Location(path, aliases, kind, missing[1:], bool(writable[1:]), int(mode, 8), int(size)))
    if done.exit_code:
        return places  # whoever wants the content asks again, and learns why
    if brought.startswith(b"w"):
        places[-1] = replace(places[-1], start=brought[1:])
    elif brought.startswith(b"p"):
        start, _, page = brought[1:].partition(b"\n")
        places[-1] = replace(places[-1], start=bytes.fromhex(start.decode()), page=page)
    elif brought:
        places[-1] = replace(places[-1], page=brought[1:])
    return places


async def fetch(machine: Machine, place: Location, most: int) -> bytes:
    """The first `most` bytes of a file."""
    place.require_file()
    done = await machine.script(
        script(__file__, "fetch"), place.path, str(most), timeout=120 if place.size > 2**20 else 30
    )
    if done.exit_code:
        raise unreadable(place, done.stderr)
    return done.stdout


def unreadable(place: Location, stderr: bytes) -> ShellkeepError:
    hint = " Try as_root." if b"denied" in stderr else ""
    return ShellkeepError(f"Could not read {place.shown}: {cause(stderr)}.{hint}")
