import re
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.engine.execution import in_time
from shellkeep.engine.gatekeeper import admit_action, locate
from shellkeep.engine.sessions import Session
from shellkeep.engine.text import fit_reply
from shellkeep.errors import InvalidRequest
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.results import ChangedFile, CheckpointEntry, CheckpointList, CheckpointTaken, DiffResult, RestoreResult
from shellkeep.tools.arguments import Confirm, SessionId

if TYPE_CHECKING:
    from shellkeep.undo.checkpoints.workspace import Workspace

_MOST_LISTED = 200
_FILES_PREVIEWED = 30
_ALREADY_THERE = "The files already match this checkpoint. To go further back, pass an id from session_checkpoints."
# A hunk in the middle of a private key shows neither of the lines by which a key is known.
_KEY_LINE = re.compile(
    r"^([-+ ][ \t]*+)(?=.*[G-Z])(?=.*[g-z])(?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70})(?=\r?$)", re.MULTILINE
)

CheckpointId = Annotated[str | None, Field(description="Default: the latest that no restore made")]


async def session_checkpoint(
    call: Call,
    session_id: SessionId,
    label: Annotated[str | None, Field(description="A name to know it by (default none)")] = None,
) -> CheckpointTaken:
    """Save the files of a session's workspace, outside the user's repository, for session_restore. Only files are
    saved: no databases, packages or network effects, and no ignored or credential files."""
    session, workspace = _open(call, session_id, "checkpoint")

    async def save() -> CheckpointTaken:
        taken = await workspace.checkpoint(call.redact(label) if label else None)
        call.record.checkpoint(taken.id, label)
        return CheckpointTaken(checkpoint_id=taken.id, skipped=_skipped(call, taken.reasons))

    async with session.turn(call, beside_job=True):
        call.record.started(required=False)
        return await in_time(call, session.place, "checkpoint", save(), CheckpointTaken())


async def session_checkpoints(call: Call, session_id: SessionId) -> CheckpointList:
    """List the checkpoints of a session's workspace, newest first, from any session. Changes nothing."""
    _, workspace = _open(call, session_id, "list checkpoints")
    found = await workspace.list()
    entries = [
        CheckpointEntry(id=each.id, label=call.redact(each.label or "")[:200], created=each.created, kind=each.kind)
        for each in found[:_MOST_LISTED]
    ]
    return CheckpointList(checkpoints=entries, note=_more(len(found), "older checkpoints"))


async def session_diff(
    call: Call,
    session_id: SessionId,
    checkpoint_id: CheckpointId = None,
    path: Annotated[str | None, Field(description="One file or folder in the workspace (default all)")] = None,
) -> DiffResult:
    """Show what changed in a session's workspace since a checkpoint, as a unified diff. Changes nothing."""
    _, workspace = _open(call, session_id, "diff")
    found = await workspace.diff(checkpoint_id, path)
    output = await fit_reply(call, _KEY_LINE.sub(r"\1[REDACTED:private_key]", call.redact(found.diff)))
    files = [ChangedFile(path=call.redact(file.path), status=file.status) for file in found.files[:_MOST_LISTED]]
    return DiffResult(
        files=files, diff=output.stdout, output_id=output.output_id, note=_more(len(found.files), "files")
    )


async def session_restore(
    call: Call, session_id: SessionId, checkpoint_id: CheckpointId = None, confirm: Confirm = False
) -> RestoreResult:
    """Put a session's workspace back as it was at a checkpoint. Destructive, so it previews; it saves the present
    files first and returns that as undo_id. Only files come back: no database, network or package effects."""
    session, workspace = _open(call, session_id, f"restore {checkpoint_id or 'the latest checkpoint'}")
    async with session.turn(call):
        plan = await workspace.plan_restore(checkpoint_id)
        checkpoint = plan.checkpoint
        changes = [f"{_UNDOING[change.status]} {change.path}" for change in plan.changes]
        counts = Counter(_UNDOING[change.status] for change in plan.changes)
        listing = "\n".join(changes[:_FILES_PREVIEWED] + ["..."] * (len(changes) > _FILES_PREVIEWED))
        await admit_action(
            call,
            session.place,
            session.rules,
            Verdict((Part("restore", Risk.DESTRUCTIVE, "overwrites and deletes files in the workspace"),)),
            identity=(checkpoint.id, changes),
            folder=session.root,
            blocks={"Files": listing, "Left alone": "\n".join((_skipped(call, plan.reasons) or [])[:_FILES_PREVIEWED])},
            remarks=[
                f"Checkpoint: {checkpoint.id}, {_age(checkpoint.created)} ago, label: {checkpoint.label or 'none'}",
                *([] if changes else [_ALREADY_THERE]),
                f"Would: {', '.join(f'{verb} {count}' for verb, count in counts.items()) or 'change no files'}",
                "Undo: the present files are saved first. No database, network or package effects are undone.",
            ],
        )

        async def restore() -> RestoreResult:
            done = await workspace.restore(checkpoint.id)
            call.record.checkpoint(done.undo_id, f"before restoring {done.restored_to}")
            failed = [path for path, reason in done.reasons.items() if reason.startswith("NOT RESTORED")]
            return RestoreResult(
                note=call.redact(f"NOT RESTORED: {', '.join(failed[:20])}. See skipped.")
                if failed
                else None
                if done.files_changed
                else _ALREADY_THERE,
                restored_to=done.restored_to,
                files_changed=done.files_changed,
                undo_id=done.undo_id,
                skipped=_skipped(call, done.reasons),
            )

        return await in_time(
            call, session.place, f"restore {checkpoint.id}", restore(), RestoreResult(), session, stoppable=False
        )


_UNDOING = {"added": "delete", "deleted": "bring back", "modified": "overwrite"}


def _open(call: Call, session_id: str, what: str) -> tuple[Session, "Workspace"]:
    session = call.core.sessions.get(session_id)
    call.redactor = session.redactor
    locate(call, session.place, what, session.root, session)
    if session.workspace is None:
        raise InvalidRequest(
            "Checkpoints need a workspace, and this session has none. Pass workspace to session_create."
        )
    return session, session.workspace


def _skipped(call: Call, reasons: dict[str, str]) -> list[str] | None:
    return [call.redact(f"{path} ({reason})") for path, reason in reasons.items()] or None


def _more(count: int, what: str) -> str | None:
    return f"{count - _MOST_LISTED} more {what} are not listed." if count > _MOST_LISTED else None


def _age(created: str) -> str:
    seconds = max(0, (datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds())
    size, unit = next(
        (pair for pair in ((86400, "days"), (3600, "hours"), (60, "minutes")) if seconds >= 2 * pair[0]), (1, "seconds")
    )
    return f"{seconds // size:.0f} {unit}"
