"""One machine that we log in to: its rules, and the shells that we keep there and behind its hops."""

import asyncio
import contextlib
import copy
import json
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Mapping

from shellkeep.engine.place import Place
from shellkeep.errors import InvalidRequest, Refused, TargetError
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.policy import Rules
from shellkeep.output.redact import Redactor, is_secret_name
from shellkeep.scripts import script
from shellkeep.settings import HostSettings, Settings
from shellkeep.shell.machine import Completed, Machine
from shellkeep.targets.base import Target
from shellkeep.targets.docker import program_words
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh import Address

_DOCKER_PROBE_SECS = 5
_MOST_SHARED_SECRETS = 1000
_DEFAULT_STACKS = "/opt/stacks"


def secret_values(variables: Mapping[str, str]) -> list[str]:
    return [value for name, value in variables.items() if is_secret_name(name)]


class Host:
    """`tables` are the configured hosts that this one is, under any name: all their rules hold here."""

    def __init__(
        self,
        name: str,
        target: Target,
        tables: list[HostSettings],
        *,
        settings: Settings,
        credentials: Credentials,
        redactor: Redactor,
        address: Address | None = None,
        sudo_password: Secret | None = None,
        stacks: str | None = None,
    ) -> None:
        self.name = name
        self.address = address
        self.rules = Rules.for_host(name, settings, tables)
        self.docker = next((table.docker for table in tables if table.docker), settings.docker)
        self.sandbox_forced = settings.sandbox or any(table.sandbox for table in tables)
        self.file_roots = next((t.file_roots for t in tables if t.file_roots is not None), settings.file_roots)
        trust = [settings.trust_undo if table.trust_undo is None else table.trust_undo for table in tables]
        self.trusts_undo = all(trust) if tables else settings.trust_undo
        self.stacks: str | None = None
        """Its real path, once a login has found that it exists."""
        self._stacks = stacks
        self.settings = settings
        exempt = set.intersection(*(set(table.credential_exempt) for table in tables)) if tables else ()
        self.credentials = credentials.exempting(exempt)
        self._redactor = redactor
        self.sudo_password = sudo_password
        self._path_extended = address is not None or not settings.login_path
        self._use(target)

    def _use(self, target: Target) -> None:
        self.target = target
        self._machine = Machine(target, data_folder=str(self.settings.state_dir) if self.is_local else None)
        self._behind: dict[Hashable, Machine] = {}
        self._login: Place | None = None
        self._opening = asyncio.Lock()

    @property
    def is_local(self) -> bool:
        return isinstance(self.target, LocalTarget)

    @property
    def locator(self) -> str:
        """A name by which a later server finds this host."""
        address = self.address
        if address is None or self.name in self.settings.hosts:
            return self.name
        name = address.alias or address.hostname
        return f"{address.user}@{f'[{name}]' if ':' in name else name}:{address.port}"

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
        """Which host keys were new and are now recorded. Each is told once."""
        notice = self.target.take_notice()
        return [notice] if notice else []

    async def login(self) -> Place:
        """The host itself, even where a sandbox is forced: for our own scripts, never for a caller's command."""
        if self._login is None:
            async with self._opening:
                self._login = self._login or await self._open()
        return self._login

    @contextlib.asynccontextmanager
    async def afresh(self) -> AsyncIterator["Host"]:
        """This host with no link or shell yet. A pooled link outlives the key or the sshd that let it in."""
        twin = copy.copy(self)
        twin._redactor = self._login.redactor if self._login else self._redactor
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
            self._machine, facts, facts.login_folder, self._redactor.including(secret_values(facts.environment))
        )
        try:
            place.folder = self.stacks = await place.resolve_folder(self._stacks or _DEFAULT_STACKS)
        except InvalidRequest:
            if self._stacks:  # it may be created later, and until then each command says that it is missing
                place.folder = posixpath.join(facts.home, self._stacks.removeprefix("~/"))
        return place


async def _close(machine: Machine) -> None:
    await machine.close()
    await machine.target.close()
