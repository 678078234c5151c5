"""One command's output as the store holds it: pages on disk, and the last partial page in memory."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

from shellkeep.output.redact import Redactor
from shellkeep.output.text import REPLACED, STREAMS, Stream, count_characters, count_newlines


@dataclass(slots=True)
class Extent:
    """A run of a stream's bytes: one page in a slot of the store's file, or a gap where `slot` is None."""

    position: int
    size: int
    line: int  # the number of the line that its first byte is in
    last_line: int
    character: int  # how many come before it
    slot: int | None


class StreamLog:
    def __init__(
        self, page_size: int, save: Callable[[bytearray], int | None], load: Callable[[int, int], bytes]
    ) -> None:
        self.size = 0
        self.newlines = 0
        self.characters = 0
        self.extents: list[Extent] = []
        self.pages = 0
        self._page_size = page_size
        self._save = save
        self._load = load
        self._buffer = bytearray()
        self._buffer_line, self._buffer_character = 1, 0
        self._open_line = False

    @property
    def lines(self) -> int:
        return self.newlines + self._open_line

    def append(self, text: bytes) -> None:
        position = 0
        while position < len(text):
            piece = text[position : position + self._page_size - len(self._buffer)]
            position += len(piece)
            self._buffer += piece
            self.size += len(piece)
            self.newlines += count_newlines(piece)
            self.characters += count_characters(piece)
            self._open_line = not piece.endswith(b"\n")
            if len(self._buffer) == self._page_size:
                self.write_out()

    def write_out(self) -> None:
        if not self._buffer:
            return
        slot = self._save(self._buffer)
        self.extents.append(self._buffered(slot))
        self._buffer = bytearray()
        self._buffer_line, self._buffer_character = self.newlines + 1, self.characters
        if slot is None:
            self._join_gaps(len(self.extents) - 1)
        else:
            self.pages += 1

    def give_up_page(self) -> int:
        """Free the slot of a page from the middle, so that the start and the end stay."""
        count = len(self.extents)
        order = chain(range(count // 2, count), range(count // 2))
        index = next(i for i in order if self.extents[i].slot is not None)
        slot, self.extents[index].slot = self.extents[index].slot, None
        assert slot is not None
        self.pages -= 1
        self._join_gaps(index)
        return slot

    def release(self) -> list[int]:
        """Give up every page."""
        slots = [extent.slot for extent in self.extents if extent.slot is not None]
        if self.extents:
            last = self.extents[-1]
            self.extents = [Extent(0, last.position + last.size, 1, last.last_line, 0, None)]
        self.pages = 0
        return slots

    def extent_at(self, position: int) -> tuple[Extent, bytes | None]:
        """The extent that holds a position, and its bytes unless it is a gap."""
        if position >= self.size - len(self._buffer):
            return self._buffered(None), bytes(self._buffer)
        extent = self.extents[bisect_right(self.extents, position, key=lambda extent: extent.position) - 1]
        return extent, None if extent.slot is None else self._load(extent.slot, extent.size)

    def starts_in_gap(self, extent: Extent) -> bool:
        """Whether the start of the extent's first line was dropped."""
        if not extent.position:
            return False
        previous, page = self.extent_at(extent.position - 1)
        return page is None and previous.last_line == extent.line

    def position_before(self, line: int) -> int:
        """The start of the extent in which a line starts."""
        index = bisect_right(self.extents, line - 1, key=lambda extent: extent.last_line)
        return self.extents[index].position if index < len(self.extents) else self.size - len(self._buffer)

    def read(self, position: int, size: int) -> bytes:
        """Up to `size` bytes from a position, as far as the first gap."""
        data = bytearray()
        while len(data) < size and position + len(data) < self.size:
            extent, page = self.extent_at(position + len(data))
            if not page:
                break
            data += page[position + len(data) - extent.position :]
        return bytes(data[:size])

    def _buffered(self, slot: int | None) -> Extent:
        size = len(self._buffer)
        return Extent(self.size - size, size, self._buffer_line, self.lines, self._buffer_character, slot)

    def _join_gaps(self, index: int) -> None:
        for left in (index, index - 1):
            if 0 <= left < len(self.extents) - 1 and self.extents[left].slot is self.extents[left + 1].slot is None:
                right = self.extents.pop(left + 1)
                self.extents[left].size += right.size
                self.extents[left].last_line = right.last_line


@dataclass(eq=False)
class StoredOutput:
    redactor: Redactor
    version: int  # the redactor's, when the first text was masked
    logs: dict[Stream, StreamLog]
    output_id: str | None = None
    finished: bool = False
    replaced: bool = False  # whether any bytes were not UTF-8
    failure: str | None = None  # why a page could not be written

    @property
    def pages(self) -> int:
        return sum(log.pages for log in self.logs.values())

    @property
    def is_stale(self) -> bool:
        """Whether a secret was learnt after some of the text was masked."""
        return self.redactor.version != self.version

    def remask(self, data: bytes) -> bytes:
        return self.redactor.mask_again(data) if self.is_stale else data

    def note(self, *, with_gaps: bool = True) -> str | None:
        """How the stored text differs from what the command wrote, if at all."""
        notes = [REPLACED] if self.replaced else []
        dropped = [(name, extent) for name in STREAMS for extent in self.logs[name].extents if extent.slot is None]
        if with_gaps and (gaps := [f"{name} lines {extent.line}-{extent.last_line}" for name, extent in dropped]):
            listed = ", ".join(gaps[:4]) + (" and more" if len(gaps) > 4 else "")
            why = (
                f"could not be written ({self.failure})" if self.failure else "reached its size limit (output_store_mb)"
            )
            notes.append(f"Not kept for output_read: {listed} were dropped, because the output store {why}.")
        return " ".join(notes) or None
