"""The PATH that a login would set. Neither a desktop nor sshd gives it to the programs that it starts."""

import asyncio
import contextlib
import re
import secrets
from collections.abc import Mapping
from itertools import takewhile

from shellkeep.errors import TargetError
from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.targets.base import Target

_LIMIT_SECS = 3.0
_CHATTER_KEPT = 1 << 20
_BASE = ("/usr/bin", "/bin")
_SYSTEM = (*_BASE, "/usr/local/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")


async def ask_login_path(target: Target) -> str:
    """Empty if the login shell fails or is slow."""
    mark, seen = secrets.token_hex(8), b""
    with contextlib.suppress(TimeoutError, TargetError):
        process = await target.spawn(["/bin/sh", "-c", script(__file__, "login_path"), "sh", mark])
        try:
            async with asyncio.timeout(_LIMIT_SECS):
                while chunk := await process.stdout.read():
                    seen = (seen + chunk)[-_CHATTER_KEPT:]
                    if found := re.search(rf"{mark}\[(/[^\0]*?|)\]{mark}", to_name(seen)):
                        return found[1]
        finally:
            await process.close()
    return ""


def merged_path(environment: Mapping[str, str], login_path: str) -> str:
    """What a login puts before the system's programs comes first, but for an environment that is activated.

    Inherited entries that already come before the system's keep their order.
    """
    inherited = environment.get("PATH", ":".join(_BASE)).split(":")
    login = [entry for entry in login_path.split(":") if entry.startswith("/")]
    leading, preferred = (list(takewhile(lambda entry: entry not in _BASE, path)) for path in (inherited, login))
    active = [f"{environment[name]}/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in environment]
    active += [environment[name] for name in ("NVM_BIN",) if name in environment]
    last_active = max((place for place, entry in enumerate(leading, 1) if _is_active(entry, active)), default=0)
    added = [entry for entry in preferred if entry not in (*leading, *_SYSTEM)]
    return ":".join(dict.fromkeys([*leading[:last_active], *added, *leading, *preferred, *inherited, *login]))


def _is_active(entry: str, named: list[str]) -> bool:
    # A client's settings may put a venv on the PATH without naming it.
    return entry in named or entry.endswith(("venv/bin", "/node_modules/.bin"))
