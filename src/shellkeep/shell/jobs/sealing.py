"""Lets a later server mask a job's secret values, which the record holds only encrypted. The key stays here."""

import asyncio
import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Sealer:
    """Without a usable `key_file`, the key lasts as long as this object."""

    def __init__(self, key_file: Path | None) -> None:
        self._key_file = key_file
        self._key: bytes | None = None

    async def seal(self, values: Sequence[str]) -> str:
        return await asyncio.to_thread(self._seal, await self._load(), values)

    async def open(self, sealed: str) -> list[str] | None:
        """None if it is damaged, or was sealed with another key."""
        return await asyncio.to_thread(self._open, await self._load(), sealed)

    @staticmethod
    def _seal(key: bytes, values: Sequence[str]) -> str:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        return (nonce + AESGCM(key).encrypt(nonce, json.dumps(values).encode(), None)).hex()

    @staticmethod
    def _open(key: bytes, sealed: str) -> list[str] | None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            data = bytes.fromhex(sealed)
            return list(json.loads(AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)))
        except (ValueError, InvalidTag):
            return None

    async def _load(self) -> bytes:
        if self._key is None:
            stored = await asyncio.to_thread(_stored_key, self._key_file) if self._key_file else None
            self._key = self._key or stored or os.urandom(_KEY_BYTES)
        return self._key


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
