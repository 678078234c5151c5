"""From the names that callers use to hosts, so that a host's rules follow it under any name."""

import asyncio
import contextlib
import difflib
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

from pydantic import SecretStr

from shellkeep.engine.host import POD_PREFIX, Host, secret_values
from shellkeep.engine.listing import InventoryFile
from shellkeep.engine.pods import Pods, parse_pod_name, query_of
from shellkeep.engine.roster import Roster
from shellkeep.engine.terms import Tables, Terms
from shellkeep.errors import InvalidRequest, Refused, SettingsError, ShellkeepError, TargetError
from shellkeep.gate.credentials import Credentials
from shellkeep.gate.policy import Rules
from shellkeep.gate.verdict import Remote
from shellkeep.output.redact import Redactor
from shellkeep.settings import LOCAL, HostSettings, Settings
from shellkeep.targets.base import Absent, Target
from shellkeep.targets.inventory import ListedHost
from shellkeep.targets.kubernetes import Pod, PodQuery, PodTarget
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh import Login, SshTarget, config_version, preload, resolve
from shellkeep.tasks import Tasks


class Hosts:
    def __init__(
        self, settings: Settings, environ: Mapping[str, str], credentials: Credentials, redactor: Redactor
    ) -> None:
        self._environ = environ
        self._credentials = credentials
        self._redactor = redactor
        self._settings = settings
        self._roster = Roster(settings)
        self._inventory = InventoryFile(redactor)
        self._pods = Pods(self._kubectl_host)
        self._known: dict[Hashable, Host] = {}
        self._retired: list[Host] = []
        """Those that changed settings no longer lead to. Sessions and running work may still be on them."""
        self._tasks = Tasks()
        self._revising = asyncio.Lock()
        self._ssh_config: int | None = None
        self._hidden: set[str] = set()
        redactor.add(secret_values(environ))
        self._hide_passwords()

    @property
    def local(self) -> Host:
        return self._here(LOCAL)

    @property
    def problem(self) -> str | None:
        """What is wrong with the inventory, as of the last call that needed it."""
        strays = self._roster.strays if self._roster.inventory else ()
        advice = "so their rules hold nowhere. Correct their names, or give them an address."
        return self._inventory.problem or (
            f"The inventory has no host for the tables of {', '.join(strays)}, {advice}" if strays else None
        )

    def look_ahead(self) -> None:
        """Begin what the first call on a host would otherwise wait for in full. It connects to none."""

        def load() -> None:
            preload()
            Redactor().mask(b"its rules are compiled on first use")

        if self._settings.inventory or any(table.ssh for table in self._settings.hosts.values()):
            self._tasks.start(asyncio.to_thread(load))
        self._inventory.begin(self._settings.inventory, self.local)

    async def roster(self) -> Roster:
        if path := self._settings.inventory:
            await self._inventory.read(path, self.local)
            if self._revising.locked() or self._inventory.last is not self._roster.inventory:
                await self._revise()
        return self._roster

    async def bring_up_to_date(self, host: Host) -> None:
        """For a host that is in hand already: the inventory may have changed its groups, or whose rules it has."""
        if host.name != LOCAL:
            await self.roster()

    async def names(self, text: str | None) -> list[str]:
        """The hosts that `a`, `a,b` or `@group` stands for, or the default host. A selector is one name."""
        if text and text.strip().lower() == LOCAL:
            return [LOCAL]
        roster = await self.roster()
        if not text or any(item.lstrip().startswith("@") for item in text.split(",")):
            self._inventory.insist()
        return roster.names(text)

    async def one(self, text: str | None) -> Host:
        """A configured host, an alias from ~/.ssh/config, an address or a pod."""
        name, *others = await self.names(text)
        if not others:
            host, *more = await self._named(name)
            if not more:
                return host
            name, *others = (each.name for each in (host, *more))
        raise InvalidRequest(f"This tool works on one host at a time. Pass one of: {', '.join([name, *others])}.")

    async def several(self, text: str | None) -> list[Host]:
        """Each pod that a selector matches is a host. One of a group that cannot be found fails when it is used."""
        names = await self.names(text)
        slots = asyncio.Semaphore(self._settings.max_parallel_hosts)

        async def find(name: str) -> list[Host]:
            try:
                async with slots:
                    return await self._named(name)
            except (TargetError, SettingsError, InvalidRequest) as error:
                table = self._roster.tables.get(name)
                if len(names) == 1 or (isinstance(error, InvalidRequest) and not table):  # the caller's own slip
                    raise
                return [self._make(name, Absent(name, str(error)), {name: table} if table else {})]

        found = [host for hosts in await asyncio.gather(*map(find, names)) for host in hosts]
        return list({host.name: host for host in found}.values())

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
        roster = await self._roster_for_ssh()
        name = roster.spelling(name)
        key = name, user, port, password, key_path, fingerprint
        if key in self._known:
            return self._known[key]
        self._refuse_if_rules_are_missing(name)
        address = await asyncio.to_thread(roster.address_of, name, user, port)
        # The operator's passwords go only to the account and port that they were set for.
        tables, own = await roster.configured_as(address, name)
        if roster is not self._roster:
            return await self.ssh(name, user, port, password=password, key_path=key_path, fingerprint=fingerprint)
        overridden = (user or port) and not (own and own is tables.get(name))
        own = own or HostSettings()
        pinned = next((table.fingerprint for table in tables.values() if table.fingerprint), None)
        if pinned and fingerprint and fingerprint.strip() != pinned:
            raise Refused(f"The fingerprint differs from the one that the operator set for {name}. Leave it out.")
        if password:
            self._redactor.add([password])
        listed = own.password if isinstance(own, ListedHost) else None
        login = Login(
            address,
            key_path=self._key_in_folder(key_path) if key_path else None if password else own.key_path,
            fingerprint=pinned or fingerprint,
            password=Secret(password) if password else self._secret(own.password_env, own.password_command, listed),
            passphrase=self._secret(own.passphrase_env, own.passphrase_command),
            tries_keys=bool(listed) and not password,
        )
        label = f"{address.user}@{address.endpoint}" if overridden else name
        host = self._make(label, SshTarget(label, login, roster.settings), tables, own, stacks=tables.get(name, own))
        return self._known.setdefault(key, host)

    async def is_over_ssh(self, name: str) -> bool:
        roster = await self.roster()
        table = roster.tables.get(name) or roster.tables.get(roster.spelling(name.partition("/")[0]))
        return bool(table.ssh) if table else not name.startswith(POD_PREFIX)

    async def pod(self, query: PodQuery, via: str | None) -> Host:
        """One that the caller names, reached by the kubectl of `via`, whose rules hold in it too."""
        gate = await self._kubectl_host(via)
        gate.refuse_if_sandboxed("kubectl")
        (pod,) = await self._pods.find(gate, gate.kubectl, query)
        return await self._in_pod(f"{POD_PREFIX}{pod}", None, gate, pod)

    async def forget(self, host: Host) -> None:
        """Drop a login that never worked, so that it is not offered to other calls."""
        if host.address and host.name not in self._roster.tables and not host.has_answered:
            self._drop(host)
            await host.close()

    async def rules_behind(self, remotes: Iterable[Remote]) -> dict[Remote, Rules]:
        """The rules of the configured hosts that a command's own ssh, scp or rsync would reach."""
        roster, found = await self._roster_for_ssh(), {}
        for remote in remotes:
            tables: Tables = {}
            self._refuse_if_rules_are_missing(remote.host)
            with contextlib.suppress(InvalidRequest):
                address = await asyncio.to_thread(resolve, remote.host, remote.user, remote.port)
                tables, _ = await roster.configured_as(address, "")
            if (name := roster.spelling(remote.host)) in roster.tables:
                tables[name] = roster.tables[name]
            if tables:
                found[remote] = Rules.for_host(next(iter(tables)), roster.settings, list(tables.values()), tables)
        return found

    async def adopt(self, settings: Settings, credentials: Credentials) -> None:
        self._inventory.expire(forget=settings.inventory != self._settings.inventory)
        self._settings, self._credentials = settings, credentials
        self._hide_passwords()
        await self._revise()

    async def close(self) -> None:
        await asyncio.gather(self._inventory.close(), self._tasks.wait())
        await asyncio.gather(*(host.close() for host in self._all if host.via))
        await asyncio.gather(*(host.close() for host in self._all if not host.via))

    async def _roster_for_ssh(self) -> Roster:
        """After an edit of ~/.ssh/config, a name may lead to another machine."""
        await self.roster()
        if self._ssh_config is None:
            self._ssh_config = config_version()
        elif self._revising.locked() or self._ssh_config != config_version():
            await self._revise()
        return self._roster

    async def _revise(self) -> None:
        """Every host gets the new rules. One that would now be reached in another way serves no new calls."""
        async with self._revising:
            earlier, self._ssh_config = self._ssh_config, config_version()
            may_have_moved = earlier not in (None, self._ssh_config)
            if not may_have_moved and self._roster.is_of(self._settings, self._inventory.last):
                return
            self._roster = Roster(self._settings, self._inventory.last)
            if may_have_moved:
                await asyncio.gather(*map(self._retire_if_moved, list(self._known.values())))
            await asyncio.gather(*(self._revise_host(host) for host in self._all if not host.via))
        await asyncio.gather(*(self._revise_host(host) for host in self._all if host.via))  # this may need a login

    async def _revise_host(self, host: Host) -> None:
        if host.pod:
            tables = await self._tables_of_pod(host.known_as, None if host.known_as else host.via, host.pod)
        elif host.address:
            tables, _ = await self._roster.configured_as(host.address, host.name)
        else:
            tables = self._tables_here(host.name)
        before, now = host.terms, self._terms(tables)
        host.govern(now if host.is_local else now.keeping_limits_of(before))
        if now.wiring != before.wiring or self._shows_passwords(host):
            self._retire(host)

    async def _retire_if_moved(self, host: Host) -> None:
        with contextlib.suppress(ShellkeepError):  # a broken file moves nothing. The next login reports it.
            if host.address and await asyncio.to_thread(resolve, *host.address.asked) != host.address:
                self._retire(host)

    def _retire(self, host: Host) -> None:
        if self._drop(host):
            host.target.let_go()
            self._retired.append(host)

    @property
    def _all(self) -> list[Host]:
        return [*self._known.values(), *self._retired]

    def _drop(self, host: Host) -> bool:
        keys = [key for key, other in self._known.items() if other is host]
        return bool([self._known.pop(key) for key in keys])

    async def _named(self, name: str) -> list[Host]:
        roster = self._roster
        table = roster.tables.get(name)
        if name == LOCAL or (isinstance(table, ListedHost) and table.is_here):
            return [self._here(name)]
        if table is None and name.startswith(POD_PREFIX):
            return [await self.pod(*parse_pod_name(name))]
        known_as, _, member = (name, "", "") if table else name.partition("/")
        if (of_pods := roster.tables.get(known_as := roster.spelling(known_as))) and of_pods.is_pod:
            return await self._pods_of(known_as, of_pods, member)
        if table is None:
            address = await asyncio.to_thread(resolve, name)
            # A login that a session has opened, perhaps with a password, serves other tools too.
            for known in reversed(self._known.values()):
                if known.address and known.address.serves(address):
                    return [known]
            if address.hostname == name and name.replace("-", "").replace("_", "").isalnum() and name != "localhost":
                close = difflib.get_close_matches(name, roster.tables, n=1)
                hint = f"Did you mean {close[0]}? " if close else ""
                raise InvalidRequest(f"There is no host {name}. {hint}Pass user@address, or one of: {roster.choices}.")
        return [await self.ssh(name)]

    async def _pods_of(self, name: str, table: HostSettings, member: str) -> list[Host]:
        gate = await self._kubectl_host(table.via)
        pods = await self._pods.find(gate, table.kubectl or gate.kubectl, query_of(table))
        if member and not any(pod.name == member for pod in pods):
            now = ", ".join(f"{name}/{pod.name}" for pod in pods)
            raise TargetError(f"No running pod of {name} is named {member[:80]}. It may be replaced. There are: {now}.")
        pods = [pod for pod in pods if member in ("", pod.name)]
        is_whole = len(pods) == 1 and not member
        hosts = [await self._in_pod(name if is_whole else f"{name}/{pod.name}", name, gate, pod) for pod in pods]
        if not member and (news := self._pods.news(name, pods)):
            hosts[0].notices.append(news)
        return hosts

    async def _in_pod(self, name: str, known_as: str | None, gate: Host, pod: Pod) -> Host:
        while True:
            roster = self._roster
            tables = await self._tables_of_pod(known_as, None if known_as else gate, pod)
            if roster is self._roster:
                break
        if host := self._known.get(key := (name, gate, pod)):
            if tables.keys() - host.terms.tables.keys():  # it has been given another host's labels
                host.govern(self._terms(tables))
            return host
        own = tables.get(known_as or "", HostSettings())
        target = PodTarget(gate.target, pod, program=own.kubectl or gate.kubectl)
        return self._known.setdefault(key, self._make(name, target, tables, own, known_as=known_as, via=gate))

    async def _tables_of_pod(self, name: str | None, gate: Host | None, pod: Pod) -> Tables:
        return await self._pods.tables_for(pod, name, self._roster) | (gate.terms.tables if gate else {})

    async def _kubectl_host(self, name: str | None) -> Host:
        table = self._roster.tables.get(self._roster.spelling((name or "").strip().partition("/")[0]))
        if (table and table.is_pod) or (name or "").lstrip().startswith(POD_PREFIX):
            raise InvalidRequest(
                f"kubectl runs on this machine or an SSH host, and {name} is a pod. Name one of those."
            )
        return await self.one(name or LOCAL)

    def _here(self, name: str) -> Host:
        if name not in self._known:
            target = LocalTarget({key: value for key, value in self._environ.items() if key not in self._hidden})
            tables = self._tables_here(name)
            self._known[name] = self._make(name, target, tables, tables.get(name))
        return self._known[name]

    def _tables_here(self, name: str) -> Tables:
        return {each: self._roster.tables[each] for each in (name, LOCAL) if each in self._roster.tables}

    def _make(
        self,
        name: str,
        target: Target,
        tables: Tables,
        own: HostSettings | None = None,
        *,
        stacks: HostSettings | None = None,
        known_as: str | None = None,
        via: Host | None = None,
    ) -> Host:
        own = own or HostSettings()
        listed = own.sudo_password if isinstance(own, ListedHost) else None
        earlier = next((host for host in reversed(self._retired) if host.name == name), None)
        return Host(
            name,
            target,
            self._terms(tables),
            redactor=earlier.redactor if earlier else self._redactor,  # its sessions' secrets stay masked
            sudo_password=self._secret(own.sudo_password_env, own.sudo_password_command, listed),
            stacks=(stacks or own).stacks,
            known_as=known_as,
            via=via,
        )

    def _terms(self, tables: Tables) -> Terms:
        return Terms(tables, self._roster.settings, self._credentials)

    def _refuse_if_rules_are_missing(self, name: str) -> None:
        """Without its inventory, a table of rules has no address, and any address might be its host's."""
        table = self._roster.tables.get(name)
        if self._roster.strays and not (table and table.has_address):
            self._inventory.insist()

    def _hide_passwords(self) -> None:
        self._hidden |= self._settings.secret_variables()
        self._redactor.add(self._environ[name] for name in self._hidden if name in self._environ)

    def _shows_passwords(self, host: Host) -> bool:
        return isinstance(host.target, LocalTarget) and not self._hidden.isdisjoint(host.target.environment)

    def _key_in_folder(self, key_path: str) -> Path:
        folder = self._settings.key_dir.resolve()
        path = (folder / Path(key_path).expanduser()).resolve()
        if not path.is_relative_to(folder):
            raise Refused(
                "key_path must lie in the operator's key folder (key_dir, ~/.ssh by default). "
                "Use a key from there, or a configured host."
            )
        return path

    def _secret(self, variable: str | None, command: str | None, listed: SecretStr | None = None) -> Secret | None:
        def hide(value: str) -> None:
            self._redactor.add([value])

        if variable:
            return Secret.from_env(variable, environ=self._environ, on_reveal=hide)
        if command:
            return Secret.from_command(command, on_reveal=hide)
        return Secret(listed.get_secret_value(), on_reveal=hide) if listed else None
