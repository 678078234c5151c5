"""Starts, follows and stops the background jobs of one machine. Their records are the only lasting state."""

import asyncio
import builtins
import contextlib
import math
import re
import secrets
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.output.capture import Capture
from shellkeep.output.patterns import compile_pattern
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.output.text import REPLACED
from shellkeep.quoting import to_name, to_text
from shellkeep.scripts import script
from shellkeep.shell.jobs import record, scripts
from shellkeep.shell.jobs.reader import LogReader
from shellkeep.shell.jobs.record import JobInfo, Snapshot, Status
from shellkeep.shell.jobs.sealing import Sealer
from shellkeep.shell.launch import Launch
from shellkeep.shell.machine import Machine

KEPT_DAYS = 7
KEPT_RECORDS = 1000
_PRUNE_EVERY_SECS = 600
_READ_SECS = 10
_WIND_DOWN_SECS = 2
_LONGEST_TIMEOUT_SECS = 2**31 - 1  # the most that every `sleep` takes
_EXISTS, _UNKNOWN = 17, 18  # from start.sh and inspect.sh

Reason = Literal["exited", "matched", "port", "timeout"]


class UnknownJob(InvalidRequest):
    """This machine has no record of the job."""


@dataclass(frozen=True)
class JobReport:
    text: str
    status: Status
    exit_code: int | None
    next_offset: int
    output_id: str | None = None
    reason: Reason | None = None
    survivors: list[int] = field(default_factory=list)
    timed_out: bool = False
    note: str | None = None
    """What the reader should know beside the output, in a sentence or two."""


