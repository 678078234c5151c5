"""Work in the foreground. It runs in a task of its own, so it can outlast its reply and clean up after a cancel."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from shellkeep.errors import LinkLost, ShellkeepError
from shellkeep.output.capture import Capture, Rendered, Unseen
from shellkeep.output.redact import Redactor
from shellkeep.results import GatedResult, both_streams
from shellkeep.shell.channel import Stream
from shellkeep.shell.outcome import Outcome, Stop

if TYPE_CHECKING:
    from shellkeep.engine.call import Call
    from shellkeep.engine.places import Place
    from shellkeep.engine.sessions import Session
    from shellkeep.output.budget import Budget

R = TypeVar("R", bound=GatedResult)

TIMED_OUT = 124
_STOPPED = 143
_FLUSH_SECS = 0.1
_PROGRESS_SECS = 0.5
_HEARTBEAT_SECS = 5
_FINISHED_JOBS_KEPT = 100


class Execution:
    def __init__(
        self,
        call: "Call",
        place: "Place",
        label: str,
        work: Callable[["Execution"], Awaitable[Outcome]],
        *,
        redactor: Redactor,
        timeout: float | None,
        budget: "Budget | None" = None,
        slots: asyncio.Semaphore | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.place = place
        self.label = label
        self.redactor = redactor
        self.record = call.record
        self.listeners: list[Callable[[str, str], None]] = [self.record.output]
        self.capture = Capture(call.core.store, redactor, budget, self._on_text)
        self.stop_signal: Stop = self._loop.create_future()
        self.started = time.time()
        self.duration_ms = 0
        self.shown = 0
        self.timed_out = False
        self.job_id: str | None = None
        self.notes: list[str] = []
        self.tag: str | None = None
        """What a session's processes carry."""
        self.checkpoint_id: str | None = None
        self.folder: str | None = None
        """A session's, afterwards."""
        self.exit_code: int | None = None
        self.error: ShellkeepError | None = None
        self.output: Rendered | None = None
        self._flush: asyncio.TimerHandle | None = None
        self._executions = call.core.executions
        call.record_is_open = False
        call.lift_limit()
        self.task = asyncio.create_task(self._run(work, timeout, slots))
        self._executions.running.add(self)

    def feed(self, stream: Stream, data: bytes) -> None:
        self.capture.feed(stream, data)
        if self._flush is None:
            self._flush = self._loop.call_later(_FLUSH_SECS, self._flush_now)

    def stop(self) -> None:
        if not self.stop_signal.done():
            self.stop_signal.set_result(None)

    async def wait(self, call: "Call", *, blocking: bool = False) -> bool:
        """True if it ended in time for the reply. Otherwise it goes on as a job. Cancelling this stops it."""
        shown, last_sent = "", time.monotonic()
        try:
            while True:
                patience = _PROGRESS_SECS if blocking else min(_PROGRESS_SECS, call.time_left)
                await asyncio.wait([self.task], timeout=patience)
                if self.task.done():
                    self.task.result()
                    return True
                if not blocking and not call.time_left:
                    self._detach()
                    return False
                line = self.capture.latest_line() if call.caller.progress else ""
                if call.caller.progress and (line != shown or time.monotonic() - last_sent > _HEARTBEAT_SECS):
                    shown, last_sent = line, time.monotonic()
                    await call.caller.progress(line or "running")
        except BaseException:
            self.stop()
            raise

    def unseen(self, offset: int | None = None) -> Unseen:
        unseen = self.capture.unseen(offset)
        self.shown = unseen.next_offset
        return unseen

    def ended(self) -> Rendered:
        """The output of an execution that is over, or its error."""
        if self.error:
            raise self.error
        assert self.output is not None
        return self.output

    @property
    def note(self) -> str | None:
        notes = [*self.notes, *([self.output.note] if self.output and self.output.note else [])]
        return self.redactor.redact(" ".join(notes)) if notes else None

    def _detach(self) -> None:
        self.job_id = f"fg-{secrets.token_hex(4)}"
        self.record.job(self.job_id)
        self._executions.add_job(self.job_id, self)

    async def _run(
        self, work: Callable[["Execution"], Awaitable[Outcome]], timeout: float | None, slots: asyncio.Semaphore | None
    ) -> None:
        began, timer = time.monotonic(), None
        try:
            async with slots or contextlib.nullcontext():
                timer = self._loop.call_later(timeout, self._time_out) if timeout else None
                outcome = await work(self)
            self.notes += outcome.notes
            self.timed_out &= outcome.stopped
            self.exit_code = TIMED_OUT if self.timed_out else _STOPPED if outcome.stopped else outcome.exit_code
        except ShellkeepError as error:
            self.error = error
        except Exception as error:
            self.record.failed(f"Shellkeep itself failed: {type(error).__name__}")
            raise
        finally:
            for handle in (timer, self._flush):
                if handle:
                    handle.cancel()
            self._executions.running.discard(self)
            self.duration_ms = round((time.monotonic() - began) * 1000)
            self.output = self.capture.finish()
        if self.error is None:
            stopped = outcome.stopped and not self.timed_out
            self.record.finished(self.exit_code, self.timed_out, "stopped" if stopped else None)
            return
        self.record.failed(str(self.error))
        if isinstance(self.error, LinkLost) and (so_far := both_streams(self.output.stdout, self.output.stderr)):
            self.error = LinkLost(f"{self.error}\nOutput before that:\n{so_far}")

    def _time_out(self) -> None:
        self.timed_out = not self.stop_signal.done()
        self.stop()

    def _flush_now(self) -> None:
        self._flush = None
        self.capture.flush()

    def _on_text(self, stream: str, text: str) -> None:
        for listener in self.listeners:
            listener(stream, text)


async def in_time(
    call: "Call",
    place: "Place",
    label: str,
    work: Awaitable[R],
    running: R,
    session: "Session | None" = None,
    *,
    stoppable: bool = True,
) -> R:
    """The result of a tool's own slow work. Past the time for a reply it is `running`, and goes on as a job."""
    results: list[R] = []

    async def carry_out(execution: Execution) -> Outcome:
        task = asyncio.ensure_future(work)
        if stoppable:
            execution.stop_signal.add_done_callback(lambda _: task.cancel())
        await asyncio.wait([task])
        if task.cancelled():
            return Outcome(stopped=True)
        results.append(task.result())
        execution.feed("stdout", (results[0].text() + "\n").encode())
        return Outcome()

    execution = Execution(call, place, label, carry_out, redactor=call.redactor, timeout=None)
    if session:
        session.current = execution
    if not await execution.wait(call):
        note = f"Still going on, as job {execution.job_id}. Wait for its result with server_job."
        return running.model_copy(update={"status": "running", "job_id": execution.job_id, "note": note})
    execution.ended()
    if not results:
        raise ShellkeepError("The work was stopped before its end. Check what state it left, then try again.")
    return results[0]


class Executions:
    def __init__(self) -> None:
        self.running: set[Execution] = set()
        self.jobs: dict[str, Execution] = {}
        """Those that outlasted their reply."""

    def add_job(self, job_id: str, execution: Execution) -> None:
        self.jobs[job_id] = execution
        finished = [key for key, job in self.jobs.items() if job.task.done()]
        for key in finished[:-_FINISHED_JOBS_KEPT]:
            del self.jobs[key]

    async def close(self) -> None:
        tasks = [execution.task for execution in self.running]
        for execution in self.running:
            execution.stop()
        with contextlib.suppress(ValueError):  # none is running
            await asyncio.wait(tasks)
