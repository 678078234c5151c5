"""Saving a workspace's files, and putting them back."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from shellkeep.engine.action import Judgement, Permit, Slow
from shellkeep.engine.call import Call
from shellkeep.engine.execution import until
from shellkeep.gate.verdict import How, Part, Risk, Touch, Verdict
from shellkeep.results import CheckpointTaken, RestoreResult

if TYPE_CHECKING:
    from shellkeep.undo.checkpoints import Checkpoint, Plan, Workspace

_FILES_PREVIEWED = 30
_UNDOING = {"added": "delete", "deleted": "bring back", "modified": "overwrite"}


@dataclass(kw_only=True, eq=False)
class TakeCheckpoint(Slow[CheckpointTaken]):
    workspace: "Workspace"
    label: str | None

    @property
    def shown(self) -> str:
        return "checkpoint"

    async def judge(self, call: Call) -> Judgement:
        return Judgement(Verdict((Part("checkpoint", Risk.READ, "copies the workspace's files to Shellkeep's store"),)))

    def meanwhile(self) -> CheckpointTaken:
        return CheckpointTaken(**self.execution.still_going)

    async def run(self, permit: Permit) -> CheckpointTaken:
        call = permit.call
        async with until(permit.stop, "The checkpoint was stopped before its end. Try again."):
            taken = await self.workspace.checkpoint(call.redact(self.label) if self.label else None)
        call.record.checkpoint(taken.id, self.label)
        return CheckpointTaken(checkpoint_id=taken.id, skipped=[*map(call.redact, skipped(taken.reasons))] or None)


@dataclass(kw_only=True, eq=False)
class Restore(Slow[RestoreResult]):
    """It cannot be stopped: half a restore is worse than either end."""

    workspace: "Workspace"
    checkpoint_id: str | None
    _plan: "Plan" = field(init=False)

    holds_session = True
    saves_itself = True

    @property
    def shown(self) -> str:
        return f"restore {self.checkpoint_id or 'the latest checkpoint'}"

    @property
    def identity(self) -> object:
        return self._plan.checkpoint.id, [(change.status, change.path) for change in self._plan.changes]

    @property
    def blocks(self) -> Mapping[str, str | None]:
        return {
            "Files": _some([f"{_UNDOING[change.status]} {change.path}" for change in self._plan.changes]),
            "Come back as this user's own, who cannot give them their owner or group": _some(self._plan.unowned),
            "Left alone": _some(skipped(self._plan.reasons)),
        }

    @property
    def _way_back(self) -> str:
        earlier = self._plan.before_last_change
        return f"The files already match this checkpoint, but for any that are left alone. {way_back(earlier)}"

    async def judge(self, call: Call) -> Judgement:
        self._plan = await self.workspace.plan_restore(self.checkpoint_id)
        touches = tuple(Touch(f"{self.workspace.root}/{each.path}", How.REPLACED) for each in self._plan.changes)
        reason = "overwrites and deletes files in the workspace"
        return Judgement(Verdict((Part("restore", Risk.DESTRUCTIVE, reason, touches=touches, exact=True),)))

    async def effects(self, call: Call, verdict: Verdict) -> list[str]:
        checkpoint, counts = self._plan.checkpoint, Counter(_UNDOING[change.status] for change in self._plan.changes)
        return [
            f"Checkpoint: {checkpoint.id}, {_age(checkpoint.created)} ago, label: {checkpoint.label or 'none'}",
            *([] if counts else [self._way_back]),
            f"Would: {', '.join(f'{verb} {count}' for verb, count in counts.items()) or 'change no files'}",
            "No database, network or package effects are undone.",
        ]

    def meanwhile(self) -> RestoreResult:
        return RestoreResult(**self.execution.still_going)

    async def run(self, permit: Permit) -> RestoreResult:
        change_id = permit.recording.id if permit.recording else None
        call, done = permit.call, await self.workspace.restore(self._plan, keep_as=change_id)
        permit.receipt.checkpoint_id = done.undo_id
        call.record.checkpoint(done.undo_id, f"before restoring {done.restored_to}")
        if failed := [path for path, reason in done.reasons.items() if reason.startswith("NOT RESTORED")]:
            permit.receipt.notes.append(f"NOT RESTORED: {', '.join(failed[:20])}. See skipped.")
        elif not done.files_changed:
            permit.receipt.notes.append(self._way_back)
        return RestoreResult(
            restored_to=done.restored_to,
            files_changed=done.files_changed,
            undo_id=done.undo_id,
            skipped=[*map(call.redact, skipped(done.reasons))] or None,
        )


def way_back(before_last_change: "Checkpoint | None") -> str:
    if before_last_change is None:
        return "To go further back, pass an id or label from session_checkpoints, or see change_list."
    return (
        f"The last change came after {described(before_last_change)}: "
        f'pass checkpoint_id="{before_last_change.id}" to session_diff to see it, or to session_restore to undo it.'
    )


def described(checkpoint: "Checkpoint") -> str:
    if not checkpoint.label:
        return f"checkpoint {checkpoint.id}"
    label = textwrap.shorten(checkpoint.label, 200, placeholder=" ...")
    return f"checkpoint {checkpoint.id} ({'taken before ' if checkpoint.kind == 'automatic' else ''}`{label}`)"


def _some(lines: list[str]) -> str:
    return "\n".join([*lines[:_FILES_PREVIEWED], "..."] if len(lines) > _FILES_PREVIEWED else lines)


def skipped(reasons: Mapping[str, str]) -> list[str]:
    return [f"{path} ({reason})" for path, reason in reasons.items()]


def _age(created: str) -> str:
    seconds = max(0, (datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds())
    size, unit = next(
        (pair for pair in ((86400, "days"), (3600, "hours"), (60, "minutes")) if seconds >= 2 * pair[0]), (1, "seconds")
    )
    return f"{seconds // size:.0f} {unit}"
