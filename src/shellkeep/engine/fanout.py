"""One command on many hosts: one preview for all, and hosts with the same outcome told once."""

import asyncio
from dataclasses import dataclass

from shellkeep.engine.background import start_job
from shellkeep.engine.call import Call
from shellkeep.engine.command import DEFAULT_TIMEOUT_SECS, job_notice, run_result, start
from shellkeep.engine.gatekeeper import Command, Judgement, effects, get_approval, judge, locate, off_loop_if_long
from shellkeep.engine.places import Host, secret_values
from shellkeep.engine.text import fit_reply
from shellkeep.errors import Refused, ShellkeepError
from shellkeep.gate.classify import Context, classify
from shellkeep.gate.policy import needs_approval
from shellkeep.gate.preview import preview
from shellkeep.gate.verdict import Risk, Verdict
from shellkeep.output.budget import Budget
from shellkeep.results import HostOutcome, RunResult

_STRAGGLER_SECS = 2
_UNREACHABLE = 255
_EFFECTS_SHOWN = 5


@dataclass
class _Leg:
    host: Host
    call: Call
    """Its own, so that each host has its own audit record."""
    judging: asyncio.Task[tuple[Command, Judgement]]


async def run_on_many(
    call: Call,
    names: list[str],
    text: str,
    *,
    as_root: bool,
    timeout: float | None,
    budget: Budget | None,
    background: bool,
) -> RunResult:
    core = call.core
    hosts = await asyncio.gather(*map(core.hosts.one, names))
    slots = asyncio.Semaphore(core.settings.max_parallel_hosts)

    # What the text alone tells is settled first, so that a host that is slow to answer need not be waited for.
    verdict = await off_loop_if_long(text, lambda: classify(text, Context(credentials=core.credentials)))
    asks = verdict.risk is Risk.BLOCKED  # unless it creates a new .env, which only each host can tell
    for host in () if asks else hosts:
        asks |= needs_approval(verdict, host.rules.by_default("changes"), as_root=as_root)

    async def judge_on(host: Host, leg_call: Call) -> tuple[Command, Judgement]:
        async with slots:
            place = await host.place(as_root=as_root)
            command = Command(text, place, host.rules.by_default("changes"), place.folder)
            leg_call.redactor = place.redactor
            return command, await judge(leg_call, command, record=False)

    legs = [_Leg(host, own, asyncio.create_task(judge_on(host, own))) for host in hosts for own in [call.fork()]]
    try:
        await asyncio.wait([leg.judging for leg in legs], timeout=_STRAGGLER_SECS)
        judged = [leg.judging.result() for leg in legs if leg.judging.done() and not leg.judging.exception()]
        if not judged and verdict.risk is Risk.BLOCKED:
            needs_approval(verdict, hosts[0].rules)
        if judged:
            verdict = max((judgement.verdict for _, judgement in judged), key=lambda verdict: verdict.risk.rank)
            asks = any(judgement.asks for _, judgement in judged) or (asks and len(judged) < len(legs))
        call.redactor = core.redactor.including(value for each, _ in judged for value in secret_values(each.variables))
        call.located = True
        call.record.locate(host="several hosts", command=text)
        call.record.verdict(verdict.risk, verdict.reasons)
        if asks:
            await get_approval(call, verdict.risk, names, lambda: _preview(call, legs, text, verdict, judged, as_root))
        call.record.started(required=False)
        call.lift_limit()

        async def run_on(leg: _Leg) -> RunResult | ShellkeepError:
            leg.call.reply_by = call.reply_by
            try:
                command, judgement = await _judged(leg.judging, call.time_left)
                locate(leg.call, command.place, text, command.folder)
                leg.call.record.verdict(judgement.verdict.risk, judgement.verdict.reasons)
                if judgement.asks and not (asks and judgement.verdict.risk.rank <= verdict.risk.rank):
                    raise Refused(
                        "On this host the command needs an approval of its own, so it did not run. Send it there alone."
                    )
                if background:
                    job_id = await start_job(leg.call, command, judgement, timeout)
                    return RunResult(status="running", job_id=job_id, result=job_notice(job_id))
                execution = start(
                    leg.call, command, judgement, timeout=timeout or DEFAULT_TIMEOUT_SECS, budget=budget, slots=slots
                )
                await execution.wait(leg.call)
                return run_result(execution)
            except ShellkeepError as error:
                leg.call.arguments = {"host": leg.host.name, "command": text}
                leg.call.record_failure(error)
                return error

        return await _fold(call, dict(zip(names, await asyncio.gather(*map(run_on, legs)), strict=True)))
    finally:
        for leg in legs:
            leg.judging.cancel()