class Jobs:
    def __init__(
        self, machine: Machine, *, store: OutputStore, max_log_bytes: int, key_file: Path | None = None
    ) -> None:
        """`key_file`, made on first use, lets a later server mask the values of a job's secret variables."""
        self._machine = machine
        self._store = store
        self._max_log_bytes = max_log_bytes
        self._sealer = Sealer(key_file)
        self._unsaved_secrets: dict[str, list[str]] = {}
        self._pruned = -math.inf

    async def start(
        self,
        job_id: str,
        launch: Launch,
        *,
        label: str,
        folder: str,
        redactor: Redactor,
        secret_names: Collection[str] = (),
        timeout_secs: float | None = None,
        secret_values: Collection[str] = (),
        afterwards: str = "",
    ) -> str:
        """Returns its tag once it no longer depends on this server. Its runner runs the file `afterwards` last."""
        await self._path(job_id)
        if timeout_secs is not None and not timeout_secs > 0:
            raise InvalidRequest("A job's timeout must be above 0 seconds. Leave it out for no limit.")
        limit = "" if timeout_secs is None else str(math.ceil(min(timeout_secs, _LONGEST_TIMEOUT_SECS)))
        tag = secrets.token_hex(8)
        names = (name for name in secret_names if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))
        values = "".join(f' "${{{name}-}}"' for name in names)
        stdin = launch.script(tag, f"\\command printf '%s\\n'{values} {tag} >&4; exec 4>&-")
        description = record.describe(redactor.redact(label), redactor.redact(to_text(folder)))
        await self._prune()
        arguments = [await self._folder(), job_id, description, script(__file__, "runner"), afterwards]
        arguments += [tag, str(self._max_log_bytes), limit, launch.shell, *await launch.argv()]
        try:
            done = await self._machine.script(script(__file__, "start"), *arguments, stdin=stdin)
        except TargetError as error:
            raise type(error)(f"{error} Job {job_id} may have started: list the jobs before you repeat it.") from None
        where = self._machine.target.label
        if done.exit_code == _EXISTS:
            raise InvalidRequest(f"There is already a job {job_id} on {where}. Use another id.")
        reported = to_name(done.stdout).split("\n")[:-1]
        if done.exit_code or (tag not in reported and (await self._inspect(job_id)).info.status == "lost"):
            cause = to_text(done.stderr).strip().rpartition(": ")[2] or "its runner ended at once"
            raise TargetError(f"No job could start on {where}: {cause}. {self._machine.storage_advice}")
        if found := [*secret_values, *(line for line in reported if line and line != tag)]:
            await self._keep_secrets(job_id, found)
        return tag

    async def list(self) -> list[JobInfo]:
        """Newest first."""
        await self._prune()
        lines = to_text((await scripts.run(self._machine, "list", await self._folder())).stdout).split("\n")
        size = record.DESCRIPTION_LINES
        found = [record.read_info(lines[start : start + size]) for start in range(0, len(lines) - size, size)]
        return sorted(found, key=lambda job: -job.started.timestamp() if job.started else 0)

    async def poll(
        self, job_id: str, redactor: Redactor, *, offset: int | None = None, peek: bool = False
    ) -> JobReport:
        """The output not yet shown, or all from byte `offset` on. After a `peek` it still counts as not shown."""
        return replace(await self.wait(job_id, redactor, timeout=0, offset=offset, peek=peek), reason=None)

    async def wait(
        self,
        job_id: str,
        redactor: Redactor,
        *,
        pattern: str | None = None,
        port: int | None = None,
        timeout: float,
        offset: int | None = None,
        peek: bool = False,
    ) -> JobReport:
        """Like `poll`, once the job exits, `pattern` matches new output, `port` is listened on, or time is up."""
        if offset is not None and offset < 0:
            raise InvalidRequest("offset is a position in the output. Give 0 for the start, or an earlier next_offset.")
        began = time.monotonic()
        compiled = compile_pattern(pattern) if pattern else None
        now = await self._inspect(job_id)
        shown = now.shown if now.shown <= now.end + 1 else 0
        start = shown if offset is None else min(offset, now.end + now.closed)
        values = await self._secrets(now)
        redactor = redactor.including(values or ())
        capture = Capture(self._store, redactor)
        path = await self._path(job_id)
        reader = LogReader(self._machine, path, redactor, start, lambda text: capture.feed("stdout", text), compiled)
        try:
            while True:
                if compiled:
                    await reader.advance(now, began + min(timeout, _READ_SECS))
                waited = time.monotonic() - began
                if reason := await self._reason(now, reader, port, waited >= timeout):
                    break
                await asyncio.sleep(min(max(waited / 20, 0.01), 0.2, timeout - waited))
                now = await self._inspect(job_id)
            if reason == "port":
                now = await self._inspect(job_id)
            await reader.advance(now, time.monotonic() + _READ_SECS)
            next_offset = reader.finish(closed=now.closed and not reader.behind(now))
        finally:
            rendered = capture.finish()
        if not peek and (start <= shown < next_offset or shown != now.shown):
            await scripts.run(self._machine, "mark_shown", path, str(next_offset), str(now.end + 1))
        notes = [*_explain(now, path, behind=reader.behind(now), keyless=values is None), rendered.note]
        notes += [REPLACED] if reader.replaced else []
        return JobReport(
            rendered.stdout,
            now.info.status,
            now.info.exit_code,
            next_offset,
            rendered.output_id,
            "matched" if reader.matched else reason,
            timed_out=now.info.timed_out,
            note=" ".join(filter(None, notes)) or None,
        )

    async def stop(self, job_id: str, redactor: Redactor, *, peek: bool = False) -> JobReport:
        """End all that the job started, also after its own shell has exited."""
        now, path = await self._inspect(job_id), await self._path(job_id)
        leader = (await scripts.run(self._machine, "begin_stop", path)).stdout.strip()
        survivors = await self._machine.end_processes(now.tag or secrets.token_hex(8), leader=int(leader or 0))
        give_up = time.monotonic() + _WIND_DOWN_SECS
        while not (survivors or (now.ended and now.closed)) and time.monotonic() < give_up:
            await asyncio.sleep(0.01)
            now = await self._inspect(job_id)
        return replace(await self.poll(job_id, redactor, peek=peek), survivors=survivors)

    async def _reason(self, now: Snapshot, reader: LogReader, port: int | None, late: bool) -> Reason | None:
        listening = port is not None and await scripts.port_open(self._machine, port, now.tag)
        if reader.matched:
            return "matched"
        if now.ended:
            return "exited"  # so a listener on the port is not this job
        return "port" if listening else "timeout" if late else None

    async def _inspect(self, job_id: str) -> Snapshot:
        done = await scripts.run(self._machine, "inspect", await self._path(job_id))
        where = self._machine.target.label
        if done.exit_code == _UNKNOWN:
            raise UnknownJob(
                f"There is no job {job_id} on {where}. List the jobs: finished ones are kept for {KEPT_DAYS} days."
            )
        if done.exit_code:
            raise TargetError(f"The record of job {job_id} on {where} could not be read. Try again.")
        return record.read_snapshot(done.stdout)

    async def _keep_secrets(self, job_id: str, values: builtins.list[str]) -> None:
        self._unsaved_secrets[job_id] = values
        sealed = await self._sealer.seal(values)
        with contextlib.suppress(TargetError):  # the job runs, so the caller must get its id
            if not (await scripts.run(self._machine, "keep_secrets", await self._path(job_id), sealed)).exit_code:
                del self._unsaved_secrets[job_id]

    async def _secrets(self, now: Snapshot) -> builtins.list[str] | None:
        if unsaved := self._unsaved_secrets.get(now.info.id):
            return unsaved
        return await self._sealer.open(now.sealed_secrets) if now.sealed_secrets else []

    async def _prune(self) -> None:
        if time.monotonic() - self._pruned > _PRUNE_EVERY_SECS:
            self._pruned = time.monotonic()
            await scripts.run(self._machine, "prune", await self._folder(), str(KEPT_DAYS), str(KEPT_RECORDS))

    async def _folder(self) -> str:
        return f"{await self._machine.data_folder()}/jobs"

    async def _path(self, job_id: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,128}", job_id):
            raise InvalidRequest(f"{job_id[:40]!a} is not a job id. List the jobs to see their ids.")
        return f"{await self._folder()}/{job_id}"


def _explain(now: Snapshot, path: str, *, behind: bool, keyless: bool) -> Iterator[str]:
    if now.info.status == "damaged":
        yield f"The record at {to_text(path)} is damaged or from another version. Stopping the job may still work."
    elif now.info.status == "lost":
        yield "The job ended without an exit code: its host or container restarted, or its runner was killed."
    elif now.ended and not now.closed:
        yield "A process that the job started is still running. Stop the job to end it."
    if behind:
        yield "More output is waiting: ask again."
    if keyless:
        yield "This server lacks the key to the job's secret variables, and masks only by form."
