"""Which of the typed keys a shell may run, given who is in front and what earlier calls left on the line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shellkeep.shell.terminal.foreground import RELAY, Foreground
from shellkeep.shell.terminal.keys import CTRL_C, CTRL_D, ENTERS
from shellkeep.shell.terminal.line import Line, edit, recalls_history

_MAY_END_A_PROGRAM = ENTERS | {CTRL_C, CTRL_D, "\x1a", "\x1c"}
_BOURNE_SHELLS = ("bash", "rbash", "dash", "ash", "sh")
_SHORTEST_LINE_BUFFER = 1000  # BusyBox's editor and the macOS terminal driver drop what comes after 1,024 bytes
_PASSWORD_PROMPT = r"(?i)(pass(word|phrase|code|wort)|mot de passe|contraseña|\bpin\b|secret|token|api.key)[^:]*:\s*$"


@dataclass(frozen=True)
class Draft:
    """What has been typed and has not yet run."""

    held: tuple[str, ...] = ()
    """The earlier lines of an unfinished command."""
    line: Line = Line()  # noqa: RUF009 - immutable
    stray: tuple[str, ...] = ()
    """Keys for a program that reads them one by one, and may have ended before it read them all."""
    after_unknown: bool = False
    """The last line was unknown, so the shell may be in the middle of a command."""


@dataclass(frozen=True)
class Glance:
    """The terminal at one moment."""

    front: Foreground
    row: str
    """The cursor's line, up to the cursor."""
    shell_may_follow: bool

    @property
    def shell_near(self) -> bool:
        return bool(self.front.shell) or self.front.shell_behind or self.shell_may_follow

    @property
    def program_takes_input(self) -> bool:
        front = self.front
        if front.shell:
            return front.shell == RELAY and front.hidden and front.waiting is True  # ssh's own password prompt
        # What sudo is blocked in cannot be seen, since it belongs to root.
        unseen_prompt = front.waiting is None and front.hidden and self.row.rstrip().endswith((":", "\uff1a"))
        return not self.shell_near or front.waiting is True or unseen_prompt

    def prompt(self, draft: Draft) -> str:
        return self.row.removesuffix(draft.line.text)

    def asks_password(self, draft: Draft) -> bool:
        return self.front.hidden or bool(re.search(_PASSWORD_PROMPT, self.prompt(draft)[-200:].rstrip("*")))

    def at_prompt(self, draft: Draft) -> bool:
        """Whether the next line surely goes to the parser of a shell whose grammar the gate shares."""
        front = self.front
        if front.shell not in _BOURNE_SHELLS or front.waiting is False or front.hidden:
            return False
        if front.shell == "bash" and not front.raw:
            return False  # its `read` is running
        return self.continuing(draft) if draft.held else self.prompt(draft).rstrip().endswith(("$", "#", "%", ">"))

    def continuing(self, draft: Draft) -> bool:
        return bool(re.match(r"[a-z ]*>(?: |$)", self.row)) or any(line.endswith("\\") for line in draft.held[-1:])


def program_share(view: Glance, keys: Sequence[str]) -> int:
    """How many of the first keys are the program's. With a shell near, that ends where the program might."""
    if not view.program_takes_input:
        return 0
    if not view.shell_near:
        return len(keys)
    return next((index + 1 for index, key in enumerate(keys) if key in _MAY_END_A_PROGRAM), len(keys))


def after_program(draft: Draft, keys: Sequence[str], *, raw: bool) -> Draft:
    """What a shell could still find on its line once `keys` have gone to a program."""
    ends = [index for index, key in enumerate(keys) if key in ENTERS or key == CTRL_C]
    if ends:
        draft, keys = Draft(), keys[ends[-1] + 1 :]
    if raw:
        return Draft(stray=tuple(keys))
    _, line = edit(draft.line, keys)
    return Draft(line=replace(line, altered=line.altered or bool(line.text)))


def for_shell(draft: Draft, view: Glance) -> Draft:
    """The draft as a shell has it, now that one is to get the keys."""
    if draft.stray:
        text = "".join(draft.stray)[-_SHORTEST_LINE_BUFFER:].rstrip(" ")
        shown = next((text[cut:] for cut in range(len(text)) if view.row.rstrip(" ").endswith(text[cut:])), "")
        # The program read at least one key. Only a shell at its prompt shows what became of the others.
        rest = "".join(draft.stray[1:])
        invisible = rest and not (rest.isprintable() and view.front.shell and view.front.waiting is True)
        return Draft(line=Line(shown, altered=bool(shown or invisible)))
    if view.front.waiting is False:
        return replace(draft, line=replace(draft.line, altered=draft.line.altered or draft.after_unknown))
    if not view.continuing(draft):
        # The old line stays if this may be a shell with a continuation prompt of its own.
        return draft if view.front.shell in _BOURNE_SHELLS else Draft(line=draft.line)
    return replace(draft, line=replace(draft.line, altered=draft.line.altered or draft.after_unknown))


def commands(
    draft: Draft, view: Glance, entered: Sequence[Line], unfinished: Sequence[bool], *, sure: bool
) -> tuple[list[str], bool, tuple[str, ...]]:
    """The commands to judge, whether any is unknown, and the lines of a command that is still unfinished.

    Lines wait for the rest of their command only while it is `sure` that the shell's parser gets them. After the
    first command, whatever that starts may eat some, so each later line must also pass alone.
    """
    found: list[str] = []
    unknown = False
    held = list(draft.held)
    for line, more in zip(entered, unfinished, strict=True):
        if not line.continues:
            held = []
        held.append(line.text)
        unknown |= line.altered or _may_differ(line.text, view, sure=sure)
        if not sure or line.altered:
            found.append(line.text)
        if not more:
            whole = "\n".join(held)
            unknown |= view.front.shell != "dash" and recalls_history(whole)
            found.append(whole)
            held, sure = [], sure and not whole.strip()
    return [text for text in dict.fromkeys(found) if text.strip()], unknown, tuple(held)


def _may_differ(text: str, view: Glance, *, sure: bool) -> bool:
    """Whether the shell may read `text` otherwise than the gate does."""
    bash = view.front.shell == "bash"
    if len(text.encode()) > _SHORTEST_LINE_BUFFER and not (bash and sure):
        return True
    # An interactive zsh has no comments.
    return view.front.shell not in _BOURNE_SHELLS and bool(re.search(r"(?:^|\s)#.*[;&|`$<>(]", text))
