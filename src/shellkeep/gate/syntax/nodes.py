"""The tree that the parser builds."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias


class Chars(NamedTuple):
    value: str
    quoted: bool


class Parameter(NamedTuple):
    """`$name`, or `${prefix name[subscript] operator argument}`."""

    source: str
    quoted: bool
    name: str
    prefix: str = ""
    subscript: "Sequence[Piece]" = ()
    operator: str = ""
    argument: "Sequence[Piece]" = ()


class Substitution(NamedTuple):
    source: str
    quoted: bool
    body: "Script"
    process: bool = False
    """It stands for a file name, as in `<(...)`, and not for the output."""


class Arithmetic(NamedTuple):
    source: str
    pieces: "Sequence[Piece]"


class Group(NamedTuple):
    """The brackets of an array value, `a=(x y)`, or of an extended glob, `@(x|y)`."""

    source: str
    words: "Sequence[Word]"
    array: bool


class Composite:
    __slots__ = ("pieces", "source")

    def __init__(self, source: str, pieces: "Sequence[Piece]") -> None:
        self.source = source
        self.pieces = pieces


Piece: TypeAlias = Chars | Parameter | Substitution | Arithmetic | Group
Word: TypeAlias = str | Composite
"""A word with nothing to unquote or expand is just a string."""


class Redirect:
    __slots__ = ("descriptor", "operator", "source", "target")

    def __init__(self, source: str, descriptor: str, operator: str, target: Word) -> None:
        self.source = source
        self.descriptor = descriptor
        self.operator = operator
        self.target = target  # a here-document's body replaces its delimiter once the line has ended


class Assignment(NamedTuple):
    source: str
    name: str
    value: Sequence[Piece]
    subscript: Sequence[Piece] = ()
    append: bool = False


class Simple(NamedTuple):
    source: str
    assignments: Sequence[Assignment]
    words: Sequence[Word]
    redirects: Sequence[Redirect]


class Compound(NamedTuple):
    """`kind` is "{", "(", "if", "case", "while", "for", "select", "coproc", "[[", "((" or "for (("."""

    source: str
    kind: str
    words: Sequence[Word]
    bodies: "Sequence[Script]"
    redirects: Sequence[Redirect]
    variable: str = ""


class Function(NamedTuple):
    source: str
    name: str
    body: "Command"


Command: TypeAlias = Simple | Compound | Function


class Pipeline(NamedTuple):
    commands: Sequence[Command]
    then: str
    """What joins it to the next one: ";", "&", "&&" or "||"."""
    negated: bool = False


Script: TypeAlias = Sequence[Pipeline]


def source_of(word: Word) -> str:
    return word if isinstance(word, str) else word.source
