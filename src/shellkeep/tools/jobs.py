import asyncio
import contextlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from shellkeep.engine.background import JOB_ID, Whereabouts, all_whereabouts, jobs_at, whereabouts
from shellkeep.engine.call import Call
from shellkeep.engine.core import Core
from shellkeep.engine.execution import Execution
from shellkeep.errors import InvalidRequest, LinkLost, ShellkeepError
from shellkeep.gate.policy import needs_approval
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.output.patterns import compile_pattern
from shellkeep.results import JobEntry, JobResult, row
from shellkeep.settings import LOCAL

if TYPE_CHECKING:
    from shellkeep.shell.jobs import JobReport

Reason = Literal["exited", "stopped", "matched", "port", "timeout"]

_JOBS_LISTED = 100
_LIST_SECS = 12
_POLL_SECS = 0.05
_STATUS: dict[str, Literal["done", "running", "lost"]] = {"running": "running", "done": "done", "stopped": "done"}


async def server_job(
    call: Call,
    job_id: Annotated[str | None, Field(description="From a call that answered `running`")] = None,
    action: Annotated[
        Literal["status", "wait", "stop", "list"] | None,
        Field(description="Default: list with no job_id, wait with wait_for or wait_port, else status"),
    ] = None,
    host: Annotated[str | None, Field(description="Where to look (default: wherever jobs were started)")] = None,
    wait_for: Annotated[str | None, Field(description="Stop waiting when new output matches this regex")] = None,
    wait_port: Annotated[int | None, Field(ge=1, le=65535, description="Stop waiting when this port is open")] = None,
    timeout: Annotated[float | None, Field(ge=0, description="Seconds to wait (default and most 45)")] = None,
    offset: Annotated[
        int | None, Field(ge=0, description="Read again from here, 0 is the start (default: new)")
    ] = None,
) -> JobResult:
    """Follow, wait for, stop or list jobs on any host, also those of an earlier server. Returns only output not yet
    shown. `stop` kills the job's whole process tree."""
    action = action or ("list" if not job_id else "wait" if wait_for or wait_port else "status")
    call.located = True
    call.record.locate(host=host, command=f"{action} {job_id or 'jobs'}")
    if action == "list":
        return await _list(call, host)
    if not job_id or not JOB_ID.fullmatch(job_id := job_id.strip()):
        raise InvalidRequest(f"{action} needs a valid job_id. Use action=list to see the jobs.")
    if wait_for:
        compile_pattern(wait_for)
    if action == "stop":
        call.record.started(required=False)

    def patience() -> float:
        return min(call.time_left * 0.98, call.time_left if timeout is None else timeout)

    core = call.core
    if execution := core.executions.jobs.get(job_id):
        return await _foreground(execution, action, wait_for, wait_port, patience(), offset)
    if job_id.startswith("fg-"):
        raise InvalidRequest(f"Job {job_id} is unknown: a foreground command ends with its server. Use action=list.")
    where = whereabouts(core, job_id) or Whereabouts((await core.hosts.one(host)).locator)
    place = await where.reach(core)
    call.record.locate(host=place.host.name, container=place.container)
    jobs, redactor = jobs_at(core, place), core.job_redactors.get(job_id, place.redactor)
    if action == "stop" and not where.is_read:
        # Only read_only refuses this. Ending one's own job needs no yes.
        needs_approval(
            Verdict((Part(job_id, Risk.CHANGE, "it stops a job that may be changing things"),)), place.host.rules
        )
    if action == "wait":
        report = await jobs.wait(job_id, redactor, pattern=wait_for, port=wait_port, timeout=patience(), offset=offset)
    else:
        report = await (jobs.stop(job_id, redactor) if action == "stop" else jobs.poll(job_id, redactor, offset=offset))
    if where.inside and (action == "stop" or report.timed_out):
        await place.host.end_inside(*where.inside)
    call.record.output("stdout", report.text)
    _note_end(core, job_id, report.status, report.exit_code)
    return _result(job_id, report)


def _note_end(core: Core, job_id: str, status: str, exit_code: int | None) -> None:
    if status != "running" and job_id not in core.jobs_seen_ended:
        core.jobs_seen_ended.append(job_id)
        core.audit.job_ended(job_id, status, exit_code)


