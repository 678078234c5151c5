"""Reading what `describe` (see scripts.py) prints: one record for each path."""

import hashlib
import re
from functools import cache
from typing import NamedTuple

from shellkeep.quoting import to_name

END = b"//\n"
"""Ends a record. A name may hold a newline, but no path holds two slashes in a row."""

# A write within the same tick of the file system's clock leaves the times as they were.
_FINE_TICK_SECS = 0.02
_COARSE_TICK_SECS = 2.0


class Stat(NamedTuple):
    record: bytes
    path: str
    type: str
    """As `ls -l` shows it: "-", "d", "l" and so on."""
    mode: int
    owner: str
    size: int
    settles_at: float
    """From this time on the target's clock, any further write changes the record."""

    def signature(self) -> str:
        return hashlib.blake2b(self.record, digest_size=8).hexdigest()


def records(listing: bytes) -> list[bytes]:
    return listing.split(END)[:-1]


def parse(record: bytes) -> Stat:
    permissions, owner, size, _inode, _modified, changed, path = to_name(record).split("|", 6)
    time = seconds(changed)
    settles_at = time + (_FINE_TICK_SECS if time % 1 else _COARSE_TICK_SECS)
    return Stat(record, path, permissions[0], _mode(permissions), owner, int(size), settles_at)


def seconds(time: str) -> float:
    """From "1700000000.25", or from stat's "1700000000 2023-11-14 22:13:20.25 +0000"."""
    whole, _, fraction = time.partition(".")
    return float(f"{whole.partition(' ')[0]}.{fraction.partition(' ')[0]}")


@cache
def _mode(permissions: str) -> int:
    mode = sum(0o400 >> at for at, letter in enumerate(permissions[1:10]) if letter not in "-ST")
    return mode + sum(0o4000 >> at for at, letter in enumerate(permissions[3:10:3]) if letter in "sStT")


def patched(listing: bytes, delta: bytes) -> bytes:
    """Apply the output of `diff -U0`."""
    if not delta:
        return listing
    old = listing.split(b"\n")
    new: list[bytes] = []
    taken = 0
    for line in delta[delta.index(b"\n@@ ") + 1 :].split(b"\n"):
        if line.startswith(b"+"):
            new.append(line[1:])
        elif hunk := line.startswith(b"@") and re.match(rb"@@ -(\d+)(?:,(\d+))?", line):
            count = int(hunk[2] or 1)
            start = int(hunk[1]) - bool(count)
            new += old[taken:start]
            taken = start + count
    return b"\n".join(new + old[taken:])
