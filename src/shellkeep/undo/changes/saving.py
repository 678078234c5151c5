"""The shell text that saves what a call may change, and what that text reports. Pure."""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Self

from shellkeep.gate.git_work import Reach
from shellkeep.gate.verdict import How, Source, Touch
from shellkeep.quoting import join, quote, to_bytes, to_text
from shellkeep.scripts import script
from shellkeep.undo.changes.steps import leaves, records

NOT_INSTALLED = 75
NO_COPY = {
    "large": "over the size limit (checkpoint_file_mb)",
    "limit": "past the limit of all copies (undo_store_mb)",
    "many": "more than 250,000 paths",
    "disk": "no room for a copy, as the disk is nearly full or read-only",
    "unreadable": "not readable by this user",
    "special": "a device, socket, FIFO or file of the kernel",
    "store": "it holds Shellkeep's own copies",
    "sandbox": "outside the sandbox's workspace",
    "unwanted": "backup is false",
    "failed": "the copy failed",
}
DOUBTS = {
    "owner": "this user could not give back its owner or group",
    "unwritable": "this user could not write it back",
    "out": "a link leads out from there",
    "unknown": "where it leads is only known when it runs",
}
_UNLINKS = (How.REMOVED, How.MOVED, How.REPLACED)


@dataclass(frozen=True, kw_only=True)
class Wanted:
    touches: Sequence[Touch]
    repositories: Mapping[str, Reach]
    revisions: Sequence[str] = ()
    removals: Sequence[Sequence[str]] = ()
    """The folder and patterns of each `git rm`."""
    start: str
    home: str
    glob_options: Sequence[str]
    """Statements that make bash expand globs as the command's own shell does."""
    understood: bool
    """False if the call may also write to its paths in ways that the touches do not tell."""
    bound: str | None
    """A link that leads out of this folder is reported."""
    confined: str | None
    """Nothing outside this folder is saved."""
    file_bytes: int
    """Larger files are not saved. With -1, none is."""
    limit_kb: int
    spares_disk: bool
    durable: bool
    discardable: Sequence[str] = ()
    """What git could discard, where the save may not look for that itself."""
    copied: Sequence[Source] = ()
    """Trees that it copies, which are searched for repositories."""


@dataclass
class Saving:
    """What a save found."""

    record: str | None = None
    """Its folder, if there is one."""
    roots: dict[str, bool] = field(default_factory=dict)
    """The real paths that the call may change, if they were asked for, and whether each is a file or folder now."""
    gaps: dict[str, list[str]] = field(default_factory=dict)
    """Some of the paths that fall short, by a key of NO_COPY or DOUBTS. "" stands for all."""
    repositories: list[str] = field(default_factory=list)
    """The top folder of each one whose state was saved, and "" for each whose state was not."""
    guarded: bool = False
    """It reaches a repository's settings or hooks, or a file that has another name too."""

    @classmethod
    def read(cls, output: bytes) -> Self:
        found, ended = cls(), False
        for line in records(output):
            match line.partition("|")[::2]:
                case "saved", path:
                    found.record = path
                case "root" | "name" as kind, path:
                    found.roots[path] = kind == "root"
                case "gap", gap:
                    reason, _, path = gap.partition("|")
                    found.gaps.setdefault(reason, []).append(path)
                case "repository", path:
                    found.repositories.append(path)
                case "guarded", _:
                    found.guarded = True
                case "surveyed", _:
                    ended = True
        if not (found.record or ended or found.gaps):
            found.gaps["failed"] = [""]
        return found

    @property
    def lack(self) -> str | None:
        """The first thing that should have a copy and has none, in words."""
        for reason, paths in self.gaps.items():
            if reason in NO_COPY and reason not in ("unwanted", "sandbox", "special"):
                return f"{to_text(paths[0]) or 'its files'} ({NO_COPY[reason]})"
        return None


