"""Reads a source's tar archive and writes a new one that is safe to unpack. Pure.

No header passes through, so the destination's tar cannot read one differently from us. Each entry lies in a folder
that came before it, no name comes twice, and links come last, so nothing is written through one.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple

from shellkeep.content.text import printable
from shellkeep.errors import ShellkeepError
from shellkeep.quoting import to_name

MAX_ENTRIES = 500_000
_BLOCK = 512
_LONGEST_NAME = 4096
_LARGEST_EXTENSION = 1 << 20
_MOST_NAME_BYTES = 128 << 20
_FILE, _HARD_LINK, _LINK, _FOLDER = b"0", b"1", b"2", b"5"
_SPECIAL = (b"3", b"4", b"6")
_SET_ID = 0o6000

Omit = Callable[[str, bool], str | None]
"""Given a relative path and whether it is a folder: why it is left out, if it is."""


class BadArchive(ShellkeepError):
    def __init__(self, fault: str, name: bytes = b"") -> None:
        named = f" ({printable(to_name(name[:200]))})" if name else ""
        super().__init__(f"The source sent {fault}{named}, so nothing was copied. Check its tar, and who controls it.")


class _Member(NamedTuple):
    name: bytes
    kind: bytes
    mode: int
    size: int = 0
    link: bytes = b""


class Repacker:
    def __init__(self, omit: Omit) -> None:
        self.files = 0
        self.size = 0
        self.left_out: dict[str, str] = {}
        self.lost_set_id: list[str] = []
        self._omit = omit
        self._kinds: dict[bytes, bytes | None] = {b"": _FOLDER}  # None: left out
        self._name_bytes = 0
        self._links: dict[bytes, _Member] = {}
        self._closed_folders: list[_Member] = []
        self._input = memoryview(b"")
        self._output: list[bytes | memoryview] = []
        self._ended = False
        self._steps = self._run()

    def feed(self, data: bytes) -> bytes:
        self._input = memoryview(data)
        try:
            next(self._steps)
        except ValueError:
            raise BadArchive("a damaged archive") from None
        output, self._output = self._output, []
        return b"".join(output)

    def finish(self) -> bytes:
        if not self._ended:
            raise BadArchive("an archive with no end")
        # Deepest first, since on a file system that ignores case one link could otherwise lie inside another.
        last = [
            sorted(each, key=lambda member: -len(member.name)) for each in (self._links.values(), self._closed_folders)
        ]
        return b"".join(_header(member) for members in last for member in members) + bytes(2 * _BLOCK)

    def _run(self) -> Generator[None, None, None]:
        while member := (yield from self._next_member()):
            taken = self._admit(member)
            left = member.size + -member.size % _BLOCK
            while left:
                piece = yield from self._some(left)
                left -= len(piece)
                if taken:
                    self._output.append(piece)
        self._ended, padding = True, 0
        while (padding := padding + len((yield from self._some(_LARGEST_EXTENSION)))) <= _LARGEST_EXTENSION:
            pass
        raise BadArchive("data after the archive's end")

    def _some(self, most: int) -> Generator[None, None, memoryview]:
        while not self._input:
            yield
        piece, self._input = self._input[:most], self._input[most:]
        return piece

    def _exactly(self, size: int) -> Generator[None, None, bytes]:
        data = b""
        while len(data) < size:
            data += yield from self._some(size - len(data))
        return data

    def _next_member(self) -> Generator[None, None, _Member | None]:
        given: dict[bytes, bytes] = {}
        for _ in range(8):
            block = yield from self._exactly(_BLOCK)
            if not block.strip(b"\0"):
                return None
            kind, size = block[156:157].replace(b"\0", _FILE), _number(block[124:136])
            if kind not in b"LKxg":
                prefix = _text(block[345:500]) if block[257:263] == b"ustar\0" else b""
                name = given.get(b"path") or (prefix and prefix + b"/") + _text(block[:100])
                if any(key.startswith(b"GNU.sparse") for key in given):
                    raise BadArchive("a sparse file in a form that is not supported", name)
                size = int(given.get(b"size", size)) if kind == _FILE else 0
                return _Member(
                    name, kind, _number(block[100:108]), size, given.get(b"linkpath") or _text(block[157:257])
                )
            if size > _LARGEST_EXTENSION:
                break
            data = (yield from self._exactly(size + -size % _BLOCK))[:size]
            if kind != b"g":
                given |= _records(data) if kind == b"x" else {b"path" if kind == b"L" else b"linkpath": _text(data)}
        raise BadArchive("an overlong header")

    def _admit(self, member: _Member) -> bool:
        """Whether it is written now."""
        name, kind = _inside(member.name), member.kind
        if not name and kind == _FOLDER:
            return False
        self._name_bytes += len(name) + len(member.link)
        if len(self._kinds) > MAX_ENTRIES or self._name_bytes > _MOST_NAME_BYTES:
            raise too_many_entries()
        above = self._kinds.get(name.rpartition(b"/")[0], b"")
        if name in self._kinds or above not in (_FOLDER, None) or member.size < 0:
            raise BadArchive("a name twice, or one that lies in no folder of the archive", name)
        self._kinds[name] = None
        if above is None:
            return False
        member = member._replace(name=name, mode=member.mode & 0o7777)
        if kind == _HARD_LINK:
            member = self._linked(member)
        if reason := self._omit(to_name(name), kind == _FOLDER) or self._unfit(member):
            self.left_out[to_name(name)] = reason
            return False
        self._kinds[name] = member.kind
        return self._write(member)

    def _linked(self, member: _Member) -> _Member:
        first = _inside(member.link)
        if first in self._links:
            return self._links[first]._replace(name=member.name)
        if self._kinds.get(first, b"") not in (_FILE, _HARD_LINK, None):
            raise BadArchive("a hard link to no file of the archive", member.name)
        return member._replace(link=first)

    def _unfit(self, member: _Member) -> str | None:
        if member.kind in _SPECIAL:
            return "a FIFO or device"
        if member.kind not in (_FILE, _HARD_LINK, _LINK, _FOLDER) or len(member.link) > _LONGEST_NAME:
            raise BadArchive("an entry of an unknown kind", member.name)
        if member.kind == _HARD_LINK and self._kinds[member.link] is None:
            return "another name of a file that is left out"
        return None

    def _write(self, member: _Member) -> bool:
        if member.kind == _FOLDER:
            if member.mode & 0o700 != 0o700:  # it must be filled first
                self._closed_folders.append(member)
                member = member._replace(mode=0o700)
        else:
            self.files += 1
            self.size += member.size
            if member.kind == _LINK:
                self._links[member.name] = member
                return False
            if member.mode & _SET_ID:
                self.lost_set_id.append(to_name(member.name))
                member = member._replace(mode=member.mode & ~_SET_ID)
        self._output.append(_header(member))
        return True


def too_many_entries() -> ShellkeepError:
    return ShellkeepError(f"The folder has too many files for one copy (the limit is {MAX_ENTRIES:,}). Copy its parts.")


def _inside(name: bytes) -> bytes:
    plain = b"" if name == b"." else name.removeprefix(b"./").removesuffix(b"/")
    odd = name.startswith(b"/") or (plain and not {b"", b".", b".."}.isdisjoint(plain.split(b"/")))
    if odd or b"\0" in plain or len(plain) > _LONGEST_NAME:
        raise BadArchive("a path that leads out of the folder", name)
    return plain


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes) -> int:
    number = int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.strip(b"\0 ") or b"0", 8)
    if number < 0:
        raise ValueError
    return number


def _records(data: bytes) -> dict[bytes, bytes]:
    """Those of a pax header, each `LENGTH KEY=VALUE` and a newline."""
    found, at = {}, 0
    while at < len(data):
        start = data.index(b" ", at) + 1
        if (end := at + int(data[at:start])) <= start:
            raise ValueError
        key, _, found[key] = data[start : end - 1].partition(b"=")
        at = end
    return found


def _header(member: _Member) -> bytes:
    """In GNU's format, which BusyBox and BSD read too."""
    name, kind, mode, size, link = member
    name, link = b"./" + name, b"./" + link if kind == _HARD_LINK else link
    extensions = b""
    for letter, text in ((b"L", name), (b"K", link)):
        if len(text) >= 100:
            length = len(text) + 1
            extensions += _block(b"././@LongLink", letter, 0, length, b"") + text + bytes(1 + -length % _BLOCK)
    return extensions + _block(name[:100], kind, mode, size, link[:100])


def _block(name: bytes, kind: bytes, mode: int, size: int, link: bytes) -> bytes:
    length = b"%011o\0" % size if size < 8**11 else b"\x80" + size.to_bytes(11)
    facts = b"%07o\x000000000\x000000000\0%b00000000000\0" % (mode, length)
    checksum = sum(b"%b%b        %b%bustar  " % (name, facts, kind, link))
    block = b"%b%b%06o\0 %b%bustar  " % (name.ljust(100, b"\0"), facts, checksum, kind, link.ljust(100, b"\0"))
    return block.ljust(_BLOCK, b"\0")
