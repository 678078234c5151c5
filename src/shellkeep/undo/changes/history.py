"""The list of changes on all targets, in the state folder. Contents stay on the targets.

An entry is a file of JSON lines, each of which adds fields. It is written before its call runs, and its server keeps
it locked until the end, so an entry that is open and not locked is of a server that died.
"""

import contextlib
import fcntl
import json
import os
import posixpath
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from shellkeep.paths import is_within, parent

_VERSION = 1
ID = r"chg-[0-9a-f]{12}"
_NAME = re.compile(rf"\d{{20}}-({ID})\.jsonl")


@dataclass(frozen=True, kw_only=True)
class Change:
    """Its texts are masked."""

    id: str
    time: float = field(default_factory=time.time)
    host: str
    route: dict[str, Any]
    """For `hops.stored_route`."""
    user: str
    folder: str
    tool: str
    command: str
    session: str | None = None
    approved_by: str | None = None
    sandboxed: bool = False
    workspace: str | None = None
    checkpoint: str | None = None
    """Set if its record is also all that differs from this checkpoint of the workspace."""
    job: str | None = None
    handed_over: bool = False
    """Another program runs the command, and reports its end."""
    pushed: bool = False
    applied_with: str | None = None
    """The command that put its file to use, which an undo does not run."""
    keys_only: bool = False
    """Its diff shows no values, whatever its files are called."""
    is_open: bool = True
    late: bool = False
    """Its end was not seen, so later work may be mixed in."""
    paths: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Where the paths are that `paths` has no room for."""
    count: int = 0
    kb: int = 0
    on_target: bool = False
    """Whether a record there holds steps of it."""

    @property
    def first_paths(self) -> list[str]:
        return self.paths[:20]

    def meanings(self, path: str, home: str = "") -> list[str]:
        """What a caller's path may stand for, the likeliest first."""
        if path == "~" or path.startswith("~/"):
            return [posixpath.normpath(home + path[1:])] if home else self._ending_in(path[1:])
        bases = filter(None, (self.folder, self.workspace))
        named = [posixpath.normpath(posixpath.join(base, path)) for base in bases]
        return named if path.startswith("/") else [*named, *self._ending_in("/" + posixpath.normpath(path))]

    def _ending_in(self, tail: str) -> list[str]:
        """Only if that leaves no choice."""
        tail = tail.rstrip("/")
        found = {each[: at + len(tail)] for each in self.paths if (at := f"{each}/".rfind(f"{tail}/")) >= 0}
        return [*found] if len(found) == 1 else []

    def touches(self, path: str) -> bool:
        return any(is_within(each, path) for each in (*self.paths, *self.folders)) or parent(path) in self.folders


class OpenChange:
    """An entry that this process alone may write."""

    def __init__(self, path: Path, descriptor: int, change: Change) -> None:
        self._path = path
        self._descriptor = descriptor
        self.change = change

    def add(self, **more: Any) -> None:
        self.change = replace(self.change, **more)
        self.write(more)

    def write(self, values: dict[str, Any]) -> None:
        line = b"\n" + json.dumps(values).encode()  # the newline ends whatever a full disk cut short
        while line:
            line = line[os.write(self._descriptor, line) :]

    def keep_steps(self, steps: object) -> None:
        with open(self._path.with_suffix(".steps"), "w", opener=_private) as file:
            json.dump(steps, file)

    def flush(self) -> None:
        os.fsync(self._descriptor)

    def delete(self) -> None:
        _delete(self._path)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1


class History:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.added: dict[object, float] = {}
        """For each place, the share of its limits that this process has added since old changes last went."""

    def begin(self, change: Change) -> OpenChange:
        """Raises OSError."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._path(change)
        entry = OpenChange(path, _private(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND), change)
        try:
            fcntl.flock(entry._descriptor, fcntl.LOCK_EX)
            entry.write({"version": _VERSION, **asdict(change)})
        except OSError:
            entry.close()
            entry.delete()
            raise
        return entry

    def take_over(self, change: Change) -> OpenChange | None:
        """An open entry that nobody else is at work on."""
        path = self._path(change)
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_taken:
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
            unless_taken.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if (now := _read(path)) and now.is_open:
                unless_taken.pop_all()
                return OpenChange(path, descriptor, now)
        return None

    def entries(self) -> Iterator[Change]:
        """Newest first, the open ones too."""
        return filter(None, (_read(self._folder / name) for name in self._names()))

    def paths_beside(self, change: Change) -> set[str]:
        """Those of the closed changes at the same place that began after this one."""
        later = takewhile(lambda name: name > self._path(change).name, self._names())
        found = filter(None, (_read(self._folder / name) for name in later))
        return {path for other in found if other.route == change.route and not other.is_open for path in other.paths}

    def find(self, change_id: str) -> Change | None:
        return next((_read(self._folder / name) for name in self._names() if f"-{change_id}." in name), None)

    def steps(self, change: Change) -> Any:
        """What `keep_steps` was given, if anything."""
        with contextlib.suppress(FileNotFoundError):
            return json.loads(self._path(change).with_suffix(".steps").read_bytes())
        return None

    def delete(self, change: Change) -> None:
        _delete(self._path(change))

    def _names(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return sorted(filter(_NAME.fullmatch, os.listdir(self._folder)), reverse=True)
        return []

    def _path(self, change: Change) -> Path:
        return self._folder / f"{int(change.time * 1e6):020}-{change.id}.jsonl"


def _read(path: Path) -> Change | None:
    values: dict[str, Any] = {}
    with contextlib.suppress(OSError, TypeError):
        for line in path.read_bytes().splitlines():
            with contextlib.suppress(ValueError):
                values |= json.loads(line)
        if values.get("version") == _VERSION:
            return Change(**{each.name: values[each.name] for each in fields(Change) if each.name in values})
    return None


def _delete(path: Path) -> None:
    for file in (path, path.with_suffix(".steps")):
        with contextlib.suppress(OSError):
            file.unlink()


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)
