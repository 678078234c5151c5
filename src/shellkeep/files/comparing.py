"""A file's copies on several hosts: whether they are the same, and how not."""

import asyncio
import hashlib
from dataclasses import dataclass

from shellkeep.content import diffing
from shellkeep.content.text import FileText, FindSecrets
from shellkeep.files.locating import Location, fetch, unreadable
from shellkeep.shell.machine import Machine

_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Copy:
    digest: str
    """Of the whole file. Never show it."""
    text: FileText | None
    """None if it is binary or too large to fetch from every host."""


async def copy_at(machine: Machine, place: Location, find: FindSecrets) -> Copy:
    if place.size <= _MOST_BYTES:
        data = await fetch(machine, place, _MOST_BYTES)
        text = await asyncio.to_thread(FileText, data, find)
        return Copy(hashlib.sha256(data).hexdigest(), None if text.is_binary else text)
    done = await machine.script('cksum <"$1"', place.path)
    if done.exit_code:
        raise unreadable(place, done.stderr)
    return Copy(done.stdout.hex(), None)


def difference(usual: Copy, other: Copy, names: tuple[str, str]) -> str:
    if not (usual.text and other.text):
        return "[It is binary or over 1 MB, so the difference is not shown.]"
    # Both were read, not guessed at, so their secrets may be compared by value.
    starts = {usual.text.raw[start:end]: start for start, end, _ in usual.text.secrets}
    kept = {
        start: starts[value] for start, end, _ in other.text.secrets if (value := other.text.raw[start:end]) in starts
    }
    forms = [copy.form or "UTF-8 and LF" for copy in (usual.text, other.text)]
    if forms[0] != forms[1]:
        return f"[It has {forms[1]}, not {forms[0]}.]\n{diffing.unified(usual.text, other.text, kept, names)}"
    return diffing.unified(usual.text, other.text, kept, names)
