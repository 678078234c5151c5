"""One call of a tool: its arguments, its audit record, its time limit and the front door it came through."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shellkeep.audit.log import Record
from shellkeep.engine.core import Core
from shellkeep.engine.execution import Receipt
from shellkeep.engine.sessions import Session
from shellkeep.errors import Refused
from shellkeep.gate.verdict import Verdict
from shellkeep.quoting import to_bytes, to_text

_LEAST_PATIENCE_SECS = 30


@dataclass(frozen=True)
class Question:
    ticket: str
    preview: str


@dataclass(frozen=True)
class Decline:
    """A person's no."""

    reason: str = ""


Answer = bool | Decline
"""True only for a person's yes. False is no answer, as when the dialog was dismissed."""
Dialog = Callable[[Question], Awaitable[Answer]]


@dataclass(frozen=True)
class Caller:
    dialog: Dialog | None = None
    progress: Callable[[str], Awaitable[None]] | None = None
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """By request id, where the client answers a dialog by repeating the call."""
    client: str | None = None
    """Its name for the log, by its own word."""
    is_person: bool = False
    """The call is a person's own, from the command line or the control page."""
    is_agent: bool = False
    """It keeps earlier replies in view, and pays for all that is sent again."""


class Call:
    def __init__(self, core: Core, caller: Caller, tool: str, arguments: Mapping[str, Any]) -> None:
        self.core = core
        self.caller = caller
        self.tool = tool
        self.arguments = arguments
        self.redactor = core.redactor
        self.notes: list[str] = []
        """For its result, whatever that turns out to be."""
        self.record_is_open = True
        """False once the record's end is written, or is another task's to write."""
        self.slots: contextlib.AbstractAsyncContextManager[None] = contextlib.nullcontext()
        """Held while it uses its host, so that a call to many does not use them all at once."""
        self._record: Record | None = None
        self._parent: Call | None = None
        self.unfinished: list[Callable[[], Awaitable[Receipt]]] = []
        """Closes the changes of actions that go on after their `run`."""
        self._where: Mapping[str, str | None] = {}
        self._verdict: Verdict | None = None
        self._loop = asyncio.get_running_loop()
        self.reply_by = self._loop.time() + core.settings.reply_within
        self.limit: asyncio.Timeout | None = None
        self._patience = max(core.settings.reply_within, _LEAST_PATIENCE_SECS) + 0.5

    @property
    def record(self) -> Record:
        """It opens on first use: as late as can be, when most is known of what to mask."""
        if self._record is None:
            parent = self._parent.record.number if self._parent else None
            client = self.caller.client
            self._record = self.core.audit.call(self.tool, self.redact_for_others, client=client, parent=parent)
            self._record.conceal = self._conceal
            self.locate(**self._where or self._where_by_arguments())
            if self._verdict:
                self.judged(self._verdict)
        return self._record

    def take_up(self, server: str, number: int, age_secs: float) -> None:
        """Go on with the record that another process left open."""
        self._record = self.core.audit.take_up(server, number, age_secs, self.redact_for_others)

    def locate(self, **where: str | None) -> None:
        self._where = where
        if self._record:
            self._record.locate(**where)

    def judged(self, verdict: Verdict) -> None:
        self._verdict = verdict
        if self._record:
            reached = dict.fromkeys(part.remote.host for part in verdict.parts if part.remote)
            self._record.verdict(verdict.risk, verdict.reasons, reached)

    def looks(self, what: str, session: Session | None = None) -> None:
        """For a call with no action, which only shows what Shellkeep holds and runs nothing of the caller's."""
        self.locate(command=what)
        if session:
            self.redactor, route, user = session.redactor, session.route, session.place.facts.user
            self.locate(host=route.host.name, container=route.container, user=user, session=session.id, command=what)

    def fork(self) -> "Call":
        """A part of this call with an audit record of its own. No yes for the whole is a yes for it."""
        part = Call(self.core, Caller(client=self.caller.client), self.tool, {})
        part.redactor, part._parent, part.unfinished = self.redactor, self, self.unfinished
        return part

    def redact(self, text: str) -> str:
        return self.redactor.redact(text if text.isascii() else to_text(text))

    def redact_for_others(self, text: str) -> str:
        """For the log and for requests. They also lack what looks secret in the agent's own text."""
        return self.redactor.for_the_record().redact(text if text.isascii() else to_text(text))

    def _conceal(self, masked: str) -> str:
        strict = self.redactor.for_the_record()
        return masked if strict is self.redactor else to_text(strict.mask(to_bytes(masked)))

    @property
    def waits_for_slot(self) -> bool:
        return not isinstance(self.slots, contextlib.nullcontext)

    @property
    def time_left(self) -> float:
        return max(0.0, self.reply_by - self._loop.time())

    def limited(self) -> asyncio.Timeout:
        """Bounds what comes before a command starts, such as connecting."""
        self.limit = asyncio.timeout(self._patience)
        return self.limit

    def lift_limit(self) -> None:
        """From here on the tool answers in time by itself."""
        if self.limit:
            self.limit.reschedule(None)
        self.limit = None

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        limit, began = self.limit, self._loop.time()
        self.lift_limit()
        yield
        self.reply_by += self._loop.time() - began
        if limit:
            limit.reschedule(self._loop.time() + self._patience)
        self.limit = limit

    def record_end(self, exit_code: int | None = None, *, left_running: bool = False) -> None:
        if self.record_is_open:
            self.record_is_open = False
            self.record.finished(exit_code, left_running=left_running)

    def record_failure(self, error: BaseException) -> None:
        if self.record_is_open:
            self.record_is_open = False
            message = str(error) if isinstance(error, Exception) else "The call was cancelled."
            (self.record.refused if isinstance(error, Refused) else self.record.failed)(message)

    def _where_by_arguments(self) -> Mapping[str, str | None]:
        given = {name: value for name, value in self.arguments.items() if isinstance(value, str)}
        what = given.get("command") or given.get("args") or given.get("path")
        named = {"host": given.get("host"), "container": given.get("container"), "session": given.get("session_id")}
        return named | {"command": what}
