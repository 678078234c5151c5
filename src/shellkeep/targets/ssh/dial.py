"""Opens one connection to a host: through its jump hosts, checking each host key before any credential is sent."""

import asyncio
import contextlib
import errno
import os
import random
import signal
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakValueDictionary

import asyncssh
from asyncssh import SSHClientConnection, SSHKey
from asyncssh.public_key import get_certificate_algs

from shellkeep.errors import TargetError
from shellkeep.settings import Settings
from shellkeep.targets.ssh import hostkeys, transport
from shellkeep.targets.ssh.address import Address, resolve
from shellkeep.targets.ssh.hostkeys import Known
from shellkeep.targets.ssh.keys import Keyring, Offer, sign_without_asking
from shellkeep.targets.ssh.login import Login

CONNECT_TIMEOUT_SECS = 15.0
KEEPALIVE_SECS = 5.0
_KEEPALIVES_MISSED = 3  # a silent link is given up after one interval more than that: 20 s
_HANDSHAKES_AT_ONCE = 8  # by default sshd starts dropping at 10 (MaxStartups)
_TRIES_WHEN_DROPPED = 6

# Shared by all targets, since many hosts may sit behind one jump host.
_handshakes: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = WeakValueDictionary()


@dataclass
class _Hop:
    name: str
    address: Address
    known: Known
    is_jump: bool
    seen: bytes | None = None
    """The key or certificate that `known` was looked up for."""


class _Doorman(asyncssh.SSHClient):
    """Judges the key that one handshake presents."""

    def __init__(self, hop: _Hop, pinned: str | None, strict: bool) -> None:
        self._hop = hop
        self._pinned = pinned
        self._strict = strict
        self.key: SSHKey | None = None
        self.is_new = False
        self.missed_pin = False
        self.refusal: str | None = None
        self.unseen: bytes | None = None
        self.proxy: subprocess.Popen[bytes] | None = None

    def connection_made(self, conn: SSHClientConnection) -> None:
        address = self._hop.address

        # asyncssh's callbacks can neither wait nor see a certificate. So we take a first look here, and hang up.
        def look_first(key_data: bytes, *more: Any) -> SSHKey:
            if hostkeys.must_see_key(address) and key_data != self._hop.seen:
                self.unseen = key_data
                raise asyncssh.HostKeyNotVerifiable("its key differs from one moment to the next")
            key = validate(key_data, *more)
            if key.algorithm == b"ssh-rsa" and cast(Any, key.pyca_key).key_size < least_bits:
                raise asyncssh.KeyExchangeFailed(f"its RSA key is shorter than RequiredRSASize {least_bits}")
            return key

        validate, least_bits = conn.validate_server_host_key, int(address.setting("RequiredRSASize") or 0)
        conn.validate_server_host_key = look_first  # type: ignore[assignment]
        sign_without_asking(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.proxy and self.proxy.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self.proxy.pid, signal.SIGKILL)
            self.proxy.wait()

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        return key in self._hop.known.authorities and not self._pinned

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        if self.key:  # keys are exchanged again on a long connection
            return key == self.key and not self.refusal
        name, known, fingerprint = self._hop.name, self._hop.known, key.get_fingerprint()
        address, self.key = self._hop.address, key
        self.is_new = key not in known.keys and key not in known.portless_keys
        if self._pinned and fingerprint != self._pinned:
            self.missed_pin = True
            self.refusal = (
                f"The host key of {name} does not match the fingerprint: it is {fingerprint}, not {self._pinned}. "
                "No credential was sent. Check the fingerprint with the host's owner."
            )
        elif self.is_new and known.keys:
            self.refusal = (
                f"The host key of {name} has changed: it is now {fingerprint}. Someone may be intercepting the "
                "connection, so no credential was sent. If the change is expected, the operator can remove the old "
                f"key {known.cure}"
            )
        elif self.is_new and not self._pinned and (reason := self._why_strict()):
            self.refusal = (
                f"The host key of {name} is unknown ({fingerprint}), and {reason}. "
                "The operator can add it to ~/.ssh/known_hosts, or set the host's fingerprint."
            )
        elif transport.checks_ip(address, addr) and known.is_anothers(key, addr, address.port):
            self.refusal = f"known_hosts has another key for {addr} than {name} shows (CheckHostIP). Correct it."
        return not self.refusal

    def _why_strict(self) -> str | None:
        if hostkeys.insists_on_known_keys(self._hop.address):
            return "~/.ssh/config sets StrictHostKeyChecking"
        if self._hop.address.setting("VerifyHostKeyDNS"):
            return "Shellkeep cannot honour VerifyHostKeyDNS"
        return "strict_host_keys is on" if self._strict else None


