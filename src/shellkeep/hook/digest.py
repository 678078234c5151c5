"""As much of the settings as a read is judged by, stored once they have been checked. Checking them is slow."""

import json
import os
import re
import sys
from _blake2 import blake2s  # what hashlib offers too, but that loads OpenSSL first
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Self

from shellkeep import __version__

if TYPE_CHECKING:
    from shellkeep.settings import Settings

_VERSION = 1
_FOLDER = "hook-settings"
_KEPT = 16
_STATE_DIR = r"""(?im)^\ufeff?[ \t]*state_dir[ \t]*=[ \t]*["']([^"'\n]*)"""


class SettingsDigest(NamedTuple):
    config: str
    state_dir: str
    deny: list[list[str]]
    other_hosts_deny: bool
    credential_patterns: list[str]
    credential_exempt: list[str]
    rule_files: list[str]
    docker: str
    secret_variables: list[str]
    audit: bool
    audit_log_mb: int

    @classmethod
    def recall(cls, environ: Mapping[str, str]) -> Self | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            origin = Origin.guess(environ)
            with open(os.path.join(origin.state_dir, _FOLDER, origin.name), "rb") as file:
                return cls(**json.load(file)["settings"])
        return None


class Origin(NamedTuple):
    """Where the settings seem to come from. If that is wrong, no digest is stored, and so none is found."""

    config: str
    state_dir: str
    name: str
    """A hash of all that the settings are made from."""

    @classmethod
    def guess(cls, environ: Mapping[str, str]) -> Self:
        def usual(variable: str, below_home: str) -> str:
            home = "~/Library/Application Support" if sys.platform == "darwin" else below_home
            return os.path.join(environ.get(variable) or home, "shellkeep")

        def whole(path: str) -> str:
            return os.path.abspath(os.path.expanduser(path.strip()))

        config = whole(environ.get("SHELLKEEP_CONFIG") or usual("XDG_CONFIG_HOME", "~/.config") + "/config.toml")
        try:
            with open(config, encoding="utf-8") as file:
                text = file.read()
        except FileNotFoundError:
            text = None
        in_file = re.search(_STATE_DIR, text) if text and "state_dir" in text.lower() else None
        named = environ.get("SHELLKEEP_STATE_DIR") or (in_file and in_file[1])
        state_dir = whole(named or usual("XDG_STATE_HOME", "~/.local/state"))
        variables = sorted(pair for pair in environ.items() if pair[0].startswith("SHELLKEEP_"))
        made_from = [_VERSION, __version__, SettingsDigest._fields, config, text, state_dir, variables]
        return cls(config, state_dir, blake2s(json.dumps(made_from).encode()).hexdigest())


def load_settings(environ: Mapping[str, str]) -> "Settings":
    """And store their digest for the next event."""
    from shellkeep.errors import ShellkeepError
    from shellkeep.requests.folder import Folder
    from shellkeep.settings import Settings, config_path

    origin = None
    with suppress(OSError, ValueError):
        origin = Origin.guess(environ)
    settings = Settings.load(environ)
    with suppress(OSError, ValueError, ShellkeepError):
        if origin == Origin.guess(environ) and origin[:2] == (str(config_path(environ)), str(settings.state_dir)):
            folder = Folder(settings.state_dir, _FOLDER)
            if SettingsDigest.recall(environ) is None:
                stored = {"version": _VERSION, "settings": _digest(origin, settings)._asdict()}
                folder.create(origin.name, json.dumps(stored).encode(), "The settings' digest")
                for old in sorted(folder.path.iterdir(), key=os.path.getmtime)[:-_KEPT]:
                    old.unlink()
    return settings


def _digest(origin: Origin, settings: "Settings") -> SettingsDigest:
    from shellkeep.gate.policy import Rules
    from shellkeep.settings import LOCAL, HostSettings

    here = settings.hosts.get(LOCAL) or HostSettings()
    return SettingsDigest(
        origin.config,
        origin.state_dir,
        deny=[*map(list, Rules.for_host(LOCAL, settings, [here]).deny)],
        other_hosts_deny=any(table.deny for table in settings.hosts.values() if table is not here),
        credential_patterns=settings.credential_patterns,
        credential_exempt=[*settings.credential_exempt, *here.credential_exempt],
        rule_files=list(settings.rule_files),
        docker=here.docker or settings.docker,
        secret_variables=sorted(settings.secret_variables()),
        audit=settings.audit,
        audit_log_mb=settings.audit_log_mb,
    )
