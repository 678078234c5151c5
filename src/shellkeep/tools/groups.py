"""One call on the hosts that its `host` names, and their answers as one reply, with equal ones told once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from shellkeep.engine.actions.command import Command
from shellkeep.engine.call import Call
from shellkeep.engine.group import Outcomes, Pending, perform_all
from shellkeep.engine.host import Host
from shellkeep.engine.pipeline import perform
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.output.capture import Rendered
from shellkeep.results import ExecResult, FileResult, HostOutcome, RunResult, Status
from shellkeep.tools.replies import as_one_text, fit_reply

_UNREACHABLE = 255
_NOTE_CHARACTERS = 4000


async def hosts_named(call: Call, text: str | None) -> Host | list[Host]:
    """A group is a list even if it has one member, so that the reply's form does not depend on its size."""
    hosts = await call.core.hosts.several(text)
    return hosts[0] if len(hosts) == 1 and not (text or "").lstrip().startswith("@") else hosts


async def run_on_hosts(call: Call, host: str | None, on: Callable[[Host], Command], batch: int | None) -> RunResult:
    named = await hosts_named(call, host)
    if isinstance(named, Host):
        return as_one_text(await perform(call, on(named)))
    actions = [on(each) for each in named]
    if batch and actions[0].background:
        raise InvalidRequest("batch waits for each host's end, so leave background out. A long run becomes a job.")
    return await perform_all(call, actions, fold_commands, batch)


async def fold_commands(call: Call, outcomes: Outcomes[ExecResult]) -> RunResult:
    folded, timed_out = _Folded(call), False
    for name, outcome in outcomes.items():
        if not isinstance(outcome, ExecResult):
            folded.add_lack(name, outcome)
            continue
        done, timed_out = as_one_text(outcome), timed_out or bool(outcome.timed_out)
        state = "running" if done.job_id else f"exit {done.exit_code}{', timed out' if done.timed_out else ''}"
        folded.add(name, done, state, done.result + (f"\n[output_id {done.output_id}]" if done.output_id else ""))
    output, note = await folded.told()
    codes = [_UNREACHABLE if each.error else each.exit_code for each in folded.hosts]
    exit_code = None if folded.job_id else next(filter(None, codes), 0)
    call.record_end(exit_code)
    return RunResult(
        status="running" if folded.job_id else "done",
        job_id=folded.job_id,
        result=output.stdout,
        exit_code=exit_code,
        timed_out=timed_out or None,
        truncated=output.truncated or None,
        output_id=output.output_id,
        hosts=folded.hosts,
        note=note,
    )


async def fold_files(call: Call, outcomes: Outcomes[FileResult]) -> FileResult:
    """Raises if it failed on every host, as it would on one."""
    folded = _Folded(call)
    for name, outcome in outcomes.items():
        if isinstance(outcome, FileResult):
            folded.add(name, outcome, "running" if outcome.job_id else "done", outcome.result)
        else:
            folded.add_lack(name, outcome)
    output, note = await folded.told()
    text = output.stdout + (f"[output_read has the rest: output_id {output.output_id}]" if output.output_id else "")
    if all(each.status in ("failed", "untouched") for each in folded.hosts):
        raise ShellkeepError(f"{text}{note or ''}")
    call.record_end(int(any(each.error for each in folded.hosts)))
    status: Status = "running" if folded.job_id else "done"
    return FileResult(status=status, job_id=folded.job_id, result=text, hosts=folded.hosts, note=note)


@dataclass
class _Folded:
    call: Call
    hosts: list[HostOutcome] = field(default_factory=list)
    _answers: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    _notes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def job_id(self) -> str | None:
        return next((each.job_id for each in self.hosts if each.job_id), None)

    def add(self, name: str, result: RunResult | FileResult, state: str, text: str) -> None:
        shared = {key: value for key, value in result if key in HostOutcome.model_fields}
        status = "failed" if result.failed else result.status
        self.hosts.append(HostOutcome.model_validate(shared | {"host": name, "status": status}))
        self._answers.setdefault((state, text), []).append(name)
        if result.note:
            self._notes.setdefault(result.note, []).append(name)

    def add_lack(self, name: str, why: ShellkeepError | Pending) -> None:
        if isinstance(why, Pending):
            entry = HostOutcome(host=name, status=why.value)
        else:
            entry = HostOutcome(host=name, status="failed", error=self.call.redact(str(why)))
        self.hosts.append(entry)
        self._answers.setdefault((entry.status, entry.error or ""), []).append(name)

    async def told(self) -> tuple[Rendered, str | None]:
        sections = [_section(f"{', '.join(names)} ({state})", text) for (state, text), names in self._answers.items()]
        output = await fit_reply(self.call, "".join([*sections, *self._ids()]))
        notes = [output.note, *(f"{', '.join(names)}: {note}" for note, names in self._notes.items())]
        if sum(bool(each.job_id) for each in self.hosts) > 1:
            notes.insert(0, "Each host has a job of its own. job_id is only the first: follow them all.")
        if output.truncated:  # the cut may have taken headings with it
            notes.insert(0, " ".join(f"{', '.join(names)}: {state}." for (state, _), names in self._answers.items()))
        elif self.call.arguments.get("batch") or any(each.error for each in self.hosts):
            notes.insert(0, self._tally())
        return output, " ".join(filter(None, notes))[:_NOTE_CHARACTERS] or None

    def _ids(self) -> list[str]:
        """Each host's own, which would keep equal answers apart if they stood among them."""
        lines = []
        for key in ("change_id", "backup_id"):
            if found := [f"{each.host} {value}" for each in self.hosts if (value := getattr(each, key, None))]:
                lines.append(f"[{key}: {', '.join(found)}]\n")
        return lines

    def _tally(self) -> str:
        by_status: Mapping[str, list[str]] = {"done": [], "failed": [], "running": [], "untouched": []}
        for each in self.hosts:
            by_status[each.status].append(each.host)
        return " ".join(f"{status.title()}: {', '.join(names)}." for status, names in by_status.items() if names)


def _section(heading: str, text: str) -> str:
    return f"== {heading} ==\n" + (text.rstrip("\n") + "\n" if text else "")
