"""What the page shows that lies on hosts and not in the log. Looking changes nothing and is not logged."""

from typing import Any

from shellkeep.engine.call import Caller, Dialog
from shellkeep.library import Shellkeep
from shellkeep.settings import Settings

_STORE_MB = 16
_CLIENT = "control page"


class PersonsEngine:
    """An engine of the viewer's own, opened on first use."""

    def __init__(self, settings: Settings, **overrides: object) -> None:
        self._keep = Shellkeep(settings.model_copy(update=overrides))
        self._is_open = False

    async def call(self, tool: str, dialog: Dialog | None = None, **arguments: object) -> dict[str, Any]:
        if not self._is_open:
            self._is_open = True
            await self._keep.__aenter__()
        result = await self._keep.call(tool, arguments, Caller(dialog, client=_CLIENT, is_person=True))
        return result.model_dump(exclude_none=True)

    async def close(self) -> None:
        await self._keep.__aexit__()


class Looks:
    def __init__(self, settings: Settings) -> None:
        self._engine = PersonsEngine(settings, audit=False, read_only=True, output_store_mb=_STORE_MB)

    async def job(self, id: str, offset: str | None) -> dict[str, Any]:
        """Its state, and what the agent has not read of its output, or all from `offset` on."""
        return await self._engine.call("server_job", action="status", job_id=id, offset=offset)

    async def changes(self) -> list[dict[str, Any]]:
        return []

    async def change(self, id: str) -> dict[str, Any]:
        return {}

    async def close(self) -> None:
        await self._engine.close()
