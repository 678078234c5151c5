"""What a path was before a change and after it, read from the records that listing.sh prints. Pure."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from shellkeep.paths import parent
from shellkeep.quoting import to_name
from shellkeep.undo.attributes import mode_of

END = "//\n"
FILE, FOLDER, LINK = "-", "d", "l"


class Old(StrEnum):
    """What became of a path's earlier content."""

    LINKED = "L"
    SHARED = "H"
    """Linked, and no copy could stand in: it has other names, or an owner that its user cannot give."""
    COPIED = "C"
    SAME = "M"
    MOVED = "V"
    UNSAVED = "U"


class PathState(NamedTuple):
    type: str
    """As `ls -l` shows it."""
    mode: int
    owner: str
    size: int | None = None
    inode: str = ""
    links: int = 1
    modified: str = ""
    changed: str = ""
    blob: str = ""
    """Set where a workspace's checkpoints hold the content. They know none of the fields from `size` on."""

    @property
    def is_folder(self) -> bool:
        return self.type == FOLDER

    def looks_like(self, other: "PathState") -> bool:
        return (self.type, self.size, self.modified) == (other.type, other.size, other.modified)


class PathChange(NamedTuple):
    path: str
    before: PathState | None
    after: PathState | None
    old: Old = Old.COPIED
    moved_to: str | None = None


def records(output: bytes) -> list[str]:
    return to_name(output).split(END)[:-1]


def states(lines: Iterable[str]) -> Iterator[tuple[str, str, PathState]]:
    """Each record's letter, path and state."""
    for line in lines:
        letter, permissions, owner, size, inode, links, modified, changed, path = line.split("|", 8)
        state = PathState(permissions[0], mode_of(permissions), owner, int(size), inode, int(links), modified, changed)
        yield letter, path, state


def read_steps(lines: Iterable[str]) -> list[PathChange]:
    found = list(states(lines))
    after = {path: state for letter, path, state in found if letter == "N"}
    by_inode = {state.inode: path for path, state in after.items()}
    steps = {path: PathChange(path, None, state) for path, state in after.items()}
    for letter, path, state in found:
        if letter == "G":  # the record is of a file that git made again, and not of the one that was there
            steps[path] = PathChange(path, state._replace(inode=""), after.get(path))
        elif letter != "N":
            moved_to = by_inode[state.inode] if letter == Old.MOVED else None
            steps[path] = PathChange(path, state, after.get(path), Old(letter), moved_to)
    return list(steps.values())


def leaves(paths: Iterable[str]) -> list[str]:
    """For a reader: without the folders that come and go with their files, and with git's own files last."""
    every = set(paths)
    return sorted(every - set(map(parent, every)), key=lambda path: ("/.git/" in path, path))
