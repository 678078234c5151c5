"""Turns a terminal's output into redacted text, with bounded memory and work however much of it comes."""

import codecs
import contextlib
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from shellkeep.output.patterns import Pattern
from shellkeep.output.redact import Redactor, apply_masks
from shellkeep.output.secrets.scanner import Span, settle
from shellkeep.shell.terminal.scrollback import Scrollback
from shellkeep.targets.base import TerminalSize

if TYPE_CHECKING:
    from shellkeep.shell.terminal.canvas import Row

_ROWS_ABOVE = 100  # kept to recognise a secret that began above the screen
_PLAIN_LINES, _PLAIN_CHARS = 150, 18_000  # either fills the screen and the rows above it
_GONE_CHARS = 1 << 20
_GONE_OVERLAP = 4096
_LONGEST_CODE = 8192
_SLICE = 512
_REPLY_CHARS = 256

# Colours, titles and queries that change no text. pyte would print some of them, and collect others without limit.
_IGNORED = re.compile(
    r"\x1b(?:\[[0-9;:]*+m|\[[<=>][0-?]*+[ -/]*+[@-~]|\[[0-?]*+[ -/]++[@-~]|\](?:R|P[0-9a-fA-F]{7})"
    r"|[\]PX^_][^\x07\x1b]*+(?:\x07|\x1b\\)|[()%*+][0-~])"
)
_C1 = re.compile(r"[\x80-\x9f]")
_OPEN_CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+|[\]PX^_][^\x07\x1b]*+\x1b?|[ -/]*+)\Z")
_PIECE = re.compile(rf"\x1b(?:\[\??[0-9;]{{0,64}}[@-~]|[0-OQ-WYZ\\`-~]|(\[[0-?]*+[@-~]|))|[^\x1b]{{1,{_SLICE}}}")
_NOT_PLAIN = re.compile(r"\x1b(?!\[K)")


