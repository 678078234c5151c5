"""A pyte screen that also knows what has scrolled off, which rows are one line, and when each cell was drawn."""

import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import pyte
from pyte import modes
from pyte.screens import Char, Margins

from shellkeep.targets.base import TerminalSize

_ALTERNATE_SCREEN = frozenset((47, 1047, 1049))
_COLUMN_SWITCH = 3
_APPLICATION_KEYS = 1 << 5  # pyte shifts private modes
_MARKS_PER_CELL = 8
_SAVED_CURSORS = 8


class Row(NamedTuple):
    text: str
    fresh: bytes
    """For each character, 1 if it was drawn since the last input."""
    wraps: bool
    """It is filled to its last column, so the next row may be its continuation."""
    runs_on: bool
    """The next row is its continuation."""

    @property
    def ending(self) -> str:
        return "" if self.wraps else "\n"


class Canvas(pyte.Screen):
    def __init__(self, size: TerminalSize, on_scroll: Callable[[Row], None], reply: Callable[[str], None]) -> None:
        super().__init__(size.columns, size.rows)
        self._on_scroll = on_scroll
        self._reply = reply
        self._main: tuple[dict[int, Any], int, int] | None = None
        # Colours are not shown, so a cell's colour field counts the inputs that came before it.
        self._ink = Char(" ", fg="0")

    @property
    def application_keys(self) -> bool:
        return _APPLICATION_KEYS in self.mode

    def age(self) -> None:
        self._ink = Char(" ", fg=str(int(self._ink.fg) + 1))

    def row(self, y: int, width: int | None = None) -> Row:
        """Row `y` without its trailing blanks, or its first `width` columns."""
        line = self.buffer[y]
        last = line[self.columns - 1]
        cells = [line[x] for x in range(min(max(line, default=-1) + 1, self.columns) if width is None else width)]
        text = "".join(cell.data for cell in cells)
        text = text.rstrip(" ") if width is None else text
        fresh = bytes(cell.fg == self._ink.fg and each != " " for cell in cells for each in cell.data)
        return Row(text, fresh[: len(text)], last.data != " " or last.bold, last.bold)

    def whole_row(self, y: int) -> Row:
        """With the blanks at which it wrapped."""
        return self.row(y, self.columns if self.buffer[y][self.columns - 1].bold else None)

    def draw(self, data: str) -> None:
        cursor, ink = self.cursor, self._ink.fg
        if data.isascii() and data.isprintable() and self.mode & {modes.IRM, modes.DECAWM} == {modes.DECAWM}:
            while data:
                self._wrap_if_full()
                fitting, data = data[: self.columns - cursor.x], data[self.columns - cursor.x :]
                cells = {each: Char(each, ink) for each in set(fitting)}
                self.buffer[cursor.y].update(enumerate(map(cells.__getitem__, fitting), cursor.x))
                cursor.x += len(fitting)
            return
        cursor.attrs = self._ink
        # One at a time, because pyte drops all that follows a character without width.
        for each in data:
            if not unicodedata.combining(each):
                self._wrap_if_full()
            elif not cursor.x or len(self.buffer[cursor.y][cursor.x - 1].data) > _MARKS_PER_CELL:
                continue
            super().draw(each)

    def _wrap_if_full(self) -> None:
        if self.cursor.x >= self.columns and modes.DECAWM in self.mode:
            line, last = self.buffer[self.cursor.y], self.columns - 1
            line[last] = line[last]._replace(bold=True)  # marks the row as wrapped, even if it ends in a blank
            self.carriage_return()
            self.index()

    def index(self) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        if self.cursor.y == bottom:
            self._on_scroll(self.whole_row(top))
        super().index()

    def scroll_away(self) -> None:
        """Make way for text that will fill the screen. It goes on from the cursor's row."""
        top, bottom = self.margins or Margins(0, self.lines - 1)
        for y in range(top, self.cursor.y):
            self._on_scroll(self.whole_row(y))
        if (begun := self.row(self.cursor.y, self.cursor.x or None)).text:
            self._on_scroll(begun._replace(wraps=True, runs_on=True))
        for y in range(top, bottom + 1):
            self.buffer.pop(y, None)
        self.cursor.x, self.cursor.y = 0, top

    def scroll(self, count: int) -> None:
        """Move the text up by `count` rows, or down if that is negative."""
        top, bottom = self.margins or Margins(0, self.lines - 1)
        y, self.cursor.y = self.cursor.y, bottom if count > 0 else top
        for _ in range(min(abs(count), self.lines)):
            self.index() if count > 0 else self.reverse_index()
        self.cursor.y = y

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(self.lines):
            self.buffer[y]  # pyte leaves a deleted row in place if the one below it was never touched
        super().delete_lines(count)

    def set_mode(self, *numbers: int, **kwargs: Any) -> None:
        if _ALTERNATE_SCREEN.intersection(numbers) and self._main is None:
            self._main = (dict(self.buffer), self.cursor.x, self.cursor.y)
            self.buffer.clear()
        super().set_mode(*(number for number in numbers if number != _COLUMN_SWITCH), **kwargs)

    def reset_mode(self, *numbers: int, **kwargs: Any) -> None:
        if _ALTERNATE_SCREEN.intersection(numbers) and self._main is not None:
            (rows, self.cursor.x, self.cursor.y), self._main = self._main, None
            self.buffer.clear()
            self.buffer.update(rows)
        super().reset_mode(*(number for number in numbers if number != _COLUMN_SWITCH), **kwargs)

    def save_cursor(self) -> None:
        super().save_cursor()
        del self.savepoints[:-_SAVED_CURSORS]

    def write_process_input(self, data: str) -> None:
        self._reply(data)
