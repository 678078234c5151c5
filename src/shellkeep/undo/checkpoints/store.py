"""A workspace's private git directory on the target: running jobs there, and keeping checkpoints in it."""

import asyncio
import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self

from shellkeep.errors import ShellkeepError
from shellkeep.quoting import join, to_bytes, to_name, to_text
from shellkeep.scripts import script
from shellkeep.shell.machine import Completed, Machine
from shellkeep.undo import Locked
from shellkeep.undo.checkpoints import listing
from shellkeep.undo.checkpoints.access import User
from shellkeep.undo.checkpoints.listing import Delta, Listing, Stat
from shellkeep.undo.checkpoints.manifest import EMPTY_BLOB, Manifest, patched, read_tree, stored_name
from shellkeep.undo.checkpoints.scope import STAGE_PREFIX, Coverage

FORMAT = 1
WAIT = 30.0
MAX_ENTRIES = 500_000
MAX_LISTING_BYTES = 128 << 20
_TIMEOUT_SECS = 900
_NO_GIT, _LOCKED, _STALE = 69, 73, 75
_LONGEST_ARGUMENT = 24_000
# Finding unused objects costs a walk over every checkpoint, so it waits until they may add up to something.
# The debt is the bytes copied since the last time, plus a flat sum for each checkpoint.
_DEBT_OF_A_CHECKPOINT = 256 << 10
_DEBT_AFTER_PRUNING = 4 << 20
_DEBT_AT_MOST = 256 << 20
_REF = r"(\d+)-[0-9a-f]{4}\.(named|automatic|undo)"
_WALK_MAY_MISS = (b"No such file or directory", b"Not a directory", b"Permission denied", b"symbolic links", b"loop")

CheckpointKind = Literal["named", "automatic", "undo"]


class Stale(Exception):
    """Another session got in between two jobs. Nothing was changed, and the operation can start again."""


@dataclass(frozen=True)
class Checkpoint:
    id: str
    label: str | None
    created: str
    kind: CheckpointKind


class Ref(NamedTuple):
    number: int
    id: str
    kind: str

    @property
    def name(self) -> str:
        return f"refs/checkpoints/{self.id}.{self.kind}"


@dataclass(frozen=True)
class Saved:
    checkpoint: Checkpoint
    tree: str
    entries: Manifest
    paths: list[str]
    ignores: list[str]
    undoes: str | None
    """For an undo checkpoint, the one that was restored."""


class Scan(NamedTuple):
    clock: float
    root: bytes | None
    """The root's own record, under the name "."."""
    token: str
    halves: list[Listing]
    follows: str
    delta: Delta
    """What changed in `halves` since the scan whose token is `follows`."""


