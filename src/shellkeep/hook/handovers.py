"""Commands that were left to the client to run. The event after each comes to another process, which looks here."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shellkeep.hook.events import ShellEvent
from shellkeep.requests.folder import DRAFT, Folder

_VERSION = 1
_KEPT_SECS = 86400
_MOST = 1000
_WHAT = "That the client runs this command"


class Handover(NamedTuple):
    server: str
    call: int
    """With `server`, its record in the log."""
    time: float
    call_id: str | None
    vouched: bool
    """The client need not ask."""
    asked: bool
    """The client was told to ask."""
    change_id: str | None


class Handovers:
    def __init__(self, state_dir: str | Path) -> None:
        self._folder = Folder(Path(state_dir), "handovers")

    def add(self, event: ShellEvent, handover: Handover) -> None:
        stored = json.dumps({"version": _VERSION} | handover._asdict()).encode()
        self._folder.create(_name(event, handover), stored, _WHAT)
        # No event follows a command that the client's user turned down.
        names = sorted((name for name in self._folder.names() if not name.endswith(DRAFT)), reverse=True)
        oldest = _stamp(time.time() - _KEPT_SECS)
        for index, name in enumerate(names):
            if index >= _MOST or name < oldest:
                self._folder.remove(name, _WHAT)

    def find(self, event: ShellEvent) -> Handover | None:
        """Not every event names its call. Then it is the latest of that command in that session."""
        ending = _subject(event)
        for name in sorted((name for name in self._folder.names() if name.endswith(ending)), reverse=True):
            with suppress(OSError, ValueError, KeyError, TypeError):
                stored = json.loads((self._folder.path / name).read_bytes())
                if stored.pop("version") == _VERSION:
                    found = Handover(**stored)
                    if not (found.call_id and event.call_id) or found.call_id == event.call_id:
                        return found
        return None

    def take(self, event: ShellEvent) -> Handover | None:
        """Of several callers at once, each gets another."""
        while (found := self.find(event)) and not self._folder.remove(_name(event, found), _WHAT):
            pass
        return found


def _name(event: ShellEvent, handover: Handover) -> str:
    return f"{_stamp(handover.time)}.{handover.server}.{_subject(event)}"


def _stamp(secs: float) -> str:
    return f"{int(secs * 1e6):020}"


def _subject(event: ShellEvent) -> str:
    return hashlib.sha256(json.dumps([event.client, event.session, event.command]).encode()).hexdigest()
