"""Where things run: hosts, and on them containers, root and sandboxes."""

import asyncio
import contextlib
import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shellkeep.errors import InvalidRequest, Refused, TargetError
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.policy import Rules
from shellkeep.output.redact import Redactor, is_secret_name
from shellkeep.quoting import to_name
from shellkeep.settings import HostSettings, Settings, config_path
from shellkeep.shell.login_path import extend_path
from shellkeep.shell.machine import Completed, Facts, Machine
from shellkeep.targets.base import Target
from shellkeep.targets.docker import DockerTarget, program_words
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh import Address, SshTarget
from shellkeep.targets.sudo import SudoTarget

if TYPE_CHECKING:
    from shellkeep.targets.sandbox.target import SandboxTarget

_DOCKER_PROBE_SECS = 5
_MOST_SHARED_SECRETS = 1000
_COULD_BE_SECRET = re.compile(r"(?![/~.]|https?://[^@]*$)(?:(?=.*\d)(?=.*[^\d.:])|.{16}|.+[A-Z])", re.DOTALL)
_DEFAULT_STACKS = "/opt/stacks"
_RESOLVE = 'case $1 in "~"|"~/"*) set -- "$HOME${1#?}";; esac; CDPATH= cd -P -- "$1" && printf %s "$PWD"'


def secret_values(variables: Mapping[str, str]) -> list[str]:
    return [value for name, value in variables.items() if is_secret_name(name)]


def unlike_settings(values: Iterable[str]) -> list[str]:
    """Of a credential file's values, those that are not just a word, a number, a path or an address."""
    return [value for value in values if _COULD_BE_SECRET.match(value)]


@dataclass
class Place:
    host: "Host"
    machine: Machine
    facts: Facts
    folder: str
    """Where one-shot commands and relative paths start."""
    redactor: Redactor
    container: str | None = None
    as_root: bool = False
    user: str | None = None
    """The one asked for in a container."""
    sandbox: "SandboxTarget | None" = None

    @property
    def unconfined(self) -> Machine:
        """For our own records, which a sandbox hides."""
        return self.machine.outside or self.machine

    async def resolve_folder(self, folder: str, start: str | None = None) -> str:
        path = folder if folder.startswith(("/", "~")) else posixpath.join(start or self.folder, folder)
        done = await self.machine.script(_RESOLVE, path)
        if done.exit_code:
            raise InvalidRequest(f"{folder} is not a folder on {self.machine.target.label}. Name one that exists.")
        return to_name(done.stdout)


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
        self.target = target
        self.address = address
        self.rules = Rules.for_host(name, settings, tables)
        self.docker = next((table.docker for table in tables if table.docker), settings.docker)
        self.sandbox_forced = settings.sandbox or any(table.sandbox for table in tables)
        self.file_roots = next((t.file_roots for t in tables if t.file_roots is not None), settings.file_roots)
        self._stacks = stacks
        self._settings = settings
        self._credentials = credentials
        self._redactor = redactor
        self._sudo_password = sudo_password
        self._machine = Machine(target, data_folder=None if address else str(settings.state_dir))
        self._wrapped: dict[tuple[str | None, str | None], Machine] = {}
        self._login: Place | None = None
        self._forced: Place | None = None
        self._opening = asyncio.Lock()
        self._path_extended = address is not None or not settings.login_path

    @property
    def locator(self) -> str:
        """A name by which a later server finds this host."""
        address = self.address
        if address is None or self.name in self._settings.hosts:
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

    async def end_inside(self, container: str, tag: str) -> None:
        with contextlib.suppress(TargetError, TimeoutError):  # a container that is gone took the process along
            await (await self.place(container, as_root=True)).machine.end_processes(tag)

    async def container_secrets(self, machine: Machine) -> list[str]:
        """The values of all its containers' secret-named variables, as far as `machine` may see them."""
        script = 'ids=$("$@" ps -aq) && [ -n "$ids" ] && "$@" inspect --format "{{json .Config.Env}}" $ids'
        found = []
        with contextlib.suppress(TargetError):
            done = await machine.script(script, *program_words(self.docker), timeout=_DOCKER_PROBE_SECS)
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
        notice = self.target.take_notice() if isinstance(self.target, SshTarget) else None
        return [notice] if notice else []

    async def login(self) -> Place:
        """The host itself, even where a sandbox is forced: for our own scripts, never for a caller's command."""
        if self._login is None:
            async with self._opening:
                self._login = self._login or await self._open()
        return self._login

    async def place(self, container: str | None = None, *, user: str | None = None, as_root: bool = False) -> Place:
        if container is None and not as_root:
            return await (self._forced_sandbox() if self.sandbox_forced else self.login())
        self.refuse_if_sandboxed("Docker" if container is not None else "as_root")
        login = await self.login()
        key = container, "0" if as_root else user
        machine = self._wrapped.get(key) or Machine(
            SudoTarget(self.target, self._sudo_password)
            if container is None
            else DockerTarget(self.target, container, program=self.docker, user=key[1])
        )
        self._wrapped[key] = machine
        # A container may have been replaced by another of the same name.
        facts = await machine.facts(anew=container is not None)
        folder = login.folder if container is None else facts.login_folder
        redactor = login.redactor.including(secret_values(facts.environment))
        return Place(self, machine, facts, folder, redactor, container, as_root, user)

    async def open_sandbox(self, workspace: str | None) -> Place:
        """A new sandbox, which the caller closes with `close_sandbox`. With no workspace, the stacks folder serves."""
        from shellkeep.targets.sandbox.target import SandboxTarget, refuses

        login = await self.login()
        if workspace is None and not await refuses(self.target, login.folder):
            workspace = login.folder
        hidden = [await self._machine.data_folder(), *([] if self.address else [str(config_path())])]
        sandbox = await SandboxTarget.open(
            self.target,
            workspace=workspace,
            network=self._settings.sandbox_network,
            hidden=hidden,
            find_credentials=self._credentials.find_expression(),
            is_credential=lambda path: self._credentials.why(path) is not None,
        )
        machine = Machine(sandbox, outside=self._machine)
        return Place(self, machine, login.facts, workspace or login.folder, login.redactor, sandbox=sandbox)

    async def close_sandbox(self, place: Place) -> None:
        await place.machine.close()
        await place.machine.target.close()

    def refuse_if_sandboxed(self, what: str) -> None:
        if self.sandbox_forced:
            raise Refused(
                f"Refused: the operator has confined {self.name} to a sandbox, and {what} would lead out of it. "
                "Work without it, or ask the operator."
            )

    async def close(self) -> None:
        if self._forced:
            await self.close_sandbox(self._forced)
        await asyncio.gather(*(machine.close() for machine in (*self._wrapped.values(), self._machine)))
        await self.target.close()

    async def _open(self) -> Place:
        if not self._path_extended and isinstance(self.target, LocalTarget):
            await extend_path(self.target)
            self._path_extended = True
        facts = await self._machine.facts()
        place = Place(
            self, self._machine, facts, facts.login_folder, self._redactor.including(secret_values(facts.environment))
        )
        try:
            place.folder = await place.resolve_folder(self._stacks or _DEFAULT_STACKS)
        except InvalidRequest:
            if self._stacks:  # it may be created later, and until then each command says that it is missing
                place.folder = posixpath.join(facts.home, self._stacks.removeprefix("~/"))
        return place

    async def _forced_sandbox(self) -> Place:
        await self.login()
        async with self._opening:
            self._forced = self._forced or await self.open_sandbox(None)
        return self._forced
