"""The pipeline's step that saves what an action may change, and what a preview says of that."""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

from shellkeep.engine.action import Action, Permit
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.call import Call
from shellkeep.engine.execution import until
from shellkeep.errors import ShellkeepError
from shellkeep.gate.verdict import Risk, Verdict
from shellkeep.probes.effects import touched_paths
from shellkeep.undo import Locked

_LOCK_SECS = 30


@contextlib.asynccontextmanager
async def saving_undo(action: Action[Any], permit: Permit) -> AsyncIterator[None]:
    """A checkpoint that fails does not stop the action, unless another holds the workspace."""
    session = action.session
    changes = isinstance(action, ShellText) and permit.judgement.verdict.risk is not Risk.READ
    if changes and session and session.workspace and session.auto_snapshot:
        label = session.redactor.redact(action.shown)
        patience = min(_LOCK_SECS, 0.9 * (action.timeout or _LOCK_SECS))  # to name the holder before time is up
        async with until(permit.stop, "It timed out or was stopped while its checkpoint was taken, so nothing ran."):
            try:
                taken = await session.workspace.checkpoint(label, automatic=True, patience=patience)
            except Locked as error:
                raise ShellkeepError(f"Nothing ran. {error}") from None
            except ShellkeepError as error:
                permit.receipt.notes.append(
                    f"No checkpoint could be taken before this command, so it cannot be undone: {error}"
                )
            else:
                permit.receipt.checkpoint_id = taken.id
                if taken.created:
                    permit.call.record.checkpoint(taken.id, label)
    yield


async def undo_remarks(call: Call, action: Action[Any], verdict: Verdict) -> list[str]:
    session = action.session
    if session is None or not isinstance(action, ShellText) or verdict.risk is Risk.READ:
        return []
    if not (session.workspace and session.auto_snapshot):
        return ["Undo: none; this session takes no checkpoints."]
    paths = touched_paths(verdict, action.context(call)) or []
    # For a glob, the folder that it looks in is the most that it can reach.
    reach = [re.sub(r"/[^/]*[*?[].*", "", path, flags=re.DOTALL) or "/" for path in paths]
    try:
        outside = await session.workspace.covers(reach)
    except ShellkeepError as error:
        return [f"Undo: none. {error}"]
    if named := [path for path in outside if path in paths]:
        return [f"Undo: NOT covered by the checkpoint, or not wholly: {', '.join(named[:5])}"]
    if outside:
        return [f"Undo: may be NOT covered, as the checkpoint leaves out some of {', '.join(outside[:5])}"]
    if paths:
        return ["Undo: these files are covered by the checkpoint taken first."]
    return ["Undo: a checkpoint is taken first. It covers the workspace's files only, and no ignored ones."]
