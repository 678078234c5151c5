"""The sandbox's host, as our own scripts see it from outside."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from shellkeep.errors import InvalidRequest, LinkLost, TargetError
from shellkeep.paths import is_within
from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.targets.base import Target, one_line, run_to_end
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.sandbox.filter import PROCESSORS

FOLDER_PREFIX = "shellkeep-sandbox-1."  # also in survey.sh and remove.sh
REPLACED = ("/tmp", "/run", "/dev", "/proc")
_SCRIPT_SECS = 40
_QUICK_SCAN_SECS = 0.1


class Ground(NamedTuple):
    system: str
    processor: str
    user_id: str
    bwrap: str
    home: str
    tmp: str
    workspace: str
    python: str


class CredentialScan:
    """A search for credential files. A slow one is reused for twenty times as long as it took."""

    def __init__(self, inner: Target, text: str, arguments: list[str], keep: Callable[[str], bool]) -> None:
        self._search = partial(ask, inner, text, *arguments)
        self._keep = keep
        self._found: list[str] = []
        self._good_until = 0.0

    async def found(self) -> list[str]:
        if (start := time.monotonic()) >= self._good_until:
            candidates = set(await self._search())
            self._found = await asyncio.to_thread(lambda: [path for path in candidates if self._keep(path)])
            took = time.monotonic() - start
            self._good_until = start + 20 * took if took > _QUICK_SCAN_SECS else 0
        return self._found


async def refuses(inner: Target, folder: str) -> bool:
    """Whether `folder` cannot be a workspace, because it is missing or would leave too much writable."""
    host = await identify(inner, folder)
    return not host.workspace or objection(host) is not None


def within(path: str, folder: str) -> bool:
    return bool(folder) and is_within(path, folder)


def objection(host: Ground) -> str | None:
    workspace = host.workspace
    if workspace == "/" or (host.home and within(host.home, workspace)):
        return "it is or holds the home folder. Use a project's folder"
    shared = workspace in (*REPLACED, host.tmp, "/dev/shm") or within(host.tmp, workspace)
    if shared or f"{workspace}/".startswith(("/proc/", "/sys/", f"{host.tmp}/{FOLDER_PREFIX}")):
        return "other programs and sandboxes depend on it. Use a project's folder"
    if within(host.bwrap, workspace):
        return "it holds bwrap itself. Use a project's folder"
    return None


def require_support(host: Ground, label: str) -> None:
    if host.system != "Linux" or host.processor not in PROCESSORS:
        raise TargetError(
            f"The sandbox needs Linux on {' or '.join(PROCESSORS)}, and {label} is {host.system} on {host.processor}. "
            "Use another host, or work without the sandbox. Nothing ran."
        )
    if not host.bwrap.startswith("/"):
        raise TargetError(
            f"The sandbox needs bubblewrap, and {label} has no bwrap. Install it (apt install bubblewrap, "
            "dnf install bubblewrap). Nothing ran."
        )


class SetupFailed(TargetError):
    def __init__(self, label: str, stderr: bytes) -> None:
        last_try = stderr.rpartition(b"Setting up the sandbox again.")[2]  # as launch.sh says between tries
        self.complaint = one_line(last_try[-400:]).rstrip(".") or "no reason given"
        super().__init__(f"The sandbox on {label} could not be set up: {self.complaint}. Nothing ran.")


async def identify(inner: Target, workspace: str) -> Ground:
    if "\0" in workspace:
        raise InvalidRequest("The workspace's path has a NUL in it. Remove that.")
    own_python = os.path.realpath(sys.executable) if isinstance(inner, LocalTarget) else ""  # noqa: ASYNC240
    return Ground(*await ask(inner, script(__file__, "identify"), workspace, own_python))


async def ask(inner: Target, text: str, *arguments: str) -> list[str]:
    return to_name(await output_of(inner, ["/bin/sh", "-c", text, "sh", *arguments])).split("\0")[:-1]


async def output_of(inner: Target, argv: list[str], stdin: bytes = b"") -> bytes:
    try:
        async with asyncio.timeout(_SCRIPT_SECS):
            done = await run_to_end(inner, argv, stdin)
    except TimeoutError:
        raise TargetError(
            f"Setting up the sandbox on {inner.label} took over {_SCRIPT_SECS} s. Use a smaller workspace. Nothing ran."
        ) from None
    except LinkLost:
        raise LinkLost(
            f"The link to {inner.label} was lost while the sandbox was set up. Nothing ran: try again."
        ) from None
    if done.exit_code:
        raise SetupFailed(inner.label, done.stderr)
    return done.stdout