@dataclass
class Summary:
    """What seal.sh found."""

    paths: list[str] = field(default_factory=list)
    """The first 1,000."""
    folders: list[str] = field(default_factory=list)
    """Where the others are."""
    count: int = 0
    kb: int = 0
    late: bool = False

    @classmethod
    def read(cls, output: bytes) -> Self:
        found = cls()
        for line in records(output):
            match line.partition("|")[::2]:
                case "path", path:
                    found.paths.append(path)
                case "folder", path:
                    found.folders.append(path)
                case "count", number:
                    found.count += int(number)
                case "kb", number:
                    found.kb += int(number)
                case "late", _:
                    found.late = True
        found.paths = leaves(found.paths)
        return found


@cache
def recorder_text() -> bytes:
    return to_bytes(script(__file__, "recorder"))


@cache
def recorder_path(store: str) -> str:
    """Each version has its own, as the records that it began may still need it."""
    return f"{store}/recorder-{hashlib.sha256(recorder_text()).hexdigest()[:12]}.sh"


def saving_text(wanted: Wanted, store: str, change_id: str, *, dry: bool = False, tell: bool = False) -> str:
    """With `dry`, it keeps nothing. With `tell`, it reports the roots."""
    limits = _assignments(file_bytes=wanted.file_bytes, limit_kb=wanted.limit_kb, spare=int(wanted.spares_disk))
    repositories = {} if dry else wanted.repositories  # to look at a work tree, git may run its filters
    recorder = quote(recorder_path(store))
    facts = _assignments(
        store=store,
        id=change_id,
        start=wanted.start,
        home=wanted.home,
        bound=wanted.bound or "//",
        confined=wanted.confined or "",
        doubt=int(not wanted.understood),
        prunes="yes" if any("-empty" in touch.find for touch in wanted.touches) else "",
        durable="yes" if wanted.durable else "",
        dry="yes" if dry else "",
        tell="yes" if tell else "",
        sealing="" if dry else f'{limits}\n. {recorder} && seal "$@"',
    )
    dirty = ["tell=", *_calls([Touch(path, How.REMOVED, recursive=True) for path in wanted.discardable])]
    calls = [
        *_calls(wanted.touches),
        *(join(["submodules", *each]) for each in wanted.removals),
        *dirty,
        *(join(["repository", *each, *wanted.revisions]) for each in repositories.items()),
    ]
    return "\n".join(
        [
            facts,
            limits,
            *wanted.glob_options,
            f"[ -s {recorder} ] && . {recorder} || exit {NOT_INSTALLED}",
            "begin",
            *calls,
            *(join(["each", "copied", _named(source)]) for source in wanted.copied if tell),
            "save",
        ]
    )


def _calls(touches: Sequence[Touch]) -> Iterator[str]:
    # A file that gets another name may be written under that one, and then a hard link to it is no copy.
    naming = [touch for touch in touches if touch.may_link or (touch.how is How.REPLACED and touch.sources)]
    writing = [touch for touch in touches if touch.how is How.WRITTEN]
    unlinked = "C" if naming and writing and len({*naming, *writing}) > 1 else "L"

    def way(touch: Touch) -> tuple[str, str]:
        letter = unlinked if touch.how in _UNLINKS else "W" if touch.how is How.WRITTEN else "M"
        both = touch.may_link or (touch.how is How.METADATA and touch.recursive)
        follows = "" if touch.how not in (How.WRITTEN, How.METADATA) else "both" if both else "yes"
        return letter if touch.recursive else letter.lower(), follows

    for (letter, follows), alike in groupby(touches, way):
        yield join(["touching", letter, follows])
        for touch in alike:
            if touch.find:
                yield join(["found", touch.path, *touch.find])
            elif touch.sources:
                yield join(["into", _named(touch), "yes" if touch.keeps_link else "", *map(_named, touch.sources)])
            else:
                yield join(["names", _named(touch), *_emptied(touch)])


def _named(name: Touch | Source) -> str:
    return ("g" if name.glob else "p") + name.path


def _emptied(touch: Touch) -> Iterator[str]:
    folder = touch.path.rstrip("/")
    while touch.parents and touch.how is How.REMOVED and (folder := posixpath.dirname(folder).rstrip("/")):
        yield _named(touch._replace(path=folder))


def _assignments(**values: object) -> str:
    return " ".join(f"{name}={quote(str(value))}" for name, value in values.items())
