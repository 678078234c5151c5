"""Background jobs live on their targets. This keeps an index of where, so that a later server finds them."""

import contextlib
import json
import os
import re
import secrets
import time
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from shellkeep.engine.call import Call
from shellkeep.engine.core import MB, Core
from shellkeep.engine.gatekeeper import Command, Judgement
from shellkeep.engine.places import Place
from shellkeep.gate.verdict import Risk
from shellkeep.output.redact import is_secret_name
from shellkeep.quoting import quote, to_bytes
from shellkeep.shell.protocol import NOBODY_TO_ASK

if TYPE_CHECKING:
    from shellkeep.shell.jobs import Jobs

JOB_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_VERSION = 1
_INDEX_KEPT_SECS = 90 * 86400
_REDACTORS_KEPT = 1000


@dataclass(frozen=True)
class Whereabouts:
    host: str
    container: str | None = None
    as_root: bool = False
    user: str | None = None
    """In the container."""
    is_read: bool = field(default=False, compare=False)
    inside: tuple[str, str] | None = field(default=None, compare=False)

    async def reach(self, core: Core) -> Place:
        host = await core.hosts.one(self.host)
        if self.container or self.as_root:
            return await host.place(self.container, user=self.user, as_root=self.as_root)
        return await host.login()


async def start_job(call: Call, command: Command, judgement: Judgement, timeout: float | None) -> str:
    """Start a command that the gate has admitted, and return its job id."""
    from shellkeep.shell.launch import Launch

    core, place, session = call.core, command.place, command.session
    is_read = judgement.verdict.risk is Risk.READ
    call.record.started(required=not is_read)
    job_id = f"job-{secrets.token_hex(5)}"
    state = session.shell.prelude() if session else f"cd -- {quote(command.folder)} || exit"
    launch = Launch(
        session.shell.shell_path if session else place.facts.shell,
        # Python holds its output back when it goes to a pipe, and `wait_for` would wait in vain.
        to_bytes(f"{NOBODY_TO_ASK} PYTHONUNBUFFERED=1\n{state}"),
        command.script,
        place.sandbox.wrap if place.sandbox else None,
    )
    if place.sandbox:
        place.sandbox.keep_temporary()
    redactor = core.job_redactors[job_id] = call.redactor.including(judgement.secrets)
    if len(core.job_redactors) > _REDACTORS_KEPT:
        del core.job_redactors[next(iter(core.job_redactors))]
    _remember(
        core,
        job_id,
        Whereabouts(place.host.locator, place.container, place.as_root, place.user, is_read, command.inside),
    )
    call.lift_limit()  # running out of time now must not invite a second start
    await jobs_at(core, place).start(
        job_id,
        launch,
        label=call.redact(command.text),
        folder=command.folder,
        redactor=redactor,
        secret_names=[name for name in command.variables if is_secret_name(name)],
        timeout_secs=timeout,
    )
    call.record.job(job_id)
    call.record_is_open = False
    return job_id


def jobs_at(core: Core, place: Place) -> "Jobs":
    from shellkeep.shell.jobs import Jobs

    machine = place.unconfined
    if machine not in core.jobs:
        core.jobs[machine] = Jobs(
            machine,
            store=core.store,
            max_log_bytes=core.settings.job_log_mb * MB,
            key_file=core.settings.state_dir / "job-key",
        )
    return core.jobs[machine]


def whereabouts(core: Core, job_id: str) -> Whereabouts | None:
    return _load(_index(core) / f"{job_id}.json")


def all_whereabouts(core: Core) -> set[Whereabouts]:
    found = set()
    for path in _index(core).glob("*.json"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _INDEX_KEPT_SECS:
                path.unlink()
        found.add(_load(path))
    return set(filter(None, found))


def _index(core: Core) -> Path:
    return core.settings.state_dir / "job-index"


def _load(path: Path) -> Whereabouts | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads(path.read_bytes())
        if stored.pop("version") == _VERSION:
            return Whereabouts(**stored)
    return None


def _remember(core: Core, job_id: str, where: Whereabouts) -> None:
    # Without its entry a job is still found, by naming its host.
    with contextlib.suppress(OSError):
        _index(core).mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(_index(core) / f"{job_id}.json", "w", opener=partial(os.open, mode=0o600)) as file:
            json.dump({"version": _VERSION, **asdict(where)}, file)
