"""Wording that several tools share."""

import asyncio

from shellkeep.engine.call import Call
from shellkeep.output.budget import MAX_CHARS, Budget
from shellkeep.output.capture import Capture, Rendered
from shellkeep.quoting import to_bytes
from shellkeep.results import ExecResult, RunResult, both_streams

_CHUNK_BYTES = 65536


async def fit_reply(call: Call, text: str) -> Rendered:
    """Text of our own making, such as a diff, goes the same way as a command's output."""
    capture = Capture(call.core.store, call.redactor, Budget(max_chars=MAX_CHARS) if call.caller.is_person else None)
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
