"""What has left a terminal's screen, kept as a command's output is: redacted, and searched with output_read."""

from itertools import accumulate
from typing import TYPE_CHECKING

from shellkeep.output.capture import Capture
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore

if TYPE_CHECKING:
    from shellkeep.shell.terminal.canvas import Row

_MOST_FULL_ROWS = 100


class Scrollback:
    def __init__(self, store: OutputStore, redactor: Redactor) -> None:
        self._capture = Capture(store, redactor)
        self._redactor = redactor
        self._has_text = False
        self._full_rows: list[bytes] = []

    def add_row(self, row: "Row") -> None:
        if row.wraps and not row.runs_on and len(self._full_rows) < _MOST_FULL_ROWS:
            self._full_rows.append(row.text.encode())
        else:
            self.add(row.text + ("" if row.runs_on else "\n"))

    def add(self, text: str) -> None:
        data, self._has_text = text.replace("\r\n", "\n").encode(), True
        # An editor wraps by moving the cursor. Such rows are joined only where a secret would else be cut in two.
        rows, self._full_rows = self._full_rows, []
        spans = self._redactor.spans(b"".join(rows) + data[:4096]) if rows else ()
        for row, edge in zip(rows, accumulate(map(len, rows)), strict=True):
            self._capture.feed("stdout", row if any(start < edge < end for start, end, _ in spans) else row + b"\n")
        self._capture.feed("stdout", data)

    def publish(self) -> str | None:
        """Its output_id, if it holds anything."""
        return self._capture.publish() if self._has_text else None

    def end(self, last_screen: "list[Row]") -> None:
        for row in last_screen if self._has_text else ():
            self.add_row(row)
        if self._full_rows:
            self.add("")
        self._capture.finish()
