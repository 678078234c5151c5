"""What keystrokes make of a shell's command line. Whatever cannot be followed exactly marks the line as altered."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from shellkeep.shell.terminal.keys import BACKSPACE, CTRL_C, CTRL_D, CTRL_O, CTRL_U, CTRL_V, CTRL_X, ENTERS, ESCAPE

_HARMLESS_ALONE = frozenset((CTRL_D, "\x0c", "\x1a", "\x1c"))  # Ctrl-D, L, Z and \ on an empty line
_PREFIXES = frozenset((ESCAPE, CTRL_X))
_INERT_OR_EVENT = r"""\\.|'[^']*'|\$\{?!|\[!|"(?P<quoted>(?:\\.|[^"\\])*)"|(?P<event>![^\s=(])"""


@dataclass(frozen=True)
class Line:
    text: str = ""
    altered: bool = False
    """The shell's line may differ from `text`."""
    after_prefix: bool = False
    """Escape or Ctrl-X was pressed, after which a single key can run the line or a part of it."""
    quoting: bool = False
    """Ctrl-V makes the next key an ordinary character."""
    continues: bool = True
    """No Ctrl-C has cut it off from the lines before."""


def edit(line: Line, keys: Iterable[str]) -> tuple[list[Line], Line]:
    """The lines that `keys` hand to the shell, and the line that is left."""
    entered: list[Line] = []
    text, altered, after_prefix = list(line.text), line.altered, line.after_prefix
    quoting, continues = line.quoting, line.continues
    may_have_run = False
    for key in keys:
        if quoting:
            quoting = False
            if key not in ENTERS:
                continue
        if key == CTRL_C or key in ENTERS:
            if key != CTRL_C or may_have_run:
                entered.append(Line("".join(text), altered, continues=continues))
            # Ctrl-O also fetches the next line from the history.
            text, altered, after_prefix, continues, may_have_run = [], key == CTRL_O, False, key != CTRL_C, False
            continue
        # Without a line editor, Ctrl-D hands over the line as it stands.
        may_have_run |= after_prefix or _is_alt(key) or (key == CTRL_D and (altered or bool(text)))
        if key >= " " and key != BACKSPACE and not "\x80" <= key <= "\x9f":
            text.append(key)
        elif key == BACKSPACE:
            # Outside a UTF-8 locale this erases one byte of a wider character.
            altered |= bool(text) and not text.pop().isascii()
        elif key == CTRL_U and not altered:
            text.clear()
        elif text or key not in _HARMLESS_ALONE:
            altered = True
            after_prefix |= key in _PREFIXES or _is_alt(key)
            quoting = key == CTRL_V
    if may_have_run:
        entered.append(Line("".join(text), altered=True, continues=continues))
    return entered, Line("".join(text), altered, after_prefix, quoting, continues)


def _is_alt(key: str) -> bool:
    return len(key) == 2


def recalls_history(command: str) -> bool:
    """Whether `!` or `^` would bring in text from an earlier command."""
    if command.startswith("^"):
        return True
    for match in re.finditer(_INERT_OR_EVENT, command, re.DOTALL):
        quoted = re.sub(r"\\.|\$\{?!|\[!", "_", match["quoted"] or "")
        if match["event"] or re.search(r"![^\s=]", quoted):
            return True
    return False
