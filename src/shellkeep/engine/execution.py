"""Work in the foreground. It runs in a task of its own, so it can outlast its reply and clean up after a cancel."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from shellkeep.audit.log import Record
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.errors import LinkLost, Refused, ShellkeepError
from shellkeep.output.budget import Budget
from shellkeep.output.capture import Capture, Rendered, Unseen
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.output.text import Stream
from shellkeep.results import ExecResult, GatedResult, Result, both_streams
from shellkeep.shell.outcome import Outcome, Stop
from shellkeep.tasks import Tasks

T = TypeVar("T")

TIMED_OUT = 124
_STOPPED = 143
_FLUSH_SECS = 0.1
_PROGRESS_SECS = 0.5
_HEARTBEAT_SECS = 5
_FINISHED_JOBS_KEPT = 100


@dataclass
class Receipt:
    """What the steps around an action add to its result."""

    notes: list[str] = field(default_factory=list)
    checkpoint_id: str | None = None
    change_id: str | None = None
    changed: list[str] | None = None

    def stamp(self, result: T, redactor: Redactor) -> T:
        if self.notes and isinstance(result, Result):
            result.note = redactor.redact(" ".join(filter(None, [result.note, *self.notes])))
        if self.checkpoint_id and isinstance(result, ExecResult):
            result.checkpoint_id = self.checkpoint_id
        if self.change_id and isinstance(result, GatedResult):
            result.change_id, result.changed = self.change_id, self.changed
        return result


@dataclass(frozen=True)
class Charge:
    """What an execution is, and for whom."""

    label: str
    route: Route
    place: Place
    record: Record
    redactor: Redactor
    receipt: Receipt
    stop: Stop


class Execution(Generic[T]):
    task: asyncio.Task[None]
    _result: T

    def __init__(self, charge: Charge, store: OutputStore, budget: Budget | None) -> None:
        self._loop = asyncio.get_running_loop()
        self.charge = charge
        self.listeners: list[Callable[[str, str], None]] = [charge.record.output]
        self.capture = Capture(store, charge.redactor, budget, self._on_text)
        self.started = time.time()
        self.shown = 0
        self.timed_out = False
        self.job_id: str | None = None
        self.tag: str | None = None
        """What a session's processes carry."""
        self.exit_code: int | None = None
        self.error: ShellkeepError | None = None
        self._stopped = False
        self._flush: asyncio.TimerHandle | None = None

    @property
    def label(self) -> str:
        return self.charge.redactor.redact(self.charge.label)[:200]

    @property
    def still_going(self) -> dict[str, Any]:
        """The fields of a result that says so."""
        note = f"Still going on, as job {self.job_id}. Wait for its result with server_job."
        return {"status": "running", "job_id": self.job_id, "note": note}

    def feed(self, stream: Stream, data: bytes) -> None:
        self.capture.feed(stream, data)
        if self._flush is None:
            self._flush = self._loop.call_later(_FLUSH_SECS, self._flush_now)

    def stop(self) -> None:
        if not self.charge.stop.done():
            self.charge.stop.set_result(None)

    def conclude(self, outcome: Outcome) -> Rendered:
        """For work that ran a command: how that ended."""
        self.timed_out &= outcome.stopped
        self._stopped = outcome.stopped and not self.timed_out
        self.exit_code = TIMED_OUT if self.timed_out else _STOPPED if outcome.stopped else outcome.exit_code
        output = self.capture.finish()
        self.charge.record.output("stdout", "")  # even silence is all of its output
        self.charge.receipt.notes += filter(None, [*outcome.notes, output.note])
        return output

    async def wait(self, seconds: float | None, progress: Callable[[str], Awaitable[None]] | None) -> bool:
        """Whether it ended in that time. Cancelling this stops it."""
        shown, last_sent = "", time.monotonic()
        deadline = last_sent + (float("inf") if seconds is None else seconds)
        try:
            while True:
                await asyncio.wait([self.task], timeout=min(_PROGRESS_SECS, deadline - time.monotonic()))
                if self.task.done() or time.monotonic() >= deadline:
                    return self.task.done()
                line = self.capture.latest_line() if progress else ""
                if progress and (line != shown or time.monotonic() - last_sent > _HEARTBEAT_SECS):
                    shown, last_sent = line, time.monotonic()
                    await progress(line or "running")
        except BaseException:
            self.stop()
            raise

    def unseen(self, offset: int | None = None) -> Unseen:
        unseen = self.capture.unseen(offset)
        self.shown = unseen.next_offset
        return unseen

    def result(self) -> T:
        self.task.result()
        if self.error:
            raise self.error
        return self._result

    async def carry_out(
        self,
        work: Callable[[], Awaitable[T]],
        timeout: float | None,
        slots: contextlib.AbstractAsyncContextManager[None],
    ) -> None:
        record, timer = self.charge.record, None
        try:
            async with slots if isinstance(slots, contextlib.nullcontext) else self._unless_stopped(slots):
                timer = self._loop.call_later(timeout, self._time_out) if timeout else None
                self._result = await work()
            if self.exit_code is None and isinstance(self._result, Result):  # no command, so this is all its output
                self.exit_code = 0
                self.capture.feed("stdout", (self._result.text() + "\n").encode())
        except ShellkeepError as error:
            self.error = error
        except Exception as error:
            record.failed(f"Shellkeep itself failed: {type(error).__name__}")
            raise
        finally:
            for handle in (timer, self._flush):
                if handle:
                    handle.cancel()
            output = self.capture.finish()
        if self.error is None:
            record.finished(self.exit_code, self.timed_out, "stopped" if self._stopped else None)
            return
        self.timed_out = False
        (record.refused if isinstance(self.error, Refused) else record.failed)(str(self.error))
        if isinstance(self.error, LinkLost) and (so_far := both_streams(output.stdout, output.stderr)):
            self.error = LinkLost(f"{self.error}\nOutput before that:\n{so_far}")

    @contextlib.asynccontextmanager
    async def _unless_stopped(self, slots: contextlib.AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        """A stop ends the wait for a turn. The work then finds that it is stopped, and clears up after itself."""
        async with contextlib.AsyncExitStack() as held:
            with contextlib.suppress(ShellkeepError):
                async with until(self.charge.stop, ""):
                    await held.enter_async_context(slots)
            yield

    def _time_out(self) -> None:
        self.timed_out = not self.charge.stop.done()
        self.stop()

    def _flush_now(self) -> None:
        self._flush = None
        self.capture.flush()
        for stream, text in self.capture.unfinished().items():
            self.charge.record.open_line(stream, text)

    def _on_text(self, stream: str, text: str) -> None:
        for listener in self.listeners:
            listener(stream, text)


@contextlib.asynccontextmanager
async def until(stop: Stop, complaint: str | Callable[[], str]) -> AsyncIterator[None]:
    """Cancels the block once `stop` resolves, and raises the complaint."""

    def cut(_: object) -> None:
        if inside:
            limit.reschedule(0)

    limit, inside = asyncio.timeout(None), True
    try:
        async with limit:
            stop.add_done_callback(cut)
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        raise ShellkeepError(complaint() if callable(complaint) else complaint) from None
    finally:
        inside = False


class Executions:
    def __init__(self) -> None:
        self.running: set[Execution[Any]] = set()
        self.jobs: dict[str, Execution[Any]] = {}
        """Those that outlasted their reply."""
        self._tasks = Tasks()

    def start(self, execution: Execution[T], carrying_out: Coroutine[Any, Any, None]) -> None:
        execution.task = self._tasks.start(carrying_out)
        self.running.add(execution)
        execution.task.add_done_callback(lambda _: self.running.discard(execution))

    def make_job(self, execution: Execution[Any]) -> None:
        execution.job_id = f"fg-{secrets.token_hex(4)}"
        execution.charge.record.job(execution.job_id)
        self.jobs[execution.job_id] = execution
        finished = [key for key, job in self.jobs.items() if job.task.done()]
        for key in finished[:-_FINISHED_JOBS_KEPT]:
            del self.jobs[key]

    async def close(self) -> None:
        for execution in self.running:
            execution.stop()
        await self._tasks.wait()