async def _judged(judging: asyncio.Task[tuple[Command, Judgement]], seconds: float) -> tuple[Command, Judgement]:
    await asyncio.wait([judging], timeout=seconds)
    if not judging.done():
        raise ShellkeepError("The host did not answer in time, so nothing ran there. Check it with server_hosts.")
    return judging.result()


async def _preview(
    call: Call, legs: list[_Leg], text: str, verdict: Verdict, judged: list[tuple[Command, Judgement]], as_root: bool
) -> str:
    sample = judged[:_EFFECTS_SHOWN]
    found = await asyncio.gather(*(effects(call, command, judgement.verdict) for command, judgement in sample))
    remarks = [
        f"{command.place.host.name}: {line}"
        for (command, _), lines in zip(sample, found, strict=True)
        for line in lines
    ]
    for leg in legs:
        if not leg.judging.done():
            remarks.append(f"{leg.host.name}: no answer yet, so its user, folder and effects are not shown.")
        elif error := leg.judging.exception():
            remarks.append(f"{leg.host.name}: failed just now. {error}")
    names = [leg.host.name for leg in legs]
    where = {
        "User": ", ".join(dict.fromkeys(command.place.facts.user for command, _ in judged)) + " (as_root)" * as_root,
        "Folder": ", ".join(dict.fromkeys(command.folder for command, _ in judged)),
    }
    return preview(verdict, where, {f"Hosts ({len(names)})": ", ".join(names), "Command": text}, remarks, call.redact)


async def _fold(call: Call, results: dict[str, RunResult | ShellkeepError]) -> RunResult:
    outcomes: list[HostOutcome] = []
    groups: dict[tuple[str, str], list[str]] = {}
    notes: list[str] = []
    for name, result in results.items():
        if isinstance(result, ShellkeepError):
            outcomes.append(HostOutcome(host=name, error=call.redact(str(result))))
            groups.setdefault(("failed", call.redact(str(result))), []).append(name)
            continue
        outcomes.append(
            HostOutcome(host=name, exit_code=result.exit_code, job_id=result.job_id, output_id=result.output_id)
        )
        state = "running" if result.job_id else f"exit {result.exit_code}" + ", timed out" * bool(result.timed_out)
        rest = f"\n[output_id {result.output_id}]" if result.output_id else ""
        groups.setdefault((state, result.result + rest), []).append(name)
        notes += [f"{name}: {result.note}"] if result.note else []
    entries = (
        f"== {', '.join(names)} ({state}) ==\n{text.rstrip(chr(10))}\n" for (state, text), names in groups.items()
    )
    output = await fit_reply(call, "".join(entries))
    if output.truncated:  # the cut may have taken headings with it
        notes.insert(0, " ".join(f"{', '.join(names)}: {state}." for (state, _), names in groups.items()))
    jobs = [outcome.job_id for outcome in outcomes if outcome.job_id]
    if len(jobs) > 1:
        notes.insert(0, "Each host has a job of its own. job_id is only the first: follow them all.")
    codes = [_UNREACHABLE if outcome.error else outcome.exit_code for outcome in outcomes]
    return RunResult(
        status="running" if jobs else "done",
        job_id=jobs[0] if jobs else None,
        result=output.stdout,
        exit_code=None if jobs else next(filter(None, codes), 0),
        timed_out=any(isinstance(result, RunResult) and result.timed_out for result in results.values()) or None,
        truncated=output.truncated or None,
        output_id=output.output_id,
        hosts=outcomes,
        note=" ".join(notes)[:4000] or None,
    )
