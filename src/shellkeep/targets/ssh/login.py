"""Who logs in where, and with what."""

from dataclasses import dataclass
from pathlib import Path

from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh.address import Address


@dataclass(frozen=True)
class Login:
    """With neither `key_path` nor `password`, the agent and the user's own keys are tried."""

    address: Address
    key_path: Path | None = None
    fingerprint: str | None = None
    password: Secret | None = None
    passphrase: Secret | None = None
    tries_keys: bool = False
    """Also with a password, as Ansible does."""
