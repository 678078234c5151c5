"""The automatic checkpoint before a command in a workspace."""

import contextlib

from shellkeep.engine.action import Permit
from shellkeep.errors import ShellkeepError
from shellkeep.shell.turn import Errand, Escort
from shellkeep.undo import Locked
from shellkeep.undo.checkpoints import Workspace


class Checkpointing:
    """`is_all` says that the command may change files of which there is no other copy."""

    def __init__(self, permit: Permit, workspace: Workspace, label: str, *, is_all: bool) -> None:
        self._permit, self._workspace, self._label, self._is_all = permit, workspace, label, is_all
        self._save: Errand | None = None
        self._scan: Errand | None = None

    async def take(self, *, foreseen: bool, by_errand: bool) -> None:
        """One that fails does not stop the action, unless another holds the workspace."""
        receipt, self._scan = self._permit.receipt, None
        try:
            taken = await self._workspace.checkpoint(
                self._label, automatic=True, foreseen=foreseen, by_errand=by_errand
            )
        except Locked as error:
            raise ShellkeepError(f"Nothing ran. {error}") from None
        except ShellkeepError as error:
            lost = "so it cannot be undone" if self._is_all else "so session_restore cannot undo it"
            receipt.notes.append(f"No checkpoint could be taken before this command, {lost}: {error}")
        else:
            receipt.checkpoint_id, self._save = taken.id, taken.errand
            if taken.created and not taken.errand:
                self._permit.call.record.checkpoint(taken.id, self._label)

    async def join(self, escort: Escort) -> None:
        """Let the rest of the save, and the look afterwards, go with the command."""
        if self._is_all and self._permit.receipt.checkpoint_id and not self._scan:
            with contextlib.suppress(Locked):
                self._scan = await self._workspace.scan_errand()
        escort.first, escort.last = self._save, self._scan

    def fell_through(self, escort: Escort | None) -> bool:
        """Once the escort's turn is over: whether the checkpoint is surely unsaved, and so the command unstarted."""
        receipt, errand, self._save = self._permit.receipt, self._save, None
        if not (errand and escort and receipt.checkpoint_id):
            return False
        if escort.turn.begun or (errand.reports and not errand.failed):
            self._permit.call.record.checkpoint(receipt.checkpoint_id, self._label)
            return False
        receipt.checkpoint_id = None
        return errand.failed or not escort.turn.asides  # if it was sent and not heard of, all may have run
