"""The risk of a command, from its text alone. Nothing here touches a target."""

from collections.abc import Sequence

from shellkeep.gate.analysis.walker import Walker
from shellkeep.gate.context import Context
from shellkeep.gate.syntax.parser import plain_words
from shellkeep.gate.syntax.scanner import MAX_DEPTH, ParseError
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.quoting import display

__all__ = ["MAX_DEPTH", "Context", "classify", "classify_words"]

_NOWHERE = Context()


def classify(command: str, context: Context = _NOWHERE) -> Verdict:
    """Judge shell text. Raises InvalidRequest if it nests more than MAX_DEPTH levels deep."""
    walker = Walker(context, len(command))
    if words := plain_words(command):
        walker.program(words, command.strip(), plain=True)
        return walker.verdict()
    try:
        walker.source(command)
    except ParseError as error:
        part = Part(command, Risk.DESTRUCTIVE, f"the command cannot be parsed: {error}", plain=False, hidden=True)
        return Verdict((part,), parsed=False, writes_files=True, may_detach=True)
    return walker.verdict()


def classify_words(argv: Sequence[str], context: Context = _NOWHERE) -> Verdict:
    """Judge a program and its arguments, which no shell will read."""
    walker = Walker(context, sum(map(len, argv)))
    if argv:
        walker.program(list(argv), display(argv), plain=True)
    return walker.verdict()
