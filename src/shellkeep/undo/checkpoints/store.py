"""A workspace's private git directory on the target: running jobs there, and keeping checkpoints in it."""

import asyncio
import copy
import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self

from shellkeep.errors import ShellkeepError
from shellkeep.quoting import join, to_bytes, to_name, to_text
from shellkeep.scripts import script
from shellkeep.shell.machine import Completed, Machine
from shellkeep.shell.turn import Errand
from shellkeep.undo import Locked
from shellkeep.undo.checkpoints import listing
from shellkeep.undo.checkpoints.access import User
from shellkeep.undo.checkpoints.ignore import Patterns
from shellkeep.undo.checkpoints.listing import Delta, Listing, Stat
from shellkeep.undo.checkpoints.manifest import EMPTY_BLOB, Manifest, patched, read_tree, stored_name
from shellkeep.undo.checkpoints.scope import STAGE_PREFIX, Coverage
from shellkeep.undo.checkpoints.walking import CROWDED, describing, halves

FORMAT = 1
WAIT = 30.0
MAX_ENTRIES = 500_000
MAX_LISTING_BYTES = 128 << 20
_TIMEOUT_SECS = 900
_NO_GIT, _LOCKED, _STALE = 69, 73, 75
_LONGEST_ARGUMENT = 24_000
_PART, _END = b"////", "\n#end"
_LARGEST_LIKELY = 1 << 20
_RULES_CACHED = 1000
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


class Keeping(NamedTuple):
    """The contents that a change needs."""

    change: str
    blobs: set[str]

    @property
    def job(self) -> str:
        return join(["keep", change_name(self.change), *self.blobs - {EMPTY_BLOB}])


class Unsaved(NamedTuple):
    """A checkpoint that is yet to be saved."""

    saved: Saved
    """But for its tree."""
    job: str
    nonce: str
    debt: int
    """0 if the job deletes unused objects."""


class Scan(NamedTuple):
    clock: float
    root: bytes | None
    """The root's own record, under the name "."."""
    token: str
    halves: list[Listing]
    follows: str
    delta: Delta
    """What changed in `halves` since the scan whose token is `follows`."""
    copies: dict[str, str]
    """The blobs of files that were copied after the walk."""


