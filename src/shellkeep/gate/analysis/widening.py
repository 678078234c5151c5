"""Shellkeep's own commands that widen what an agent may do. Only a person may run them."""

import re
from collections.abc import Sequence

_WIDENING = ("approve", "grant", "resume", "undo", "hook")  # a forged hook event could spend a yes
_PROGRAM = r"(?i)(.*/)?shellkeep(\.__main__|/__main__\.py|(@|==).*)?"
_IN_CODE = (
    r"(?is)shellkeep\b.{0,200}\b(approve\b(?!\W{1,8}--list)|--control)"
    r"|shellkeep(?:\.cli\b.{0,200}\b|[^\w./]{1,8})(grant|resume|undo)\b"
)
REASON = "would run a Shellkeep command that is only for a person, in their own terminal"


def widens(arguments: Sequence[str]) -> bool:
    """Whether `shellkeep` with these arguments could."""
    subcommand = next((word for word in arguments if not word.startswith("-")), "")
    options = {word for word in arguments if word is not subcommand}
    if type(subcommand) is not str:
        return True
    if options == {"--help"} or (subcommand == "approve" and options - {"--json"} == {"--list"}):
        return False
    return subcommand in _WIDENING or (subcommand == "watch" and "--control" in options)


def among(words: Sequence[str]) -> bool:
    """Whether the arguments of a program that may be a launcher hold such a command."""
    named = (index for index, word in enumerate(words) if "shellkeep" in word.lower() and re.fullmatch(_PROGRAM, word))
    return any(
        type(word) is str and widens(words[index + 1 : index + 9])
        for index in named
        for word in words[index + 1 : index + 2]
    )


def in_code(text: str) -> bool:
    """Whether a program in another language spells one out."""
    return bool(re.search(_IN_CODE, text))
