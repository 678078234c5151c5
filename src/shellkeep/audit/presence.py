"""Which servers are alive. Each holds a lock on a file of its own, which the kernel frees however the server ends."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from shellkeep.audit.segments import make_private

_FOLDER = "running"
_DRAFT = ".new"
_SWEEP_AFTER_SECS = 60  # a younger file may be one that its server is about to lock


class Presence:
    """One server's sign of life."""

    def __init__(self, audit_folder: Path, server: str) -> None:
        self._path = audit_folder / _FOLDER / server
        self._fd: int | None = None

    def announce(self) -> None:
        """Take the lock, unless it is held and its file is still there."""
        if self._fd is not None and os.fstat(self._fd).st_nlink:
            return
        self.withdraw()
        make_private(self._path.parent)
        # Locked before it has its name, so that a reader's probe cannot get in first.
        draft = self._path.with_suffix(_DRAFT)
        self._fd = os.open(draft, os.O_RDWR | os.O_CREAT, 0o600)
        with suppress(OSError):  # a file system without locks can still hold the log
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        draft.rename(self._path)
        for path in self._path.parent.iterdir():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _SWEEP_AFTER_SECS and not _is_held(path):
                    path.unlink()

    def withdraw(self) -> None:
        if self._fd is not None:
            with suppress(OSError):
                self._path.unlink()
            os.close(self._fd)
            self._fd = None


def live_servers(audit_folder: Path) -> set[str]:
    try:
        return {path.name for path in (audit_folder / _FOLDER).iterdir() if path.suffix != _DRAFT and _is_held(path)}
    except FileNotFoundError:
        return set()


def _is_held(path: Path) -> bool:
    try:
        with path.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False
