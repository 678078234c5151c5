"""The keys that we offer a host: from files and from the agent."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncssh
from asyncssh import SSHKeyPair

from shellkeep.targets.secret import Secret

_AGENT_TIMEOUT_SECS = 3.0
_MAX_KEY_BYTES = 1 << 20
_USUAL_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa")


@dataclass(frozen=True)
class _KeyFile:
    pairs: Sequence[SSHKeyPair] = ()
    problem: str | None = None
    locked: bool = False
    public_data: bytes | None = None
    """Of a key that we cannot use ourselves, but the agent may hold."""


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
    async def offer(
        self, options: Mapping[str, Any], *, only: Path | None = None, also: Path | None = None
    ) -> AsyncIterator[Offer]:
        """Named keys come first, since a server allows few tries. The agent's keys work only inside the block."""
        named = [only] if only else [_expand(name) for name in options.get("IdentityFile", ())]
        defaults = [] if named else await asyncio.to_thread(_default_paths)
        paths = dict.fromkeys([*named, *filter(None, [also]), *defaults])
        certificates = [_expand(name) for name in options.get("CertificateFile", ())]
        files = {path: await self._load(path, certificates) for path in paths}
        async with _agent_keys(options) as held:
            keys: list[SSHKeyPair] = []
            problems: list[str] = []
            strangers = [] if only or options.get("IdentitiesOnly") else held
            for path, file in files.items():
                usable = file.pairs or [key for key in held if key.key_public_data == file.public_data]
                keys += [*strangers, *usable] if path in defaults else usable
                if not usable and file.problem and (file.locked or path not in defaults):
                    problems.append(file.problem)
            yield Offer(list({key.public_data: key for key in [*keys, *strangers]}.values()), problems)

    async def _load(self, path: Path, certificates: list[Path]) -> _KeyFile:
        file = await asyncio.to_thread(self._read, path, certificates, None)
        if file.locked and self._passphrase:
            file = await asyncio.to_thread(self._read, path, certificates, await self._passphrase.reveal())
        return file

    def _read(self, path: Path, certificates: list[Path], passphrase: str | None) -> _KeyFile:
        try:
            if not path.is_file() or path.stat().st_size > _MAX_KEY_BYTES:
                return _KeyFile(problem=f"There is no key file at {path}. Correct the path.")
            content = path.read_bytes()
            if cached := self._unlocked.get((path, content)):
                return cached
            present = [name for name in certificates if name.is_file()]
            file = _KeyFile(asyncssh.load_keypairs([path], passphrase, present))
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


def _expand(name: str) -> Path:
    return Path(os.path.expanduser(name))  # unlike Path's own, this leaves an unknown ~user alone


def _default_paths() -> list[Path]:
    found = [path for path in (Path.home() / ".ssh").glob("id_*") if path.suffix != ".pub"]
    return sorted(found, key=lambda path: (path.name not in _USUAL_NAMES, path.name))


def _public_half(path: Path) -> bytes | None:
    for candidate in (path, Path(f"{path}.pub")):
        with contextlib.suppress(OSError, ValueError):
            return asyncssh.read_public_key(candidate).public_data
    return None


@contextlib.asynccontextmanager
async def _agent_keys(options: Mapping[str, Any]) -> AsyncIterator[Sequence[SSHKeyPair]]:
    socket = options.get("IdentityAgent", "SSH_AUTH_SOCK") or ""
    if socket == "SSH_AUTH_SOCK" or socket.startswith("$"):
        socket = os.environ.get(socket.removeprefix("$"), "")
    if not socket:
        yield ()
        return
    agent = asyncssh.SSHAgentClient(str(_expand(socket)))
    try:
        keys: Sequence[SSHKeyPair] = ()
        with contextlib.suppress(OSError, ValueError):  # a stale or stuck agent leaves the files to try
            keys = await asyncio.wait_for(agent.get_keys(), _AGENT_TIMEOUT_SECS)
        yield keys
    finally:
        agent.close()
