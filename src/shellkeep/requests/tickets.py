"""The life of each request, in a file that every process of the user can read and answer.

The first line is the request, and each later line a step, such as "from waiting to approved". Steps are only ever
appended, and one counts only if the request was still as its writer saw it. So of two answers at once exactly one
wins, and no frozen process can hold a lock.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from shellkeep.audit.log import AuditLog
from shellkeep.audit.presence import Presence, live_servers
from shellkeep.requests.folder import Folder

VALID_SECS = 15 * 60
_VERSION = 2
_MOST_FILES = 1000
_RENEWED_AFTER_SECS = 30
_OPEN, _CLOSED = ".open", ".closed"
_WAITING_IN_VERSION_1, _APPROVED_IN_VERSION_1 = ".waiting", ".approved"
_UNSETTLED = (_OPEN, _WAITING_IN_VERSION_1, _APPROVED_IN_VERSION_1)


class State(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    DECLINED = "declined"
    EXPIRED = "expired"
    USED = "used"


@dataclass(frozen=True)
class Ticket:
    """A request as it is stored. All its text is redacted."""

    file: str
    id: str
    """Random, and new each time that the call is asked about anew: an old answer cannot be replayed."""
    host: str
    command: str
    risk: str
    preview: str
    created: float
    renewed: float
    owner: str | None = None
    """The server that alone can use it. None if it outlasts its process."""
    subject: str | None = None
    """A digest of what would be done and where. A no holds for this, however the call is worded."""
    state: State = State.WAITING
    by: str | None = None
    """The route of the answer: terminal, page, dialog, or argument, which is the model's own word."""
    who: str | None = None
    reason: str | None = None
    step: str | None = None
    """The last step that counted."""

    @property
    def age_secs(self) -> float:
        return round(max(0.0, time.time() - self.created), 1)

    @property
    def expires(self) -> float:
        return self.renewed + VALID_SECS

    @property
    def is_closed(self) -> bool:
        return self.state in (State.EXPIRED, State.USED)

    @property
    def seal(self) -> str:
        """Binds an answer to the text that was shown."""
        return digest(self.id, self.preview)[:16]

    def as_json(self) -> dict[str, object]:
        shown = ("id", "host", "command", "risk", "age_secs", "state", "preview", "seal")
        return {name: getattr(self, name) for name in shown} | {"expires_in_secs": round(self.expires - time.time())}


