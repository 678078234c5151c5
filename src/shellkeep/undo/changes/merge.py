"""Taking one edit out of a text that has been edited again. Pure."""

from shellkeep.content.diffing import changed_blocks
from shellkeep.quoting import to_bytes, to_name


def take_back(before: bytes, after: bytes, now: bytes) -> bytes | None:
    """`now` without the edit from `before` to `after`. None if both edits touch one line, or this is no text."""
    if any(b"\0" in data for data in (before, after, now)):
        return None
    base, *sides = ([*map(to_name, data.splitlines(keepends=True))] for data in (after, before, now))
    edits = sorted(
        {
            (start, end, tuple(side[new_start:new_end]))
            for side in sides
            for start, end, new_start, new_end in changed_blocks(base, side)
        }
    )
    merged: list[str] = []
    at, last = 0, None
    for start, end, lines in edits:
        if start < at or (start, end) == last:
            return None
        merged += [*base[at:start], *lines]
        at, last = end, (start, end)
    merged += base[at:]
    if not all(line.endswith(("\n", "\r")) for line in merged[:-1]):
        return None  # two lines would run into one
    return to_bytes("".join(merged))
