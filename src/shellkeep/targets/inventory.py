"""Hosts and groups from `ansible-inventory --list`, as tables of the settings."""

import codecs
import contextlib
import getopt
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr

from shellkeep.errors import SettingsError
from shellkeep.quoting import to_text
from shellkeep.scripts import script
from shellkeep.settings import LOCAL, HostSettings, Settings
from shellkeep.targets.base import Completed

LISTING_SECS = 120
_NO_FILE, _NO_ANSIBLE = 66, 127
_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh")
_SSH_FLAGS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_SHAPING_FLAGS = ("-4", "-6", "-B", "-b", "-c", "-F", "-i", "-J", "-l", "-m", "-o", "-p")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%]")
_MOST_NESTED = 8
_HAS_MARK = "it starts with a byte-order mark, which Ansible misreads in an INI file. Save it as plain UTF-8."
# Of two spellings, Ansible obeys the one that comes first here.
_SPELLINGS = {
    "host": ("ansible_ssh_host", "ansible_host"),
    "user": ("ansible_ssh_user", "ansible_user"),
    "port": ("ansible_ssh_port", "ansible_port"),
    "key": ("ansible_ssh_private_key_file", "ansible_private_key_file"),
    "password": ("ansible_ssh_password", "ansible_ssh_pass", "ansible_password"),
    "sudo_password": ("ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"),
}
_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")


class ListedHost(HostSettings):
    """A host of the inventory, with what only an inventory can say."""

    user: str | None = None
    port: int | None = None
    ssh_arguments: tuple[str, ...] = Field((), repr=False)
    password: SecretStr | None = None
    sudo_password: SecretStr | None = None
    is_here: bool = False
    problem: str | None = None
    """Why it cannot be reached as the inventory means it."""


@dataclass(frozen=True)
class Inventory:
    hosts: Mapping[str, ListedHost] = field(default_factory=dict)
    variables: frozenset[tuple[str, str]] = field(default=frozenset(), repr=False)
    """Names and texts, of any host and at any depth, so that the secret ones can be masked."""

    def under(self, settings: Settings) -> Settings:
        """The settings with these hosts too. A table of the same name is laid over its host."""
        hosts: dict[str, HostSettings] = dict(self.hosts)
        spelling = {name.lower(): name for name in hosts}
        for name, table in settings.hosts.items():
            if listed := hosts.pop(name if name in hosts else spelling.get(name.lower(), name), None):
                given = {key: getattr(table, key) for key in table.model_fields_set}
                given["groups"] = list(dict.fromkeys([*table.groups, *listed.groups]))
                if table.has_address:  # the inventory's passwords go only where it meant them to
                    given |= dict.fromkeys(("user", "port", "password", "sudo_password", "problem"))
                    given |= {"ssh": table.ssh, "is_here": False}
                table = listed.model_copy(update=given)
            hosts[name] = table
        return settings.model_copy(
            update={"hosts": {name: hosts[name] for name in [*settings.hosts, *hosts] if name in hosts}}
        )


def listing(path: Path) -> tuple[str, str, str]:
    """A script and its arguments. `read_listing` takes its result."""
    return script(__file__, "inventory"), str(path), os.path.dirname(sys.executable)


def with_inventory(settings: Settings) -> Settings:
    """For a command that has no engine. It blocks."""
    if not (path := settings.inventory):
        return settings
    text, *arguments = listing(path)
    done = subprocess.run(["sh", "-c", text, "sh", *arguments], capture_output=True, check=False)
    return read_listing(path, Completed(done.returncode, done.stdout, done.stderr)).under(settings)


def version_of(path: Path) -> object:
    """Differs once the inventory, or a file of variables beside it, has changed."""
    found = []
    waiting = [str(path), str(path.with_name("group_vars")), str(path.with_name("host_vars"))]
    seen = set()
    while waiting:
        with contextlib.suppress(OSError):
            status = os.stat(name := waiting.pop())
            if (identity := (status.st_dev, status.st_ino)) not in seen:
                seen.add(identity)
                if os.path.isdir(name):
                    waiting += [entry.path for entry in os.scandir(name) if not entry.name.startswith((".", "__"))]
                else:
                    found.append((name, status.st_ino, status.st_size, status.st_ctime_ns))
    return sorted(found)


def read_listing(path: Path, done: Completed) -> Inventory:
    if done.exit_code:
        raise SettingsError(f"The inventory {path} cannot be read: {_why_not(path, done)}")
    folder, _, text = to_text(done.stdout).partition("\n")
    try:
        groups = json.loads(text)
        variables = groups.pop("_meta", {}).get("hostvars", {})
        member_of = _memberships(groups)
        if any(name.startswith("\ufeff") for name in member_of):
            raise SettingsError(f"The inventory {path} cannot be read: {_HAS_MARK}")
        hosts = {
            name: _Variables(name, variables.get(name, {})).host(Path(folder), its_groups)
            for name, its_groups in member_of.items()
            if name.lower() != LOCAL
        }
        return Inventory(hosts, frozenset(_texts("", list(variables.values()))))
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise SettingsError(f"ansible-inventory printed no inventory for {path}. Try it in a terminal.") from None


