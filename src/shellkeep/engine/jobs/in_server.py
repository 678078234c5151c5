"""Foreground work that has outlasted its reply, followed as a background job is."""

import asyncio
import contextlib
from typing import Any, Literal

from shellkeep.engine.execution import Execution
from shellkeep.errors import LinkLost
from shellkeep.output.patterns import compile_pattern
from shellkeep.results import JobResult

Reason = Literal["exited", "stopped", "matched", "port", "timeout"]

_POLL_SECS = 0.05


class ServerJob:
    may_be_changing = False
    """Even so it may be stopped under any rules, as it would be by the server's end."""

    def __init__(self, execution: Execution[Any]) -> None:
        self._execution = execution
        self.route, self.place = execution.charge.route, execution.charge.place

    async def poll(self, offset: int | None, reason: Reason | None = None) -> JobResult:
        execution, charge = self._execution, self._execution.charge
        unseen = execution.unseen(execution.shown if offset is None else offset)
        done, lost = execution.task.done(), isinstance(execution.error, LinkLost)
        result = JobResult(
            job_id=execution.job_id,
            status="running" if not done else "lost" if lost else "done",
            result=unseen.text,
            exit_code=1 if execution.error and not lost else execution.exit_code,
            timed_out=(done and execution.timed_out) or None,
            reason=reason,
            next_offset=unseen.next_offset,
            output_id=unseen.output_id,
            note=charge.redactor.redact(str(execution.error)) if execution.error else None,
        )
        return charge.receipt.stamp(result, charge.redactor)

    async def stop(self, offset: int | None) -> JobResult:
        was_running = not self._execution.task.done()
        self._execution.stop()
        await asyncio.wait([self._execution.task])
        return await self.poll(offset, "stopped" if was_running else None)

    async def wait(self, pattern: str | None, port: int | None, seconds: float, offset: int | None) -> JobResult:
        offset = self._execution.shown if offset is None else offset
        return await self.poll(offset, await self._watch(self._execution.unseen(offset).text, pattern, port, seconds))

    async def _watch(self, unseen: str, wait_for: str | None, port: int | None, seconds: float) -> Reason:
        from shellkeep.shell.jobs import port_open

        execution, pattern = self._execution, compile_pattern(wait_for) if wait_for else None
        matched = bool(pattern and pattern.search(unseen))

        def look(stream: str, text: str) -> None:
            nonlocal matched
            matched = matched or bool(pattern and pattern.search(text))

        shown_line = execution.capture.latest_line()
        execution.listeners.append(look)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not (matched or execution.task.done()):
                        if port and await port_open(self.place.unconfined, port, execution.tag):
                            return "port"
                        await asyncio.wait([execution.task], timeout=_POLL_SECS)
                        if (line := execution.capture.latest_line()) != shown_line:
                            look("stdout", line)
        finally:
            execution.listeners.remove(look)
        return "matched" if matched else "exited" if execution.task.done() else "timeout"