class Tickets:
    """Two servers never share an approval. With `lasting`, one outlives its process and session instead."""

    def __init__(self, state_dir: Path, audit: AuditLog, *, lasting: bool = False) -> None:
        self.lasting = lasting
        self._folder = Folder(state_dir, "approvals")
        self._audit = audit
        self._scope = "" if lasting else os.urandom(8).hex()
        self._presence = Presence(self._folder.path, self._scope)
        self._has_asked = False

    def key(self, tool: str, arguments: Mapping[str, object], circumstances: object) -> str:
        """A digest of the whole call."""
        ignored = ("confirm", "session_id") if self.lasting else ("confirm",)
        return digest(self._scope, tool, {k: v for k, v in arguments.items() if k not in ignored}, circumstances)

    def find(self, key: str) -> Ticket | None:
        """The request about this call that is still open. If two processes asked at once, a no comes first."""
        order = (State.DECLINED, State.APPROVED, State.WAITING)
        return min(self._open(key), key=lambda ticket: order.index(ticket.state), default=None)

    def about(self, *subjects: str) -> list[Ticket]:
        """This server's open requests to do any of these, however their calls were worded."""
        wanted = set(subjects)
        names = [name for name in self._folder.names() if name.endswith(_OPEN) and wanted & set(name.split("."))]
        return [t for t in self._current(names) if not t.is_closed and t.owner == (self._scope or None)]

    def waiting(self) -> list[Ticket]:
        """The unanswered requests of all servers, oldest first."""
        return sorted((t for t in self._open() if t.state is State.WAITING), key=lambda ticket: ticket.created)

    def get(self, id: str) -> Ticket | None:
        names = [name for name in self._folder.names() if id in name.split(".") or name.endswith(_UNSETTLED[1:])]
        return next((ticket for ticket in self._current(names) if ticket.id == id), None)

    def reread(self, ticket: Ticket) -> Ticket:
        stem = ticket.file.rpartition(".")[0]
        found = self._current([ticket.file, stem + _APPROVED_IN_VERSION_1, stem + _CLOSED])
        return found[0] if found else replace(ticket, state=State.EXPIRED)

    def add(self, key: str, subject: str, *, host: str, command: str, risk: str, preview: str) -> Ticket:
        what, id, now, owner = "This call needs approval, which", os.urandom(4).hex(), time.time(), self._scope or None
        self._prune()
        if owner:
            self._has_asked = True
            self._folder.writing(self._presence.announce, what)
        fields = {"host": host, "command": command, "risk": risk, "preview": preview, "created": now}
        first = {"version": _VERSION, "ticket": id, "owner": owner, "subject": subject} | fields
        name = f"{key}.{subject}.{id}{_OPEN}"
        self._folder.create(name, json.dumps(first).encode(), what)
        return Ticket(name, id, host, command, risk, preview, now, now, owner, subject)

    def renew(self, ticket: Ticket, preview: str) -> Ticket:
        """The call was repeated while it waits. Its time starts again, and what it would do may have changed."""
        if preview == ticket.preview and time.time() - ticket.renewed < _RENEWED_AFTER_SECS:
            return ticket
        return self._append(ticket, {"to": State.WAITING, "preview": preview}) or self.reread(ticket)

    def move(
        self, ticket: Ticket, to: State, by: str | None = None, who: str | None = None, reason: str | None = None
    ) -> Ticket | None:
        """Take a step, and log it. None if the request is no longer as it is in `ticket`."""
        moved: Ticket | None = None
        if to is State.APPROVED and ticket.file.endswith(_WAITING_IN_VERSION_1) and ticket.step is None:
            # A server of the first release may wait for it, and knows no other yes.
            moved = replace(ticket, state=to, by=by, who=who) if self._rename(ticket, _APPROVED_IN_VERSION_1) else None
        else:
            moved = self._append(ticket, {"to": to} | ({"by": by, "who": who, "reason": reason} if by else {}))
        if moved:
            if moved.is_closed:
                self._rename(moved, _CLOSED)
            answer = {} if to is State.EXPIRED else {"by": moved.by, "who": moved.who, "reason": moved.reason}
            self._audit.event("request", str, request=moved.id, state=to, age_secs=moved.age_secs, **answer)
        return moved

    def retire(self, declined: Ticket) -> None:
        """The no stops holding, and stays a no in the log."""
        self._rename(declined, _CLOSED)

    def secs_to_next_expiry(self) -> float | None:
        return min((ticket.expires - time.time() for ticket in self._open()), default=None)

    def close(self) -> None:
        """What only this server could have used expires with it."""
        if self._has_asked:
            self._presence.withdraw()
            with suppress(Exception):
                self._open()

    def _open(self, part: str = "") -> list[Ticket]:
        names = [name for name in self._folder.names() if part in name and name.endswith(_UNSETTLED)]
        return [ticket for ticket in self._current(names) if not ticket.is_closed]

    def _current(self, names: list[str]) -> list[Ticket]:
        """Whoever first finds that a request has run out says so, in its file and in the log."""
        tickets: list[Ticket] = []
        for name in names:
            with suppress(OSError):
                tickets += filter(None, [_fold(name, (self._folder.path / name).read_bytes())])
        alive = live_servers(self._folder.path) if any(ticket.owner for ticket in tickets) else set()
        for index, ticket in enumerate(tickets):
            in_time = 0 <= time.time() - ticket.renewed <= VALID_SECS
            if not ticket.is_closed and not (in_time and (ticket.owner is None or ticket.owner in alive)):
                with suppress(Exception):
                    if ticket.state is State.DECLINED:
                        self.retire(ticket)
                    else:
                        self.move(ticket, State.EXPIRED)
                tickets[index] = replace(ticket, state=State.EXPIRED)
        return tickets

    def _append(self, ticket: Ticket, step: dict[str, Any]) -> Ticket | None:
        step = step | {"from": ticket.state, "seal": ticket.seal, "time": time.time(), "step": os.urandom(8).hex()}
        line = b"\n" + json.dumps(step).encode()  # the break comes first, to end any line that was cut short

        def write() -> bytes:
            try:
                descriptor = os.open(self._folder.path / ticket.file, os.O_RDWR | os.O_APPEND)
            except FileNotFoundError:
                return b""
            with open(descriptor, "rb", buffering=0) as file:
                while os.write(descriptor, line) < len(line):
                    pass  # the next try raises the cause
                file.seek(0)
                return file.read()

        before, found, _ = self._folder.writing(write, "The answer").partition(line)
        after = _fold(ticket.file, before + found)
        return after if after and after.step == step["step"] else None

    def _rename(self, ticket: Ticket, suffix: str) -> bool:
        path = self._folder.path / ticket.file
        try:
            path.rename(path.with_suffix(suffix))
        except OSError:
            return False
        return True

    def _prune(self) -> None:
        with suppress(OSError):  # another server got there first
            files = [entry for entry in os.scandir(self._folder.path) if entry.is_file()]
            files.sort(key=lambda entry: (entry.name.endswith(_UNSETTLED), entry.stat().st_mtime))
            for index, entry in enumerate(files):
                if time.time() - entry.stat().st_mtime > 2 * VALID_SECS or index <= len(files) - _MOST_FILES:
                    for ticket in self._current([entry.name]):
                        if ticket.state in (State.WAITING, State.APPROVED):
                            self.move(ticket, State.EXPIRED)
                    Path(entry).unlink(missing_ok=True)
                    Path(entry).with_suffix(_CLOSED).unlink(missing_ok=True)


