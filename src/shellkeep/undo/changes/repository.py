"""Taking back what a change did to a repository's refs, HEAD, stash and index, each entry by itself."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

from shellkeep.errors import ShellkeepError
from shellkeep.gate.git_work import Reach
from shellkeep.paths import is_within
from shellkeep.quoting import join, to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.undo.changes.record import ChangeRecord
from shellkeep.undo.changes.steps import records

_STASH, _INDEX = "refs/stash", "index"
NOT_PUSHES = "A push does not come back: the remote keeps what it was sent."


@dataclass
class GitState:
    """All of a repository, or only the entries that a change touched."""

    refs: dict[str, str] = field(default_factory=dict)
    stash: list[str] = field(default_factory=list)
    """A commit and a message each, newest first."""
    index: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By path: the mode, id and stage of each entry."""

    @classmethod
    def read(cls, lines: Iterable[str]) -> Self:
        state = cls()
        for line in sorted(lines, key=lambda line: line if line[:1] == "i" else ""):
            if line[:1] == "r":
                name, _, state.refs[name] = line[1:].partition(" ")
            elif line[:1] == "s":
                state.stash.append(line[1:])
            elif line[:1] == "i":
                entry, _, path = line[1:].partition("\t")
                state.index[path].append(entry)
        return state


@dataclass
class RepositoryChange:
    folder: str
    top: str
    before: GitState
    after: GitState

    @classmethod
    def read(cls, lines: Sequence[str]) -> Self:
        folder, top, *steps = lines
        before, after = (GitState.read(line[1:] for line in steps if line[0] == sign) for sign in "-+")
        return cls(folder, top, before, after)

    def below(self, path: str) -> "RepositoryChange":
        return self.only(lambda each: is_within(each, path))

    def only(self, is_kept: Callable[[str], bool]) -> "RepositoryChange":
        def part(state: GitState) -> GitState:
            refs = {name: value for name, value in state.refs.items() if is_kept(f"{self.folder}/{name}")}
            stash, index = (is_kept(f"{self.folder}/{name}") for name in (_STASH, _INDEX))
            return GitState(refs, state.stash if stash else [], state.index if index else {})

        return RepositoryChange(self.folder, self.top, part(self.before), part(self.after))

    def reversed(self) -> "RepositoryChange":
        return RepositoryChange(self.folder, self.top, self.after, self.before)

    def __bool__(self) -> bool:
        return self.before != self.after

    def lines(self) -> Iterator[str]:
        """For a diff."""
        before, after = self.before, self.after
        for name in sorted({*before.refs, *after.refs}):
            yield f"{self.folder}/{name}: {before.refs.get(name, 'none')} -> {after.refs.get(name, 'none')}"
        for verb, one, other in (("dropped", before, after), ("added", after, before)):
            yield from (f"{self.folder}/{_STASH}: {verb} {entry}" for entry in one.stash if entry not in other.stash)
        if staged := sorted({*before.index, *after.index}):
            more = f" and {len(staged) - 10:,} more" if staged[10:] else ""
            yield f"{self.folder}/{_INDEX}: {', '.join(staged[:10])}{more}"