class Store:
    def __init__(self, machine: Machine, root: str, data_folder: str, tool: str, user: User) -> None:
        self._machine = machine
        self._root = root
        self._tool = tool
        self.user = user
        self.data_folder = data_folder
        self.folder = f"{data_folder}/checkpoints/v{FORMAT}/{_digest(root)}"
        self.epoch = ""
        self.deadline, self._purpose = 0.0, ""
        self.refs: list[Ref] = []
        """The checkpoints at the last scan, oldest first."""
        self._ref_names = ""
        self._debt = 0
        self._copied_bytes = 0
        self._last_scan: Scan | None = None
        self._last_folders: set[str] = set()

    @classmethod
    async def open(cls, machine: Machine, root: str) -> Self:
        done = await machine.script(script(__file__, "probe"), await machine.data_folder())
        if done.exit_code:
            raise ShellkeepError(f"Checkpoints have no folder on {machine.target.label}: {_last_line(done.stderr)}.")
        tool, uid, groups, data_folder, _ = to_name(done.stdout).split("\0")
        return cls(machine, root, data_folder, tool, User(uid, frozenset(groups.split())))

    def wait_until(self, deadline: float, what: str) -> None:
        """Until when jobs wait for the lock, and what they tell others who wait for it."""
        self.deadline, self._purpose = deadline, f"{what} by Shellkeep server {os.getpid()}"

    async def run(self, file: str, job: str, *, guarded: bool = True, nonce: str = "") -> Completed:
        """Run calls of the functions in `file`.sh. A guarded job runs only in the epoch of the last scan."""
        text, job = script(__file__, file) + '\neval "$job"', job + "\n#end"
        patience = max(0, int(self.deadline - time.monotonic()))
        stage = STAGE_PREFIX + _digest(self.folder)[:8]
        epoch = self.epoch if guarded else ""
        arguments = (self.folder, self._root, stage, self._tool, epoch, nonce or secrets.token_hex(8))
        waiting, timeout = (str(patience), self._purpose), _TIMEOUT_SECS + patience
        job, stdin = (job, None) if len(job) <= _LONGEST_ARGUMENT else ("", to_bytes(job))
        done = await self._machine.script(text, *arguments, *waiting, job, stdin=stdin, timeout=timeout)
        done = replace(done, stderr=done.stderr.split(b"\0", 1)[-1])
        if done.exit_code == _STALE:
            raise Stale
        if done.exit_code == _LOCKED:
            raise Locked(f"the checkpoints of {to_text(self._root)}", to_text(done.stdout))
        if done.exit_code == _NO_GIT:
            place = self._machine.target.label
            raise ShellkeepError(f"Checkpoints need git, which was not found on {place}. Install git there.")
        if done.exit_code:
            raise self.failure(done.stderr)
        return done

    async def scan(self, folders: set[str]) -> Scan:
        """List the folders, and learn the store's state. Only what changed since the last scan crosses the link."""
        last, self._last_scan = self._last_scan, None
        token, nonce = last.token if last else "none", secrets.token_hex(8)
        job = ""
        if not last or self._last_folders != folders:
            self._last_folders = set(folders)
            ordered = sorted(folders)
            job += f"set_folders 1 {join(ordered[::2])}\nset_folders 2 {join(ordered[1::2])}\n"
        try:
            done = await self.run("scan", f"{job}scan {token} {MAX_LISTING_BYTES}", guarded=False, nonce=nonce)
        except Stale:  # another session has scanned since
            return await self.scan(folders)
        self._check_walk(done)
        epoch, debt, names, form, heads, *bodies = done.stdout.split(b"\0")
        self.epoch, self._debt = epoch.decode(), int(debt or 0)
        self._set_refs(to_name(names))
        self._last_scan = await asyncio.to_thread(_read_scan, heads, bodies, last if form == b"delta" else None, nonce)
        return self._last_scan

    async def list_folders(self, folders: Iterable[str]) -> list[bytes]:
        done = await self.run("scan", f"list_folders {MAX_LISTING_BYTES} {join(folders)}")
        self._check_walk(done)
        return await asyncio.to_thread(listing.records, done.stdout)

    async def copy(self, stats: Sequence[Stat]) -> list[str]:
        """Copy files and links in. For each: its blob, or the letter by which copy.sh says why it has none."""
        items = await asyncio.to_thread(join, (stat.type + stat.path for stat in stats))
        done = await self.run("copy", f"copy {items}")
        outcomes, *blobs = done.stdout.decode().split()
        if outcomes.count("c") != len(blobs):
            raise self.failure(done.stderr)
        self._copied_bytes += sum(stat.size for stat in stats)
        ids = iter(blobs)
        return [next(ids) if outcome == "c" else outcome for outcome in outcomes]

    async def read_blobs(self, blobs: Sequence[str]) -> list[bytes]:
        output = (await self.run("saved", f"read_blobs {join(blobs)}")).stdout
        contents, at = [], 0
        for _ in blobs:
            start = output.index(b"\n", at) + 1
            if not (size := output[at:start].split()[-1]).isdigit():
                raise self.failure(b"a stored file is missing")
            contents.append(output[start : start + int(size)])
            at = start + int(size) + 1
        return contents

    async def keep(self, change: str, blobs: Iterable[str]) -> None:
        entries = (f"100644 blob {blob}\t{blob}" for blob in set(blobs) - {EMPTY_BLOB})
        await self.run("saved", join(["keep", change_name(change), *entries]))

    async def checkpoints(self) -> list[Checkpoint]:
        """Newest first."""
        done = await self.run("saved", "read_labels", guarded=False)
        found = [_checkpoint(json.loads(line)) for line in done.stdout.splitlines() if line]
        return sorted(found, key=lambda checkpoint: -int(checkpoint.id.partition("-")[0]))

    async def load(self, ref: Ref, near: Saved | None = None) -> Saved:
        """Given a checkpoint that is `near`, only the differences from it cross the link."""
        done = await self.run("saved", f"load {ref.name} {near.tree if near else ''}")
        try:
            commit, tree = done.stdout.decode().split("\0")
            about = json.loads(commit.partition("\n\n")[2])
            entries = await asyncio.to_thread(lambda: patched(near.entries, tree) if near else read_tree(tree))
            return Saved(
                _checkpoint(about), commit.split()[1], entries, about["paths"], about["ignores"], about["undoes"]
            )
        except (ValueError, KeyError):
            raise self.failure(f"{ref.name} is damaged, and should be deleted".encode()) from None

    async def save(
        self,
        entries: Manifest,
        changed: Sequence[str],
        base: Saved | None,
        *,
        label: str | None,
        kind: CheckpointKind,
        scope: Coverage,
        drop: Sequence[Ref],
        undoes: str | None,
    ) -> Saved:
        """Add a checkpoint that differs from `base` in the `changed` paths, and delete the `drop` ones."""
        number = self.refs[-1].number + 1 if self.refs else 1
        ref = Ref(number, f"{number}-{secrets.token_hex(2)}", kind)
        now = datetime.now(UTC)
        checkpoint = Checkpoint(ref.id, label, now.strftime("%Y-%m-%dT%H:%M:%SZ"), kind)
        about = {"paths": scope.paths, "ignores": scope.ignores, "undoes": undoes}
        message = json.dumps({"version": FORMAT, **vars(checkpoint), **about})
        stream = f"blob\ndata 0\ncommit {ref.name}\ncommitter Shellkeep <> {int(now.timestamp())} +0000\n"
        stream += f"data {len(message)}\n{message}\n"
        stream += await asyncio.to_thread(_tree_edits, entries, changed, base)
        debt = self._debt + self._copied_bytes + _DEBT_OF_A_CHECKPOINT
        collects = debt >= (_DEBT_AFTER_PRUNING if drop else _DEBT_AT_MOST)
        nonce = secrets.token_hex(8)
        job = join(["save", self._ref_names, stream, "0" if collects else str(debt), *(old.name for old in drop)])
        tree, names = to_name((await self.run("saved", job, nonce=nonce)).stdout).split("\n")
        self._set_refs(names)
        self._copied_bytes, self._debt = 0, 0 if collects else debt
        if collects:
            self.epoch = nonce
        return Saved(checkpoint, tree.split()[2], dict(entries), scope.paths, scope.ignores, undoes)

    def _set_refs(self, names: str) -> None:
        if names != self._ref_names:
            matches = filter(None, (re.fullmatch(_REF, name) for name in names.split()))
            self.refs = sorted(Ref(int(match[1]), match[0].partition(".")[0], match[2]) for match in matches)
            self._ref_names = names

    def _check_walk(self, done: Completed) -> None:
        """A path may vanish or be unreadable. After any other error, what was not listed would be taken for absent."""
        if len(done.stdout) >= MAX_LISTING_BYTES:
            raise too_many_files()
        for message in re.split(rb"\n(?=\w+: )", done.stderr.strip()):
            if message and not message.endswith(_WALK_MAY_MISS):
                raise self.failure(message)

    def failure(self, stderr: bytes) -> ShellkeepError:
        place = f"{to_text(self._root)} on {self._machine.target.label}"
        store = to_text(self.folder)
        if re.search(rb"(?i)no space left|out of diskspace|quota exceeded|disk is full|unable to write", stderr):
            return ShellkeepError(
                f"The disk is full or read-only under {place} or under its checkpoints ({store}). "
                "Free some space and try again."
            )
        return ShellkeepError(
            f"The checkpoints of {place} failed: {_last_line(stderr)}. Mend that and try again. They are in {store}."
        )


