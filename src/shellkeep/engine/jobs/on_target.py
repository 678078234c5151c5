"""A background job, which keeps its record and output on its target."""

import secrets
import time
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.call import Call
from shellkeep.engine.core import MB, Core
from shellkeep.engine.hops import stored_route
from shellkeep.engine.hops.container import end_inside
from shellkeep.engine.jobs.index import JobPlace
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.gate.verdict import Risk
from shellkeep.output.redact import Redactor, is_secret_name
from shellkeep.quoting import quote
from shellkeep.results import JobResult
from shellkeep.shell.protocol import NOBODY_TO_ASK

if TYPE_CHECKING:
    from shellkeep.shell.jobs import JobReport, Jobs
    from shellkeep.targets.sandbox.target import SandboxTarget

_ORIGINS_KEPT = 1000
_STATUS: dict[str, Literal["done", "running", "lost"]] = {"running": "running", "done": "done", "stopped": "done"}


@dataclass(frozen=True)
class Origin:
    """What only the server that started a job knows of it."""

    redactor: Redactor
    sandbox: "SandboxTarget | None" = None
    began: float = field(default_factory=time.monotonic)


async def start_job(command: ShellText[Any], permit: Permit) -> str:
    call, core, place, shell = permit.call, permit.call.core, command.place, command.shell
    job_id = f"job-{secrets.token_hex(5)}"
    state = shell.prelude() if shell else f"cd -- {quote(command.folder)} || exit"
    # Python holds its output back when it goes to a pipe, and `wait_for` would wait in vain.
    prelude = f"{NOBODY_TO_ASK} PYTHONUNBUFFERED=1\n{state}"
    redactor = permit.redactor.including(())
    core.job_origins[job_id] = Origin(redactor, place.sandbox)
    if len(core.job_origins) > _ORIGINS_KEPT:
        del core.job_origins[next(iter(core.job_origins))]
    is_read = permit.judgement.verdict.risk is Risk.READ
    record = permit.recording.hand_to_job(job_id) if permit.recording else None
    change = record.id if record else None
    core.job_index.add(job_id, JobPlace(**command.route.stored, is_read=is_read, inside=command.inside, change=change))
    call.lift_limit()  # running out of time now must not invite a second start
    tag = await jobs_at(core, place).start(
        job_id,
        place.launch(shell.shell_path if shell else place.facts.shell, prelude, command.script),
        label=call.redact_for_others(command.text),
        folder=command.folder,
        redactor=redactor,
        secret_names=[name for name in command.variables if is_secret_name(name)],
        timeout_secs=command.timeout,
        afterwards=record.sealer if record else "",
        secret_values=permit.judgement.secrets,
    )
    if command.session:
        command.session.job_tags.add(tag)
    call.record.job(job_id)
    call.record_is_open = False
    if place.sandbox and (shortfall := place.sandbox.causes.shortfall):
        permit.receipt.notes.append(shortfall)
    return job_id


def jobs_at(core: Core, place: Place) -> "Jobs":
    from shellkeep.shell.jobs import Jobs

    machine, settings = place.unconfined, core.settings
    if machine not in core.jobs:
        core.jobs[machine] = Jobs(
            machine, store=core.store, max_log_bytes=settings.job_log_mb * MB, key_file=settings.state_dir / "job-key"
        )
    return core.jobs[machine]


def note_end(core: Core, job_id: str, status: str, exit_code: int | None, timed_out: bool) -> None:
    if status != "running" and job_id not in core.jobs_seen_ended:
        core.jobs_seen_ended.append(job_id)
        core.audit.job_ended(job_id, status, exit_code, timed_out=timed_out)


@dataclass
class TargetJob:
    call: Call
    id: str
    listing: JobPlace
    route: Route
    place: Place
    jobs: "Jobs"
    origin: Origin

    @classmethod
    async def find(cls, call: Call, job_id: str, host: str | None) -> Self:
        core = call.core
        listing = core.job_index.find(job_id) or JobPlace((await core.hosts.one(host)).locator)
        route = await stored_route(core.hosts, asdict(listing))
        place = await route.reach()
        origin = core.job_origins.get(job_id) or Origin(place.redactor)
        return cls(call, job_id, listing, route, place, jobs_at(core, place), origin)

    @property
    def redactor(self) -> Redactor:
        return self.origin.redactor

    @property
    def may_be_changing(self) -> bool:
        return not self.listing.is_read

    async def poll(self, offset: int | None) -> JobResult:
        return await self._result(await self.jobs.poll(self.id, self.redactor, offset=offset))

    async def wait(self, pattern: str | None, port: int | None, seconds: float, offset: int | None) -> JobResult:
        waiting = self.jobs.wait(self.id, self.redactor, pattern=pattern, port=port, timeout=seconds, offset=offset)
        return await self._result(await waiting)

    async def stop(self, offset: int | None) -> JobResult:
        return await self._result(await self.jobs.stop(self.id, self.redactor), stopping=True)

    async def _result(self, report: "JobReport", *, stopping: bool = False) -> JobResult:
        if self.listing.inside and (stopping or report.timed_out):
            await end_inside(self.route.host, *self.listing.inside)
        self.call.record.output("stdout", report.text)
        note_end(self.call.core, self.id, report.status, report.exit_code, report.timed_out)
        change = None
        if self.listing.change and report.status != "running":
            from shellkeep.engine.undoing.closing import of_ended_job

            change = await of_ended_job(self.call, self.listing.change)
        notes = [report.note] if report.note else []
        if self.origin.sandbox and report.status == "done" and report.exit_code:
            notes += await self.origin.sandbox.causes.explain(
                self.place.machine.script, report.text, "", failed=True, began=self.origin.began
            )
        return JobResult(
            change_id=change and change.id,
            changed=change and change.first_paths,
            job_id=self.id,
            status=_STATUS.get(report.status, "lost"),
            result=report.text,
            exit_code=report.exit_code,
            timed_out=report.timed_out or None,
            reason="stopped" if report.status == "stopped" else report.reason,
            next_offset=report.next_offset,
            output_id=report.output_id,
            survivors=report.survivors or None,
            note=self.redactor.redact(" ".join(notes)) or None,
        )
