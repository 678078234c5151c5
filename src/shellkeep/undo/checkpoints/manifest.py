"""What a checkpoint knows about each path, and how that is written in a git tree.

Paths are relative to the workspace and spelled as `find` prints them: "." and "./src/a.py". So none looks like an
option, and a folder sorts before everything in it.
"""

import zlib
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote, unquote

from shellkeep.quoting import to_bytes, to_text

ROOT = "."
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class PathKind(StrEnum):
    FILE = "file"
    LINK = "link"
    FOLDER = "folder"
    # The rest mark something that was there and was not copied, which a restore must not take for absent.
    LARGE = "large"
    UNREADABLE = "unreadable"
    UNLISTABLE = "unlistable"
    CREDENTIAL = "credential"
    SPECIAL = "special"
    DEEP = "deep"
    IGNORED = "ignored"
    OUTSIDE = "outside"
    GIT = "git"
    OWN = "own"


_KINDS = {kind.value: kind for kind in PathKind}
COVERED = frozenset({PathKind.FILE, PathKind.LINK, PathKind.FOLDER})
REASONS = {
    PathKind.LARGE: "over the size limit",
    PathKind.UNREADABLE: "not readable",
    PathKind.UNLISTABLE: "not readable",
    PathKind.CREDENTIAL: "a credential file",
    PathKind.SPECIAL: "a FIFO, socket or device",
    PathKind.DEEP: "nested too deeply",
    PathKind.IGNORED: "ignored",
}
"""The kinds that are reported as skipped, most surprising first."""


class Entry(NamedTuple):
    kind: PathKind
    mode: int = 0
    owner: str = ""
    blob: str = EMPTY_BLOB
    signature: str = ""
    """Stands for the file's inode, size and times. While it holds, the file need not be read again."""


Manifest = dict[str, Entry]


def same(one: Entry | None, other: Entry | None) -> bool:
    return one is other or (one is not None and other is not None and one[:4] == other[:4])


def differing(one: Manifest, other: Manifest) -> list[str]:
    """The paths whose entries differ at all, if only by signature."""
    paths = [path for path, entry in one.items() if other.get(path) != entry]
    return paths + [path for path in other if path not in one]


def shown(path: str) -> str:
    return to_text(path.removeprefix("./"))


def stored_name(path: str, entry: Entry) -> str:
    """Real names stay out of git's reach, and 256 even shards keep a small change cheap in a tree of any shape."""
    raw = to_bytes(path)
    facts = f"{entry.kind},{entry.mode:04o},{entry.owner},{entry.signature}"
    return f"{zlib.crc32(raw) & 0xFF:02x}/{facts},{quote(raw, safe='')}"


def read_tree(listing: str) -> Manifest:
    """Parse the output of `git ls-tree -r`."""
    return dict(_stored(line[12:52], line[56:]) for line in listing.replace("%2F", "/").splitlines())


def patched(base: Manifest, difference: str) -> Manifest:
    """Apply the output of `git diff-tree -r`."""
    changes = [line.split() for line in difference.splitlines()]
    gone = {_stored(old, name[3:])[0] for _, _, old, _, status, name in changes if status == "D"}
    manifest = {path: entry for path, entry in base.items() if path not in gone}
    manifest.update(_stored(new, name[3:]) for _, _, _, new, status, name in changes if status != "D")
    return manifest


def _stored(blob: str, name: str) -> tuple[str, Entry]:
    kind, mode, owner, signature, path = name.split(",")
    entry = Entry(_KINDS[kind], int(mode, 8), owner, blob, signature)
    return unquote(path, errors="surrogateescape") if "%" in path else path, entry
