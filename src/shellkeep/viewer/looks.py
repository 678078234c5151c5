"""What the page shows that lies on hosts and not in the log. Looking changes nothing and is not logged."""

import asyncio
from typing import Any

from shellkeep.engine.call import Caller, Dialog
from shellkeep.errors import TargetError
from shellkeep.library import Shellkeep
from shellkeep.requests.tickets import digest
from shellkeep.settings import Settings

CHANGES_LISTED = 2000
_STORE_MB = 16
_PATIENCE_SECS = 45


class PersonsEngine:
    """An engine of the viewer's own, opened on first use."""

    def __init__(self, settings: Settings, **overrides: object) -> None:
        self._keep = Shellkeep(settings.model_copy(update=overrides))
        self._is_open = False

    async def opened(self) -> Shellkeep:
        if not self._is_open:
            self._is_open = True
            await self._keep.__aenter__()
        return self._keep

    async def call(self, tool: str, dialog: Dialog | None = None, **arguments: object) -> dict[str, Any]:
        caller = Caller(dialog, client="control page", is_person=True)
        return (await (await self.opened()).call(tool, arguments, caller)).model_dump(exclude_none=True)

    async def close(self) -> None:
        await self._keep.__aexit__()


class Looks:
    def __init__(self, settings: Settings) -> None:
        self._engine = PersonsEngine(settings, audit=False, output_store_mb=_STORE_MB)

    async def job(self, id: str, offset: str | None) -> dict[str, Any]:
        """Its state, and what the agent has not read of its output, or all from `offset` on."""
        return await self._engine.call("server_job", action="status", job_id=id, offset=offset)

    async def changes(self) -> dict[str, Any]:
        return await self._engine.call("change_list", limit=CHANGES_LISTED)

    async def change(self, id: str) -> dict[str, Any]:
        found = await self._engine.call("change_list", change_id=id)
        (change,) = found["changes"]
        return {"paths": change["paths"], "count": change["path_count"], "diff": found["diff"]}

    async def undo(self, id: str) -> dict[str, Any]:
        """What undoing a change would do now. `seal` binds a yes to that."""
        try:
            async with asyncio.timeout(_PATIENCE_SECS):
                plan = (await (await self._engine.opened()).foresee_undo(id)).model_dump(exclude_none=True)
        except TimeoutError:
            raise TargetError("The host did not answer in time. Check on it, then try again.") from None
        return plan | {"seal": digest(id, plan)}

    async def close(self) -> None:
        await self._engine.close()
