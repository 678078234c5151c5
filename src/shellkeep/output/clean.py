"""Turn what a program wrote for a terminal into plain UTF-8 text.

Escape codes go, a redrawn line keeps its last state, and bad bytes become U+FFFD. All else stays, CRLF included.
"""

import re

from shellkeep.output.text import char_start

LONG_LINE = 32 * 1024  # past this, an unfinished line is passed on in pieces and can no longer be redrawn
_LONGEST_CODE = 8192

# No code crosses a line or holds another, so one that never ends loses only its introducer.
_CODE = (
    rb"\[[0-?]{0,128}+[ -/]{0,4}+[@-~]"
    rb"|[\]PX^_][^\x07\x1b\n]{0,8000}+(?:\x07|\x1b\\)"
    rb"|[ -/]{0,3}+[0-~]"
    rb"|"
)
_MOVE = rb"\[[0-9]{0,4}[KGD]"
_STILL_CODE = re.compile(rb"\x1b(?:\[[0-9;]{0,128}+m|(?!%b)(?:%b))" % (_MOVE, _CODE))
_REDRAW = re.compile(r"(\r|\x08+|\x1b\[[0-9]{0,4}[KGD])")
_LAST_FRESH_START = re.compile(r"(?s).*\r(?=(?:\x1b\[[02]?K)?[^\r\x08\x1b])")
_BARE_RETURN = re.compile(rb"\r(?!\n)")
_WIDE_RETURN = re.compile(rb"\r\0{1,3}(?=\n)")  # the CRLF of UTF-16 or UTF-32, which redraws nothing
_OPEN_CODE = re.compile(rb"\x1b(?:\[[0-?]*+[ -/]*+|[\]PX^_][^\x07\x1b\n]*+\x1b?|[ -/]*+)\Z")


class Cleaner:
    """Cleans a stream. It holds the unfinished line, which the program may still redraw."""

    def __init__(self) -> None:
        self.replaced = False  # whether any bytes were not UTF-8
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        """Clean text that is complete: whole lines, or the end of a stream."""
        data = self._plain(data)
        if 0x1B in data or 0x08 in data or (0x0D in data and _BARE_RETURN.search(data)):
            return "\n".join(_settle_lines(data.decode().split("\n"))).encode()
        return data

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        end = data.rfind(b"\n") + 1
        done, self._held = self.whole(data[:end]), data[end:]
        return done + self._shorten() if len(self._held) > LONG_LINE else done

    def finish(self) -> bytes:
        data, self._held = self._held, b""
        return self.whole(data)

    def unfinished(self) -> bytes:
        """The present state of the line that has not ended."""
        return self.whole(self._held[: _complete(self._held)])

    def _shorten(self) -> bytes:
        """Forget the earlier states of a long line; if it is still long, give it up."""
        end = _complete(self._held)
        line, rest = self._plain(self._held[:end]), self._held[end:]
        if 0x1B in line or 0x08 in line or 0x0D in line:
            text, cursor_moves = _replay(line.decode())
            line, rest = text.encode(), cursor_moves[: LONG_LINE // 4].encode() + rest
        # A little stays even of a long line, so that a backspace or CRLF which comes next has something to act on.
        keep = char_start(line, len(line) - 16) if len(line) > LONG_LINE // 2 else 0
        self._held = line[keep:] + rest
        return line[:keep]

    def _plain(self, data: bytes) -> bytes:
        """Valid UTF-8, with no escape codes but those that move or erase within the line."""
        data = _STILL_CODE.sub(b"", data) if 0x1B in data else data
        data = _WIDE_RETURN.sub(b"\r", data) if 0x0D in data and 0 in data else data
        valid = data if data.isascii() else data.decode(errors="replace").encode()
        self.replaced |= valid != data
        return valid


def _complete(data: bytes) -> int:
    """How much of `data` comes before an escape code or a character that is still arriving."""
    if 0x1B in data and (code := _OPEN_CODE.search(data, max(0, len(data) - _LONGEST_CODE))):
        return code.start()
    last = char_start(data, len(data) - 1)
    if data and data[last] >= 0xC2 and len(data) - last < 2 + (data[last] >= 0xE0) + (data[last] >= 0xF0):
        return last
    return len(data)


def _settle_lines(lines: list[str]) -> list[str]:
    for index, line in enumerate(lines):
        if "\r" in line or "\x1b" in line or "\x08" in line:
            # The CR of a CRLF is text, unless the line uses CR to redraw itself.
            crlf = line.endswith("\r") and "\r" not in line.rstrip("\r") and index < len(lines) - 1
            lines[index] = _replay(line)[0] + ("\r" if crlf else "")
    return lines


def _replay(line: str) -> tuple[str, str]:
    """The last state of a line, and the characters that would take a cursor from its end to where it is.

    Text after a return replaces the line, so that no mix of two states is made up.
    """
    if "\x1b" not in line and "\x08" not in line:
        return line.rstrip("\r").rpartition("\r")[2], "\r" if line.endswith("\r") else ""
    if fresh := _LAST_FRESH_START.match(line):
        line = line[fresh.end() :]
    cells: list[str] = []
    cursor = 0
    returned = False
    for index, part in enumerate(_REDRAW.split(line)):
        if not part:
            continue
        if index % 2 == 0:
            cells[cursor : len(cells) if returned else cursor + len(part)] = part
            cursor, returned = cursor + len(part), False
        elif part == "\r":
            cursor, returned = 0, True
        elif part[0] == "\x08":
            cursor = max(0, cursor - len(part))
        elif part[-1] == "K":
            cursor = cursor if int(part[2:-1] or 0) == 0 else 0
            del cells[cursor:]
        else:
            count = max(1, int(part[2:-1] or 1))
            cursor = min(count - 1, len(cells)) if part[-1] == "G" else max(0, cursor - count)
            returned = cursor == 0
    return "".join(cells), "\r" if returned else "\x08" * (len(cells) - cursor)
