"""Where an SSH name leads: "user@host:port" or an alias from ~/.ssh/config."""

import asyncio
import getpass
import hashlib
import ipaddress
import os
import re
import socket
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from shellkeep.errors import InvalidRequest, SettingsError
from shellkeep.targets.ssh.config import Options, options_for

SSH_PORT = 22
LOOKUP_TIMEOUT_SECS = 3.0
_LOOKUP_KEPT_SECS = 30.0
_MAX_JUMPS = 8
# In these, `false` or `no` is the name of a program, host or file.
_FREE_TEXT = ("proxycommand", "proxyjump", "revokedhostkeys", "hostkeyalias", "identityagent")

# Names reach known_hosts lines and the user's ProxyCommand, so they hold nothing that means something there.
_HOST = r"\w[\w.+%/-]{0,254}|[0-9A-Fa-f:.]{2,45}(%[\w.-]{1,32})?"
_USER = r"\w[\w.@+:\\-]{0,254}\$?"


@dataclass(frozen=True)
class Address:
    """An account and the whole route to it: behind two jump hosts, one name and port are two machines."""

    hostname: str
    port: int
    user: str
    jumps: tuple["Address", ...] = ()
    proxy: str = ""
    """The ProxyCommand, with only the host and port still to fill in."""
    alias: str = field(default="", compare=False)
    """The host as it was written, which selects its entries in ~/.ssh/config."""
    options: Options = field(default_factory=dict, compare=False, repr=False)
    asked: tuple[str, str | None, int | None, tuple[str, ...]] = field(
        default=("", None, None, ()), compare=False, repr=False
    )

    @property
    def route(self) -> str:
        """A digest of the way there, which is empty for a direct link."""
        steps = [(jump.hostname, jump.port, jump.proxy) for jump in self.jumps]
        return hashlib.sha256(ascii((steps, self.proxy)).encode()).hexdigest()[:12] if steps or self.proxy else ""

    @property
    def endpoint(self) -> str:
        direct = f"[{self.hostname}]:{self.port}" if ":" in self.hostname else f"{self.hostname}:{self.port}"
        way = f"ProxyCommand {self.route}" if self.proxy else self.jumps[-1].endpoint if self.jumps else ""
        return f"{direct} via {way}" if way else direct

    def __str__(self) -> str:
        return f"{self.user}@{self.endpoint}"

    def serves(self, other: "Address") -> bool:
        """Whether a login here will do for `other`. Another alias may have its own keys, trust or variables."""
        return self == other and (
            other.alias.lower() in (other.hostname, self.alias.lower()) or self.options == other.options
        )

    def setting(self, name: str) -> str:
        """From ~/.ssh/config. Empty if it is unset or switched off."""
        value = self.options.get(name.lower(), "")
        off = ("none",) if name.lower() in _FREE_TEXT else ("none", "no", "false")
        return "" if value.lower() in off else value

    def expand(self, text: str, **more: str) -> str:
        """Fill in ssh_config's % tokens."""
        here, key_name = socket.gethostname(), self.setting("HostKeyAlias") or self.alias
        tokens = {"h": self.hostname, "p": str(self.port), "r": self.user, "n": self.alias, "k": key_name, "%": "%"}
        tokens |= {"d": str(Path.home()), "i": str(os.getuid()), "u": _me(), "l": here, "L": here.partition(".")[0]}
        tokens["C"] = hashlib.sha1(os.fsencode("".join(tokens[name] for name in "lhpr"))).hexdigest()
        return re.sub("%(.)", lambda token: (tokens | more).get(token[1], token[0]), text)

    def path(self, text: str) -> Path:
        # Unlike Path's own, this leaves an unknown ~user alone.
        return Path(self.expand(os.path.expandvars(os.path.expanduser(text))))


def resolve(text: str, user: str | None = None, port: int | None = None, arguments: tuple[str, ...] = ()) -> Address:
    """`user` and `port` win over those in `text`, which win over ssh's `arguments` and then ~/.ssh/config.

    It may run ssh: call it in a thread.
    """
    return replace(_resolve(text, user, port, arguments, depth=0), asked=(text, user, port, arguments))