class ScanOrder(NamedTuple):
    job: str
    nonce: str
    last: Scan | None
    likely: Sequence[str]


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
        self.busy: Locked | None = None
        """What holds up the job that is being tried."""
        self.refs: list[Ref] = []
        """The checkpoints at the last scan, oldest first."""
        self._last_kept: Keeping | None = None
        self._ref_names = ""
        self._debt = 0
        self._copied_bytes = 0
        self._last_scan: Scan | None = None
        self._last_folders: set[str] = set()
        self._last_count = 0
        self._rules: dict[str, Patterns] = {}

    @classmethod
    async def open(cls, machine: Machine, root: str) -> Self:
        done = await machine.script(script(__file__, "probe"), await machine.data_folder())
        if done.exit_code:
            raise ShellkeepError(f"Checkpoints have no folder on {machine.target.label}: {_last_line(done.stderr)}.")
        tool, uid, groups, data_folder, _ = to_name(done.stdout).split("\0")
        return cls(machine, root, data_folder, tool, User(uid, frozenset(groups.split())))

    def learn_from(self, other: "Store") -> None:
        self.epoch, self._rules = other.epoch, dict(other._rules)
        if scan := other._last_scan:
            self._last_scan = scan._replace(halves=list(map(copy.copy, scan.halves)))
            self._last_folders, self._last_count = other._last_folders, other._last_count

    def wait_until(self, deadline: float, what: str) -> None:
        """Until when jobs wait for the lock, and what they tell others who wait for it."""
        self.deadline, self._purpose = deadline, f"{what} by Shellkeep server {os.getpid()}"

    async def run(self, file: str, job: str, *, guarded: bool = True, nonce: str = "") -> Completed:
        """Run calls of the functions in `file`.sh. A guarded job runs only in the epoch of the last scan."""
        text, *arguments = self._arguments(file, guarded, nonce)
        job += _END
        job, stdin = (job, None) if len(job) <= _LONGEST_ARGUMENT else ("", to_bytes(job))
        patience = 0  # at first, so that the holder is known even to a caller who is cut short
        while True:
            waiting, timeout = (str(patience), self._purpose), _TIMEOUT_SECS + patience
            done = await self._machine.script(text, *arguments, *waiting, job, stdin=stdin, timeout=timeout)
            if done.exit_code != _LOCKED:
                break
            self.busy = Locked(f"the checkpoints of {to_text(self._root)}", to_text(done.stdout))
            if (patience := min(int(self.deadline - time.monotonic()), 1)) <= 0:
                raise self.busy
        self.busy, done = None, replace(done, stderr=done.stderr.split(b"\0", 1)[-1])
        if done.exit_code == _STALE:
            raise Stale
        if done.exit_code == _NO_GIT:
            place = self._machine.target.label
            raise ShellkeepError(f"Checkpoints need git, which was not found on {place}. Install git there.")
        if done.exit_code:
            raise self.failure(done.stderr)
        return done

    async def errand(self, file: str, job: str, *, guarded: bool, nonce: str) -> Errand | None:
        """The same, for a command to take along. It waits for no lock. None if the job is too long for that."""
        if len(job) > _LONGEST_ARGUMENT:
            return None
        text, *arguments = self._arguments(file, guarded, nonce)
        environment = (await self._machine.facts()).environment
        variables = [f"{name}={environment[name]}" for name in ("PATH", "LD_LIBRARY_PATH") if name in environment]
        return Errand(["sh", "-c", text, "sh", *arguments, "0", self._purpose, job + _END], variables)

    def _arguments(self, file: str, guarded: bool, nonce: str) -> list[str]:
        text, stage = script(__file__, file) + '\neval "$job"', STAGE_PREFIX + _digest(self.folder)[:8]
        epoch = self.epoch if guarded else ""
        return [text, self.folder, self._root, stage, self._tool, epoch, nonce or secrets.token_hex(8)]

    async def read_state(self) -> None:
        self._set_state(*(await self.run("scan", "state", guarded=False)).stdout.split(_PART)[:3])

    async def scan(self, folders: set[str], paths: Collection[str], likely: Sequence[str], most_bytes: int) -> Scan:
        """List the folders, and learn the store's state. Only what changed since the last scan crosses the link.

        `paths` are what the folders held lately. The `likely` files are copied too, if they are small.
        """
        order = await self.order_scan(folders, paths, likely, most_bytes)
        try:
            done = await self.run("scan", order.job, guarded=False, nonce=order.nonce)
        except Stale:  # another session has scanned since
            return await self.scan(folders, paths, likely, most_bytes)
        return await self.read_scan(order, done.stdout)

    async def order_scan(
        self, folders: set[str], paths: Collection[str], likely: Sequence[str], most_bytes: int
    ) -> ScanOrder:
        """Unless its answer is read, the next scan is a whole one."""
        last, self._last_scan = self._last_scan, None
        job = ""
        if not last or self._last_folders != folders or abs(len(paths) - self._last_count) > CROWDED:
            self._last_folders, self._last_count = set(folders), len(paths)
            one, two = await asyncio.to_thread(halves, folders, paths)
            job += join(["set_folders", "1", one]) + "\n" + join(["set_folders", "2", two]) + "\n"
        job += f"scan {last.token if last else 'none'} {MAX_LISTING_BYTES}"
        if likely:
            job += f" && copy_small {min(most_bytes, _LARGEST_LIKELY)} {join(likely)}"
        return ScanOrder(job, secrets.token_hex(8), last, likely)

    async def read_scan(self, order: ScanOrder, answer: bytes) -> Scan:
        epoch, debt, names, form, *parts, copied = answer.split(_PART)
        self._check_walk(answer, b"\n".join(part.strip() for part in parts[1::2] if part))
        self._set_state(epoch, debt, names)
        heads, *bodies = parts[::2]
        copies = {path: blob for path, blob in zip(order.likely, _outcomes(copied), strict=False) if len(blob) > 1}
        base = order.last if form == b"delta" else None
        self._last_scan = await asyncio.to_thread(_read_scan, heads, bodies, base, order.nonce, copies)
        return self._last_scan

    async def list_folders(self, folders: Iterable[str]) -> list[bytes]:
        done = await self.run("scan", join(["list_folders", str(MAX_LISTING_BYTES), describing(folders, 1)]))
        self._check_walk(done.stdout, done.stderr)
        return await asyncio.to_thread(listing.records, done.stdout)

    async def copy(self, stats: Sequence[Stat], made: Mapping[str, str], keeping: Keeping | None = None) -> list[str]:
        """Copy files and links in, but for copies `made` already. For each: its blob, or the letter by which copy.sh
        says why it has none. `keeping` is done in the same job, with these copies added to it."""
        found = {stat.path: made[stat.path] for stat in stats if stat.path in made and stat.type == "-"}
        if rest := [stat for stat in stats if stat.path not in found]:
            job = "copy " + await asyncio.to_thread(join, (stat.type + stat.path for stat in rest))
            if keeping:
                keeping.blobs.update(found.values())
                job += f" && {keeping.job} $ids"
            done = await self.run("saved" if keeping else "copy", job)
            if len(outcomes := _outcomes(done.stdout)) != len(rest):
                raise self.failure(done.stderr)
            found.update(zip((stat.path for stat in rest), outcomes, strict=True))
            if keeping:
                self._last_kept = Keeping(keeping.change, keeping.blobs.union(outcomes))
        self._copied_bytes += sum(stat.size for stat in stats)
        return [found[stat.path] for stat in stats]

    async def read_patterns(self, blobs: Mapping[str, str]) -> dict[str, Patterns]:
        """The rules in stored .gitignore files, by folder."""
        if len(self._rules) > _RULES_CACHED + len(blobs):
            self._rules = {}
        if missing := sorted(set(blobs.values()) - self._rules.keys()):
            contents = await self.read_blobs(missing)
            self._rules |= await asyncio.to_thread(lambda: dict(zip(missing, map(Patterns, contents), strict=True)))
        return {folder: self._rules[blob] for folder, blob in blobs.items()}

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

    async def keep(self, keeping: Keeping) -> None:
        """With no blobs, it lets go of any that a copy has just kept."""
        done = self._last_kept.blobs if self._last_kept and self._last_kept.change == keeping.change else None
        if not keeping.blobs and done is not None:
            await self.run("saved", join(["release", change_name(keeping.change)]))
        elif not keeping.blobs <= (done or set()):
            await self.run("saved", keeping.job)
        self._last_kept = None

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

    async def draft(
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
        keeping: Keeping | None,
    ) -> Unsaved:
        """A checkpoint that differs from `base` in the `changed` paths. Saving it deletes the `drop` ones."""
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
        if debt >= (_DEBT_AFTER_PRUNING if drop else _DEBT_AT_MOST):
            debt = 0
        job = join(["save", self._ref_names, stream, str(debt), *(old.name for old in drop)])
        saved = Saved(checkpoint, "", dict(entries), scope.paths, scope.ignores, undoes)
        return Unsaved(saved, f"{keeping.job} && {job}" if keeping else job, secrets.token_hex(8), debt)

    def read_save(self, draft: Unsaved, answer: bytes) -> Saved:
        tree, names = to_name(answer).split("\n")
        self._set_refs(names)
        self._copied_bytes, self._debt = 0, draft.debt
        if not draft.debt:
            self.epoch = draft.nonce
        return replace(draft.saved, tree=tree.split()[2])

    def _set_state(self, epoch: bytes, debt: bytes, names: bytes) -> None:
        self.epoch, self._debt = epoch.decode(), int(debt or 0)
        self._set_refs(to_name(names))

    def _set_refs(self, names: str) -> None:
        if names != self._ref_names:
            matches = filter(None, (re.fullmatch(_REF, name) for name in names.split()))
            self.refs = sorted(Ref(int(match[1]), match[0].partition(".")[0], match[2]) for match in matches)
            self._ref_names = names

    def _check_walk(self, listed: bytes, errors: bytes) -> None:
        """A path may vanish or be unreadable. After any other error, what was not listed would be taken for absent."""
        if len(listed) >= MAX_LISTING_BYTES:
            raise too_many_files()
        for message in re.split(rb"\n(?=\w+: )", errors.strip()):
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


def _outcomes(output: bytes) -> list[str]:
    """From what `copy` prints. Empty if that is not whole."""
    letters, *blobs = output.decode().split() or [""]
    ids = iter(blobs)
    return [next(ids) if letter == "c" else letter for letter in letters] if letters.count("c") == len(blobs) else []


def _read_scan(heads: bytes, bodies: list[bytes], last: Scan | None, token: str, copies: dict[str, str]) -> Scan:
    clock, *roots = (record.split(b"|", 6) for record in listing.records(heads))
    root = b"|".join([*roots[0][:6], b"."]) if roots else None
    now = listing.seconds(clock[5].decode())
    if not last:
        return Scan(now, root, token, list(map(Listing, bodies)), "none", Delta(set(), set()), copies)
    one, two = (half.patch(body) for half, body in zip(last.halves, bodies, strict=True))
    gone, fresh = one.gone | two.gone, one.fresh | two.fresh  # a folder may have moved to the other half
    return Scan(now, root, token, last.halves, last.token, Delta(gone - fresh, fresh - gone), copies)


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
