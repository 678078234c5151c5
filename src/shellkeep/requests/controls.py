"""What a person has ordered, for all servers at once: pauses, grants, and commands to end. One small file each."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.gate.standing import Grant, Standing
from shellkeep.gate.verdict import Risk
from shellkeep.requests.folder import Folder

LONGEST_GRANT_SECS = 30 * 86400
_VERSION = 1
# All that a pause says is in its name, so it needs no room on the disk and cannot be damaged.
_PAUSE, _GRANT, _END = "pause-1.", "grant.", "end-1."


class Controls:
    def __init__(self, state_dir: Path) -> None:
        self._folder = Folder(state_dir, "controls")

    def standing(self) -> Standing:
        names = self._folder.names()
        paused = frozenset(name.removeprefix(_PAUSE) for name in names if name.startswith(_PAUSE))
        grants = filter(None, (self._grant(name) for name in names if name.startswith(_GRANT)))
        return Standing(paused, tuple(sorted(grants, key=lambda grant: grant.expires)))

    def pause(self, host: str) -> None:
        self._folder.create(_PAUSE + host, b"", "The pause")

    def resume(self, host: str) -> bool:
        return self._folder.remove(_PAUSE + host, "The pause")

    def grant(self, host: str, secs: float, risk: Risk, command: str | None, root: bool) -> Grant:
        now = time.time()
        grant = Grant(os.urandom(4).hex(), host, risk, command, root, now + secs)
        stored = {"version": _VERSION, "created": now} | grant._asdict()
        self._folder.create(_GRANT + grant.id, json.dumps(stored).encode(), "The grant")
        return grant

    def revoke(self, grant: Grant) -> bool:
        return self._folder.remove(_GRANT + grant.id, "The grant")

    def order_end(self, server: str, call: int) -> None:
        self._folder.create(_end(server, call), b"", "The order")

    def is_end_ordered(self, server: str, call: int) -> bool:
        return (self._folder.path / _end(server, call)).exists()

    def take_end_order(self, server: str, call: int) -> bool:
        """Either the server takes it to carry it out, or its giver takes it back."""
        return self._folder.remove(_end(server, call), "The order")

    def ends_ordered(self, server: str) -> set[int]:
        start = f"{_END}{server}."
        calls = (name.removeprefix(start) for name in self._folder.names() if name.startswith(start))
        return {int(call) for call in calls if call.isdecimal()}

    def _grant(self, name: str) -> Grant | None:
        with suppress(OSError, ValueError, KeyError, TypeError, ShellkeepError):
            stored = json.loads((self._folder.path / name).read_bytes())
            if stored["version"] == _VERSION and stored["created"] <= time.time():
                grant = Grant(*(stored[field] for field in Grant._fields))._replace(risk=Risk(stored["risk"]))
                if time.time() < grant.expires:
                    return grant
                self.revoke(grant)
        return None


def grant_as_json(grant: Grant) -> dict[str, object]:
    shown = {name: value for name, value in grant._asdict().items() if name != "expires"}
    return shown | {"expires_in_secs": max(0, round(grant.expires - time.time()))}


def _end(server: str, call: int) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", server, re.ASCII) or not 0 < call < 1 << 63:
        raise InvalidRequest("That names no call. Give its `server` and `call` as they are in the audit log.")
    return f"{_END}{server}.{call:d}"
