"""What a word expands to: a plain string, a glob, or something known only when the command runs."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Self

HOLE = "\0"
"""Stands for the unknown stretches of a value. No real argument can hold it."""


class Trust(IntEnum):
    """Where an unknown value comes from, from the tamest to the wildest."""

    NUMBER = 0
    INHERITED = 1
    """The user's own environment."""
    NAME = 2
    """The name of a file, process or container: not an option, though it is no safe piece of code."""
    ANY = 3


class Unknown(str):
    """As a string it is the source text, for people to read."""

    shape: str
    trust: Trust
    splits: bool
    """It may become several words, or none."""

    def __new__(cls, text: str, trust: Trust = Trust.ANY, shape: str = HOLE, *, splits: bool = False) -> Self:
        value = super().__new__(cls, text)
        value.shape, value.trust, value.splits = shape, trust, splits
        return value


class Glob(str):
    pattern: str
    """With its quoted wildcards in brackets."""

    def __new__(cls, text: str, pattern: str) -> Self:
        value = super().__new__(cls, text)
        value.pattern = pattern
        return value


def shape_of(value: str) -> str:
    return value.shape if isinstance(value, Unknown) else value


def trust_of(value: str) -> Trust:
    if isinstance(value, Unknown):
        if value.shape == HOLE:
            return value.trust
        return max(value.trust, trust_of(value.shape.replace(HOLE, "0")))
    if value.isdecimal():
        return Trust.NUMBER
    return Trust.ANY if re.search(r"(?:^|\s)-", value) else Trust.NAME


def may_be_option(value: str) -> bool:
    """Whether a value that does not look like an option could turn into one."""
    return isinstance(value, Unknown) and value.trust is Trust.ANY and (value.splits or value.shape[0] == HOLE)


def may_be_several(value: str) -> bool:
    return isinstance(value, Glob) or (isinstance(value, Unknown) and value.splits)


def after(value: str, start: int) -> str:
    """The rest of a word after a known prefix, such as the value of `--file=...`."""
    if isinstance(value, Unknown) and HOLE in (shape := value.shape[start:]):
        return Unknown(value[start:], value.trust, shape, splits=value.splits)
    return Unknown(value[start:]) if isinstance(value, Unknown) else value[start:]


def joined(values: Iterable[str], separator: str = " ") -> str:
    """One value from several, as `echo` or `eval` makes it."""
    values = list(values)
    if all(type(value) is str for value in values):
        return separator.join(values)
    values = [Unknown(value, Trust.NAME) if isinstance(value, Glob) else value for value in values]
    trusts = [value.trust for value in values if isinstance(value, Unknown)]
    text = separator.join(values)
    return Unknown(text, max(trusts), separator.join(map(shape_of, values))) if trusts else text


def escape_glob(text: str) -> str:
    return re.sub(r"([*?\[])", r"[\1]", text).replace("\\", "?")
