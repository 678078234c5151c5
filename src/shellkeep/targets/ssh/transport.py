"""The settings of ~/.ssh/config that shape a connection, as asyncssh takes them."""

import fnmatch
import ipaddress
import os
import socket
import subprocess
from collections.abc import Sequence
from typing import Any

from asyncssh import encryption, kex, mac, public_key

from shellkeep.errors import SettingsError
from shellkeep.targets.ssh.address import Address

_NEVER = ("config", "x509_trusted_certs", "agent_path", "gss_host", "compression_algs", "connect_timeout")
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


def connect_options(address: Address) -> dict[str, Any]:
    for name, matters in (("ProxyUseFdpass", address.proxy), ("BindInterface", not address.route)):
        if matters and address.setting(name):
            raise SettingsError(
                f"~/.ssh/config sets {name} for {address.alias}, which Shellkeep cannot honour, so it did not connect. "
                "Use a plain ProxyCommand or BindAddress for this host."
            )

    def names(setting: str, possible: Sequence[bytes], usual: Sequence[bytes]) -> list[str]:
        return [name.decode() for name in _allowed(address, setting, possible, usual)]

    def is_on(setting: str) -> bool:
        return setting.lower() not in address.options or bool(address.setting(setting))

    ciphers = names("Ciphers", encryption.get_encryption_algs(), encryption.get_default_encryption_algs())
    signatures = [*public_key.get_certificate_algs(), *public_key.get_public_key_algs()]
    authorities = public_key.get_ca_signature_algs(), public_key.get_default_ca_signature_algs()
    return dict.fromkeys(_NEVER) | {
        "username": address.user,
        "host_key_alias": address.setting("HostKeyAlias") or None,
        "family": _FAMILIES.get(address.setting("AddressFamily"), socket.AF_UNSPEC),
        "local_addr": (bound, 0) if (bound := address.setting("BindAddress")) else None,
        # AES-GCM is one call into OpenSSL for each packet, where ChaCha20 is several.
        "encryption_algs": sorted(ciphers, key=lambda name: ("gcm" not in name, "128-gcm" not in name)),
        "kex_algs": names("KexAlgorithms", kex.get_kex_algs(), kex.get_default_kex_algs()),
        "mac_algs": names("MACs", mac.get_mac_algs(), mac.get_default_mac_algs()),
        "pubkey_signature_algs": names("PubkeyAcceptedAlgorithms", signatures, _usual_key_algorithms()),
        "ca_signature_algs": names("CASignatureAlgorithms", *authorities),
        "preferred_auth": address.setting("PreferredAuthentications") or (),
        "public_key_auth": is_on("PubkeyAuthentication"),
        "password_auth": is_on("PasswordAuthentication"),
        "kbdint_auth": is_on("KbdInteractiveAuthentication"),
        "host_based_auth": False,
        "env": address.setting("SetEnv").splitlines(),
        "send_env": address.setting("SendEnv").splitlines(),
        "utf8_decode_errors": "replace",
    }


def host_key_algorithms(address: Address) -> list[bytes]:
    possible = [*public_key.get_certificate_algs(), *public_key.get_public_key_algs()]
    return _allowed(address, "HostKeyAlgorithms", possible, _usual_key_algorithms())


def checks_ip(address: Address, ip: str) -> bool:
    is_asked = address.setting("CheckHostIP") and not (address.route or address.setting("HostKeyAlias"))
    return bool(is_asked and ip) and not ipaddress.ip_address(ip).is_loopback


def start_proxy(address: Address) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    """Through the user's shell, as ssh does. asyncssh would use none, and would read stderr as part of the stream."""
    ours, theirs = socket.socketpair()
    argv = [os.environ.get("SHELL") or "/bin/sh", "-c", "exec " + address.expand(address.proxy)]
    with theirs:
        link = theirs.fileno()
        return ours, subprocess.Popen(argv, stdin=link, stdout=link, stderr=subprocess.DEVNULL, start_new_session=True)


def _usual_key_algorithms() -> list[bytes]:
    return [*public_key.get_default_certificate_algs(), *public_key.get_default_public_key_algs()]


def _allowed(address: Address, setting: str, possible: Sequence[bytes], usual: Sequence[bytes]) -> list[bytes]:
    text = address.setting(setting) or "+"
    patterns = os.fsencode(text).lstrip(b"+-^").split(b",")
    listed = [name for pattern in patterns for name in fnmatch.filter(possible, pattern)]
    changed = {"+": [*usual, *listed], "^": [*listed, *usual], "-": [name for name in usual if name not in listed]}
    if not (allowed := changed.get(text[0], listed)):
        raise SettingsError(f"Shellkeep has none of the {setting} that ~/.ssh/config allows {address.alias}. Add one.")
    return list(dict.fromkeys(allowed))