class Dialer:
    def __init__(self, label: str, login: Login, settings: Settings) -> None:
        self.label = label
        self.fingerprint: str | None = None
        self._login = login
        self._pinned = hostkeys.parse_fingerprint(login.fingerprint) if login.fingerprint else None
        self._strict = settings.strict_host_keys
        self._our_known_hosts = settings.state_dir / "known_hosts"
        self._keyring = Keyring(login.passphrase)
        self._notices: list[str] = []

    def take_notice(self) -> str | None:
        notices, self._notices = self._notices, []
        return " ".join(dict.fromkeys(notices)) or None

    async def dial(self) -> SSHClientConnection:
        connection: SSHClientConnection | None = None
        try:
            for hop in await asyncio.to_thread(self._route):
                tunnel, connection = connection, await self._log_in(hop, connection)
                connection.set_tunnel(tunnel)  # closing a connection closes the ones that carry it
        except BaseException:
            if connection:
                connection.abort()
            raise
        assert connection
        key = connection.get_server_host_key()
        self.fingerprint = key.get_fingerprint() if key else None
        return connection

    def _route(self) -> list[_Hop]:
        # Edits to keys and trust hold from the next login, but a session never comes back on another machine.
        address = self._login.address
        if address.asked[0] and (fresh := resolve(*address.asked)) == address:
            address = fresh
        names = [f"jump host {jump.alias} ({jump}) on the way to {self.label}" for jump in address.jumps]
        names.append(self.label if address.hostname in self.label else f"{self.label} ({address})")
        return [
            _Hop(name, hop, hostkeys.look_up(hop, self._our_known_hosts), is_jump=hop is not address)
            for name, hop in zip(names, [*address.jumps, address], strict=True)
        ]

    async def _log_in(self, hop: _Hop, tunnel: SSHClientConnection | None) -> SSHClientConnection:
        login = self._login
        password = await login.password.reveal() if login.password and not hop.is_jump else None
        offering: contextlib.AbstractAsyncContextManager[Offer]
        if hop.is_jump:
            offering = self._keyring.offer(hop.address, only=None, also=login.key_path)
        elif password is None or login.key_path or login.tries_keys:
            offering = self._keyring.offer(hop.address, only=login.key_path, also=None)
        else:
            offering = contextlib.nullcontext(Offer([], []))
        async with offering as offer:
            if login.key_path and not hop.is_jump and not offer.keys and password is None:
                raise self._denied(hop, offer, password)
            queue = (asyncio.get_running_loop(), hop.address.endpoint)
            try:
                async with (
                    asyncio.timeout(CONNECT_TIMEOUT_SECS),
                    _handshakes.setdefault(queue, asyncio.Semaphore(_HANDSHAKES_AT_ONCE)),
                ):
                    connection, doorman = await self._negotiate(hop, tunnel, offer, password)
            except asyncssh.PermissionDenied:
                raise self._denied(hop, offer, password) from None
            except (asyncssh.Error, OSError, ValueError) as error:
                raise TargetError(_why_unreachable(hop, error)) from None
        if doorman.is_new and doorman.key:
            try:
                await asyncio.to_thread(hostkeys.record, hop.known.our_name, doorman.key, self._our_known_hosts)
            except BaseException:
                connection.abort()
                raise
            self._notices.append(f"New host {hop.name}: recorded its key, fingerprint {doorman.key.get_fingerprint()}.")
        return connection

    async def _negotiate(
        self, hop: _Hop, tunnel: SSHClientConnection | None, offer: Offer, password: str | None
    ) -> tuple[SSHClientConnection, _Doorman]:
        """Shake hands until the host shows a key that we accept. It has several, and shows one each time."""
        pinned = None if hop.is_jump else self._pinned
        allowed = _key_algorithms(hop)
        algorithms = [name for name in allowed if name not in get_certificate_algs()]
        # A certificate may vouch for the key, or show that it comes from a revoked authority.
        matters = (hop.known.authorities and not pinned) or hop.known.revoked or hostkeys.must_see_key(hop.address)
        certificates = [name for name in allowed if matters and name not in algorithms]
        first_refusal: str | None = None
        drops = looks = 0
        while True:
            doorman = _Doorman(hop, pinned, self._strict)
            try:
                return await _handshake(hop, tunnel, doorman, [*certificates, *algorithms], offer, password), doorman
            except asyncssh.HostKeyNotVerifiable as error:
                if doorman.unseen and (looks := looks + 1) <= len(allowed):
                    hop.seen = doorman.unseen
                    hop.known = await asyncio.to_thread(hostkeys.look_up, hop.address, self._our_known_hosts, hop.seen)
                    continue
                if "is revoked" in error.reason:
                    raise TargetError(
                        f"The host key of {hop.name}, or its authority, is revoked in known_hosts or RevokedHostKeys. "
                        "No credential was sent. Ask the host's owner for a new key."
                    ) from None
                if certificates and algorithms and not doorman.key:
                    certificates = []  # as in ssh, a certificate that does not hold leaves the plain key to judge
                    continue
                if not (doorman.key and doorman.refusal):
                    raise
                if not doorman.missed_pin:
                    raise TargetError(first_refusal or doorman.refusal) from None
                first_refusal = first_refusal or doorman.refusal
                algorithms = [name for name in algorithms if name not in doorman.key.sig_algorithms]
                if not algorithms:
                    raise TargetError(first_refusal) from None
            except asyncssh.KeyExchangeFailed:
                if first_refusal:
                    raise TargetError(first_refusal) from None
                raise
            except (asyncssh.ConnectionLost, ConnectionResetError, BrokenPipeError):
                # A busy sshd drops newcomers at once. After its key was shown, a credential may have been tried.
                drops += 1
                if doorman.key or drops == _TRIES_WHEN_DROPPED:
                    raise
                await asyncio.sleep(random.uniform(0.025, 0.075) * 2**drops)

    def _denied(self, hop: _Hop, offer: Offer, password: str | None) -> TargetError:
        for secret in filter(None, (self._login.password, self._login.passphrase)):
            secret.forget()
        if password is not None:
            cause = "wrong password, or the host takes no password from this user. Check the user and the password."
        elif offer.problems:
            cause = "no usable key was accepted."
        elif offer.keys:
            cause = f"it accepted none of the {len(offer.keys)} keys offered. Check the user and its authorized_keys."
        else:
            cause = "there is no key in ~/.ssh or the agent. Give key_path or a password."
        return TargetError(" ".join([f"Authentication to {hop.name} failed: {cause}", *offer.problems[:3]]))


