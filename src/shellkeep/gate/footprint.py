"""What a command changes, as far as its text tells: the paths that it touches, and where that account falls short."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shellkeep.gate.verdict import How, Part, Risk, Touch, Verdict

_MAX_ORDERED = 200
"""Each path is compared with all that came before it, so their number needs a bound."""
_TESTS_METADATA = re.compile(r"-(perm|(no)?(user|group)|[ug]id|\w+able|c(time|min|newer)|newerc\w)")


class Gap(NamedTuple):
    """A part that may do more than its touches say."""

    text: str
    reason: str


class Footprint(NamedTuple):
    touches: tuple[Touch, ...]
    """In the order of the text, also those of the parts that have a gap."""
    gaps: tuple[Gap, ...]
    repositories: tuple[str, ...]
    """Folders in which git may change refs, the index, the stash or the work tree."""
    pushes: tuple[str, ...]


def footprint(verdict: Verdict) -> Footprint:
    changing = [part for part in verdict.parts if part.risk is not Risk.READ]
    gaps = [Gap(part.text, reason) for part in changing if (reason := _doubt(part))]
    gaps += _made_on_the_way([part for part in changing if part.touches], ordered=verdict.ordered)
    if changing and verdict.estimated:
        gaps.append(Gap(verdict.estimated, "what it expands to is only certain when it runs"))
    if changing and verdict.may_detach and not gaps:
        gaps.append(Gap(changing[0].text, "it may go on in the background"))
    git = [(part, part.effect) for part in changing if part.effect and part.effect.kind.startswith("git")]
    return Footprint(
        tuple(dict.fromkeys(touch for part in changing for touch in part.touches)),
        tuple(dict.fromkeys(gaps)),
        tuple(dict.fromkeys(folder or "." for part, effect in git if not part.away for folder in effect.folders)),
        tuple(part.text for part, effect in git if effect.kind == "git push"),
    )


def _doubt(part: Part) -> str | None:
    if part.away or part.remote:
        return "it acts on another host or in a container"
    if not all(use.known for use in part.paths if use.use.changes):
        return "some of its paths are only known when it runs"
    return None if part.exact else f"its effects are not wholly known: {part.reason}"


def _made_on_the_way(parts: Sequence[Part], *, ordered: bool) -> Iterator[Gap]:
    """The target is looked at before the command runs, so it cannot resolve a path that the command itself makes."""
    makers = [(index, touch) for index, part in enumerate(parts) for touch in part.touches if _makes(touch)]
    if len(parts) > 1 and len(makers) * sum(len(part.touches) for part in parts) > _MAX_ORDERED**2:
        yield Gap(parts[0].text, "there are too many paths to tell which of them the command makes")
        return
    for index, part in enumerate(parts):
        earlier = [made for place, made in makers if place < index or (not ordered and place > index)]
        if any(_depends(touch, made) for made in earlier for touch in part.touches):
            yield Gap(part.text, "it uses paths that another part of the command makes")


def _makes(touch: Touch) -> bool:
    return touch.how in (How.REPLACED, How.WRITTEN, How.CREATED, How.METADATA)


def _depends(touch: Touch, made: Touch) -> bool:
    if made.how is How.METADATA:
        return any(map(_TESTS_METADATA.fullmatch, touch.find))
    if touch.glob or touch.find or any(source.glob for source in touch.sources):
        return True
    path, made_path = (posixpath.normpath(each.path).casefold() for each in (touch, made))
    if made.may_link:
        # Any name with a folder in it could lead through the new link, by way of links that exist already.
        is_bare = "/" not in touch.path and touch.how in (How.REMOVED, How.MOVED)
        names = {posixpath.basename(source.path.rstrip("/")).casefold() for source in made.sources}
        return not is_bare or made.glob or path in {*names, *made_path.split("/")}
    return (made.how is How.CREATED or made.recursive) and (path + "/").startswith(made_path + "/")
