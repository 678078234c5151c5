"""Lets a later server mask a job's secret values, which the record holds only encrypted. The key stays here."""

import asyncio
import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Sealer:
    """Without a usable `key_file`, the key lasts as long as this object."""

    def __init__(self, key_file: Path | None) -> None:
        self._key_file = key_file
        self._cipher: AESGCM | None = None

    async def seal(self, values: Sequence[str]) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return (nonce + (await self._load()).encrypt(nonce, json.dumps(values).encode(), None)).hex()

    async def open(self, sealed: str) -> list[str] | None:
        """None if it is damaged, or was sealed with another key."""
        cipher = await self._load()
        from cryptography.exceptions import InvalidTag

        try:
            data = bytes.fromhex(sealed)
            return list(json.loads(cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)))
        except (ValueError, InvalidTag):
            return None

    async def _load(self) -> "AESGCM":
        if self._cipher is None:
            made = await asyncio.to_thread(_cipher, self._key_file)
            self._cipher = self._cipher or made
        return self._cipher


def _cipher(key_file: Path | None) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM((_stored_key(key_file) if key_file else None) or os.urandom(_KEY_BYTES))


def _stored_key(path: Path) -> bytes | None:
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A link appears whole or not at all, so two servers that start together agree on one key.
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(os.urandom(_KEY_BYTES))
                os.fsync(draft.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, path)
        key = path.read_bytes()
    except OSError:
        return None
    return key if len(key) == _KEY_BYTES else None
