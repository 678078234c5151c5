"""What differs between a checkpoint and the workspace, and which of that a restore may touch. Pure."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from shellkeep.paths import parent
from shellkeep.undo.checkpoints.manifest import COVERED, REASONS, ROOT, Entry, Manifest, PathKind, same, shown
from shellkeep.undo.checkpoints.scope import Coverage, IgnoreFiles, is_ignored

_MOST_SKIPPED = 100


class Step(NamedTuple):
    """One path to bring from `now` back to `then`. None is absent."""

    path: str
    then: Entry | None
    now: Entry | None


@dataclass(frozen=True)
class FileChange:
    path: str
    """Relative to the workspace. A folder's ends in a slash."""
    status: Literal["added", "modified", "deleted"]
    """What happened since the checkpoint. A restore does the reverse."""


class Comparison(NamedTuple):
    steps: list[Step]
    """In path order, so a folder comes before its contents."""
    left: dict[str, str]
    """Paths that differ, or may, and are left alone, with the reason."""


class Past(NamedTuple):
    """A checkpoint, with the rules under which it was taken."""

    entries: Manifest
    scope: Coverage
    ignore_files: IgnoreFiles


def compare(
    past: Past,
    entries: Manifest,
    changed: list[str],
    scope: Coverage,
    busy: Mapping[str, str],
    hindrance: Callable[[Step], str | None],
) -> Comparison:
    """A path is touched only if both sides covered it: there is a copy to put back, and a copy of what goes.

    `changed` are the paths whose entries differ. `hindrance` says why a step with its copies still cannot be taken.
    """
    steps: dict[str, Step] = {}
    left: dict[str, str] = {}
    closed: set[str] = set()
    for path in sorted(changed):
        step = Step(path, past.entries.get(path), entries.get(path))
        if parent(path) in closed:
            closed.add(path)
        elif not same(step.then, step.now):
            obstacle = busy.get(path) or _obstacle(step, past, scope)
            if obstacle is None and (reason := hindrance(step)):
                left[path] = reason
                if not is_folder(step.now):
                    closed.add(path)
            elif obstacle is None:
                steps[path] = step
            elif obstacle:
                left[path] = obstacle
            if obstacle is not None or is_locked(step):
                closed.add(path)

    if ROOT not in past.entries:  # it had been deleted; the folder stays, since sessions are in it
        steps.pop(ROOT, None)
    removes_folders = any(is_folder(now) and not is_folder(then) for _, then, now in steps.values())
    occupied = {parent(path) for path in entries if path not in steps} if removes_folders else set()
    for path, step in reversed(list(steps.items())):
        if path in occupied and is_folder(step.now) and not is_folder(step.then):
            del steps[path]
            left[path] = "a folder that holds something with no copy"
            occupied.add(parent(path))
    return Comparison(list(steps.values()), left)


def _obstacle(step: Step, past: Past, scope: Coverage) -> str | None:
    """Why the step is not taken: a reason, or "" if that needs no mention. None if it is taken."""
    path, then, now = step
    if is_locked(step):
        return None
    if now and now.kind not in COVERED:
        if then and then.kind in COVERED and now.kind is not PathKind.OUTSIDE:
            return f"now {REASONS.get(now.kind, 'out of reach')}, so it has no copy"
        return ""
    if then and then.kind is PathKind.GIT:
        return "git's own data, which is never copied"
    if then and then.kind not in COVERED:
        excluded: PathKind | None = then.kind
    elif then:
        return _reason(scope.exclusion(path, is_folder(then)))
    elif not (excluded := past.scope.exclusion(path, is_folder(now))):
        excluded = PathKind.IGNORED if is_ignored(path, is_folder(now), past.ignore_files) else None
    reason = _reason(excluded)
    return reason and f"{reason} when the checkpoint was taken"


def _reason(excluded: PathKind | None) -> str | None:
    return excluded and REASONS.get(excluded, "")


def is_locked(step: Step) -> bool:
    """Whether a chmod took away the owner's access, which a restore can give back before it takes its copy."""
    _, then, now = step
    if not (then and now):
        return False
    if (then.kind, now.kind) == (PathKind.FILE, PathKind.UNREADABLE):
        return not now.mode & 0o400
    return (then.kind, now.kind) == (PathKind.FOLDER, PathKind.UNLISTABLE) and now.mode & 0o500 != 0o500


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind in (PathKind.FOLDER, PathKind.UNLISTABLE)


def changes(steps: list[Step]) -> list[FileChange]:
    """The steps for a reader, without the folders that merely come and go with their files."""
    implied = {parent(step.path) for step in steps}
    found = []
    for path, then, now in steps:
        folder = is_folder(then or now) and is_folder(now or then)
        name = f"{shown(path)}/" if folder else shown(path)
        if then and now:
            found.append(FileChange(name, "modified"))
        elif not (folder and path in implied):
            found.append(FileChange(name, "added" if now else "deleted"))
    return found


def left_alone(entries: Manifest, left: Mapping[str, str]) -> dict[str, str]:
    """Paths and reasons for a reader: `left`, and then all else that has no copy. A long list is cut."""
    order = list(REASONS)
    markers = sorted((order.index(entry.kind), path) for path, entry in entries.items() if entry.kind in REASONS)
    reasons = [*left.items(), *((path, REASONS[order[rank]]) for rank, path in markers if path not in left)]
    found = {shown(path): reason for path, reason in reasons[:_MOST_SKIPPED]}
    if len(reasons) > _MOST_SKIPPED:
        found[f"... and {len(reasons) - _MOST_SKIPPED} more"] = "not listed"
    return found


def holders(paths: Iterable[str]) -> set[str]:
    """Every folder above one of the paths."""
    found: set[str] = set()
    for path in paths:
        while path != ROOT and (path := parent(path)) not in found:
            found.add(path)
    return found