def digest(*things: object) -> str:
    return hashlib.sha256(json.dumps(things, sort_keys=True, default=repr).encode()).hexdigest()


def _fold(name: str, data: bytes) -> Ticket | None:
    """None for a file that is damaged, or of a later version."""
    first, *steps = data.split(b"\n")
    try:
        ticket = _first(name, json.loads(first))
    except (ValueError, KeyError, TypeError):
        return None
    for line in steps:
        with suppress(ValueError, KeyError, TypeError):
            step = json.loads(line)
            if step["from"] == ticket.state and step["seal"] == ticket.seal:
                changed = {field: step[field] for field in ("preview", "by", "who", "reason", "step") if field in step}
                state = State(step["to"])
                if state in (State.WAITING, State.DECLINED):
                    changed["renewed"] = float(step["time"])
                ticket = replace(ticket, state=state, **changed)
    return replace(ticket, state=State.EXPIRED) if name.endswith(_CLOSED) and not ticket.is_closed else ticket


def _first(name: str, stored: dict[str, Any]) -> Ticket:
    preview, created = str(stored["preview"]), float(stored["created"])
    if stored["version"] == _VERSION:
        host, command, risk = stored["host"], stored["command"], stored["risk"]
        return Ticket(
            name, stored["ticket"], host, command, risk, preview, created, created, stored["owner"], stored["subject"]
        )
    if stored["version"] != 1:
        raise ValueError(stored["version"])

    def line(label: str) -> str:
        found = re.search(rf"^(?:{label}):(?: (.*)|((?:\n    .*)+))", preview, re.MULTILINE)
        return (found[1] or found[2].replace("\n    ", "\n")[1:]) if found else ""

    host, command = line("Hosts?").partition(" (")[0], line("Command") or line("Why")
    ticket = Ticket(name, stored["ticket"], host, command, line("Risk"), preview, created, created)
    return replace(ticket, state=State.APPROVED, by="terminal") if name.endswith(_APPROVED_IN_VERSION_1) else ticket
