"""Calls that wait for a yes. They are files, so that `shellkeep approve` in a terminal can answer them."""

import contextlib
import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from shellkeep.errors import ShellkeepError
from shellkeep.reserve import Reserve

VALID_SECS = 15 * 60
_VERSION = 1
_MOST_WAITING = 1000


@dataclass(frozen=True)
class Pending:
    key: str
    """A digest of the whole call."""
    ticket: str
    """Random, and new each time that the call is asked about anew: an old answer cannot be replayed."""
    preview: str
    created: float
    approved: bool = False


class Approvals:
    """Two servers never share an approval. With `across_runs`, one outlives its process and session instead."""

    def __init__(self, folder: Path, *, across_runs: bool = False) -> None:
        self._folder = folder
        self._scope = "" if across_runs else secrets.token_hex(8)
        self._ignored = {"confirm", "session_id"} if across_runs else {"confirm"}

    def key(self, tool: str, arguments: Mapping[str, object], circumstances: object) -> str:
        call = [self._scope, tool, {k: v for k, v in arguments.items() if k not in self._ignored}, circumstances]
        return hashlib.sha256(json.dumps(call, sort_keys=True, default=repr).encode()).hexdigest()

    def find(self, key: str) -> Pending | None:
        return self._load(self._path(key, approved=True)) or self._load(self._path(key, approved=False))

    def add(self, key: str, preview: str, earlier: Pending | None = None) -> Pending:
        request = Pending(key, earlier.ticket if earlier else secrets.token_hex(4), preview, time.time())
        stored = {"version": _VERSION, "ticket": request.ticket, "preview": preview, "created": request.created}
        draft = self._folder / f"{request.ticket}.draft"

        def write() -> None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._prune()
            with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                json.dump(stored, file)
            draft.replace(self._path(key, approved=False))

        self._record(write)
        return request

    def use(self, request: Pending) -> bool:
        """Spend the approval. Of several callers at once, only one gets True."""
        current = self.find(request.key)
        if current is None or current.ticket != request.ticket:
            return False
        try:
            self._path(current.key, approved=current.approved).unlink()
        except FileNotFoundError:
            return False
        return True

    def waiting(self) -> list[Pending]:
        """The unanswered requests of all servers, oldest first."""
        found = filter(None, map(self._load, self._folder.glob("*.waiting")))
        return sorted(found, key=lambda request: request.created)

    def approve(self, request: Pending) -> bool:
        """False if it has expired or been used since it was listed."""
        current = self.find(request.key)
        if current is None or current.ticket != request.ticket or current.approved:
            return False
        self._record(lambda: self._path(request.key, approved=False).replace(self._path(request.key, approved=True)))
        return True

    def _record(self, write: Callable[[], object]) -> None:
        reserve = Reserve(self._folder.parent)
        while True:
            try:
                write()
                return reserve.refill()
            except OSError as error:
                if not reserve.release(error):
                    raise ShellkeepError(
                        f"The approval that this call needs cannot be recorded in {self._folder}: {error.strerror}. "
                        "Nothing ran. Free some space there, or set state_dir (SHELLKEEP_STATE_DIR) to another folder."
                    ) from None

    def _path(self, key: str, *, approved: bool) -> Path:
        return self._folder / f"{key}.{'approved' if approved else 'waiting'}"

    def _load(self, path: Path) -> Pending | None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            if stored["version"] == _VERSION and 0 <= time.time() - stored["created"] <= VALID_SECS:
                approved = path.suffix == ".approved"
                return Pending(path.stem, stored["ticket"], stored["preview"], stored["created"], approved)
        return None

    def _prune(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # another server got there first
            entries = sorted((entry.stat().st_mtime, entry.path) for entry in os.scandir(self._folder))
            for index, (modified, path) in enumerate(entries):
                if time.time() - modified > VALID_SECS or index <= len(entries) - _MOST_WAITING:
                    os.unlink(path)
