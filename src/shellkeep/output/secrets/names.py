"""What a variable's or a key's name says about its value."""

import re
from functools import lru_cache
from typing import NamedTuple

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These also count at the end of a longer word, as in PGPASSWORD.
_ENDINGS = {
    "password": ("password", "passwd", "passphrase", "passcode", "sshpass", "requirepass", "masterauth", "dbpass"),
    "secret": ("secret",),
    "token": ("token",),
    "key": ("apikey", "accesskey", "secretkey", "privatekey", "authkey", "appkey"),
}
_SHORT = {"pass": "password", "pwd": "password", "pw": "password", "psk": "key", "key": "key", "pat": "key"}
_VAGUE = words("auth credential credentials creds salt pepper secrets")
_KEY_QUALIFIERS = words(
    "api access secret private priv signing encryption master license licence account app application auth client "
    "session shared preshared subscription admin service consumer deploy hmac jwt storage unseal"
)
_PASS_QUALIFIERS = words(
    "db database mysql pg postgres redis mongo smtp mail email ftp ssh sudo become admin root user default auth proxy"
)
_TOKEN_QUALIFIERS = words(
    "access auth api refresh bearer session id oauth bot secret private personal security github gitlab slack vault "
    "admin service client app deploy registration"
)
_PUBLIC = words("public pub publishable gpg primary foreign sort partition cache idempotency routing object host site")
_NOT_A_VALUE_BEFORE = words("has is use no allow show skip enable disable require max min num ask need")
_NOT_A_VALUE_AFTER = words(
    "file files path paths dir directory folder sock socket url uri endpoint host hostname server port domain id ids "
    "arn name names user username email type kind format length len size count limit max min ttl timeout lifetime age "
    "expiry expires expire expiration seconds secs minutes hours days interval enabled disabled required mode method "
    "methods policy prompt command cmd program helper provider backend driver manager store storage header prefix "
    "suffix field label env var variable ref source location region version algorithm alg issuer audience scope "
    "scopes pattern regex re chars encoding authentication encryption rounds stdin reset validators hashers error "
    "message rate usage budget style strategy class order callback magic placeholder start end"
)

# An RE2 pattern for the end of any name that may be a secret's. `naming` has the last word.
NAME_END = (
    r"(?:(?i:pass(?:word|wd|phrase|code)|secret|token|credentials?|(?:ssh|db|require)pass|masterauth"
    rf"|(?:{'|'.join(sorted(_KEY_QUALIFIERS))})[_.-]?key|[_.-](?:pass|pwd?|psk|auth|salt|pepper))"
    r"|\b(?:pass|[Pp]wd|psk|auth)|[a-z](?:Pass|Pwd)|_(?:KEY|PAT|CREDS))"
    r"(?:_[A-Z0-9_]+|[_-]?(?:[0-9]+|(?i:key|(?:key[_-]?)?base|value|data|hash|string|prod|dev|old|new|confirmation)))?"
)
NAME_BYTES = bytes(byte for byte in range(128) if chr(byte).isalnum()) + b"_.-"


class Naming(NamedTuple):
    kind: str
    certain: bool  # False for names such as `token` and `auth`, which programs also use for other things


def name_before(data: bytes, end: int) -> tuple[bytes, str]:
    """The name that ends at `end`, after up to 256 bytes of what precedes it on its line."""
    line = data[max(0, end - 256) : end].rpartition(b"\n")[2]
    before = line.rstrip(NAME_BYTES)
    name = line[len(before) :].decode()
    if before.endswith(b"\\") and name.startswith(("n", "t")):  # an escaped line break, in a JSON string
        return before, name[1:]
    if not before and name.startswith("-") and name[1:2] not in "-D":  # a line that a diff removes
        return b"-", name[1:]
    return before, name


@lru_cache(maxsize=1024)
def split_name(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


@lru_cache(maxsize=1024)
def naming(name: str) -> Naming | None:
    """The kind of secret that a key of this name holds, if any."""
    parts = split_name(name.rpartition(".")[2])
    if len(parts) < 2:
        parts = split_name(name)[-2:]
    if name in ("PWD", "OLDPWD") or (parts and parts[0] in _NOT_A_VALUE_BEFORE):
        return None
    for index in reversed(range(len(parts))):
        word, before = parts[index], parts[index - 1] if index else ""
        if word in _NOT_A_VALUE_AFTER:
            return None
        if word in _VAGUE:
            return Naming("secret", False)
        kind = _SHORT.get(word) or next((kind for kind, ends in _ENDINGS.items() if word.endswith(ends)), None)
        if word == "key":
            return None if before in _PUBLIC else Naming("key", before in _KEY_QUALIFIERS)
        if word in _SHORT:
            last = index == len(parts) - 1
            return Naming(_SHORT[word], before in _PASS_QUALIFIERS or name in ("Pwd", "psk")) if last else None
        if kind:
            return Naming(kind, word != "token" or before in _TOKEN_QUALIFIERS)
    return None


def is_secret_name(variable_name: str) -> bool:
    """Whether an environment variable of this name holds a secret, and not a path or a setting about one."""
    if len(variable_name) > 256 or not (found := naming(variable_name)):
        return False
    return found.certain or split_name(variable_name) not in (("key",), ("pat",))  # everyday loop variables