def change_name(change: str) -> str:
    if not re.fullmatch(r"[\w-]{1,100}", change, re.ASCII):
        raise ShellkeepError(f"{change[:100]!r} is not the id of a change.")
    return change


def too_many_files() -> ShellkeepError:
    return ShellkeepError(
        f"The workspace has too many files for a checkpoint (the limit is {MAX_ENTRIES:,}). "
        "Narrow it with paths, checkpoint_ignores or a .gitignore."
    )


def _read_scan(heads: bytes, bodies: list[bytes], last: Scan | None, token: str) -> Scan:
    clock, *roots = (record.split(b"|", 6) for record in listing.records(heads))
    root = b"|".join([*roots[0][:6], b"."]) if roots else None
    now = listing.seconds(clock[5].decode())
    if not last:
        return Scan(now, root, token, list(map(Listing, bodies)), "none", Delta(set(), set()))
    one, two = (half.patch(body) for half, body in zip(last.halves, bodies, strict=True))
    gone, fresh = one.gone | two.gone, one.fresh | two.fresh  # a folder may have moved to the other half
    return Scan(now, root, token, last.halves, last.token, Delta(gone - fresh, fresh - gone))


def _tree_edits(entries: Manifest, changed: Sequence[str], base: Saved | None) -> str:
    """The rest of a commit for git fast-import. It has no parent, so that deleting an older one frees its files."""
    lines = []
    if base:
        lines.append(f'M 040000 {base.tree} ""')
        lines += [f"D {stored_name(path, old)}" for path in changed if (old := base.entries.get(path))]
    lines += [f"M 100644 {new.blob} {stored_name(path, new)}" for path in changed if (new := entries.get(path))]
    return "\n".join([*lines, 'ls ""', "", "done", ""])


def _checkpoint(about: dict[str, Any]) -> Checkpoint:
    return Checkpoint(about["id"], about["label"], about["created"], about["kind"])


def _digest(path: str) -> str:
    return hashlib.sha256(to_bytes(path)).hexdigest()[:24]


def _last_line(stderr: bytes) -> str:
    return to_text(stderr).strip().rpartition("\n")[2][-300:] or "the script ended early"
