import asyncio
import re
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from shellkeep.engine.actions.ending import end_own_work
from shellkeep.engine.call import Call
from shellkeep.engine.hops import stored_route
from shellkeep.engine.job_index import JobPlace
from shellkeep.engine.jobs.in_server import ServerJob
from shellkeep.engine.jobs.on_target import TargetJob, note_end
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.output.patterns import compile_pattern
from shellkeep.results import JobEntry, JobResult, row
from shellkeep.settings import LOCAL

_JOB_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_JOBS_LISTED = 100
_LIST_SECS = 12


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
    what = f"{action} {(job_id or 'jobs').strip()}" + ("" if offset is None else f" from offset {offset}")
    call.locate(host=host, command=what)
    if action == "list":
        return await _list(call, host)
    if not job_id or not _JOB_ID.fullmatch(job_id := job_id.strip()):
        raise InvalidRequest(f"{action} needs a valid job_id. Use action=list to see the jobs.")
    if wait_for:
        compile_pattern(wait_for)
    execution = call.core.executions.jobs.get(job_id)
    if job_id.startswith("fg-") and not execution:
        raise InvalidRequest(f"Job {job_id} is unknown: a foreground command ends with its server. Use action=list.")
    job = ServerJob(execution) if execution else await TargetJob.find(call, job_id, host)
    if action == "stop":
        return await end_own_work(call, what, job, lambda: job.stop(offset), unless_read_only=job.may_be_changing)
    call.record.locate(host=job.route.host.name, container=job.route.container)
    if action == "status":
        return await job.poll(offset)
    return await job.wait(
        wait_for, wait_port, min(call.time_left * 0.98, float("inf") if timeout is None else timeout), offset
    )


async def _list(call: Call, host: str | None) -> JobResult:
    core = call.core
    known = await asyncio.to_thread(core.job_index.places)
    named = host or ",".join([LOCAL, *core.settings.hosts])  # of an inventory, only where jobs were started
    wanted = {each.locator for each in await core.hosts.several(named)}
    places = {JobPlace(name) for name in wanted} | {where for where in known if not host or where.host in wanted}
    problems: list[str] = []

    async def listing(where: JobPlace) -> list[JobEntry]:
        try:
            async with asyncio.timeout(_LIST_SECS):
                found = await core.jobs_at(await (await stored_route(core.hosts, asdict(where))).reach()).list()
        except (ShellkeepError, TimeoutError) as error:
            problems.append(f"Not listed: {where.container or where.host}. {str(error) or 'It did not answer.'}")
            return []
        for job in found[:_JOBS_LISTED]:
            note_end(core, job.id, job.status, job.exit_code, job.timed_out)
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
        if not host or execution.charge.route.host.locator in wanted:
            by_id[job_id] = JobEntry(
                job_id=job_id,
                host=execution.charge.route.host.name,
                container=execution.charge.route.container,
                command=execution.label,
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
