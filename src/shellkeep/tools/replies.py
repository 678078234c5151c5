"""Wording that several tools share."""

import asyncio
from collections.abc import Mapping

from shellkeep.engine.call import Call
from shellkeep.errors import ShellkeepError
from shellkeep.output.capture import Capture, Rendered
from shellkeep.quoting import to_bytes
from shellkeep.results import ExecResult, HostOutcome, RunResult, both_streams

_CHUNK_BYTES = 65536
_UNREACHABLE = 255


async def fit_reply(call: Call, text: str) -> Rendered:
    """Text of our own making, such as a diff, goes the same way as a command's output."""
    capture = Capture(call.core.store, call.redactor)
    data = to_bytes(text)
    for start in range(0, len(data), _CHUNK_BYTES):
        capture.feed("stdout", data[start : start + _CHUNK_BYTES])
        await asyncio.sleep(0)
    return capture.finish()


def job_notice(job_id: str) -> str:
    foreground = job_id.startswith("fg-")
    opening = f"Still running, now as job {job_id}, until its timeout." if foreground else f"Started job {job_id}."
    return f"{opening} Use server_job to wait for it, read its output or stop it."


def as_one_text(done: ExecResult) -> RunResult:
    shared = {name: value for name, value in done if name in RunResult.model_fields and value is not False}
    text = both_streams(done.stdout or "", done.stderr or "")
    if done.job_id:
        text = f"{text.rstrip()}\n{job_notice(done.job_id)}".lstrip("\n")
    return RunResult(result=text, **shared)


async def fold(call: Call, results: Mapping[str, RunResult | ShellkeepError]) -> RunResult:
    """The results of several hosts, with those that are equal told once."""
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
        state = "running" if result.job_id else f"exit {result.exit_code}{', timed out' if result.timed_out else ''}"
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
    exit_code = None if jobs else next(filter(None, codes), 0)
    call.record_end(exit_code)
    return RunResult(
        status="running" if jobs else "done",
        job_id=jobs[0] if jobs else None,
        result=output.stdout,
        exit_code=exit_code,
        timed_out=any(isinstance(result, RunResult) and result.timed_out for result in results.values()) or None,
        truncated=output.truncated or None,
        output_id=output.output_id,
        hosts=outcomes,
        note=" ".join(filter(None, [output.note, *notes]))[:4000] or None,
    )
