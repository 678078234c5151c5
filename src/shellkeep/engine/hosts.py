"""From the names that callers use to hosts, so that a host's rules follow it under any name."""

import asyncio
import contextlib
import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path

from shellkeep.engine.host import Host, secret_values
from shellkeep.errors import InvalidRequest, Refused, ShellkeepError
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.policy import Rules
from shellkeep.gate.verdict import Remote
from shellkeep.output.redact import Redactor
from shellkeep.settings import LOCAL, HostSettings, Settings
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh import Address, Login, SshTarget, resolve, same_host


class Hosts:
    def __init__(
        self, settings: Settings, environ: Mapping[str, str], credentials: Credentials, redactor: Redactor
    ) -> None:
        self._settings = settings
        self._environ = environ
        self._credentials = credentials
        self._redactor = redactor
        self._addresses: dict[str, Address] = {}
        self._ssh: dict[object, Host] = {}
        hidden = settings.secret_variables()
        redactor.add([*secret_values(environ), *(environ[name] for name in hidden if name in environ)])
        table = settings.hosts.get(LOCAL)
        self.local = Host(
            LOCAL,
            LocalTarget({name: value for name, value in environ.items() if name not in hidden}),
            [table] if table else [],
            settings=settings,
            credentials=credentials,
            redactor=redactor,
            sudo_password=self._secret(table.sudo_password_env, table.sudo_password_command) if table else None,
            stacks=table.stacks if table else None,
        )

    def names(self, text: str | None) -> list[str]:
        """The hosts that `a`, `a,b` or `@group` stands for, or the default host."""
        configured = self._settings.hosts
        if not (text and text.strip()):
            if len(configured) > 1:
                raise InvalidRequest(f"Several hosts are configured. Pass host: {self._choices()}.")
            return list(configured) or [LOCAL]
        names: list[str] = []
        for item in filter(None, map(str.strip, text.split(","))):
            if not item.startswith("@"):
                names.append(self._spelling(item))
            elif members := [n for n, table in configured.items() if item[1:].lower() in map(str.lower, table.groups)]:
                names += members
            else:
                groups = sorted({f"@{group}" for table in configured.values() for group in table.groups})
                raise InvalidRequest(f"No host is in the group {item}. The groups are: {', '.join(groups) or 'none'}.")
        return list(dict.fromkeys(names)) or self.names(None)

    async def one(self, text: str | None) -> Host:
        """A configured host, an alias from ~/.ssh/config or an address."""
        name, *others = self.names(text)
        if others:
            raise InvalidRequest(f"This tool works on one host at a time. Pass one of: {', '.join([name, *others])}.")
        if name == LOCAL:
            return self.local
        if name not in self._settings.hosts:
            address = await asyncio.to_thread(resolve, name)
            # A login that a session has opened, perhaps with a password, serves other tools too.
            if known := next((host for host in reversed(self._ssh.values()) if host.address == address), None):
                return known
            if address.hostname == name and name.replace("-", "").replace("_", "").isalnum() and name != "localhost":
                close = difflib.get_close_matches(name, self._settings.hosts, n=1)
                hint = f"Did you mean {close[0]}? " if close else ""
                raise InvalidRequest(f"There is no host {name}. {hint}Pass user@address, or one of: {self._choices()}.")
        return await self.ssh(name)

    async def ssh(
        self,
        name: str,
        user: str | None = None,
        port: int | None = None,
        *,
        password: str | None = None,
        key_path: str | None = None,
        fingerprint: str | None = None,
    ) -> Host:
        name = self._spelling(name)
        key = name, user, port, password, key_path, fingerprint
        if key in self._ssh:
            return self._ssh[key]
        table = self._settings.hosts.get(name)
        address = await asyncio.to_thread(resolve, table.ssh if table and table.ssh else name, user, port)
        matches = await self._configured_as(address)
        tables = list({**({name: table} if table else {}), **matches}.items())
        # The operator's passwords go only to the account and port that they were set for.
        own = next((t for n, t in tables if self._addresses.get(n) == address), HostSettings())
        pinned = next((t.fingerprint for _, t in tables if t.fingerprint), None)
        if pinned and fingerprint and fingerprint.strip() != pinned:
            raise Refused(f"The fingerprint differs from the one that the operator set for {name}. Leave it out.")
        if password:
            self._redactor.add([password])
        login = Login(
            address,
            key_path=self._key_in_folder(key_path) if key_path else None if password else own.key_path,
            fingerprint=pinned or fingerprint,
            password=Secret(password) if password else self._secret(own.password_env, own.password_command),
            passphrase=self._secret(own.passphrase_env, own.passphrase_command),
        )
        overridden = (user or port) and self._addresses.get(name) != address
        label = f"{address.user}@{address.endpoint}" if overridden else name
        host = Host(
            label,
            SshTarget(label, login, self._settings),
            [table for _, table in tables],
            settings=self._settings,
            credentials=self._credentials,
            redactor=self._redactor,
            address=address,
            stacks=(table or own).stacks,
            sudo_password=self._secret(own.sudo_password_env, own.sudo_password_command),
        )
        return self._ssh.setdefault(key, host)

    async def forget(self, host: Host) -> None:
        """Drop a login that never worked, so that it is not offered to other calls."""
        if host.name not in self._settings.hosts and not host.has_answered and host is not self.local:
            self._ssh = {key: other for key, other in self._ssh.items() if other is not host}
            await host.close()

    async def rules_behind(self, remotes: Iterable[Remote]) -> dict[Remote, Rules]:
        """The rules of the configured hosts that a command's own ssh, scp or rsync would reach."""
        found = {}
        for remote in remotes:
            tables: dict[str, HostSettings] = {}
            with contextlib.suppress(InvalidRequest):
                address = await asyncio.to_thread(resolve, remote.host, remote.user, remote.port)
                tables = await self._configured_as(address)
            if (name := self._spelling(remote.host)) in self._settings.hosts:
                tables[name] = self._settings.hosts[name]
            if tables:
                found[remote] = Rules.for_host(next(iter(tables)), self._settings, list(tables.values()))
        return found

    async def close(self) -> None:
        await asyncio.gather(*(host.close() for host in (*self._ssh.values(), self.local)))

    async def _configured_as(self, address: Address) -> dict[str, HostSettings]:
        def resolve_all() -> dict[str, Address]:
            addresses: dict[str, Address] = {}
            for name, table in self._settings.hosts.items():
                with contextlib.suppress(ShellkeepError):  # its own calls report a bad address
                    addresses |= {name: resolve(table.ssh)} if table.ssh else {}
            return addresses

        self._addresses = self._addresses or await asyncio.to_thread(resolve_all)
        same = await asyncio.gather(*(same_host(address, other) for other in self._addresses.values()))
        return {
            name: self._settings.hosts[name] for name, is_same in zip(self._addresses, same, strict=True) if is_same
        }

    def _key_in_folder(self, key_path: str) -> Path:
        folder = self._settings.key_dir.resolve()
        path = (folder / Path(key_path).expanduser()).resolve()
        if not path.is_relative_to(folder):
            raise Refused(
                "key_path must lie in the operator's key folder (key_dir, ~/.ssh by default). "
                "Use a key from there, or a configured host."
            )
        return path

    def _secret(self, variable: str | None, command: str | None) -> Secret | None:
        def hide(value: str) -> None:
            self._redactor.add([value])

        if variable:
            return Secret.from_env(variable, environ=self._environ, on_reveal=hide)
        return Secret.from_command(command, on_reveal=hide) if command else None

    def _spelling(self, name: str) -> str:
        known = [*self._settings.hosts, LOCAL]
        return name if name in known else next((other for other in known if other.lower() == name.lower()), name)

    def _choices(self) -> str:
        return ", ".join(dict.fromkeys([*self._settings.hosts, LOCAL]))
