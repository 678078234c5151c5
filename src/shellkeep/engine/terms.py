"""What the settings say of one host."""

from dataclasses import dataclass, replace
from typing import Self

from pydantic import BaseModel

from shellkeep.gate.credentials import Credentials
from shellkeep.settings import HostSettings, Settings

Tables = dict[str, HostSettings]

_ADDRESS = {"ssh", "user", "port", "ssh_arguments", "is_here"}
_ADDRESS |= {"pod", "selector", "namespace", "context", "container", "via"}
_LIMITS = {"read_only", "deny", "sandbox", "file_roots"}
# Any other key is taken to shape a host's links and shells, so that a new key errs towards opening them anew.
_READ_ON_EACH_CALL = {
    *(*_LIMITS, "ask", "allow", "groups", "trust_undo", "rules", "confirm_by", "notify_command", "hosts", "inventory"),
    *("max_sessions", "session_idle_secs", "reply_within", "dialog_timeout_secs", "max_parallel_hosts", "workspace"),
}


@dataclass(frozen=True)
class Terms:
    tables: Tables
    """The configured hosts that it is, under any name: all their rules hold."""
    settings: Settings
    credentials: Credentials

    @property
    def wiring(self) -> object:
        """While this is the same, the host's links and shells are what new ones would be."""
        by_table = {name: _wiring(table) for name, table in self.tables.items()}
        return _wiring(self.settings), {name: keys for name, keys in by_table.items() if keys}

    @property
    def grounds(self) -> object:
        """What a route and a verdict are made from. The policy, which can be asked again, sees none of it."""
        settings = self.settings
        return self.file_roots, self.sandbox_forced, self._openings, settings.credential_patterns, settings.rules

    @property
    def file_roots(self) -> list[str] | None:
        own = (table.file_roots for table in self.tables.values() if table.file_roots is not None)
        return next(own, self.settings.file_roots)

    @property
    def sandbox_forced(self) -> bool:
        return self.settings.sandbox or any(table.sandbox for table in self.tables.values())

    def keeping_limits_of(self, earlier: Self) -> Self:
        """For a host that a table has ceased to name. Its open sessions must not gain by that."""
        kept = {*_LIMITS, "groups"}  # for a group's pause. Its grants go by the settings alone.
        left = {name: HostSettings(**table.model_dump(include=kept)) for name, table in earlier.tables.items()}
        return replace(self, tables=self.tables | {name: left[name] for name in left.keys() - self.tables.keys()})

    def has_lost_a_name_of(self, earlier: Self) -> bool:
        """Whether a table that led to this host is gone, or now leads elsewhere."""
        before, now = earlier.settings.hosts, self.settings.hosts
        return any(_address(before[name]) != _address(now.get(name)) for name in earlier.tables if name in before)

    def confines_more_than(self, earlier: Self) -> bool:
        """Whether a sandbox that was made on the earlier terms lets through what it now should not."""
        return bool(earlier._openings - self._openings) or not (
            set(self.settings.credential_patterns) <= set(earlier.settings.credential_patterns)
        )

    @property
    def exempt(self) -> set[str]:
        each = [set(table.credential_exempt) for table in self.tables.values()]
        return set.intersection(*each) if each else set()

    @property
    def _openings(self) -> set[tuple[str, str]]:
        settings = self.settings
        network = ["*"] if settings.sandbox_network else settings.sandbox_hosts
        files = [*settings.credential_exempt, *self.exempt]
        return {*(("network", each) for each in network), *(("file", each) for each in files)}


def _wiring(table: BaseModel) -> dict[str, object]:
    return table.model_dump(exclude=_READ_ON_EACH_CALL, exclude_defaults=True)


def _address(table: HostSettings | None) -> dict[str, object]:
    return table.model_dump(include=_ADDRESS, exclude_defaults=True) if table else {}