def _result(job_id: str, report: "JobReport") -> JobResult:
    return JobResult(
        job_id=job_id,
        status=_STATUS.get(report.status, "lost"),
        result=report.text,
        exit_code=report.exit_code,
        timed_out=report.timed_out or None,
        reason="stopped" if report.status == "stopped" else report.reason,
        next_offset=report.next_offset,
        output_id=report.output_id,
        survivors=report.survivors or None,
        note=report.note,
    )


async def _foreground(
    execution: Execution, action: str, wait_for: str | None, port: int | None, seconds: float, offset: int | None
) -> JobResult:
    reason: Reason | None = None
    if action == "stop" and not execution.task.done():
        execution.stop()
        await asyncio.wait([execution.task])
        reason = "stopped"
    began_at = execution.shown if offset is None else offset
    unseen = execution.unseen(began_at)
    if action == "wait":
        reason = await _wait(execution, unseen.text, wait_for, port, seconds)
        unseen = execution.unseen(began_at)
    done = execution.task.done()
    return JobResult(
        job_id=execution.job_id,
        status="running" if not done else "lost" if isinstance(execution.error, LinkLost) else "done",
        result=unseen.text,
        exit_code=(1 if execution.error and not isinstance(execution.error, LinkLost) else execution.exit_code),
        timed_out=(done and execution.timed_out) or None,
        reason=reason,
        next_offset=unseen.next_offset,
        output_id=unseen.output_id,
        note=execution.redactor.redact(str(execution.error)) if execution.error else execution.note,
    )


async def _wait(execution: Execution, unseen: str, wait_for: str | None, port: int | None, seconds: float) -> Reason:
    from shellkeep.shell.jobs import port_open

    pattern = compile_pattern(wait_for) if wait_for else None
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
                    if port and await port_open(execution.place.unconfined, port, execution.tag):
                        return "port"
                    await asyncio.wait([execution.task], timeout=_POLL_SECS)
                    if (line := execution.capture.latest_line()) != shown_line:
                        look("stdout", line)
    finally:
        execution.listeners.remove(look)
    return "matched" if matched else "exited" if execution.task.done() else "timeout"


async def _list(call: Call, host: str | None) -> JobResult:
    core = call.core
    known = await asyncio.to_thread(all_whereabouts, core)
    names = core.hosts.names(host) if host else [LOCAL, *core.settings.hosts]
    wanted = {(await core.hosts.one(name)).locator for name in names}
    places = {Whereabouts(name) for name in wanted} | {where for where in known if not host or where.host in wanted}
    problems: list[str] = []

    async def listing(where: Whereabouts) -> list[JobEntry]:
        try:
            async with asyncio.timeout(_LIST_SECS):
                found = await jobs_at(core, await where.reach(core)).list()
        except (ShellkeepError, TimeoutError) as error:
            problems.append(f"Not listed: {where.container or where.host}. {str(error) or 'It did not answer.'}")
            return []
        for job in found[:_JOBS_LISTED]:
            _note_end(core, job.id, job.status, job.exit_code)
        return [
            JobEntry(
                job_id=job.id,
                host=where.host,
                container=where.container,
                command=job.label[:200],
                status=job.status,
                exit_code=job.exit_code,
                started=job.started.isoformat(timespec="seconds") if job.started else None,
            )
            for job in found
        ]

    # Root and the login user, or two names for one host, may share their records.
    listed = await asyncio.gather(*map(listing, sorted(places, key=repr, reverse=True)))
    by_id = {entry.job_id: entry for entries in listed for entry in entries}
    for job_id, execution in core.executions.jobs.items():
        if not host or execution.place.host.locator in wanted:
            by_id[job_id] = JobEntry(
                job_id=job_id,
                host=execution.place.host.name,
                container=execution.place.container,
                command=execution.redactor.redact(execution.label)[:200],
                status="done" if execution.task.done() else "running",
                exit_code=execution.exit_code,
                started=datetime.fromtimestamp(execution.started, UTC).isoformat(timespec="seconds"),
            )
    entries = sorted(by_id.values(), key=lambda entry: (entry.status == "running", entry.started or ""), reverse=True)
    if len(entries) > _JOBS_LISTED:
        problems.append(f"{len(entries) - _JOBS_LISTED} older jobs are not listed.")
    entries = entries[:_JOBS_LISTED]
    text = "\n".join(map(row, entries)) or "No jobs."
    return JobResult(result=text, jobs=entries, note=call.redact(" ".join(problems)) or None)
