"""What a programmer would not be asked about, though it cannot be undone: their own processes and build output."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from shellkeep.engine.sessions import Session
from shellkeep.errors import ShellkeepError
from shellkeep.gate.verdict import How, Part, Risk, Touch, Verdict
from shellkeep.probes.own_processes import signalling_own
from shellkeep.probes.probing import SAME_IN_ANY_SHELL, WIDENS_GLOBS
from shellkeep.probes.rebuildable import is_rebuildable, names_rebuildable

_MOST_PATHS = 50


@dataclass(frozen=True)
class Housekeeping:
    parts: frozenset[Part] = frozenset()
    """Those that do nothing else."""
    cleared: frozenset[Touch] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.parts or self.cleared)

    def rest_of(self, verdict: Verdict) -> Verdict:
        """What is still to be saved, or else asked about."""
        others = (part for part in verdict.parts if part not in self.parts)
        parts = (
            replace(part, touches=tuple(each for each in part.touches if each not in self.cleared)) for part in others
        )
        return replace(verdict, parts=tuple(parts)) if self else verdict


async def housekeeping_in(text: str, verdict: Verdict, session: Session, folder: str) -> Housekeeping:
    host = session.route.host
    if not (host.settings.workspace and host.trusts_undo and session.root) or verdict.risk is not Risk.DESTRUCTIVE:
        return Housekeeping()
    try:
        stopping = await signalling_own(text, verdict, session.place.machine, folder, session.tags)
        unsure = _unsure(text, verdict, session, stopping)
        cleared = await _rebuildable(verdict, session, folder, unsure)
    except ShellkeepError:
        return Housekeeping()  # so it asks
    return Housekeeping(frozenset([*stopping, *_clearing(verdict, cleared)]), frozenset(cleared))


def _unsure(text: str, verdict: Verdict, session: Session, stopping: list[Part]) -> set[Touch]:
    """The patterns that may match more when the command runs than in a look that sh takes before it."""
    state = session.shell.state
    switched_on = (option for option in state.options if option.startswith("shopt -s"))
    is_widened = "GLOBIGNORE" in state.values or any(map(WIDENS_GLOBS.search, (text, *switched_on)))

    def may_make_files(part: Part) -> bool:
        only_removes = part.exact and all(touch.how is How.REMOVED for touch in part.touches)
        return not (part.risk is Risk.READ or only_removes or part in stopping)

    unsure, is_stale = set(), not verdict.ordered and any(map(may_make_files, verdict.parts))
    for part in verdict.parts:
        for touch in part.touches:
            differs = touch.glob and (is_widened or not SAME_IN_ANY_SHELL.fullmatch(touch.path))
            if differs or (is_stale and (touch.glob or touch.find) and not names_rebuildable(touch)):
                unsure.add(touch)
        is_stale = is_stale or may_make_files(part)
    return unsure


async def _rebuildable(verdict: Verdict, session: Session, folder: str, unsure: set[Touch]) -> set[Touch]:
    if PurePosixPath(session.place.facts.home or "/").is_relative_to(session.root or "/"):
        return set()  # a home folder is no project
    touches = {touch for part in verdict.parts for touch in part.touches}
    deletes = [touch for touch in touches - unsure if touch.how is How.REMOVED and not touch.parents]
    # What is moved or linked into place first is not there yet to be looked at.
    if len(deletes) > _MOST_PATHS or verdict.estimated or any(touch.sources or touch.may_link for touch in touches):
        return set()

    looks = (is_rebuildable(touch, session.place.machine, folder, session.root or "") for touch in deletes)
    return {touch for touch, yes in zip(deletes, await asyncio.gather(*looks), strict=True) if yes}


def _clearing(verdict: Verdict, cleared: set[Touch]) -> list[Part]:
    parts, last_finds = [], False
    for part in verdict.parts:
        is_known = part.exact and not part.away and all(use.known for use in part.paths)
        # The `rm` that find runs has no paths of its own.
        if is_known and (cleared.issuperset(part.touches) if part.touches else last_finds and "{}" in part.words):
            parts.append(part)
        last_finds = part in parts and any(touch.find for touch in part.touches)
    return parts
