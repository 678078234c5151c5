"""Keeps redacted output for output_read.

All outputs share one file of fixed-size slots. The file has no name, so no other user or server can open it,
and the system reclaims it however this process ends.
"""

import os
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.output.paging import Page, read_page
from shellkeep.output.record import StoredOutput, StreamLog
from shellkeep.output.redact import Redactor
from shellkeep.output.text import STREAMS, Stream

MAX_OUTPUTS = 2000
_RESERVE = 32


class OutputStore:
    """When full, it drops the outputs used longest ago. One output gets three quarters, then loses its middle."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._page_size = max(1024, min(64 * 1024, max_bytes // 256))
        self._capacity = max_bytes // self._page_size
        self._file: IO[bytes] | None = None
        self._used = 0  # slots that the file has grown to
        self._free: list[int] = []
        self._records: dict[str, StoredOutput] = {}
        self._closed = False

    def new_record(self, redactor: Redactor) -> StoredOutput:
        """A record that costs nothing until it outgrows a page or is given an id."""
        record = StoredOutput(redactor, redactor.version, {})
        for name in STREAMS:
            record.logs[name] = StreamLog(self._page_size, partial(self._save, record), self._load)
        return record

    def publish(self, record: StoredOutput) -> str:
        """Make a record readable, and give its id."""
        if record.output_id is None:
            record.output_id = "out_" + os.urandom(6).hex()
        if record.output_id not in self._records:
            self._records[record.output_id] = record
            if len(self._records) > MAX_OUTPUTS:
                self._evict(self._oldest_finished() or next(iter(self._records.values())))
        return record.output_id

    async def read(
        self,
        output_id: str,
        *,
        stream: Stream | None = None,
        grep: str | None = None,
        context: int = 0,
        offset: int = 1,
        limit: int | None = None,
    ) -> Page:
        """Numbered lines from line `offset` on. With no stream: stdout, then stderr, each with its own numbers."""
        if not (record := self._records.pop(output_id, None)):
            raise InvalidRequest(
                f"Unknown output_id {output_id[:40]!r}: it is mistyped, from an earlier run of the server, or was "
                "dropped to make room for newer output. Use the id of a recent reply, or run the command again."
            )
        self._records[output_id] = record
        return await read_page(record, stream, grep, context, offset, limit)

    def close(self) -> None:
        self._closed = True
        for record in list(self._records.values()):
            self._evict(record)
        if self._file:
            self._file.close()

    def _save(self, record: StoredOutput, page: bytearray) -> int | None:
        if self._closed:
            return None
        self.publish(record)
        if (slot := self._find_slot(record)) is None:
            return None
        try:
            descriptor, written = self._descriptor(), 0
            if record.pages >= _RESERVE and slot == self._used - 1 and slot % _RESERVE == 0:
                self._reserve(slot)
            while written < len(page):  # after a short write, the next one gives the reason
                written += os.pwrite(descriptor, memoryview(page)[written:], slot * self._page_size + written)
        except OSError as error:
            record.failure = error.strerror or type(error).__name__
            self._free.append(slot)
            return None
        return slot

    def _reserve(self, slot: int) -> None:
        """Allocate the disk ahead of a flood, which halves the cost of writing it."""
        if sys.platform == "linux":
            with suppress(OSError):  # if the disk is full, the write says so
                slots = min(_RESERVE, self._capacity - slot)
                os.posix_fallocate(self._descriptor(), slot * self._page_size, slots * self._page_size)

    def _load(self, slot: int, size: int) -> bytes:
        try:
            return os.pread(self._descriptor(), size, slot * self._page_size)
        except OSError as error:
            raise ShellkeepError(f"The output store cannot be read: {error.strerror}. Check its disk.") from None

    def _find_slot(self, record: StoredOutput) -> int | None:
        donor = record
        if record.pages < self._capacity * 3 // 4:
            while not self._free and self._used == self._capacity and (oldest := self._oldest_finished()):
                self._evict(oldest)
            if self._free:
                return self._free.pop()
            if self._used < self._capacity:
                self._used += 1
                return self._used - 1
            donor = max(self._records.values(), key=lambda other: other.pages)
        log = max(donor.logs.values(), key=lambda log: log.pages)
        return log.give_up_page() if log.pages else None

    def _oldest_finished(self) -> StoredOutput | None:
        return next((record for record in self._records.values() if record.finished), None)

    def _evict(self, record: StoredOutput) -> None:
        del self._records[record.output_id or ""]
        for log in record.logs.values():
            self._free += log.release()

    def _descriptor(self) -> int:
        if self._file is None:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        return self._file.fileno()
