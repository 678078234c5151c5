"""Which host keys are trusted: those that ssh would trust, then those in our own file. All of it blocks."""

import base64
import contextlib
import functools
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh
from asyncssh import SSHKey, SSHKnownHosts

from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.targets.ssh.address import SSH_PORT, Address
from shellkeep.targets.ssh.config import account_home, run_helper

# Version 1 named a host without its route. So an entry above this line stands for every route to that name.
_HEADER = "# Shellkeep known hosts, version 2, in OpenSSH's format\n"
_USUAL_FILES = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2")


@dataclass
class Known:
    """What is on file about one host."""

    our_name: str
    """As our own file writes it."""
    by_ssh: SSHKnownHosts
    keys: list[SSHKey] = field(default_factory=list)
    """If there are any, another key is a changed key."""
    cure: str = ""
    """How to remove those."""
    portless_keys: list[SSHKey] = field(default_factory=list)
    """Those of the same name on port 22, which may or may not be the same server."""
    authorities: list[SSHKey] = field(default_factory=list)
    revoked: list[SSHKey] = field(default_factory=list)

    def is_anothers(self, key: SSHKey, ip: str, port: int) -> bool:
        """Whether the user's files give this IP address another key of that kind."""
        listed = self.by_ssh.match(_entry_name(ip, port), "", None)[0]
        return key not in listed and any(other.algorithm == key.algorithm for other in listed)


def insists_on_known_keys(address: Address) -> bool:
    return address.setting("StrictHostKeyChecking").lower() in ("yes", "true")


def must_see_key(address: Address) -> bool:
    """Whether `look_up` can give its last word only when it is shown the host's key."""
    return bool(address.setting("KnownHostsCommand") or address.setting("RevokedHostKeys"))


def look_up(address: Address, our_file: Path, shown: bytes | None = None) -> Known:
    """`shown` is the key or certificate that the host presents, in wire format."""
    alias = address.setting("HostKeyAlias")
    bare = (alias or address.hostname).lower()
    name = bare if alias else _entry_name(bare, address.port)
    named = _named_files(address)
    texts = {path: _read(path) for path in dict.fromkeys([*named, *map(address.path, _USUAL_FILES), our_file])}
    asked = _ask_command(address, name, shown)
    by_ssh = _parse("\n".join([*(texts[path] for path in named), asked]))
    known = Known(f"{name}@{address.route}" if address.route and not alias else name, by_ssh)
    known.revoked += _revoked(address, shown)
    # The first source that lists a key decides. The usual files count even where the config names others, or
    # "none": nothing turns checking off.
    others = [(texts[path], name) for path in texts if path not in named and path != our_file]
    others += [(texts[our_file], known.our_name), (texts[our_file].partition(_HEADER)[0], name)]
    for entries, entry in [(by_ssh, name), *((_parse(text), entry) for text, entry in others)]:
        exact, portless = entries.match(entry, "", None), entries.match(bare, "", None)
        known.revoked += [*exact[2], *portless[2], *entries.match(name, "", None)[2]]
        if known.keys or (entries is not by_ssh and insists_on_known_keys(address)):
            continue
        known.keys += exact[0]
        known.portless_keys += portless[0] if name != bare and entry == name else ()
        known.authorities += [*exact[1], *portless[1]]
        if exact[0]:
            file = next((path for path, text in texts.items() if _parse(text).match(entry, "", None)[0]), None)
            known.cure = f"with: ssh-keygen -R '{entry}' -f '{file}'" if file else "from KnownHostsCommand's answer"
    return known


def record(name: str, key: SSHKey, our_file: Path) -> None:
    line = f"{name} {_as_text(key.public_data)}\n"
    try:
        our_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(our_file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600), errors="replace") as file:
            file.seek(0)
            before = file.read()
            if line not in before.splitlines(keepends=True):
                opening = "\n" if before and not before.endswith("\n") else ""
                file.write(opening + ("" if _HEADER in before else _HEADER) + line)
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


def _entry_name(host: str, port: int) -> str:
    return host if port == SSH_PORT else f"[{host}]:{port}"


def _as_text(key: bytes) -> str:
    kind = key[4 : 4 + int.from_bytes(key[:4])].decode(errors="replace")
    return f"{kind} {base64.b64encode(key).decode()}"


def _named_files(address: Address) -> list[Path]:
    users = address.options.get("userknownhostsfile", " ".join(_USUAL_FILES))
    everyones = address.options.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts")
    files = []
    # ssh prints the names unquoted, so a space may part two of them or lie within one.
    for name in (name for text in (users, everyones) if text != "none" for name in re.split(" (?=[/~%$])", text)):
        path, home = address.path(name), account_home()
        if home and path.is_relative_to(home):  # ssh has filled in the account's home, where we go by HOME
            moved = Path.home() / path.relative_to(home)
            path = moved if os.path.exists(moved) or moved in map(address.path, _USUAL_FILES) else path
        files += [path] if os.path.exists(path) else [path, *filter(os.path.isfile, map(address.path, name.split()))]
    return files


def _ask_command(address: Address, name: str, shown: bytes | None) -> str:
    if not (command := address.setting("KnownHostsCommand")):
        return ""
    tokens = {"H": name, "I": "ORDER", "t": "NONE", "K": "NONE", "f": "NONE"}
    if shown:
        kind, data = _as_text(shown).rsplit(" ", 1)
        tokens |= {"I": "HOSTNAME", "t": kind, "K": data, "f": _import(_as_text(shown)).get_fingerprint()}
    try:
        program, *words = shlex.split(command)
        arguments = [address.expand(os.path.expandvars(word), **tokens) for word in words]
        return run_helper([os.path.expanduser(program), *arguments])
    except (OSError, ValueError) as error:
        raise TargetError(
            f"The KnownHostsCommand of {address.alias} failed: {error}. No credential was sent. Correct the command."
        ) from None


def _revoked(address: Address, shown: bytes | None) -> list[SSHKey]:
    if not (name := address.setting("RevokedHostKeys")):
        return []
    path = address.path(name)
    try:
        content = path.read_bytes()
        if not content.startswith(b"SSHKRL\n"):
            lines = map(str.strip, content.decode("utf-8-sig", "replace").split("\n"))
            return [_import(" ".join(line.split()[:2])) for line in lines if line and not line.startswith("#")]
        if shown:
            run_helper(["ssh-keygen", "-Q", "-f", str(path), "/dev/stdin"], _as_text(shown).encode())
        return []
    except (OSError, ValueError) as error:
        problem = "revoked" if str(error).endswith("REVOKED") else f"not to be checked ({error})"
        raise TargetError(
            f"By RevokedHostKeys {path}, the host key of {address.alias} is {problem}. No credential was sent. "
            "The operator can correct that file, or ask the host's owner for a new key."
        ) from None


def _import(text: str) -> SSHKey:
    return asyncssh.import_certificate(text).key if "-cert-" in text else asyncssh.import_public_key(text)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise TargetError(f"Host keys cannot be checked: {path}: {error.strerror}. Make it a readable file.") from None


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> SSHKnownHosts:
    entries = SSHKnownHosts()
    for line in text.split("\n"):
        words = line.split()
        with contextlib.suppress(ValueError):  # as in ssh, a broken line does not void the others
            entries.load(" ".join(words[: 4 if line.lstrip().startswith("@") else 3]))  # comments may be any text
    return entries
