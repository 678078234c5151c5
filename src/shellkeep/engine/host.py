"""One machine that we log in to: its rules, and the shells that we keep there and behind its hops."""

import asyncio
import contextlib
import copy
import json
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Mapping
from urllib.parse import urlencode

from shellkeep.engine.place import Place
from shellkeep.engine.terms import Terms
from shellkeep.errors import Refused, TargetError
from shellkeep.gate.policy import Rules
from shellkeep.output.redact import Redactor, is_secret_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Completed, Machine
from shellkeep.targets.base import Target
from shellkeep.targets.docker import program_words
from shellkeep.targets.kubernetes import PodTarget
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh import SshTarget

POD_PREFIX = "pod:"
_DOCKER_PROBE_SECS = 5
_MOST_SHARED_SECRETS = 1000
_DEFAULT_STACKS = "/opt/stacks"


def secret_values(variables: Mapping[str, str]) -> list[str]:
    return [value for name, value in variables.items() if is_secret_name(name)]


class Host:
    """This machine, an SSH host or a pod. A pod has `via`, where its kubectl runs, and may be `known_as` a table."""

    def __init__(
        self,
        name: str,
        target: Target,
        terms: Terms,
        *,
        redactor: Redactor,
        sudo_password: Secret | None = None,
        stacks: str | None = None,
        known_as: str | None = None,
        via: "Host | None" = None,
    ) -> None:
        self.name = name
        self.known_as = known_as
        self.via = via
        self.address = target.login.address if isinstance(target, SshTarget) else None
        self.pod = target.pod if isinstance(target, PodTarget) else None
        self.sudo_password = sudo_password
        self.notices: list[str] = []
        tables, settings = terms.tables.values(), terms.settings
        self.docker = next((table.docker for table in tables if table.docker), settings.docker)
        self.kubectl = next((table.kubectl for table in tables if table.kubectl), settings.kubectl)
        self.credentials = copy.copy(terms.credentials)
        self.stacks: str | None = None
        """Its real path, once a login has found that it exists."""
        self._first_terms = terms
        self._stacks = stacks
        self._redactor = redactor
        self.govern(terms)
        self._use(target)

    def govern(self, terms: Terms) -> None:
        """Take the rules that hold from now on, in open sessions too."""
        self.terms, self.settings = terms, terms.settings
        tables, settings = list(terms.tables.values()), terms.settings
        groups = [f"@{group}" for table in tables for group in table.groups]
        also_paused_as = [*terms.tables, *groups, *([self.via.name] if self.via and not self.known_as else [])]
        self.rules = Rules.for_host(self.known_as or self.name, settings, tables, also_paused_as)
        self.sandbox_forced, self.file_roots = terms.sandbox_forced, terms.file_roots
        trust = [settings.trust_undo if table.trust_undo is None else table.trust_undo for table in tables]
        self.trusts_undo = all(trust) if tables else settings.trust_undo
        self._sandboxes_are_lax = terms is not self._first_terms and terms.confines_more_than(self._first_terms)
        # In place, since each open workspace holds it.
        self.credentials.__dict__ = dict(vars(terms.credentials.exempting(terms.exempt)))

    def objection_to(self, place: Place) -> str | None:
        """What has happened since a session was opened there, so that it may not go on."""
        if self._sandboxes_are_lax if place.sandbox else self.sandbox_forced:
            return "the operator tightened the sandbox"
        if place.sandbox and place.sandbox.has_lost_workspace:
            return "the sandbox's workspace folder was deleted, moved or replaced"
        return None

    def _use(self, target: Target) -> None:
        self.target = target
        data_folder = str(self.settings.state_dir) if self.is_local else None
        self._machine = Machine(target, data_folder=data_folder, stacks=self._stacks or _DEFAULT_STACKS)
        self._behind: dict[Hashable, Machine] = {}
        self._login: Place | None = None
        self._opening = asyncio.Lock()

    @property
    def is_local(self) -> bool:
        return isinstance(self.target, LocalTarget)

    @property
    def locator(self) -> str:
        """A name by which a later server finds this host."""
        address, pod = self.address, self.pod
        if pod and self.via and not self.known_as:
            way = {"context": pod.context, "container": pod.container, "via": self.via.locator}
            return f"{self.name}?{urlencode(way)}"
        if pod and self._first_terms.tables[self.known_as or ""].selector:
            return f"{self.known_as}/{pod.name}"
        if address is None or self.name in self.settings.hosts:
            return self.name
        name = address.alias or address.hostname
        return f"{address.user}@{f'[{name}]' if ':' in name else name}:{address.port}"

    @property
    def traits(self) -> dict[str, str]:
        """How a preview names it. A yes holds only while this is the same."""
        if not (self.pod and self.via):
            return {"Host": f"{self.name} ({self.address.endpoint})" if self.address else self.name}
        pod, context = self.pod, self.pod.context or "none"
        about = f"container {pod.container}, context {context}, via {self.via.name}, uid {pod.uid[:8]}"
        return {"Host": self.name, "Pod": f"{pod} ({about})"}

    @property
    def redactor(self) -> Redactor:
        return self._login.redactor if self._login else self._redactor

    @property
    def has_answered(self) -> bool:
        return self._login is not None

    def hide(self, secrets: Iterable[str]) -> None:
        """Mask a session's secrets in every tool's output from here. Past a bound, only that session masks them."""
        if self._login and self._login.redactor.version < _MOST_SHARED_SECRETS:
            self._login.redactor.add(secrets)

    async def container_secrets(self, machine: Machine) -> list[str]:
        """The values of all its containers' secret-named variables, as far as `machine` may see them."""
        listing, found = script(__file__, "container_environments"), []
        with contextlib.suppress(TargetError):
            done = await machine.script(listing, *program_words(self.docker), timeout=_DOCKER_PROBE_SECS)
            for line in done.stdout.splitlines():
                with contextlib.suppress(ValueError):
                    found += secret_values(dict(entry.partition("=")[::2] for entry in json.loads(line) or ()))
        return found

    async def probe_docker(self) -> Completed:
        """The result of listing the running containers. Raises TargetError if the engine does not answer."""
        words = program_words(self.docker)
        return await self._machine.script('"$@" ps -q', *words, timeout=_DOCKER_PROBE_SECS)

    def take_notices(self) -> list[str]:
        """Which host keys were new and are now recorded, and which pods were replaced. Each is told once."""
        notices, self.notices[:] = [self.target.take_notice(), *self.notices], []
        return list(filter(None, notices))

    async def login(self) -> Place:
        """The host itself, even where a sandbox is forced: for our own scripts, never for a caller's command."""
        if self._login is None:
            async with self._opening:
                self._login = self._login or await self._open()
        return self._login

    def expecting_session(self) -> contextlib.AbstractContextManager[None]:
        """On this machine there are no round trips to save."""
        return contextlib.nullcontext() if self.is_local else self._machine.expecting_session()

    @contextlib.asynccontextmanager
    async def afresh(self) -> AsyncIterator["Host"]:
        """This host with no link or shell yet. A pooled link outlives the key or the sshd that let it in."""
        twin = copy.copy(self)
        twin._redactor = self.redactor
        twin._use(self.target.anew())
        try:
            yield twin
        finally:
            await twin.close()

    async def machine_behind(self, hops: Hashable, make: Callable[[], Awaitable[Machine]]) -> Machine:
        if machine := self._behind.get(hops):
            return machine
        made = await make()
        if (machine := self._behind.setdefault(hops, made)) is not made:  # another call was quicker
            await _close(made)
        return machine

    async def close_behind(self, hops: Hashable) -> None:
        if machine := self._behind.pop(hops, None):
            await _close(machine)

    def refuse_if_sandboxed(self, what: str) -> None:
        if self.sandbox_forced:
            raise Refused(
                f"Refused: the operator has confined {self.name} to a sandbox, and {what} would lead out of it. "
                "Work without it, or ask the operator."
            )

    async def close(self) -> None:
        await asyncio.gather(*map(self.close_behind, list(self._behind)))
        await _close(self._machine)

    async def _open(self) -> Place:
        if self.settings.login_path and (self.is_local or self.address):
            await self._machine.adopt_login_path()
        facts = await self._machine.facts()
        place = Place(
            self._machine,
            facts,
            facts.login_folder,
            self._redactor.including(secret_values(facts.environment)),
            has_init=not self.pod,
        )
        self.stacks = facts.stacks
        if facts.stacks:
            place.folder = facts.stacks
        elif self._stacks:  # it may be created later, and until then each command says that it is missing
            place.folder = posixpath.join(facts.home, self._stacks.removeprefix("~/"))
        return place


async def _close(machine: Machine) -> None:
    await machine.close()
    await machine.target.close()
