"""The configured hosts at one moment: what a name stands for, and whose rules hold at an address."""

import asyncio
import contextlib
from functools import cached_property

from shellkeep.engine.terms import Tables
from shellkeep.errors import InvalidRequest, SettingsError, ShellkeepError
from shellkeep.settings import LOCAL, HostSettings, Settings
from shellkeep.targets.inventory import Inventory, ListedHost
from shellkeep.targets.ssh import Address, resolve, same_host

_CHOICES_SHOWN = 40


class Roster:
    def __init__(self, settings: Settings, inventory: Inventory | None = None) -> None:
        self._source = settings
        self.inventory = inventory
        self.written = settings.hosts.keys()
        """The names that have a table in the settings, and so may have rules."""
        self.settings = inventory.under(settings) if inventory else settings
        self.tables = self.settings.hosts
        self._addresses: dict[str, Address] | None = None
        self._resolving = asyncio.Lock()

    def is_of(self, settings: Settings, inventory: Inventory | None) -> bool:
        return settings is self._source and inventory is self.inventory

    def names(self, text: str | None) -> list[str]:
        """The hosts that `a`, `a,b` or `@group` stands for, or the default host."""
        if not (text and text.strip()):
            if len(self.tables) > 1:
                raise InvalidRequest(f"Several hosts are configured. Pass host: {self.choices}.")
            return list(self.tables) or [LOCAL]
        names: list[str] = []
        for item in filter(None, map(str.strip, text.split(","))):
            if not item.startswith("@"):
                names.append(self.spelling(item))
            elif members := self._groups.get(item.lower()):
                names += members
            else:
                groups = _some(sorted(self._groups)) or "none"
                raise InvalidRequest(f"No host is in the group {item}. The groups are: {groups}.")
        return list(dict.fromkeys(names)) or self.names(None)

    def spelling(self, name: str) -> str:
        return name if name in self.tables else self._spellings.get(name.lower(), name)

    @property
    def choices(self) -> str:
        return _some(list(dict.fromkeys([*self.tables, LOCAL])))

    @cached_property
    def strays(self) -> list[str]:
        """Tables that were to be laid over a host of the inventory, which has none of their name."""
        tables = ((name, self.tables[name]) for name in self.written if name != LOCAL)
        return [name for name, table in tables if not (table.has_address or isinstance(table, ListedHost))]

    def address_of(self, name: str, user: str | None = None, port: int | None = None) -> Address:
        """It may run ssh: call it in a thread."""
        table = self.tables.get(name)
        if isinstance(table, ListedHost) and table.ssh:
            return resolve(table.ssh, user or table.user, port or table.port, table.ssh_arguments)
        if table and not table.ssh:
            problem = table.problem if isinstance(table, ListedHost) else None
            raise SettingsError(problem or f'hosts.{name} has no SSH address. Add ssh = "user@host:port".')
        return resolve(table.ssh if table and table.ssh else name, user, port)

    async def configured_as(self, address: Address, name: str) -> tuple[Tables, HostSettings | None]:
        """The tables that hold for the host of this name and address, and the one that is for its very account."""
        addresses = await self._written_addresses()
        if name not in self.tables:
            # Thousands of listed hosts, which have no rules, are not worth a run of ssh and a DNS query each.
            listed = self._listed_at.get(address.alias.lower(), []) + self._listed_at.get(address.hostname, [])
            alike = [each for each, port in listed if port in (None, address.port)]
            addresses = addresses | await asyncio.to_thread(self._resolve_all, alike)
        elif name not in addresses:
            addresses = await asyncio.to_thread(self._resolve_all, [name]) | addresses
        near = {each: other for each, other in addresses.items() if other.port == address.port}
        same = await asyncio.gather(*(same_host(address, other) for other in near.values()))
        names = [name, *(each for each, is_same in zip(near, same, strict=True) if is_same)]
        tables = {each: self.tables[each] for each in names if each in self.tables}
        return tables, next((table for each, table in tables.items() if addresses.get(each) == address), None)

    async def _written_addresses(self) -> dict[str, Address]:
        async with self._resolving:
            if self._addresses is None:
                found = await asyncio.gather(*(asyncio.to_thread(self._resolve_all, [name]) for name in self.written))
                self._addresses = {name: address for each in found for name, address in each.items()}
            return self._addresses

    def _resolve_all(self, names: list[str]) -> dict[str, Address]:
        addresses = {}
        for name in names:
            with contextlib.suppress(ShellkeepError):  # its own calls report a bad address
                addresses[name] = self.address_of(name)
        return addresses

    @cached_property
    def _listed_at(self) -> dict[str, list[tuple[str, int | None]]]:
        found: dict[str, list[tuple[str, int | None]]] = {}
        for name, table in self.tables.items():
            if isinstance(table, ListedHost) and table.ssh:
                found.setdefault(table.ssh.lower(), []).append((name, table.port))
        return found

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.lower(): name for name in reversed([*self.tables, LOCAL])}

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name, table in self.tables.items():
            for group in table.groups:
                groups.setdefault(f"@{group.lower()}", []).append(name)
        return groups


def _some(names: list[str]) -> str:
    more = len(names) - _CHOICES_SHOWN
    return ", ".join(names[:_CHOICES_SHOWN]) + (f" and {more} more (see server_hosts)" if more > 0 else "")