def _key_algorithms(hop: _Hop) -> list[bytes]:
    """Kinds of key that we know for the host come first, so that another of its keys does not look like a change."""
    known = [name for key in hop.known.keys or hop.known.portless_keys for name in key.sig_algorithms]
    allowed = transport.host_key_algorithms(hop.address)
    return sorted(allowed, key=lambda name: (name not in known, not name.startswith(b"ssh-ed25519")))


async def _handshake(
    hop: _Hop,
    tunnel: SSHClientConnection | None,
    doorman: _Doorman,
    algorithms: Sequence[bytes],
    offer: Offer,
    password: str | None,
) -> SSHClientConnection:
    options = transport.connect_options(hop.address)
    if hop.address.proxy:
        options["sock"], doorman.proxy = transport.start_proxy(hop.address)
    try:
        return await asyncssh.connect(
            hop.address.hostname,
            hop.address.port,
            tunnel=tunnel,
            # With no key trusted beforehand, every key and authority goes to the doorman.
            known_hosts=([], [], hop.known.revoked),
            client_factory=lambda: doorman,
            server_host_key_algs=[name.decode() for name in algorithms],
            client_keys=offer.keys or None,
            password=password,
            keepalive_interval=KEEPALIVE_SECS,
            keepalive_count_max=_KEEPALIVES_MISSED,
            **options,
        )
    except BaseException:
        if doorman.proxy:
            options["sock"].close()
            doorman.connection_lost(None)
        raise


def _why_unreachable(hop: _Hop, error: Exception) -> str:
    reason = " ".join(str(error).split())[:200]
    if isinstance(error, TimeoutError):
        return (
            f"{hop.name} did not answer: timed out after {CONNECT_TIMEOUT_SECS:g} s. Check that it is up and in reach."
        )
    if isinstance(error, socket.gaierror):
        return f"The name of {hop.name} was not found ({error.strerror}). Check its spelling."
    if isinstance(error, asyncssh.ChannelOpenError):
        return f"The jump host could not reach {hop.name}: {reason}. Check the address, and that it may forward."
    # A name with several addresses fails with all their errors in one text.
    if isinstance(error, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in reason:
        return f"Connection refused by {hop.name}. Check the port, and that sshd is running."
    if isinstance(error, asyncssh.ConnectionLost | ConnectionError):
        proxy = " and its ProxyCommand" if hop.address.proxy else ""
        return f"{hop.name} closed the connection before the login. Check the port{proxy}, and its sshd log."
    if isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno) + (f": {error.filename}" if error.filename else "")
    return f"SSH to {hop.name} failed: {reason}. Try `ssh -v` to it for details."
