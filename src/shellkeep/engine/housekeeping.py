"""What a programmer would not be asked about, though it cannot be undone: their own processes and build output."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from shellkeep.engine.sessions import Session
from shellkeep.errors import ShellkeepError
from shellkeep.gate.verdict import How, Part, Risk, Touch, Verdict
from shellkeep.probes.own_processes import signalling_own
from shellkeep.probes.rebuildable import is_rebuildable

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
        cleared = await _rebuildable(verdict, session, folder)
    except ShellkeepError:
        return Housekeeping()  # so it asks
    return Housekeeping(frozenset([*stopping, *_clearing(verdict, cleared)]), frozenset(cleared))


async def _rebuildable(verdict: Verdict, session: Session, folder: str) -> set[Touch]:
    if PurePosixPath(session.place.facts.home or "/").is_relative_to(session.root or "/"):
        return set()  # a home folder is no project
    touches = {touch for part in verdict.parts for touch in part.touches}
    deletes = [touch for touch in touches if touch.how is How.REMOVED and not touch.parents]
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
