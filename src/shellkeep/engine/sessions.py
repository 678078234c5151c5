"""The open sessions: their queues, their limit and their expiry."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from shellkeep.audit.log import AuditLog
from shellkeep.engine.execution import Execution
from shellkeep.engine.host import secret_values
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.errors import InvalidRequest, Refused, ShellkeepError
from shellkeep.gate.policy import Rules
from shellkeep.output.budget import Budget
from shellkeep.output.redact import Redactor
from shellkeep.output.secrets.credential_files import could_be_secret
from shellkeep.settings import MB, Settings
from shellkeep.shell.session import ShellSession
from shellkeep.shell.state import ShellState
from shellkeep.tasks import Tasks

if TYPE_CHECKING:
    from shellkeep.shell.terminal import Terminal
    from shellkeep.undo.checkpoints.workspace import Workspace

_SPARE_DESCRIPTORS = 32
_ENDINGS_KEPT = 1000


class Setting(TypedDict):
    route: Route
    rules: Rules
    session: "Session"


@dataclass(eq=False)
class Session:
    id: str
    transport: str
    route: Route
    place: Place
    shell: ShellSession
    rules: Rules
    redactor: Redactor
    budget: Budget | None = None
    root: str | None = None
    workspace: "Workspace | None" = None
    auto_snapshot: bool = True
    terminal: "Terminal | None" = None
    terminal_redactor: Redactor | None = None
    terminal_redefined: bool = False
    terminal_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    destructive_names: set[str] = field(default_factory=set)
    """Functions and aliases whose definitions were destructive, as is each call of them."""
    job_tags: set[str] = field(default_factory=set)
    current: Execution[Any] | None = None
    last_used: float = field(default_factory=time.monotonic)
    ended: str | None = None
    _queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    _learnt: ShellState | None = None

    def __post_init__(self) -> None:
        self._opened_under = self.rules

    @property
    def has_outgrown_its_yes(self) -> bool:
        """Its preview told what would run unasked, by the rules of that time."""
        return self.rules.is_laxer_than(self._opened_under)

    @property
    def busy(self) -> bool:
        return self._queue.locked()

    @property
    def tags(self) -> set[str]:
        """What the processes that it has started carry."""
        return {self.shell.tag, *self.job_tags, *([self.terminal.tag] if self.terminal else [])}

    @property
    def setting(self) -> "Setting":
        """The fields of an action in this session."""
        return {"route": self.route, "rules": self.rules, "session": self}

    @contextlib.asynccontextmanager
    async def turn(self, patience: float, *, beside_job: bool = False) -> AsyncIterator[None]:
        """Wait for the calls before this one. An execution left in `current` keeps the turn until it ends.

        `beside_job` is for work that needs no shell: it goes ahead while a command that has become a job runs.
        """
        if beside_job and self.current and self.current.job_id:
            yield
            return
        if self.busy:
            await self._wait_in_line(patience)
        else:
            await self._queue.acquire()
        try:
            if self.ended:
                raise InvalidRequest(f"Session {self.id} {self.ended}, so nothing ran. Create another.")
            yield
        finally:
            if self.current and not self.current.task.done():
                self.current.task.add_done_callback(self._end_turn)
            else:
                self._end_turn()

    def learn_secrets(self, *, sourced_credentials: bool = False) -> None:
        before, now = self._learnt, self.shell.state
        if before is now:
            return
        self._learnt = now
        found = secret_values(now.values)
        if sourced_credentials and before:
            changed = (now.values.get(name, "") for name in now.changed_variables(before))
            found += filter(could_be_secret, changed)
        self.redactor.add(found)
        self.route.host.hide(found)

    async def close(self, why: str) -> list[int]:
        """Returns the processes that could not be ended."""
        self.ended = why
        if self.current:
            self.current.stop()
            await asyncio.wait([self.current.task])
        if self.terminal:
            with contextlib.suppress(ShellkeepError):
                await self.terminal.close()
        if self.workspace:
            await self.workspace.close()
        survivors = await self.shell.close()
        if self.place.sandbox:
            await self.route.host.close_behind(self.route.hops)
        return survivors

    async def _wait_in_line(self, patience: float) -> None:
        try:
            # A command that has already outlasted one reply is not worth waiting for.
            async with asyncio.timeout(0 if self.current and self.current.job_id else patience):
                await self._queue.acquire()
        except TimeoutError:
            current = self.current
            what = f" with `{current.label}`" if current else ""
            job = (
                f" Wait for it or stop it with server_job (job_id {current.job_id})"
                if current and current.job_id
                else ""
            )
            raise ShellkeepError(
                f"Session {self.id} is busy{what}, so nothing ran.{job or ' Try again later'}, or use another session."
            ) from None

    def _end_turn(self, _: object = None) -> None:
        self.current = None
        self.last_used = time.monotonic()
        self._queue.release()


class Sessions:
    def __init__(self, settings: Settings, audit: AuditLog) -> None:
        self.open: dict[str, Session] = {}
        self.defaults: dict[Path, Session] = {}
        """By the `workspace` setting, the latest session for calls that name none."""
        self.opening_default = asyncio.Lock()
        self._settings = settings
        self._audit = audit
        self._opening = 0
        self._endings: dict[str, str] = {}
        self._last_workspace: Workspace | None = None
        self._closing = Tasks()
        self._expiry: asyncio.TimerHandle | None = None

    def adopt(self, settings: Settings) -> None:
        self._settings = settings
        for session in self.open.values():
            session.rules = session.rules.under(session.route.host.rules)
            if workspace := session.workspace:
                workspace.max_file_bytes = settings.checkpoint_file_mb * MB
                workspace.keep_automatic = settings.auto_checkpoints_kept

    def workspaces(self) -> Iterator["Workspace"]:
        """Those of the open sessions, and of the last to end."""
        return filter(None, (self._last_workspace, *(session.workspace for session in self.open.values())))

    def get(self, session_id: str) -> Session:
        if session := self.open.get(session_id.strip()):
            session.last_used = time.monotonic()
            return session
        why = self._endings.get(session_id, "does not exist")
        raise InvalidRequest(f"Session {session_id[:60]} {why}. See session_list, or call session_create.")

    @contextlib.contextmanager
    def room(self) -> Iterator[None]:
        """Hold a place for a session that is being opened."""
        if len(self.open) + self._opening >= self._settings.max_sessions:
            raise Refused(
                f"The limit of {self._settings.max_sessions} sessions (max_sessions) is reached. "
                "End one with session_destroy, or ask the operator to raise it."
            )
        _check_descriptors(_SPARE_DESCRIPTORS)
        self._opening += 1
        try:
            yield
        finally:
            self._opening -= 1

    def add(self, session: Session) -> None:
        self.open[session.id] = session
        route = session.route
        self._audit.session_opened(
            session.id, route.host.name, route.container, session.shell.state.folder, session.redactor.redact
        )
        if self._expiry is None:
            self._expire_idle()

    def end(self, session: Session, why: str) -> asyncio.Task[list[int]]:
        del self.open[session.id]
        self._last_workspace = session.workspace or self._last_workspace
        self._endings[session.id] = session.ended = why
        if len(self._endings) > _ENDINGS_KEPT:
            del self._endings[next(iter(self._endings))]
        self._audit.session_closed(session.id, why, session.redactor.redact)
        return self._closing.start(session.close(why))

    async def close(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        for session in list(self.open.values()):
            self.end(session, "ended with the server")
        await self._closing.wait()

    def _expire_idle(self) -> None:
        limit, now = self._settings.session_idle_secs, time.monotonic()
        for session in list(self.open.values()):
            if not session.busy and now - session.last_used >= limit:
                self.end(session, f"expired after {limit:g} s without use")
        self._expiry = asyncio.get_running_loop().call_later(min(limit / 4, 30), self._expire_idle)


def _check_descriptors(count: int) -> None:
    """Some must stay free, or a running command could not be killed or logged."""
    taken = []
    try:
        taken.append(os.open(os.devnull, os.O_RDONLY))
        while len(taken) < count:
            taken.append(os.dup(taken[0]))
    except OSError:
        raise Refused(
            "This machine's limit on open files leaves no room for another session. "
            "End one with session_destroy, or raise `ulimit -n`."
        ) from None
    finally:
        for descriptor in taken:
            os.close(descriptor)