def _resolve(
    text: str, user: str | None, port: int | None, arguments: tuple[str, ...], depth: int, behind: Address | None = None
) -> Address:
    written_user, alias, written_port = _split(text)
    user = user or written_user
    port = written_port if port is None else port
    if user and not re.fullmatch(_USER, user):
        raise InvalidRequest(f"{user[:80]!r} is not a user name. Give the login name alone.")
    if port is not None and not 0 < port < 65536:
        raise InvalidRequest(f"{port} is not a port. Give a number from 1 to 65535.")
    if depth > _MAX_JUMPS:
        raise SettingsError(f"The ProxyJump lines for {alias} form a loop. Correct ~/.ssh/config.")
    options = options_for(alias, user, port, arguments)
    options.pop("host", None)
    hostname, number = options.pop("hostname", alias).lower(), options.pop("port", str(SSH_PORT))
    if not number.isdecimal():
        raise SettingsError(f"The Port of {alias} is not a number. Correct ~/.ssh/config.")
    address = Address(hostname, int(number), options.pop("user", "") or _me(), alias=alias, options=options)
    if not behind:  # as in ssh, only the first jump host's own proxy setting is followed
        if command := address.setting("ProxyCommand"):
            return replace(address, proxy=address.expand(command, h="%h", p="%p", **{"%": "%%"}))
        for jump in filter(None, address.expand(address.setting("ProxyJump")).split(",")):
            config_file = tuple(word for word in arguments if word.startswith("-F"))  # all that ssh hands on
            behind = _resolve(jump, None, None, config_file, depth + 1, behind)
    return replace(address, jumps=(*behind.jumps, behind)) if behind else address


async def same_host(a: Address, b: Address) -> bool:
    """Whether both lead by one route to one SSH server, as whichever user. A name that does not resolve is text."""
    if (a.port, a.proxy, len(a.jumps)) != (b.port, b.proxy, len(b.jumps)):
        return False
    if a.jumps and not await same_host(a.jumps[-1], b.jumps[-1]):
        return False
    first, second = (address.hostname.lower().removesuffix(".") for address in (a, b))
    if first == second:
        return True
    first_ips, second_ips = await asyncio.gather(_ips(a.hostname), _ips(b.hostname))
    return not first_ips.isdisjoint(second_ips)


def _split(text: str) -> tuple[str | None, str, int | None]:
    written = text.strip()
    if written.lower().startswith("ssh://"):
        written = written[len("ssh://") :].removesuffix("/")
    user, _, host = written.rpartition("@")
    port = None
    if parts := re.fullmatch(r"\[(.+)\](?::([0-9]{1,9}))?", host) or re.fullmatch(r"([^:]+):([0-9]{1,9})", host):
        host, port = parts[1], int(parts[2]) if parts[2] else None
    if not re.fullmatch(_HOST, host) or host.count(":") == 1:
        raise InvalidRequest(
            f"{text[:80]!r} is not an SSH address. Write host, user@host:port or an alias from ~/.ssh/config."
        )
    return user or None, host, port


def _me() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise SettingsError("This process's user has no name. Set USER in its environment.") from None


_lookups: dict[str, tuple[float, Future[set[str]]]] = {}


async def _ips(hostname: str) -> set[str]:
    now = time.monotonic()
    for name in [name for name, (began, _) in _lookups.items() if now - began > _LOOKUP_KEPT_SECS]:
        del _lookups[name]
    if hostname not in _lookups:
        lookup: Future[set[str]] = Future()
        lookup.set_running_or_notify_cancel()  # one caller's timeout must not cancel it for the others
        _lookups[hostname] = now, lookup
        # A stuck resolver cannot be interrupted. On a thread of its own it holds up neither other work nor our exit.
        threading.Thread(target=lambda: lookup.set_result(_look_up(hostname)), daemon=True).start()
    lookup = _lookups[hostname][1]
    try:
        return (
            lookup.result()
            if lookup.done()
            else await asyncio.wait_for(asyncio.wrap_future(lookup), LOOKUP_TIMEOUT_SECS)
        )
    except TimeoutError:
        return set()


def _look_up(hostname: str) -> set[str]:
    try:
        found = socket.getaddrinfo(hostname, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        return set()
    return {_canonical(str(entry[4][0])) for entry in found}


def _canonical(text: str) -> str:
    ip = ipaddress.ip_address(text)
    if isinstance(ip, ipaddress.IPv6Address) and ip.ipv4_mapped:
        ip = ip.ipv4_mapped
    return "127.0.0.1" if ip.is_unspecified or str(ip) == "::1" else str(ip)
