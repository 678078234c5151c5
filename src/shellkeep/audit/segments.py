"""The log on disk: numbered files that every server appends to.

No writer waits for another, since a suspended server would stall the rest. Each write is one O_APPEND call of whole
lines, which a local file system never interleaves. A full file is never renamed: writers move on to the next number.
"""

import errno
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_SEGMENTS_KEPT = 8
_NAME = re.compile(r"audit-([0-9]{6,18})\.jsonl")


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"audit-{number:06d}.jsonl"


def segment_sizes(folder: Path) -> dict[int, int]:
    """The size of each file by its number, newest first.

    They are measured in that order too, so whoever reads up to these sizes gets each server's lines in sequence.
    """
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return {}
    sizes = {}
    for number in sorted((int(match[1]) for match in map(_NAME.fullmatch, names) if match), reverse=True):
        with suppress(FileNotFoundError):
            sizes[number] = segment_path(folder, number).stat().st_size
    return sizes


def make_private(folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)


class CutShort(OSError):
    """The disk took only the first `whole_lines` of a write."""

    def __init__(self, whole_lines: int) -> None:
        super().__init__(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.whole_lines = whole_lines


class Appender:
    """Writes to the newest file, and deletes the oldest to stay near `max_bytes`."""

    def __init__(self, folder: Path, max_bytes: int, on_open: Callable[[], None]) -> None:
        self._on_open = on_open
        self._folder = folder
        self._segment_bytes = max(1, max_bytes // _SEGMENTS_KEPT)
        self._older_bytes = max_bytes - self._segment_bytes // 2
        self._fd: int | None = None
        self._end = 0  # where our last whole line ended

    def append(self, lines: bytes, durable: bool = False) -> None:
        """Write whole lines or raise OSError."""
        fd = self._fd
        if fd is None or (status := os.fstat(fd)).st_size >= self._segment_bytes or not status.st_nlink:
            fd = self._open_newest()
            status = os.fstat(fd)
        size = status.st_size
        if size and size != self._end and self._is_torn(fd, size):
            lines = b"\n" + lines
        if (written := os.write(fd, lines)) < len(lines):
            raise CutShort(lines.count(b"}\n", 0, written))
        self._end = size + len(lines)
        if durable:
            os.fsync(fd)

    def close(self) -> None:
        if self._fd is not None:
            fd, self._fd, self._end = self._fd, None, 0
            with suppress(OSError):
                os.close(fd)

    @staticmethod
    def _is_torn(fd: int, size: int) -> bool:
        if os.pread(fd, 1, size - 1) == b"\n":
            return False
        # Another server may be halfway through a write. A chmod queues behind that, and then the file has grown.
        with suppress(OSError):
            os.fchmod(fd, 0o600)
        return os.fstat(fd).st_size == size

    def _open_newest(self) -> int:
        self.close()
        make_private(self._folder)
        self._on_open()
        sizes = segment_sizes(self._folder)
        number = max(sizes, default=1)
        if sizes.get(number, 0) >= self._segment_bytes:
            number += 1
        self._fd = os.open(segment_path(self._folder, number), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        total = 0
        for older, size in sizes.items():
            total += size if older < number else 0
            if total > self._older_bytes and older < number - 1:
                with suppress(OSError):
                    segment_path(self._folder, older).unlink()
        return self._fd
