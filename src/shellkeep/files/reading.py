"""One page of a file or of a folder's listing. Only a window around the page leaves the target."""

import asyncio
import base64
from typing import NamedTuple

from shellkeep.content import pictures
from shellkeep.content.text import SNIFF_BYTES, FileText, FindSecrets, declared_encoding, with_stand_ins
from shellkeep.errors import InvalidRequest
from shellkeep.files.locating import MAX_FILE_BYTES, Location, Peek, fetch, unreadable
from shellkeep.results import Picture
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

PAGE_CHARS = 7600
"""Leaves room for the notes within a reply of 8,000 characters."""
LIMITED_PAGE_CHARS = 40_000
LINE_CHARS = 2000
_WINDOW_BYTES = 256 * 1024
_MARGIN_BYTES = 64 * 1024
"""Fetched on each side of a page and never shown, so that a secret is recognised even if the page cuts it."""


class _Lines(NamedTuple):
    """From the first line of the page on."""

    lines: list[str]
    reach_the_end: bool
    last_is_cut: bool = False


def peek_for(path: str, offset: int) -> Peek:
    if path.lower().endswith(pictures.ENDINGS):
        return Peek(pictures.MAX_PICTURE_BYTES + 1)
    return Peek(_WINDOW_BYTES + 1, offset - 1, _MARGIN_BYTES)


async def read_file(
    machine: Machine, place: Location, offset: int, limit: int | None, find: FindSecrets
) -> str | Picture:
    data = await fetch(machine, place, _WINDOW_BYTES + 1) if place.start is None else place.start
    whole = place.page is None and (len(data) <= _WINDOW_BYTES or len(data) == place.size > _WINDOW_BYTES + 1)
    if (kind := pictures.picture_format(data)) and b"\0" in data:
        return await _picture(machine, place, kind, data if whole else None)
    if not whole and declared_encoding(data)[1] != "utf-8":
        # The target's tools cannot count the lines of UTF-16.
        if place.size > MAX_FILE_BYTES:
            raise InvalidRequest(f"{place.shown} is UTF-16 or UTF-32 and over 10 MB. Convert it with iconv first.")
        data, whole = await fetch(machine, place, MAX_FILE_BYTES), True
    # Of a large file, the start only tells its form.
    sample = data if whole else data[: data.rfind(b"\n") + 1 or None]
    text = await asyncio.to_thread(FileText, sample, find if whole else lambda _: ())
    if text.is_binary or (not whole and b"\0" in data[:SNIFF_BYTES]):
        return (
            f"[{place.shown} is a binary file of {place.size:,} bytes, or UTF-16 without a byte-order mark. "
            "Look into it with a command such as file, od or iconv.]"
        )
    if whole:
        lines = await asyncio.to_thread(_lines, text, with_stand_ins("\r") if text.ends_lines_with_cr else "\n")
        if not lines:
            return "[The file is empty.]"
        found, extent = _Lines(lines[offset - 1 :], reach_the_end=True), f"{len(lines):,} lines"
    else:
        found = await _window(machine, place, data, offset, find)
        extent = f"{place.size:,} bytes" if place.size else "a large file"
    if not found.lines:
        return f"[Line {offset} is past the end of the file ({extent}). Use a smaller offset.]"
    page = _page(found, offset, limit, numbered=True, extent=f" of {extent}")
    return f"{page}\n[The file has {text.form}.]" if text.form else page


async def list_folder(machine: Machine, place: Location, offset: int, limit: int | None, find: FindSecrets) -> str:
    listing = await _page_by("list", machine, place, offset, _WINDOW_BYTES)
    if not (lines := _lines(FileText(listing, find))):
        return "[The folder is empty.]" if offset == 1 else f"[The folder has fewer than {offset} entries.]"
    found = _Lines(lines, reach_the_end=len(listing) < _WINDOW_BYTES)
    return _page(found, offset, limit, numbered=False, extent=" of the listing")


async def _picture(machine: Machine, place: Location, kind: str, data: bytes | None) -> str | Picture:
    what, smaller = (
        f"{place.shown} is a {kind.upper()} picture of",
        "Make a smaller copy with a command, and read that.",
    )
    if place.size > pictures.MAX_PICTURE_BYTES:
        return f"[{what} {place.size:,} bytes, over the limit of {pictures.MAX_PICTURE_BYTES >> 20} MB. {smaller}]"
    data = data or await fetch(machine, place, pictures.MAX_PICTURE_BYTES)
    if not (header := pictures.read_header(data)):
        return (
            f"[{place.shown} is a binary file of {place.size:,} bytes: a damaged or unfinished {kind.upper()} picture.]"
        )
    what += f" {header.width} x {header.height} pixels"
    if max(header.width, header.height) > pictures.MAX_SIDE_PIXELS:
        return f"[{what}, over the limit of {pictures.MAX_SIDE_PIXELS:,} a side. {smaller}]"
    caption = f"[{what} and {len(data):,} bytes.]"
    return Picture(caption=caption, mime_type=f"image/{kind}", base64=base64.b64encode(data).decode())


async def _page_by(name: str, machine: Machine, place: Location, *sizes: int) -> bytes:
    if place.page is not None:
        return place.page
    done = await machine.script(script(__file__, name), place.path, *map(str, sizes), timeout=40)
    if done.exit_code:
        raise unreadable(place, done.stderr)
    return done.stdout


async def _window(machine: Machine, place: Location, start: bytes, offset: int, find: FindSecrets) -> _Lines:
    if offset == 1:
        margin, data = 0, start[:_WINDOW_BYTES]
    else:
        window = await _page_by("window", machine, place, offset - 1, _MARGIN_BYTES, _WINDOW_BYTES)
        head, _, data = window.partition(b"\n")
        margin = int(head)
    if len(data) == margin:
        return _Lines([], reach_the_end=True)
    lines = (await asyncio.to_thread(lambda: _lines(FileText(data, find))))[data.count(b"\n", 0, margin) :]
    if len(data) < margin + _WINDOW_BYTES:
        return _Lines(lines, reach_the_end=True)
    complete = data.count(b"\n", margin, len(data) - _MARGIN_BYTES)
    return _Lines(lines[: complete or 1], reach_the_end=False, last_is_cut=len(lines) == 1)


def _lines(text: FileText, end: str = "\n") -> list[str]:
    view = text.view.string
    return view.removesuffix(end).split(end) if view else []


def _page(found: _Lines, offset: int, limit: int | None, *, numbered: bool, extent: str) -> str:
    room = LIMITED_PAGE_CHARS if limit else PAGE_CHARS
    width = room if limit == 1 else LINE_CHARS
    shown: list[str] = []
    for number, line in enumerate(found.lines[:limit], offset):
        if len(line) > width:
            rest = f"{'over ' if found.last_is_cut else ''}{len(line) - width:,} more characters"
            way = "use a command such as cut -c" if limit == 1 else f"offset={number} with limit=1 shows more"
            line = f"{line[:width]} [{rest}: {way}]"
        line = f"{number}\t{line}" if numbered else line
        room -= len(line) + 1
        if room < 0 and shown:
            break
        shown.append(line)
    if len(shown) < len(found.lines) or not found.reach_the_end:
        following = offset + len(shown)
        shown.append(f"[Lines {offset}-{following - 1}{extent}. Go on with offset={following}.]")
    return "\n".join(shown)
