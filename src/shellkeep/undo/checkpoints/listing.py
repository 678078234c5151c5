"""Reading what `describe` (see job.sh) prints: one record for each path."""

import hashlib
from typing import NamedTuple

from shellkeep.quoting import to_name
from shellkeep.undo.attributes import mode_of

END = b"//\n"
"""Ends a record. A name may hold a newline, but no path holds two slashes in a row."""

# A write within the same tick of the file system's clock leaves the times as they were.
_FINE_TICK_SECS = 0.02
_COARSE_TICK_SECS = 2.0


class Stat(NamedTuple):
    """Most are never asked for more than these, so the rest is parsed on demand."""

    record: bytes
    path: str
    type: str
    """As `ls -l` shows it: "-", "d", "l" and so on."""
    size: int

    @property
    def mode(self) -> int:
        return mode_of(self.record[:10].decode())

    @property
    def owner(self) -> str:
        return self.record.split(b"|", 2)[1].decode()

    @property
    def settles_at(self) -> float:
        """From this time on the target's clock, any further write changes the record."""
        time = seconds(self.record.split(b"|", 6)[5].decode())
        return time + (_FINE_TICK_SECS if time % 1 else _COARSE_TICK_SECS)

    def signature(self) -> str:
        return hashlib.blake2b(self.record, digest_size=8).hexdigest()


def records(listing: bytes) -> list[bytes]:
    return listing.split(END)[:-1]


def parse(record: bytes) -> Stat:
    fields = to_name(record).split("|", 6)
    return Stat(record, fields[6], fields[0][0], int(fields[2]))


def seconds(time: str) -> float:
    """From "1700000000.25", or from stat's "1700000000 2023-11-14 22:13:20.25 +0000"."""
    whole, _, fraction = time.partition(".")
    return float(f"{whole.partition(' ')[0]}.{fraction.partition(' ')[0]}")


class Delta(NamedTuple):
    gone: set[bytes]
    fresh: set[bytes]


class Listing:
    """A copy of a file of records on the target, which `diff -U0` keeps current."""

    def __init__(self, text: bytes) -> None:
        self._lines = text.split(b"\n")[:-1]

    def records(self) -> list[bytes]:
        return records(b"\n".join([*self._lines, b""]))

    def patch(self, diff: bytes) -> Delta:
        old = self._lines
        new: list[bytes] = []
        spans = []
        taken = 0
        for hunk in diff.split(b"\n@@ -")[1:]:
            header, *lines = hunk.split(b"\n")
            first, _, length = header.partition(b" ")[0].partition(b",")
            count = int(length or 1)
            start = int(first) - bool(count)
            added = [line[1:] for line in lines if line.startswith(b"+")]
            new += old[taken:start]
            spans.append((start, count, len(new), len(added)))
            new += added
            taken = start + count
        self._lines = new = new + old[taken:]
        before = {record for start, count, _, _ in spans for record in _records_around(old, start, count)}
        after = {record for _, _, start, count in spans for record in _records_around(new, start, count)}
        return Delta(before - after, after - before)


def _records_around(lines: list[bytes], start: int, count: int) -> list[bytes]:
    """The whole records that touch these lines. A name with a newline spreads its record over several."""
    first, last = max(start - 1, 0), min(start + count + 1, len(lines))
    while first > 0 and not lines[first - 1].endswith(b"//"):
        first -= 1
    while last < len(lines) and not lines[last - 1].endswith(b"//"):
        last += 1
    return records(b"\n".join([*lines[first:last], b""]))
