"""What a command's text says that it might do to the shell. A wrong "yes" only costs time."""

import re
from collections.abc import Set
from dataclasses import dataclass

_WORD = re.compile(r"[^\s;&|<>()]+")
_QUOTES = str.maketrans("", "", "'\"")
_MAY_ASSIGN = re.compile(r"[=$`(){\\]")
_BACKGROUND = re.compile(r"(?<![&<>|;])&(?![&>])|\bcoproc\b|>\(")
_DEFINITION = re.compile(r"\(\s*\)")
_NOEXEC = re.compile(
    r"(?:^|[;&\n])[ \t]*(?:set +(?:-[a-zA-Z]*n|-o +noexec)|(?:function +)?(?:builtin|command) *\(\) *[{(])"
)
_COMPUTES_NAMES = re.compile(
    r"""[\\\[{]|\(\(|(?:^|[;&|(\n]|\bexport\s)[ \t]*[\w'"]*[$`*?]|\bexport\b[^;\n]{0,4096}[$`*?]"""
)
_RUNS_OTHER_TEXT = frozenset({".", "source", "eval"})
_TOUCHES_FUNCTIONS = _RUNS_OTHER_TEXT | {"function", "unset", "-f", "-fx", "-xf"}
_STATE_BUILTINS = """
    alias builtin cd chdir command declare disown enable exec export for getopts hash let local mapfile popd pushd
    read readarray readonly select set shift shopt trap typeset ulimit umask unalias wait
"""
_TOUCHES_STATE = _RUNS_OTHER_TEXT | {"function", "unset", "-v", *_STATE_BUILTINS.split()}
_NOT_CARRIED = {
    "ulimit settings": re.compile(r"\bulimit\b"),
    "open file descriptors": re.compile(r"\bexec +(?:[3-9]|\d\d+|\{\w+\})[<>]"),
    "the pushd stack": re.compile(r"\bpushd\b"),
}


@dataclass(frozen=True, slots=True)
class Hints:
    state: bool
    functions: bool
    background: bool
    exit_trap: bool
    rebinds: bool
    """It may point a name at another program without changing PATH."""
    may_stop_executing: bool
    """After `set -n`, or a function that hides the builtin that we report with, no end would be heard."""
    not_carried: tuple[str, ...]
    """What it may set up that a new shell would not get."""

    @classmethod
    def of(cls, command: str, own_commands: Set[str]) -> "Hints":
        """`own_commands` are the session's functions and aliases, which could do anything."""
        words = set(_WORD.findall(command.translate(_QUOTES)))
        opaque = not words.isdisjoint(own_commands)
        background = has_background(command)
        if not (opaque or background or _MAY_ASSIGN.search(command) or not words.isdisjoint(_TOUCHES_STATE)):
            return _STATELESS
        return cls(
            state=True,
            functions=opaque or bool(_DEFINITION.search(command)) or not words.isdisjoint(_TOUCHES_FUNCTIONS),
            background=background,
            # The watch is a function, and bash would undo a change to the ERR trap made inside one.
            exit_trap="trap" in words and not words.isdisjoint({"EXIT", "exit", "0"}) and "ERR" not in words,
            rebinds=not words.isdisjoint({"hash", "enable"}) or "BASH_CMDS" in command,
            may_stop_executing=bool(_NOEXEC.search(command)),
            not_carried=tuple(name for name, pattern in _NOT_CARRIED.items() if pattern.search(command)),
        )


_STATELESS = Hints(False, False, False, False, False, False, ())


def all_names(command: str) -> set[str] | None:
    """Words among which is every variable that it can set, unless it could put a name together."""
    words = set(_WORD.findall(command.translate(_QUOTES)))
    if not words.isdisjoint(_TOUCHES_STATE - {"export"}) or _COMPUTES_NAMES.search(command):
        return None
    return set(re.findall(r"[A-Za-z_]\w*", command, re.ASCII))


def has_background(command: str) -> bool:
    return bool(_BACKGROUND.search(command))


def may_define_function(command: str) -> bool:
    return bool(_DEFINITION.search(command) or re.search(r"(?:^|[;&|\n])[ \t]*(?:\.|source|eval)\s", command))