class Display:
    def __init__(self, size: TerminalSize, redactor: Redactor, scrollback: Scrollback | None = None) -> None:
        import pyte

        from shellkeep.shell.terminal.canvas import Canvas

        self.replies = ""
        """Answers to the program's queries, for the owner to send."""
        self._redactor = redactor
        self._scrollback = scrollback
        self._canvas = Canvas(size, self._scrolled, self._reply)
        self._stream = pyte.Stream(self._canvas)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._open_code = ""
        self._plain = ""  # text that is drawn only when someone looks, since more of it may scroll it away first
        self._above: deque[Row] = deque(maxlen=_ROWS_ABOVE)
        self._gone: deque[str] = deque()  # left the screen since the last input
        self._gone_chars = 0
        self._echoes: Sequence[str] = ()

    @property
    def application_keys(self) -> bool:
        return self._canvas.application_keys

    def feed(self, data: bytes) -> Iterator[None]:
        """Take output. It yields after each small piece of work, so that the caller can let others run."""
        text = self._open_code + self._decoder.decode(data)
        code = _OPEN_CODE.search(text, max(0, len(text) - _LONGEST_CODE))
        text, self._open_code = (text[: code.start()], code[0]) if code else (text, "")
        text = _IGNORED.sub("", text if text.isascii() else _C1.sub("", text))
        if _NOT_PLAIN.search(text) or not self._put_off(text):
            text, self._plain = self._plain + text, ""
            yield from self._draw(text)

    def begin_input(self, echoes: Sequence[str]) -> None:
        """All that is shown so far becomes stale, and so will the echo of these typed lines."""
        self._catch_up()
        self._canvas.age()
        self._gone.clear()
        self._gone_chars = 0
        self._echoes = echoes

    def cursor_line(self) -> str:
        """The cursor's line up to the cursor, over as many rows as it takes. Not redacted."""
        self._catch_up()
        canvas = self._canvas
        text = canvas.row(canvas.cursor.y, min(canvas.cursor.x, canvas.columns)).text
        for row in reversed([*self._above, *map(canvas.row, range(canvas.cursor.y))]):
            if not row.wraps:
                break
            text = row.text + text
        return text

    def text(self) -> str:
        self._catch_up()
        rows = [*self._above, *map(self._canvas.row, range(self._canvas.lines))]
        encoded = [row.text.encode() for row in rows]
        apart = b"\n".join(encoded)
        spans = self._redactor.spans(apart)
        # A full row may or may not go on in the next, so secrets are sought both ways.
        joined = "".join(row.text + row.ending for row in rows).encode()
        spans += _split_spans(self._redactor.spans(joined), encoded, [row.wraps for row in rows])
        top = sum(len(text) + 1 for text in encoded[: len(self._above)])
        return apply_masks(apart, settle(apart, spans), top).decode(errors="replace").rstrip()

    def end(self) -> None:
        """The last screen joins the scrollback, which then holds all."""
        if self._scrollback:
            self._catch_up()
            rows = [*map(self._canvas.whole_row, range(self._canvas.lines))]
            while rows and not rows[-1].text:
                rows.pop()
            self._scrollback.end(rows)
            self._scrollback = None

    def matches(self, pattern: Pattern, *, with_echo: bool = False) -> bool:
        """Whether `pattern` matches something that was drawn since the last input. It cannot see secrets."""
        self._catch_up()
        canvas = self._canvas
        gone = "".join(self._gone)
        rows = [*map(canvas.row, range(canvas.lines))]
        # What has scrolled away is the context in which a secret at the top of the screen is recognised.
        context = "" if len(gone) > _PLAIN_CHARS else "".join(row.text + row.ending for row in self._above)
        context = context.removesuffix(gone)
        at_cursor = canvas.row(canvas.cursor.y, min(canvas.cursor.x, canvas.columns))
        variants = [rows]
        if len(at_cursor.text) > len(rows[canvas.cursor.y].text):  # a prompt that ends in a blank
            variants.append([*rows[: canvas.cursor.y], at_cursor, *rows[canvas.cursor.y + 1 :]])
        for variant in variants:
            text = context + gone + "".join(row.text + row.ending for row in variant)
            fresh = bytearray(len(context)) + b"\1" * len(gone)
            fresh += b"".join(row.fresh + bytes(len(row.ending)) for row in variant)
            if not with_echo:
                _disregard_echoes(text, fresh, self._echoes)
            if self._search(pattern, text, fresh):
                return True
        if len(gone) > _PLAIN_CHARS:
            self._gone, self._gone_chars, self._echoes = deque(), 0, ()
            self._keep_gone(gone[-_GONE_OVERLAP:].partition("\n")[2])
        return False

    def _search(self, pattern: Pattern, text: str, fresh: bytearray) -> bool:
        data = bytearray(text.encode())
        if not text.isascii():
            runs = (run.span() for run in re.finditer(b"\0+|\1+", fresh))
            fresh = bytearray().join(fresh[a : a + 1] * len(text[a:b].encode()) for a, b in runs)
        for start, end, kind in reversed(self._redactor.spans(bytes(data))):
            mask = f"[REDACTED:{kind}]".encode()
            data[start:end], fresh[start:end] = mask, bytes([1 in fresh[start:end]]) * len(mask)
        masked, position = bytes(data), 0
        while position < len(masked) and (match := pattern.search(masked, position)):
            if fresh.find(1, *match.span()) >= 0:
                return True
            position = max(match.end(), position + 1)
        return False

    def _put_off(self, text: str) -> bool:
        """Keep plain text for later, forgetting what cannot stay in sight. False if it must be drawn now."""
        plain = self._plain + text
        if len(plain) > 2 * _PLAIN_CHARS or plain.count("\n") > 2 * _PLAIN_LINES:
            tail = plain[-_PLAIN_CHARS:]
            lines = tail.rsplit("\n", _PLAIN_LINES)
            if len(lines) > _PLAIN_LINES:
                tail = tail[len(lines[0]) + 1 :]
            elif re.search(r"\r(?!\r*(?:\n|\Z))|[\x08\x1b]", tail):
                return False  # redrawn in place, so its length says nothing about what scrolled
            skipped = plain[: -len(tail)]
            self._canvas.scroll_away()
            self._keep_gone(skipped.replace("\x1b[K", "").replace("\r", ""))
            if self._scrollback:
                self._scrollback.add(skipped)
            plain = tail
        self._plain = plain
        return True

    def _catch_up(self) -> None:
        text, self._plain = self._plain, ""
        deque(self._draw(text), maxlen=0)

    def _draw(self, text: str) -> Iterator[None]:
        for piece in _PIECE.finditer(text):
            if scroll := re.fullmatch(r"\x1b\[(\d{0,4})([ST])", piece[0]):
                self._canvas.scroll(int(scroll[1] or 1) * (1 if scroll[2] == "S" else -1))
            elif piece[1] is None:
                # pyte raises these for codes that carry more than it expects.
                with contextlib.suppress(TypeError, ValueError, IndexError, AssertionError, UnboundLocalError):
                    self._stream.feed(piece[0])
            yield

    def _scrolled(self, row: "Row") -> None:
        self._above.append(row)
        if self._scrollback:
            self._scrollback.add_row(row)
        if 1 in row.fresh:
            self._keep_gone(row.text[row.fresh.index(1) :] + row.ending)

    def _keep_gone(self, text: str) -> None:
        self._gone.append(text)
        self._gone_chars += len(text) + 64  # the object's own size
        while self._gone_chars > _GONE_CHARS:
            self._gone_chars -= len(self._gone.popleft()) + 64

    def _reply(self, answer: str) -> None:
        if len(self.replies) < _REPLY_CHARS:
            self.replies += answer


def _split_spans(spans: list[Span], rows: list[bytes], wraps: list[bool]) -> list[Span]:
    """Carry spans over from text with its wrapped rows joined to text with every row on a line of its own."""
    moved: list[Span] = []
    position = shift = 0
    for row, wrapped in zip(rows, wraps, strict=True):
        end = position + len(row)
        moved += [
            (max(a, position) + shift, min(b, end) + shift, kind) for a, b, kind in spans if a < end and b > position
        ]
        position, shift = end + (not wrapped), shift + wrapped
    return moved


def _disregard_echoes(text: str, fresh: bytearray, echoes: Sequence[str]) -> None:
    """Unmark the first new appearance of each typed line, or of as much of it as has been echoed."""
    position, shown = max(0, fresh.find(1)), text.rstrip()
    for echo in filter(None, map(str.strip, echoes)):
        start = text.find(echo, position)
        if start < 0:
            tries = range(max(position, len(shown) - len(echo)), len(shown))
            start = next((each for each in tries if echo.startswith(shown[each:])), -1)
        if start >= 0:
            position = min(start + len(echo), len(text))
            fresh[start:position] = bytes(position - start)
