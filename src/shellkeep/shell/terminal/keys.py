"""Named keys, as the bytes that a Linux console sends for them."""

import re
import string
from collections.abc import Sequence

from shellkeep.errors import InvalidRequest
from shellkeep.quoting import to_text

MAX_CHARACTERS = 100_000
MAX_LINES = 1000
MAX_INTERRUPTS = 200  # each is followed by a pause

CTRL_C, CTRL_D, CTRL_O, CTRL_U, CTRL_V, CTRL_X, ESCAPE, BACKSPACE = "\x03\x04\x0f\x15\x16\x18\x1b\x7f"
ENTERS = frozenset(("\r", "\n", CTRL_O))

_NAMED = {
    "Enter": "\r",
    "Tab": "\t",
    "Shift-Tab": "\x1b[Z",
    "Space": " ",
    "Backspace": BACKSPACE,
    "Escape": ESCAPE,
    "Up": "\x1b[A",
    "Down": "\x1b[B",
    "Right": "\x1b[C",
    "Left": "\x1b[D",
    "Home": "\x1b[1~",
    "Insert": "\x1b[2~",
    "Delete": "\x1b[3~",
    "End": "\x1b[4~",
    "PageUp": "\x1b[5~",
    "PageDown": "\x1b[6~",
}
_FUNCTION_KEYS = ["[A", "[B", "[C", "[D", "[E", "17~", "18~", "19~", "20~", "21~", "23~", "24~"]
_SYNONYMS = {"return": "enter", "esc": "escape", "del": "delete", "pgup": "pageup", "pgdn": "pagedown"}
_BY_NAME = {
    **{name.lower().replace("-", ""): key for name, key in _NAMED.items()},
    **{f"f{number}": f"\x1b[{code}" for number, code in enumerate(_FUNCTION_KEYS, 1)},
    **{f"ctrl{letter}": chr(ord(letter.upper()) - 64) for letter in string.ascii_lowercase + "@[\\]^"},
    **{f"alt{letter}": ESCAPE + letter for letter in string.ascii_lowercase},
}
_ONE_KEY = r"(?s)\x1b\[\[?[0-9;]*[A-Za-z~]|."


def keystrokes(text: str | None, names: Sequence[str]) -> list[str]:
    """The text and then the named keys, one item for each key. A line end in the text is the Enter key."""
    text = text or ""
    if len(text) + len(names) > MAX_CHARACTERS:
        raise InvalidRequest(f"A terminal takes {MAX_CHARACTERS:,} characters a call. Write long text to a file.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidRequest("The input holds a lone surrogate, which cannot be typed. Remove it.") from None
    keys = re.findall(_ONE_KEY, re.sub(r"\r?\n", "\r", text)) + [_key(name) for name in names]
    if sum(key in ENTERS for key in keys) > MAX_LINES:
        raise InvalidRequest(f"A terminal takes {MAX_LINES:,} lines a call. Write long text to a file.")
    if keys.count(CTRL_C) + keys.count(ESCAPE) > MAX_INTERRUPTS:
        raise InvalidRequest(f"A terminal takes {MAX_INTERRUPTS} presses of Ctrl-C and Escape a call. Send fewer.")
    return keys


def _key(name: str) -> str:
    plain = re.sub(r"^(c-|\^|control)", "ctrl", name.strip().lower())
    plain = re.sub(r"[-+_ ]|arrow", "", plain)
    if key := _BY_NAME.get(_SYNONYMS.get(plain, plain)):
        return key
    raise InvalidRequest(
        f"There is no key named {to_text(name[:40].encode(errors='replace'))!r}. The keys are {', '.join(_NAMED)},"
        " F1 to F12, Ctrl-A to Ctrl-Z, Ctrl-\\, Ctrl-] and Alt-A to Alt-Z. Send ordinary characters as input."
    )
