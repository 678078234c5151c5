"""A target on an SSH host, which connects on first use."""

import asyncio
import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shellkeep.errors import TargetError
from shellkeep.quoting import join
from shellkeep.settings import Settings
from shellkeep.targets.base import Process, Target, TerminalSize
from shellkeep.targets.handshake import Handshake, NotStarted
from shellkeep.targets.ssh.login import Login

if TYPE_CHECKING:
    from shellkeep.targets.ssh.pool import Pool

_preloading = threading.Lock()


@functools.cache
def preload() -> None:
    """Loading asyncssh takes as long as a round trip to a far host. Call it in a thread."""
    import ctypes.util

    def by_loading(name: str) -> str | None:
        # For a library that is missing, as liboqs nearly always is, find_library runs ldconfig, gcc and ld: 0.2 s.
        if sys.platform != "linux" or name not in ("oqs", "liboqs"):
            return search(name)
        with contextlib.suppress(OSError):
            return ctypes.CDLL("liboqs.so")._name
        return None

    with _preloading:
        search, ctypes.util.find_library = ctypes.util.find_library, by_loading
        try:
            importlib.import_module("shellkeep.targets.ssh.pool")
        finally:
            ctypes.util.find_library = search


class SshTarget(Target):
    def __init__(self, label: str, login: Login, settings: Settings, *, beside: "SshTarget | None" = None) -> None:
        self.label = label
        self.login = login
        self._settings = settings
        self._beside = beside
        self._pool: Pool | None = None
        self._loading = asyncio.Lock()
        self._closed = False

    @property
    def fingerprint(self) -> str | None:
        """The host key's, once connected."""
        return self._pool.dialer.fingerprint if self._pool else None

    def take_notice(self) -> str | None:
        """Which hosts were new and are now recorded, with their fingerprints. Each is told once."""
        return self._pool.dialer.take_notice() if self._pool else None

    def anew(self) -> "SshTarget":
        return SshTarget(self.label, self.login, self._settings, beside=self)

    def let_go(self) -> None:
        if self._pool:
            self._pool.keep_no_idle_link()

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        handshake = Handshake(["/usr/bin/env", f"PATH={self.path}", *argv] if self.path else argv, terminal)
        option, script, *arguments = handshake.sh_arguments
        # Below that level a `bash -c` under sshd takes itself for the login shell, and runs ~/.bashrc again.
        command = "exec /bin/sh " + join([option, "export SHLVL=2; " + script, *arguments])
        pool = self._pool or await self._load_pool()
        may_retry = True
        while True:
            try:
                return await handshake.complete(await pool.open(command, terminal))
            except NotStarted as failure:
                link_lost = failure.exit_code is None and not failure.stalled
                if not (link_lost and may_retry):
                    raise TargetError(self._explain(failure)) from None
                may_retry = False

    async def close(self) -> None:
        self._closed = True
        if self._pool:
            await self._pool.close()

    async def _load_pool(self) -> "Pool":
        async with self._loading:
            if not self._pool:
                await asyncio.to_thread(preload)
                from shellkeep.targets.ssh.dial import Dialer
                from shellkeep.targets.ssh.pool import Pool

                shared = self._beside and (await self._beside._load_pool()).dialer
                self._pool = Pool(shared or Dialer(self.label, self.login, self._settings))
            if self._closed:
                await self._pool.close()
            return self._pool

    def _explain(self, failure: NotStarted) -> str:
        if failure.stalled:
            return (
                f"The login to {self.label} stalled before any command ran ({failure.detail}). "
                "Check that its shell's start-up files neither wait for input nor start another shell."
            )
        if failure.exit_code is None:
            return f"The link to {self.label} was lost before anything ran. Try again."
        return (
            f"{self.label} accepted the login but did not run /bin/sh ({failure.detail}). "
            "Use an account with a real shell and no forced command."
        )
