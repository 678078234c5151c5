"""Opens one connection to a host: through its jump hosts, checking each host key before any credential is sent."""

import asyncio
import contextlib
import errno
import os
import random
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import asyncssh
from asyncssh import SSHClientConnection, SSHKey
from asyncssh.public_key import get_default_certificate_algs, get_default_public_key_algs

from shellkeep.errors import SettingsError, TargetError
from shellkeep.settings import Settings
from shellkeep.targets.ssh import hostkeys
from shellkeep.targets.ssh.address import Address, config_files, read_config, resolve
from shellkeep.targets.ssh.hostkeys import Known
from shellkeep.targets.ssh.keys import Keyring, Offer
from shellkeep.targets.ssh.login import Login

CONNECT_TIMEOUT_SECS = 15.0
KEEPALIVE_SECS = 5.0
_KEEPALIVES_MISSED = 3  # a silent link is given up after one interval more than that: 20 s
_MAX_HOPS = 8
_HANDSHAKES_AT_ONCE = 8  # by default sshd starts dropping at 10 (MaxStartups)
_TRIES_WHEN_DROPPED = 6
# AES-GCM is one call into OpenSSL for each packet, where ChaCha20 is several. The other defaults follow.
_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"

# Shared by all targets, since many hosts may sit behind one jump host.
_handshakes: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = WeakValueDictionary()


@dataclass(frozen=True)
class _Hop:
    name: str
    address: Address
    options: dict[str, Any]
    known: Known
    is_jump: bool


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

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        return key in self._hop.known.authorities

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        if self.key:  # keys are exchanged again on a long connection
            return key == self.key and not self.refusal
        name, known, fingerprint = self._hop.name, self._hop.known, key.get_fingerprint()
        self.key = key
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
                f"key with: ssh-keygen -R '{known.name}' -f '{known.source}'"
            )
        elif self.is_new and self._strict and not self._pinned:
            self.refusal = (
                f"The host key of {name} is unknown ({fingerprint}), and strict_host_keys is on. "
                "The operator can add it to ~/.ssh/known_hosts, or set the host's fingerprint."
            )
        return not self.refusal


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
            for hop in await asyncio.to_thread(self._route, self._login.address):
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

    def _route(self, address: Address, depth: int = 0, *, follow_jumps: bool = True) -> list[_Hop]:
        if depth > _MAX_HOPS:
            raise SettingsError(f"The ProxyJump lines for {self.label} form a loop. Correct ~/.ssh/config.")
        options = read_config(address.alias or address.hostname, address.user, address.port)
        # As in ssh, the proxy setting that comes first wins, and only the first jump host's own is followed.
        proxies = [option for option in options if option in ("ProxyJump", "ProxyCommand")]
        for option in proxies[1 if follow_jumps else 0 :]:
            del options[option]
        jumps = options["ProxyJump"].split(",") if options.get("ProxyJump") else []
        hops = [
            hop for n, jump in enumerate(jumps) for hop in self._route(resolve(jump), depth + 1, follow_jumps=not n)
        ]
        if depth:
            name = f"jump host {address.alias} ({address}) on the way to {self.label}"
        else:
            name = self.label if address.hostname in self.label else f"{self.label} ({address})"
        known = hostkeys.look_up(address, options, self._our_known_hosts)
        return [*hops, _Hop(name, address, options, known, is_jump=depth > 0)]

    async def _log_in(self, hop: _Hop, tunnel: SSHClientConnection | None) -> SSHClientConnection:
        login = self._login
        password = await login.password.reveal() if login.password and not hop.is_jump else None
        offering: contextlib.AbstractAsyncContextManager[Offer]
        if hop.is_jump:
            offering = self._keyring.offer(hop.options, also=login.key_path)
        elif password is None or login.key_path:
            offering = self._keyring.offer(hop.options, only=login.key_path)
        else:
            offering = contextlib.nullcontext(Offer([], []))
        async with offering as offer:
            if login.key_path and not hop.is_jump and not offer.keys and password is None:
                raise self._denied(hop, offer, password)
            # Behind jump hosts, one address may stand for different machines: they then only share a queue.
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
                await asyncio.to_thread(hostkeys.record, hop.known.name, doorman.key, self._our_known_hosts)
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
        certificates = get_default_certificate_algs() if hop.known.authorities and not pinned else []
        algorithms = _key_algorithms(hop)
        first_refusal: str | None = None
        drops = 0
        while True:
            doorman = _Doorman(hop, pinned, self._strict)
            try:
                return await _handshake(hop, tunnel, doorman, [*certificates, *algorithms], offer, password), doorman
            except asyncssh.HostKeyNotVerifiable as error:
                if "is revoked" in error.reason:
                    raise TargetError(
                        f"The host key of {hop.name} is revoked in known_hosts. No credential was sent. "
                        "Ask the host's owner for a new key."
                    ) from None
                if certificates and not doorman.key:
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
    usual = get_default_public_key_algs()
    if "ssh-rsa" in hop.options.get("HostKeyAlgorithms", "").lstrip("+^").split(","):
        usual = [*usual, b"ssh-rsa"]
    known = [name for key in hop.known.keys or hop.known.portless_keys for name in key.sig_algorithms]
    return sorted(dict.fromkeys(usual), key=lambda name: (name not in known, name != b"ssh-ed25519"))


async def _handshake(
    hop: _Hop,
    tunnel: SSHClientConnection | None,
    doorman: _Doorman,
    algorithms: Sequence[bytes],
    offer: Offer,
    password: str | None,
) -> SSHClientConnection:
    return await asyncssh.connect(
        hop.address.alias or hop.address.hostname,
        hop.address.port,
        username=hop.address.user,
        config=config_files(),
        canonicalize_hostname=False,
        tunnel=tunnel,
        proxy_command=hop.options.get("ProxyCommand"),
        # With no key trusted beforehand, every key and authority goes to the doorman.
        known_hosts=([], [], hop.known.revoked),
        client_factory=lambda: doorman,
        server_host_key_algs=[name.decode() for name in algorithms],
        x509_trusted_certs=None,
        client_keys=offer.keys or None,
        client_certs=[],
        password=password,
        agent_path=None,
        agent_identities=None,
        pkcs11_provider=None,
        gss_host=None,
        host_based_auth=False,
        agent_forwarding=False,
        x11_forwarding=False,
        encryption_algs=() if "Ciphers" in hop.options else _CIPHERS,
        compression_algs=None,
        connect_timeout=None,
        keepalive_interval=KEEPALIVE_SECS,
        keepalive_count_max=_KEEPALIVES_MISSED,
        utf8_decode_errors="replace",
    )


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
        proxy = " and its ProxyCommand" if hop.options.get("ProxyCommand") else ""
        return f"{hop.name} closed the connection before the login. Check the port{proxy}, and its sshd log."
    if isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno) + (f": {error.filename}" if error.filename else "")
    return f"SSH to {hop.name} failed: {reason}. Try `ssh -v` to it for details."