@dataclass
class RepositoryUndo:
    doing: RepositoryChange
    """From what is there now to what will be."""
    conflicts: dict[str, str]

    @classmethod
    async def plan(
        cls, record: ChangeRecord, change: RepositoryChange, *, tops: Collection[str], pushed: bool, late: bool
    ) -> Self:
        """`tops` are the work trees of all the change's repositories."""
        old = change.before
        needed = [*(value for value in old.refs.values() if "/" not in value), *(each.split()[0] for each in old.stash)]
        needed += (entry.split()[1] for each in old.index.values() for entry in each if not entry.startswith("16"))
        done = await record.run(_text(change.folder, f"state && worktrees && missing {join(needed)}"))
        lines = records(done.stdout)
        undo = cls(RepositoryChange(change.folder, change.top, GitState(), GitState()), {})
        if done.exit_code:
            undo.conflicts[change.folder] = "git no longer takes it for a repository"
            return undo
        now, lost = GitState.read(lines), {line[1:] for line in lines if line[:1] == "m"}
        held = {branch[1:]: top[1:] for top, branch in pairwise(lines) if (top[:1], branch[:1]) == ("w", "b")}
        held.pop(now.refs["HEAD"], None)
        undo._plan_refs(change, now, lost, pushed, late)
        undo._spare_branches(held, tops)
        undo._plan_stash(change, now, lost, late)
        if _has_switched(change, now.refs["HEAD"], held):
            undo._spare_index(change, now)
        else:
            undo._plan_index(change, now, lost, late)
        return undo

    @property
    def paths(self) -> list[str]:
        now, wanted = self.doing.before, self.doing.after
        others = {_STASH: now.stash != wanted.stash, _INDEX: now.index != wanted.index}
        return [*map(self._path, {*now.refs, *wanted.refs, *filter(others.get, others)})]

    async def apply(self, record: ChangeRecord) -> tuple[list[str], dict[str, str]]:
        """What came back, and what git refused."""
        now, wanted = self.doing.before, self.doing.after
        names = sorted(
            {*now.refs, *wanted.refs}, key=lambda name: name in wanted.refs
        )  # `a` may be in the way of `a/b`
        calls = [join(["set_ref", name, wanted.refs.get(name, ""), now.refs.get(name, "")]) for name in names]
        if now.stash != wanted.stash:
            pairs = (word for entry in reversed(wanted.stash) for word in entry.partition(" ")[::2])
            calls.append(join(["set_stash", str(len(now.stash)), *pairs]))
        if now.index or wanted.index:
            gone = (f"0 {'0' * len(entries[0].split()[1])}\t{path}" for path, entries in now.index.items())
            come = (f"{entry}\t{path}" for path, entries in wanted.index.items() for entry in entries)
            calls.append(join(["set_index", *gone, *come]))
        done = await record.run(_text(self.doing.folder, "\n".join(calls)))
        failed = self.paths if done.exit_code else [self._path(line[1:]) for line in records(done.stdout)]
        restored = [path for path in self.paths if path not in failed]
        return restored, dict.fromkeys(failed, "NOT RESTORED: git refused, and may be at work there")

    def _plan_refs(self, change: RepositoryChange, now: GitState, lost: set[str], pushed: bool, late: bool) -> None:
        # HEAD comes first, as it decides which branch must stay.
        for name in sorted({*change.before.refs, *change.after.refs}):
            was, left, present = (state.refs.get(name) for state in (change.before, change.after, now))
            if present == was:
                continue
            if pushed and name.startswith("refs/remotes/"):
                self.conflicts[self._path(name)] = "it tells what the remote has, and a push does not come back"
            elif present != left or (late and present):
                self.conflicts[self._path(name)] = "it has moved since"
            elif was in lost:
                self.conflicts[self._path(name)] = "git has deleted its commit"
            elif was is None and name == self.doing.after.refs.get("HEAD", now.refs["HEAD"]) and len(now.refs) > 2:
                self.conflicts[self._path(name)] = "it is checked out"
            else:
                self.doing.before.refs |= {name: present} if present else {}
                self.doing.after.refs |= {name: was} if was else {}

    def _spare_branches(self, held: dict[str, str], tops: Collection[str]) -> None:
        """Worktrees share their branches. One that moved under another worktree would no longer match its files."""
        for name in held.keys() & self.doing.before.refs.keys():
            del self.doing.before.refs[name]
            self.doing.after.refs.pop(name, None)
            if held[name] not in tops:  # or else that worktree's own part of the undo sees to it
                self.conflicts[self._path(name)] = "another worktree has it checked out"

    def _plan_stash(self, change: RepositoryChange, now: GitState, lost: set[str], late: bool) -> None:
        old, left = change.before.stash, change.after.stash
        back = [entry for entry in old if entry in now.stash or entry not in left]
        if any(entry.split()[0] in lost for entry in back):
            self.conflicts[self._path(_STASH)] = "git has deleted its commit"
            return
        present = [*now.stash]
        wanted = [*(entry for entry in present if entry not in old and (late or entry not in left)), *back]
        while present and wanted and present[-1] == wanted[-1]:
            del present[-1], wanted[-1]
        self.doing.before.stash, self.doing.after.stash = present, wanted

    def _spare_index(self, change: RepositoryChange, now: GitState) -> None:
        paths = {*change.before.index, *change.after.index}
        if any(now.index.get(path) != change.before.index.get(path) for path in paths):
            self.conflicts[self._path(_INDEX)] = "another branch has been checked out since"

    def _plan_index(self, change: RepositoryChange, now: GitState, lost: set[str], late: bool) -> None:
        for path in {*change.before.index, *change.after.index}:
            was, left, present = (state.index.get(path, []) for state in (change.before, change.after, now))
            if present == was:
                continue
            if present != left or late or any(entry.split()[1] in lost for entry in was):
                self.conflicts[self._path(_INDEX)] = f"some of it has changed since, such as {path}"
                continue
            self.doing.before.index |= {path: present} if present else {}
            self.doing.after.index |= {path: was} if was else {}

    def _path(self, name: str) -> str:
        return f"{self.doing.folder}/{name}"


def _has_switched(change: RepositoryChange, head: str, held: Collection[str]) -> bool:
    """Whether the change moved the commit that its index went with, and `head` is now somewhere else."""
    before, after = change.before.refs, change.after.refs
    if "HEAD" in after:
        return head not in (before.get("HEAD"), after["HEAD"])
    moved = {name for name in before.keys() & after.keys() if name.startswith("refs/heads/") and name not in held}
    return bool(moved) and head not in moved


async def discardable(machine: Machine, folder: str, reach: Reach, revisions: Sequence[str]) -> list[str]:
    """The changed and untracked paths of a repository, and the ignored ones that git may overwrite."""
    done = await machine.script(script(__file__, "dirty"), folder, reach, *revisions)
    if done.exit_code:
        raise ShellkeepError("git could not list the changed files.")
    top, *names = to_name(done.stdout).split("\0")
    return [f"{top}/{name}" for name in names if name]


def _text(folder: str, calls: str) -> str:
    return f"{script(__file__, 'undo_git')}\n{join(['open_repository', folder])}\n{calls}"
