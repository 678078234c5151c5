"""A background job, which keeps its record and output on its target."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal, Self

from shellkeep.engine.call import Call
from shellkeep.engine.core import Core
from shellkeep.engine.hops import stored_route
from shellkeep.engine.hops.container import end_inside
from shellkeep.engine.job_index import JobOrigin, JobPlace
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.output.redact import Redactor
from shellkeep.results import JobResult

if TYPE_CHECKING:
    from shellkeep.shell.jobs import JobReport, Jobs

_STATUS: dict[str, Literal["done", "running", "lost"]] = {"running": "running", "done": "done", "stopped": "done"}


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
    origin: JobOrigin

    @classmethod
    async def find(cls, call: Call, job_id: str, host: str | None) -> Self:
        core = call.core
        listing = core.job_index.find(job_id) or JobPlace((await core.hosts.one(host)).locator)
        route = await stored_route(core.hosts, asdict(listing))
        place = await route.reach()
        origin = core.job_origins.get(job_id) or JobOrigin(place.redactor)
        return cls(call, job_id, listing, route, place, core.jobs_at(place), origin)

    @property
    def redactor(self) -> Redactor:
        return self.origin.redactor

    @property
    def may_be_changing(self) -> bool:
        return not self.listing.is_read

    @property
    def _peeks(self) -> bool:
        return self.call.caller.is_person

    async def poll(self, offset: int | None) -> JobResult:
        return await self._result(await self.jobs.poll(self.id, self.redactor, offset=offset, peek=self._peeks))

    async def wait(self, pattern: str | None, port: int | None, seconds: float, offset: int | None) -> JobResult:
        waiting = self.jobs.wait(self.id, self.redactor, pattern=pattern, port=port, timeout=seconds, offset=offset)
        return await self._result(await waiting)

    async def stop(self, offset: int | None) -> JobResult:
        return await self._result(await self.jobs.stop(self.id, self.redactor, peek=self._peeks), stopping=True)

    async def _result(self, report: "JobReport", *, stopping: bool = False) -> JobResult:
        if self.listing.inside and (stopping or report.timed_out):
            await end_inside(self.route.host, *self.listing.inside)
        self.call.record.output("stdout", "" if self._peeks else report.text)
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
