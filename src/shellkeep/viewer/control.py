"""The control page's actions. Each is a method, whose signature says what its POST must hold."""

import json
from collections.abc import Awaitable, Callable

from pydantic import ConfigDict, ValidationError, validate_call

from shellkeep.engine.call import Question
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.requests.desk import Desk
from shellkeep.settings import LOCAL, Settings
from shellkeep.times import parse_duration
from shellkeep.viewer.looks import Looks, PersonsEngine

_PATIENCE_SECS = 3600
_ACTIONS = ("approve", "decline", "grant", "revoke", "pause", "resume", "end_call", "end_job", "undo")


class Control:
    def __init__(self, settings: Settings, looks: Looks) -> None:
        self.desk = Desk(settings, "page")
        self._looks = looks
        self._engine = PersonsEngine(settings, notify_command=None, confirm_by="auto", reply_within=_PATIENCE_SECS)
        groups = (f"@{group}" for host in settings.hosts.values() for group in host.groups)
        self._hosts = list(dict.fromkeys([LOCAL, *settings.hosts, *groups]))
        checked = validate_call(config=ConfigDict(strict=True))
        self._actions: dict[str, Callable[..., Awaitable[object]]] = {
            name: checked(getattr(self, name)) for name in _ACTIONS
        }

    def standing(self) -> dict[str, object]:
        """What waits and what holds. It changes only when they do."""
        shown = ("id", "host", "command", "risk", "preview", "seal", "created")
        return {
            "waiting": [{name: getattr(ticket, name) for name in shown} for ticket in self.desk.waiting()],
            "grants": [grant._asdict() for grant in self.desk.grants()],
            "paused": self.desk.paused(),
            "hosts": self._hosts,
        }

    async def act(self, name: str, body: bytes) -> object:
        try:
            arguments = json.loads(body)
        except (ValueError, RecursionError):
            arguments = None
        if name not in self._actions or not isinstance(arguments, dict):
            raise InvalidRequest(f"Post a JSON object to one of: {', '.join(_ACTIONS)}.")
        try:
            return await self._actions[name](**arguments)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InvalidRequest(f"Nothing was done. {str(problem['loc'][0])[:80]}: {problem['msg']}.") from None

    async def close(self) -> None:
        await self._engine.close()
        self.desk.__exit__()

    async def approve(self, id: str, seal: str) -> None:
        self.desk.approve(id, seal)

    async def decline(self, id: str, seal: str, reason: str = "") -> None:
        self.desk.decline(id, reason, seal)

    async def grant(self, host: str, duration: str, risk: str, command: str = "", root: bool = False) -> None:
        self.desk.grant(host, parse_duration(duration), risk, command.strip() or None, root)

    async def revoke(self, id: str) -> None:
        self.desk.revoke(id)

    async def pause(self, host: str) -> None:
        self.desk.pause(host)

    async def resume(self, host: str) -> None:
        self.desk.resume(host)

    async def undo(self, id: str, seal: str) -> object:
        if (await self._looks.undo(id))["seal"] != seal:
            raise ShellkeepError("The files have changed since this was shown, so nothing was undone. Read it again.")

        async def agree(question: Question) -> bool:
            self.desk.approve(question.ticket)
            return False  # the yes is the page's, and no dialog's

        return await self._engine.call("change_undo", agree, change_id=id)

    async def end_call(self, server: str, call: int) -> None:
        if not await self.desk.end(server, call):
            raise ShellkeepError(
                "Its server did not stop it: it has just ended, has not begun, or the server is frozen."
            )

    async def end_job(self, id: str) -> None:
        stopped = await self._engine.call("server_job", action="stop", job_id=id)
        self.desk.job_ended(id)
        if survivors := stopped.get("survivors"):
            raise ShellkeepError(f"These processes outlived it: {' '.join(map(str, survivors))}. End them on the host.")
