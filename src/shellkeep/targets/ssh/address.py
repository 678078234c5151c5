"""Where an SSH name leads: "user@host:port" or an alias from ~/.ssh/config."""

import asyncio
import getpass
import ipaddress
import re
import socket
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shellkeep.errors import InvalidRequest, SettingsError

SSH_PORT = 22
LOOKUP_TIMEOUT_SECS = 3.0
_LOOKUP_KEPT_SECS = 30.0

# Names reach known_hosts lines and the user's ProxyCommand, so they hold nothing that means something there.
_HOST = r"\w[\w.+%/-]{0,254}|[0-9A-Fa-f:.]{2,45}(%[\w.-]{1,32})?"
_USER = r"\w[\w.@+:\\-]{0,254}\$?"


@dataclass(frozen=True)
class Address:
    hostname: str
    port: int
    user: str
    alias: str = field(default="", compare=False)
    """The host as it was written, which selects its entries in ~/.ssh/config."""

    @property
    def endpoint(self) -> str:
        return f"[{self.hostname}]:{self.port}" if ":" in self.hostname else f"{self.hostname}:{self.port}"

    def __str__(self) -> str:
        return f"{self.user}@{self.endpoint}"


def resolve(text: str, user: str | None = None, port: int | None = None) -> Address:
    """`user` and `port` win over those in `text`, which win over ~/.ssh/config.

    Where that file exists this imports asyncssh and may run its `Match exec` lines: call it in a thread.
    """
    written_user, alias, written_port = _split(text)
    user = user or written_user
    port = written_port if port is None else port
    if user and not re.fullmatch(_USER, user):
        raise InvalidRequest(f"{user[:80]!r} is not a user name. Give the login name alone.")
    if port is not None and not 0 < port < 65536:
        raise InvalidRequest(f"{port} is not a port. Give a number from 1 to 65535.")
    options = read_config(alias, user, port)
    hostname = options.get("Hostname") or alias
    return Address(hostname.lower(), port or options.get("Port", SSH_PORT), user or options.get("User") or _me(), alias)


def config_files() -> list[Path]:
    path = Path.home() / ".ssh" / "config"
    return [path] if path.is_file() else []


def read_config(alias: str, user: str | None, port: int | None) -> dict[str, Any]:
    """What ~/.ssh/config says about a host, in the order that it says it."""
    if not (files := config_files()):
        return {}
    import asyncssh  # the package before its module: threads that import them in opposite orders can deadlock
    import asyncssh.config

    try:
        if files[0].read_bytes().startswith(b"\xef\xbb\xbf"):
            raise ValueError("it starts with a byte order mark")
        host = (_me(), user or (), alias, port or ())
        config = asyncssh.config.SSHClientConfig.load(None, files, False, False, False, *host)
        if config.has_match_final():
            config = asyncssh.config.SSHClientConfig.load(config, files, True, False, True, *host)
    except (OSError, ValueError) as error:
        raise SettingsError(f"{files[0]} cannot be used: {error}. Correct the file.") from None
    return config.get_options(False)


async def same_host(a: Address, b: Address) -> bool:
    """Whether both lead to one SSH server, as whichever user. A name that does not resolve in time matches by text."""
    if a.port != b.port:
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