def _why_not(path: Path, done: Completed) -> str:
    """Never in Ansible's own words, which quote the file."""
    if done.exit_code == _NO_FILE:
        return "there is no such file. Correct the inventory setting."
    if done.exit_code == _NO_ANSIBLE:
        return "ansible-inventory is not installed. Install ansible-core, or remove the inventory setting."
    if re.search(rb"(?i)vault secrets|vault password|decryption failed", done.stderr):
        return "it needs a vault password. Set vault_password_file in ansible.cfg, or ANSIBLE_VAULT_PASSWORD_FILE."
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return _HAS_MARK
    return f"Ansible rejects it. Run `ansible-inventory -i {shlex.quote(str(path))} --graph` to see why."


def _memberships(groups: Mapping[str, Any]) -> dict[str, list[str]]:
    member_of: dict[str, dict[str, None]] = {}

    def visit(group: str, above: tuple[str, ...]) -> None:
        for host in groups.get(group, {}).get("hosts", ()):
            member_of.setdefault(_plain(host), {}).update(dict.fromkeys((group, *above)))
        for child in groups.get(group, {}).get("children", ()):
            visit(_plain(child), (group, *above))

    visit("all", ())
    return {host: list(names) for host, names in member_of.items()}


def _plain(value: Any) -> Any:
    return value.get("__ansible_unsafe", value) if isinstance(value, dict) else value


def _texts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    value = _plain(value)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from () if key == "__ansible_vault" else _texts(key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(name, inner)
    elif not _TEMPLATE.search(text := str(value)):
        yield ("password" if name in _SPELLINGS["password"] + _SPELLINGS["sudo_password"] else name), text


class _Variables:
    """One host's. Ansible lists them unrendered, and only a plain `{{ name }}` is filled in here."""

    def __init__(self, name: str, values: Mapping[str, Any]) -> None:
        self._name = name
        self._values = {"inventory_hostname": name, "inventory_hostname_short": name.partition(".")[0], **values}

    def host(self, folder: Path, groups: list[str]) -> ListedHost:
        try:
            return ListedHost(groups=groups, **self._way_there(folder))
        except SettingsError as error:
            problem = f"The inventory's {self._name} cannot be reached: {error}. Give it an address in [hosts.*]."
            return ListedHost(groups=groups, problem=problem)

    def _way_there(self, folder: Path) -> dict[str, Any]:
        connection = (self._text("ansible_connection") or "ssh").rpartition(".")[2]
        if connection == "local":
            return {"is_here": True, "sudo_password": self._secret("sudo_password")}
        if connection == "kubectl":
            keys = {key: self._text(f"ansible_kubectl_{key}") for key in ("pod", "namespace", "context", "container")}
            known = {f"ansible_kubectl_{key}" for key in keys}
            if other := [key for key in self._values if key.startswith("ansible_kubectl_") and key not in known]:
                raise SettingsError(f"Shellkeep cannot honour {other[0]}")
            return keys | {"pod": keys["pod"] or self._text("ansible_host") or self._name}
        if connection not in _OVER_SSH:
            raise SettingsError(f"Shellkeep has no {connection[:40]} connection")
        host, user, port, key = (self._text(*_SPELLINGS[each]) for each in ("host", "user", "port", "key"))
        if port and not port.isdecimal():
            raise SettingsError("its port is not a number")
        return {
            "ssh": host or self._name,
            "user": user,
            "port": port,
            "key_path": key and folder / os.path.expanduser(key),
            "ssh_arguments": tuple(word for name in _ARGUMENTS for word in self._ssh_arguments(name, folder)),
            "password": self._secret("password"),
            "sudo_password": self._secret("sudo_password"),
        }

    def _ssh_arguments(self, name: str, folder: Path) -> Iterator[str]:
        try:
            options, rest = getopt.getopt(shlex.split(self._text(name) or ""), _SSH_FLAGS)
        except (ValueError, getopt.GetoptError):
            options, rest = [], [name]
        if rest:
            raise SettingsError(f"its {name} are not options of ssh")
        for flag, value in options:
            if flag in _SHAPING_FLAGS:
                is_path = flag in ("-F", "-i") and value != "none"
                yield flag + (str(folder / os.path.expanduser(value)) if is_path else value)

    def _secret(self, kind: str) -> str | None:
        with contextlib.suppress(SettingsError):  # a key may do without it
            return self._text(*_SPELLINGS[kind])
        return None

    def _text(self, *names: str, depth: int = 0) -> str | None:
        name = next((name for name in names if self._values.get(name) is not None), None)
        if name is None:
            return None
        value = _plain(self._values[name])
        if isinstance(value, str | int) and depth < _MOST_NESTED:
            text = _VARIABLE.sub(lambda found: self._text(found[1], depth=depth + 1) or found[0], str(value))
            if not _TEMPLATE.search(text):
                return text
        raise SettingsError(f"its {name} is a template or encrypted")
