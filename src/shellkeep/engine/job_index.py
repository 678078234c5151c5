"""Background jobs live on their targets. This keeps an index of where, so that a later server finds them."""

import contextlib
import json
import os
import time
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from shellkeep.output.redact import Redactor

if TYPE_CHECKING:
    from shellkeep.targets.sandbox.target import SandboxTarget

_VERSION = 1
_KEPT_SECS = 90 * 86400


@dataclass(frozen=True)
class JobPlace:
    """A stored route, and what stopping the job there needs to know."""

    host: str
    container: str | None = None
    as_root: bool = False
    user: str | None = None
    is_read: bool = field(default=False, compare=False)
    inside: tuple[str, str] | None = field(default=None, compare=False)
    change: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class JobOrigin:
    """What only the server that started a job knows of it."""

    redactor: Redactor
    sandbox: "SandboxTarget | None" = None
    began: float = field(default_factory=time.monotonic)


class JobIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, job_id: str) -> JobPlace | None:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads((self._folder / f"{job_id}.json").read_bytes())
            if stored.pop("version") == _VERSION:
                return JobPlace(**stored)
        return None

    def places(self) -> set[JobPlace]:
        found = set()
        for path in self._folder.glob("*.json"):
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > _KEPT_SECS:
                    path.unlink()
            found.add(self.find(path.stem))
        return set(filter(None, found))

    def add(self, job_id: str, listing: JobPlace) -> None:
        with contextlib.suppress(OSError):  # without its entry a job is still found, by naming its host
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._folder / f"{job_id}.json", "w", opener=partial(os.open, mode=0o600)) as file:
                json.dump({"version": _VERSION, **asdict(listing)}, file)
