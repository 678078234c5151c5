"""Which host keys are trusted: those in the user's known_hosts, then those in our own. All of it blocks on files."""

import base64
import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asyncssh import SSHKey, SSHKnownHosts

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.targets.ssh.address import SSH_PORT, Address

_HEADER = "# Shellkeep known hosts, version 1, in OpenSSH's format\n"


@dataclass(frozen=True)
class Known:
    """What is on file about one host."""

    name: str
    """As known_hosts writes it."""
    keys: list[SSHKey]
    """If there are any, another key is a changed key."""
    source: Path | None
    portless_keys: list[SSHKey]
    """Those of the same name on port 22, which may or may not be the same server."""
    authorities: list[SSHKey]
    revoked: list[SSHKey]


def look_up(address: Address, options: Mapping[str, Any], our_file: Path) -> Known:
    alias = options.get("HostKeyAlias")
    bare = (alias or address.hostname).lower()
    name = bare if alias or address.port == SSH_PORT else f"[{bare}]:{address.port}"
    keys: list[SSHKey] = []
    portless: list[SSHKey] = []
    authorities: list[SSHKey] = []
    revoked: list[SSHKey] = []
    source = None
    for path in [*_user_files(address, options), our_file]:
        entries = _read(path)
        exact, without_port = entries.match(name, "", None), entries.match(bare, "", None)
        if exact[0] and not (keys and path == our_file):
            keys += exact[0]
            source = source or path
        portless += without_port[0] if name != bare else ()
        authorities += [*exact[1], *without_port[1]]
        revoked += [*exact[2], *without_port[2]]
    return Known(name, keys, source, portless, authorities, revoked)


def record(name: str, key: SSHKey, our_file: Path) -> None:
    line = f"{name} {key.get_algorithm()} {base64.b64encode(key.public_data).decode()}\n"
    try:
        our_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(our_file, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.seek(0)
            before = file.read()
            if line.encode() not in before.splitlines(keepends=True):
                opening = _HEADER if not before else "" if before.endswith(b"\n") else "\n"
                file.write((opening + line).encode())
    except OSError as error:
        raise TargetError(
            f"The key of {name} cannot be recorded in {our_file}: {error.strerror}. Make state_dir a writable folder."
        ) from None


def parse_fingerprint(text: str) -> str:
    """The SHA256:... form, from that alone or from a whole line of `ssh-keygen -l`."""
    if found := re.search(r"(?:^|\s)(?i:SHA256:)?([A-Za-z0-9+/]{43})=?(?:\s|$)", text):
        return "SHA256:" + found[1]
    raise InvalidRequest(
        f"{text[:80]!r} is not a host key fingerprint. Give the SHA256:... value that `ssh-keygen -lf` prints."
    )


def _user_files(address: Address, options: Mapping[str, Any]) -> Iterable[Path]:
    # The usual files count even where the config names others, or "none": nothing turns checking off.
    names = [
        *options.get("UserKnownHostsFile", ()),
        "~/.ssh/known_hosts",
        "~/.ssh/known_hosts2",
        *options.get("GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts"]),
    ]
    tokens = {"d": "~", "h": address.hostname, "n": address.alias, "p": str(address.port), "r": address.user, "%": "%"}
    expanded = (re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), name) for name in names)
    return dict.fromkeys(Path(os.path.expanduser(os.path.expandvars(name))) for name in expanded)


def _read(path: Path) -> SSHKnownHosts:
    entries = SSHKnownHosts()
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return entries
    except OSError as error:
        raise TargetError(f"Host keys cannot be checked: {path}: {error.strerror}. Make it a readable file.") from None
    for line in text.split("\n"):
        words = line.split()
        with contextlib.suppress(ValueError):  # as in ssh, a broken line does not void the others
            entries.load(" ".join(words[: 4 if line.lstrip().startswith("@") else 3]))  # comments may be any text
    return entries
