"""Mistakes that no one part of a command shows, only the way in which its parts are joined."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from shellkeep.gate.analysis.scope import ShellScope
from shellkeep.gate.syntax.nodes import Chars, Composite, Substitution, Word
from shellkeep.gate.verdict import Part, Risk, Touch, Use

_READS = (Use.READ, Use.SEARCH, Use.COPY, Use.GUESS, Use.OPEN)


def joined_up(parts: list[Part], emptied: list[Touch], ended: set[int], scope: ShellScope) -> list[Part]:
    """The parts of one pipeline, judged together. `ended` holds the ids of those that ran before the others."""

    def place(path: str) -> str:
        return posixpath.normpath(scope.absolute(path))

    if len(parts) == 2 and parts[0].prints_secret and parts[0].risk is Risk.DESTRUCTIVE and _logs_in(parts[1].words):
        return [replace(parts[0], risk=Risk.CHANGE, reason="hands a token to a registry's login"), parts[1]]
    if not emptied:
        return parts
    uses = (use for part in parts if id(part) not in ended for use in part.paths if use.use in _READS and use.known)
    read = {place(use.path) for use in uses}
    lost = {touch for touch in emptied if place(touch.path) in read}
    return [
        replace(
            part,
            risk=Risk.DESTRUCTIVE,
            reason=f"{touch.path[:200]} is emptied before it is read, so its contents are lost; write to another name",
            rule="the check of overwritten files",
            replaces=(),
        )
        if part.risk is not Risk.BLOCKED and (touch := next((each for each in part.touches if each in lost), None))
        else part
        for part in parts
    ]


def _logs_in(words: tuple[str, ...]) -> bool:
    return {"login", "--password-stdin"} <= {*words} and words[0] in ("docker", "podman", "helm", "skopeo", "oras")


def backticks_in_prose(words: Sequence[Word]) -> str | None:
    """A substitution that was most likely meant as Markdown: in backticks, within double quotes, among other words."""
    for word in words:
        if isinstance(word, Composite) and any(type(each) is Chars and " " in each.value for each in word.pieces):
            for piece in word.pieces:
                if type(piece) is Substitution and piece.quoted and piece.source.startswith("`"):
                    return piece.source
    return None
