"""What the pipeline asks before an action runs: how far it could be undone, and whether that spares the question."""

import asyncio

from shellkeep.engine.undoing.cover import Cover, cover_of
from shellkeep.engine.undoing.recording import Prospect, Recording
from shellkeep.engine.undoing.trust import may_be_trusted, needs_no_yes
from shellkeep.errors import ShellkeepError
from shellkeep.gate.policy import Allow


async def foresee(recording: Recording | None) -> Prospect:
    """With no recording it is a read, which leaves nothing to take back."""
    if recording is None:
        return Prospect("full", [], trusted=False)
    recording.prospect = recording.prospect or _prospect(await cover_of(recording, await recording.survey()))
    return recording.prospect


async def save_if_trusted(recording: Recording) -> Allow | None:
    """The decision rests on the copy that was really made, so a copy that fails means a question after all."""
    if not may_be_trusted(recording):
        return None
    try:
        cover = await _save_in_time(recording)
        if allowed := needs_no_yes(cover):
            return allowed
        recording.prospect = _prospect(cover)
        await recording.discard()  # the files may change before the yes comes
    except BaseException:
        recording.release()
        raise
    return None


async def _save_in_time(recording: Recording) -> Cover:
    """The action's own clock starts only after the decision. A job's timeout is for the job alone."""
    action = recording.action
    try:
        async with asyncio.timeout(None if action.is_job else action.timeout):
            return await cover_of(recording, await recording.save(tell=True))
    except TimeoutError:
        await recording.discard()
        raise ShellkeepError(recording.why_unsaved()) from None


def _prospect(cover: Cover) -> Prospect:
    return Prospect(cover.undo, list(cover.lines()), trusted=needs_no_yes(cover) is not None)
