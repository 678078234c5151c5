"""The PATH that the user's login shell would set, for a server that a desktop started with a bare one."""

import asyncio
import contextlib
import os
import re
import secrets

from shellkeep.errors import TargetError
from shellkeep.quoting import to_name
from shellkeep.targets.local import LocalTarget

_LIMIT_SECS = 3.0
_CHATTER_KEPT = 1 << 20


async def extend_path(target: LocalTarget) -> None:
    """Append the login shell's PATH entries to the target's. A shell that fails or is slow adds nothing."""
    environment = target.environment
    added = ""
    with contextlib.suppress(TimeoutError, TargetError):
        async with asyncio.timeout(_LIMIT_SECS):
            shell = environment.get("SHELL") or _account_shell()
            # Version managers are often set up only for interactive shells, whose start-up files may also exec tmux.
            added = await _ask(target, shell, "-i", "-l") or await _ask(target, shell, "-l")
    inherited = environment.get("PATH", os.defpath)
    known = inherited.split(":")
    extra = dict.fromkeys(entry for entry in added.split(":") if entry.startswith("/") and entry not in known)
    environment["PATH"] = ":".join([inherited, *extra])


def _account_shell() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    except KeyError:
        return "/bin/sh"


async def _ask(target: LocalTarget, shell: str, *flags: str) -> str:
    marker = secrets.token_hex(8)
    report = f"""/bin/sh -c 'printf "{marker}[%s]{marker}" "$PATH"'"""
    process = await target.spawn(
        ["/bin/sh", "-c", 'exec "$@" </dev/null 2>/dev/null', "sh", shell, *flags, "-c", report]
    )
    seen = b""
    try:
        while chunk := await process.stdout.read():
            seen = (seen + chunk)[-_CHATTER_KEPT:]
            if found := re.search(rf"{marker}\[(/[^\0]*?|)\]{marker}", to_name(seen)):
                return found[1]
        return ""
    finally:
        process.kill()
        await process.close()
