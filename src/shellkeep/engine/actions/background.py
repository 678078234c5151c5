"""Starting a command as a background job."""

import secrets
from typing import Any

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.job_index import JobOrigin, JobPlace
from shellkeep.gate.verdict import Risk
from shellkeep.output.redact import is_secret_name
from shellkeep.quoting import quote
from shellkeep.shell.protocol import NOBODY_TO_ASK

_ORIGINS_KEPT = 1000


async def start_job(command: ShellText[Any], permit: Permit) -> str:
    call, core, place, shell = permit.call, permit.call.core, command.place, command.shell
    job_id = f"job-{secrets.token_hex(5)}"
    state = shell.prelude() if shell else f"cd -- {quote(command.folder)} || exit"
    # Python holds its output back when it goes to a pipe, and `wait_for` would wait in vain.
    prelude = f"{NOBODY_TO_ASK} PYTHONUNBUFFERED=1\n{state}"
    redactor = permit.redactor.including(())
    core.job_origins[job_id] = JobOrigin(redactor, place.sandbox)
    if len(core.job_origins) > _ORIGINS_KEPT:
        del core.job_origins[next(iter(core.job_origins))]
    is_read = permit.judgement.verdict.risk is Risk.READ
    record = permit.recording.hand_to_job(job_id) if permit.recording else None
    change = record.id if record else None
    core.job_index.add(job_id, JobPlace(**command.route.stored, is_read=is_read, inside=command.inside, change=change))
    call.lift_limit()  # running out of time now must not invite a second start
    tag = await core.jobs_at(place).start(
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
