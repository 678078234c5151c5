import re
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from shellkeep.engine.actions.restore import Restore, TakeCheckpoint, described, skipped, way_back
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import perform
from shellkeep.engine.sessions import Session
from shellkeep.errors import InvalidRequest
from shellkeep.results import ChangedFile, CheckpointEntry, CheckpointList, CheckpointTaken, DiffResult, RestoreResult
from shellkeep.tools.arguments import Confirm, SessionId
from shellkeep.tools.default_session import session_for
from shellkeep.tools.replies import fit_reply

if TYPE_CHECKING:
    from shellkeep.undo.checkpoints.workspace import Workspace

_MOST_LISTED = 200
# A hunk in the middle of a private key shows neither of the lines by which a key is known.
_KEY_LINE = re.compile(
    r"^([-+ ][ \t]*+)(?=.*[G-Z])(?=.*[g-z])(?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70})(?=\r?$)", re.MULTILINE
)

CheckpointId = Annotated[str | None, Field(description="Id or label (default: the latest)")]


async def session_checkpoint(
    call: Call,
    session_id: SessionId = None,
    label: Annotated[str | None, Field(description="A name to know it by (default none)")] = None,
) -> CheckpointTaken:
    """Save the files of a session's workspace for session_restore, outside its repository. Ignored and credential files
    are left out."""
    session, workspace = await _open(call, session_id, "checkpoint")
    async with session.turn(call.time_left, beside_job=True):
        action = TakeCheckpoint(workspace=workspace, label=label, folder=session.root or "", **session.setting)
        return await perform(call, action)


async def session_checkpoints(call: Call, session_id: SessionId = None) -> CheckpointList:
    """List the checkpoints of a session's workspace, newest first, from any session. Changes nothing."""
    _, workspace = await _open(call, session_id, "list checkpoints")
    found = await workspace.list()
    entries = [
        CheckpointEntry(id=each.id, label=call.redact(each.label or "")[:200], created=each.created, kind=each.kind)
        for each in found[:_MOST_LISTED]
    ]
    return CheckpointList(checkpoints=entries, note=_more(len(found), "older checkpoints"))


async def session_diff(
    call: Call,
    session_id: SessionId = None,
    checkpoint_id: CheckpointId = None,
    path: Annotated[str | None, Field(description="One file or folder in the workspace (default all)")] = None,
) -> DiffResult:
    """Show what changed in a session's workspace since a checkpoint, as a unified diff. Changes nothing."""
    _, workspace = await _open(call, session_id, "diff")
    found = await workspace.diff(checkpoint_id, path)
    output = await fit_reply(call, _KEY_LINE.sub(r"\1[REDACTED:private_key]", call.redact(found.diff)))
    files = [ChangedFile(path=call.redact(file.path), status=file.status) for file in found.files[:_MOST_LISTED]]
    notes = [output.note, _more(len(found.files), "files")]
    if checkpoint_id is None:
        notes += [f"This is since {described(found.checkpoint)}.", way_back(found.before_last_change)]
    if found.reasons:
        notes.append(f"Not shown: {', '.join(skipped(found.reasons)[:10])}.")
    note = call.redact(" ".join(filter(None, notes))) or None
    return DiffResult(files=files, diff=output.stdout, output_id=output.output_id, note=note)


async def session_restore(
    call: Call, session_id: SessionId = None, checkpoint_id: CheckpointId = None, confirm: Confirm = False
) -> RestoreResult:
    """Put a session's workspace back as it was at a checkpoint. Previews, and saves the present files as undo_id. Only
    files come back, no database or package effects."""
    session, workspace = await _open(call, session_id, f"restore {checkpoint_id or 'the latest checkpoint'}")
    async with session.turn(call.time_left):
        action = Restore(workspace=workspace, checkpoint_id=checkpoint_id, folder=session.root or "", **session.setting)
        return await perform(call, action)


async def _open(call: Call, session_id: str | None, what: str) -> tuple[Session, "Workspace"]:
    session = await session_for(call, session_id)
    call.looks(what, session)
    if session.workspace is None:
        raise InvalidRequest(
            "Checkpoints need a workspace, and this session has none. Pass workspace to session_create."
        )
    return session, session.workspace


def _more(count: int, what: str) -> str | None:
    return f"{count - _MOST_LISTED} more {what} are not listed." if count > _MOST_LISTED else None
