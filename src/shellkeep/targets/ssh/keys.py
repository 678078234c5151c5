"""The keys that we offer a host: from files and from the agent."""

import asyncio
import contextlib
import copy
import os
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncssh
from asyncssh import SSHCertificate, SSHKeyPair
from asyncssh.public_key import SSHLocalKeyPair, decode_ssh_certificate

from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh.address import Address

_AGENT_TIMEOUT_SECS = 3.0
_MAX_KEY_BYTES = 1 << 20
_USUAL_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa")


@dataclass(frozen=True)
class _KeyFile:
    pairs: Sequence[SSHKeyPair] = ()
    problem: str | None = None
    locked: bool = False
    public_data: bytes | None = None
    """By which the agent's copy of the key, and its certificates, are found."""


@dataclass(frozen=True)
class Offer:
    keys: list[SSHKeyPair]
    problems: list[str]
    """Why each other key could not be offered, with the next step."""


class Keyring:
    def __init__(self, passphrase: Secret | None) -> None:
        self._passphrase = passphrase
        self._unlocked: dict[tuple[Path, bytes], _KeyFile] = {}  # unlocking is slow by design

    @contextlib.asynccontextmanager
    async def offer(self, address: Address, *, only: Path | None, also: Path | None) -> AsyncIterator[Offer]:
        """Named keys come first, since a server allows few tries. The agent's keys work only inside the block."""
        listed = address.setting("IdentityFile").splitlines()
        is_default = {f"~/.ssh/{name}" for name in _USUAL_NAMES} <= set(listed) and all("/id_" in n for n in listed)
        named = [only] if only else [] if is_default else [address.path(name) for name in listed]
        defaults = [] if named else await asyncio.to_thread(_default_paths)
        files = {path: await self._load(path) for path in dict.fromkeys([*named, *filter(None, [also]), *defaults])}
        places = [address.path(name) for name in address.setting("CertificateFile").splitlines()]
        places += [Path(str(path).removesuffix(".pub").removesuffix("-cert") + "-cert.pub") for path in files]
        certificates = await asyncio.to_thread(_certificates, places)
        async with _agent_keys(address) as held:
            keys: list[SSHKeyPair] = []
            problems: list[str] = []
            certified = {certificate.key.public_data for certificate in certificates}
            is_choosy = only or address.setting("IdentitiesOnly")
            strangers = [key for key in held if not is_choosy or key.key_public_data in certified]
            for path, file in files.items():
                usable = [*file.pairs, *(key for key in held if _bare(key) == file.public_data)]
                keys += [*strangers, *usable] if path in defaults else usable
                if not usable and file.problem and (file.locked or path not in defaults):
                    problems.append(file.problem)
            forms = [form for key in [*keys, *strangers] for form in _with_certificates(key, certificates)]
            first = {key.public_data: key for key in reversed(forms)}
            yield Offer([first[data] for data in dict.fromkeys(key.public_data for key in forms)], problems)

    async def _load(self, path: Path) -> _KeyFile:
        file = await asyncio.to_thread(self._read, path, None)
        if file.locked and self._passphrase:
            file = await asyncio.to_thread(self._read, path, await self._passphrase.reveal())
        return file

    def _read(self, path: Path, passphrase: str | None) -> _KeyFile:
        try:
            if not path.is_file() or path.stat().st_size > _MAX_KEY_BYTES:
                problem = f"There is no key file at {path}. Correct the path."
                return _KeyFile(problem=problem, public_data=_public_half(Path(f"{path}.pub")))
            content = path.read_bytes()
            if cached := self._unlocked.get((path, content)):
                return cached
            key = asyncssh.import_private_key(content, passphrase)
            file = _KeyFile(asyncssh.load_keypairs([key]), public_data=key.public_data)
            if passphrase:
                self._unlocked[path, content] = file
            return file
        except OSError as error:
            return _KeyFile(problem=f"The key {path} cannot be read: {error.strerror}. Correct its permissions.")
        except ValueError as error:
            locked = passphrase is not None or str(error).startswith("Passphrase")
            if not locked:
                problem = f"{path} is not a usable private key ({error}). Name the private key's file."
            elif passphrase is None:
                problem = (
                    f"The key {path} is locked with a passphrase. "
                    "Load it with ssh-add, or set the host's passphrase_env or passphrase_command."
                )
            else:
                problem = f"The key {path} is locked, and the passphrase is wrong. Correct the host's passphrase."
            return _KeyFile(problem=problem, locked=locked, public_data=_public_half(path))


def sign_without_asking(connection: Any) -> None:
    """asyncssh first asks whether a key would do, which costs a round trip and may be left out (RFC 4252, section 7).

    It still asks for a key in the agent or on a token, where signing may trouble the user.
    """

    async def send_signed(*request: bytes, key: object = None, **more: object) -> None:
        auth = getattr(connection, "_auth", None)  # these are private, so a version without them just asks
        offered, sign = getattr(auth, "_keypair", None), getattr(auth, "_send_signed_request", None)
        if sign and key is None and isinstance(offered, SSHLocalKeyPair) and b"sk-" not in offered.algorithm:
            await sign()
        else:
            await send(*request, key=key, **more)

    send, connection.send_userauth_request = connection.send_userauth_request, send_signed


def _certificates(paths: Iterable[Path]) -> list[SSHCertificate]:
    found: list[SSHCertificate] = []
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            found += asyncssh.read_certificate_list(path) if path.is_file() else ()
    return found


def _with_certificates(key: SSHKeyPair, certificates: list[SSHCertificate]) -> Iterable[SSHKeyPair]:
    for certificate in certificates:
        if certificate.key.public_data == key.key_public_data:
            certified = copy.copy(key)
            certified.set_certificate(certificate)
            yield certified
    yield key


def _bare(key: SSHKeyPair) -> bytes:
    """The agent lists a certificate as if it were a key of its own."""
    with contextlib.suppress(ValueError):
        return decode_ssh_certificate(key.public_data).key.public_data
    return key.public_data


def _default_paths() -> list[Path]:
    found = {Path(re.sub(r"(-cert)?\.pub$", "", str(path))) for path in (Path.home() / ".ssh").glob("id_*")}
    return sorted(found, key=lambda path: (path.name not in _USUAL_NAMES, path.name))


def _public_half(path: Path) -> bytes | None:
    for candidate in (path, Path(f"{path}.pub")):
        with contextlib.suppress(OSError, ValueError):
            return asyncssh.read_public_key(candidate).public_data if candidate.is_file() else None
    return None


@contextlib.asynccontextmanager
async def _agent_keys(address: Address) -> AsyncIterator[Sequence[SSHKeyPair]]:
    socket = address.setting("IdentityAgent") if "identityagent" in address.options else "SSH_AUTH_SOCK"
    if socket == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", socket):
        socket = os.environ.get(socket.removeprefix("$"), "")
    if not socket:
        yield ()
        return
    agent = asyncssh.SSHAgentClient(str(address.path(socket)))
    try:
        keys: Sequence[SSHKeyPair] = ()
        with contextlib.suppress(OSError, ValueError):  # a stale or stuck agent leaves the files to try
            keys = await asyncio.wait_for(agent.get_keys(), _AGENT_TIMEOUT_SECS)
        yield keys
    finally:
        agent.close()
