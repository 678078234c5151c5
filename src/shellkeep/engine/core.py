"""What all calls of one engine share."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from shellkeep.audit.log import AuditLog
from shellkeep.engine.execution import Executions
from shellkeep.engine.hosts import Hosts
from shellkeep.engine.job_index import JobIndex, JobOrigin
from shellkeep.engine.oversight import Oversight
from shellkeep.engine.place import Place
from shellkeep.engine.reloading import SettingsFile
from shellkeep.engine.sessions import Sessions
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.user_rules import check_rules
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.probes.own_files import own_paths
from shellkeep.requests.controls import Controls
from shellkeep.requests.notices import Notices
from shellkeep.requests.tickets import Tickets
from shellkeep.settings import MB, Settings, config_path

if TYPE_CHECKING:
    from shellkeep.shell.jobs import Jobs
    from shellkeep.shell.machine import Machine
    from shellkeep.undo.changes.history import History


def credentials_for(settings: Settings) -> Credentials:
    own = own_paths(config_path(), settings.state_dir, *settings.rules)
    return Credentials(settings.credential_patterns, settings.credential_exempt, own)


class Core:
    def __init__(
        self,
        settings: Settings,
        environ: Mapping[str, str],
        *,
        approvals_across_runs: bool,
        file: SettingsFile | None = None,
    ) -> None:
        state = settings.state_dir
        with contextlib.suppress(OSError):  # each part says for itself what it cannot store
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self._file = file
        check_rules(settings.rule_files)
        self.credentials = credentials_for(settings)
        self.redactor = Redactor([settings.http_token.get_secret_value()] if settings.http_token else [])
        self.store = OutputStore(state / "output", settings.output_store_mb * MB)
        self.audit = AuditLog(state / "audit", max_bytes=settings.audit_log_mb * MB, enabled=settings.audit)
        self.tickets = Tickets(state, self.audit, lasting=approvals_across_runs)
        self.notices = Notices(settings, environ, self.audit, lasting=approvals_across_runs)
        self.hosts = Hosts(settings, environ, self.credentials, self.redactor)
        self.sessions = Sessions(settings, self.audit)
        self.executions = Executions()
        self.oversight = Oversight(self.audit.server, self.executions, Controls(state), self.tickets)
        self.job_index = JobIndex(state / "job-index")
        self.jobs: dict[Machine, Jobs] = {}
        self.write_turns: WeakValueDictionary[tuple[Machine, str], asyncio.Lock] = WeakValueDictionary()
        self.jobs_seen_ended: deque[str] = deque(maxlen=1000)
        self.job_origins: dict[str, JobOrigin] = {}

    @cached_property
    def history(self) -> "History":
        from shellkeep.undo.changes.history import History

        return History(self.settings.state_dir / "changes")

    @property
    def problems(self) -> list[str]:
        """Why what is in force is not what the operator wrote. Every reply says so until that is mended."""
        return list(filter(None, (self._file.problem if self._file else None, self.hosts.problem)))

    async def refresh(self) -> None:
        if self._file:
            await self._file.refresh(self._adopt)

    async def _adopt(self, settings: Settings) -> None:
        changed = [key for key, value in settings if value != getattr(self.settings, key)]
        self.audit.event("settings_reloaded", keys=", ".join(changed))
        self.settings, self.credentials = settings, credentials_for(settings)
        self.notices.adopt(settings)
        await self.hosts.adopt(settings, self.credentials)
        self.sessions.adopt(settings)

    def jobs_at(self, place: Place) -> "Jobs":
        from shellkeep.shell.jobs import Jobs

        machine, settings = place.unconfined, self.settings
        if machine not in self.jobs:
            key_file, most = settings.state_dir / "job-key", settings.job_log_mb * MB
            self.jobs[machine] = Jobs(machine, store=self.store, max_log_bytes=most, key_file=key_file)
        return self.jobs[machine]

    async def close(self) -> None:
        await asyncio.gather(self.executions.close(), self.sessions.close(), self.notices.close())
        self.oversight.close()
        self.tickets.close()
        await self.hosts.close()
        self.store.close()
        self.audit.close()
