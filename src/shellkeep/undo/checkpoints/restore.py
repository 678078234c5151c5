"""Turning a plan into the job that carries it out. Pure.

All new content is written out first, so a full disk stops the job before it has changed anything. From then on it
goes past errors, and the caller looks at the workspace again to learn what did not come back.
"""

from collections.abc import Iterable, Mapping

from shellkeep.paths import parent
from shellkeep.quoting import join, quote, to_name
from shellkeep.undo.attributes import grouped
from shellkeep.undo.checkpoints import listing
from shellkeep.undo.checkpoints.access import WriteAccess
from shellkeep.undo.checkpoints.listing import Stat
from shellkeep.undo.checkpoints.manifest import ROOT, Manifest, PathKind
from shellkeep.undo.checkpoints.plan import Step, is_folder
from shellkeep.undo.checkpoints.walking import describing


def unlock_job(steps: Iterable[Step]) -> str:
    """Give the owner read access again. These paths were listed as files and folders, never as links."""
    lines = []
    locked = {step.path: step.then for step in steps if step.then}
    for bits, paths in grouped(locked, lambda path: "u+rx" if is_folder(locked[path]) else "u+r").items():
        lines.append(f"reachable any {join(paths)} | with_each chmod {bits}")
    return "\n".join([*lines, ":"])


def restore_job(steps: list[Step], access: WriteAccess, stats: Mapping[str, Stat]) -> str:
    entries = access.now
    files = {step.path: step.then for step in steps if step.then and not is_folder(step.then)}
    by_folder = grouped(files, parent)
    watched = _watched(steps, entries)
    copied = b"".join(stats[path].record + listing.END for path in watched if path in stats)
    lines = [
        "begin",
        *_staging(files, by_folder, access),
        f"commit {quote(to_name(copied))} {quote(describing(watched, 0))}",
    ]

    def apply(command: str, paths: list[str], only: str = "any") -> None:
        if paths:
            lines.append(f"reachable {only} {join(paths)} | with_each {command}")

    above = {parent(step.path) for step in steps}
    read_only = {path: now for path in above if (now := entries.get(path)) and is_folder(now) and not now.mode & 0o200}
    apply("chmod u+w", sorted(read_only), "folders")
    apply("rm -f", [step.path for step in steps if _must_unlink(step)])
    removed = [step.path for step in reversed(steps) if is_folder(step.now) and not is_folder(step.then)]
    apply("rmdir", removed, "folders")
    new = {path: then for path, then, now in steps if then and is_folder(then) and not is_folder(now) and path != ROOT}
    # A chmod by one who is not in a folder's group clears its setgid bit, so such a folder is made with its mode.
    born = {path for path, then in new.items() if access.inherits(path) and then.mode & 0o7700 == 0o2700}
    masks = grouped(new, lambda path: (path.count("/"), ~new[path].mode & 0o77 if path in born else 0o77))
    for (_, mask), paths in sorted(masks.items()):
        lines.append(f"(umask {mask:03o}; reachable any {join(paths)} | with_each mkdir)")
    ways = {path: "make_in" for path in files if access.inherits(path)}
    ways |= {step.path: "write_into" for step in steps if access.in_place(step)}
    for number, (folder, paths) in enumerate(by_folder.items()):
        if renamed := [_name(path) for path in paths if path not in ways]:
            lines.append(f"place {quote(folder)} {number} {join(renamed)}")
        for path in filter(ways.__contains__, paths):
            lines.append(f"{ways[path]} {quote(folder)} {number} {quote(_name(path))} {files[path].mode:04o}")
    lines.append('cd /; rm -rf "$stage"')

    folders = read_only | {path: then for path, then, _ in steps if then and is_folder(then) and path not in born}
    for owner, paths in grouped(folders, lambda path: folders[path].owner).items():
        apply(f"chown -h {quote(owner)}", paths, "folders")
    for mode, paths in grouped(folders, lambda path: folders[path].mode).items():
        apply(f"chmod {mode:05o}", paths, "folders")  # with fewer digits, GNU chmod keeps a folder's setgid bit
    return "\n".join([*lines, ":"])


def busy_paths(output: bytes, steps: list[Step], entries: Manifest, stats: Mapping[str, Stat]) -> list[str] | None:
    """The paths that changed after they were copied, if the job stopped for that."""
    if not output.startswith(b"busy\0"):
        return None
    found = {stat.path: stat for stat in map(listing.parse, listing.records(output.removeprefix(b"busy\0")))}
    return [path for path in _watched(steps, entries) if found.get(path) != stats.get(path)]


def _watched(steps: list[Step], entries: Manifest) -> list[str]:
    """Where a late write would be lost. Folders need no watching, since rmdir spares one that is not empty."""
    return [path for path, _, now in steps if not is_folder(now) and is_folder(entries.get(parent(path)))]


def _staging(files: Manifest, by_folder: dict[str, list[str]], access: WriteAccess) -> list[str]:
    """Write each folder's files into a numbered folder of the stage, with their names, owners and modes."""
    staged: Manifest = {}
    index = []
    renames: list[str] = []
    for number, paths in enumerate(by_folder.values()):
        for path in paths:
            entry, place = files[path], f"{number}/{_name(path)}"
            staged[place] = entry
            if _name(path).lower().startswith(".git"):  # git refuses some of these names, and obeys others
                alias = f"aliases/{len(renames)}"
                renames.append(f"mkdir -p {number} && mv {alias} {quote(place)} || exit")
                place = alias
            index.append((place, f"{120000 if entry.kind is PathKind.LINK else 100644} {entry.blob}\t{place}"))
    lines = [f"write_out {join(line for _, line in sorted(index))}", *renames]
    ownable = {place: entry for place, entry in staged.items() if access.user.can_give(entry)}
    for owner, paths in grouped(ownable, lambda path: ownable[path].owner).items():
        lines.append(f"list {join(paths)} | xargs -0 chown -h {quote(owner)}")
    regular = {place: entry for place, entry in staged.items() if entry.kind is PathKind.FILE}
    for mode, paths in grouped(regular, lambda path: regular[path].mode).items():
        lines.append(f"list {join(paths)} | xargs -0 chmod {mode:04o}")
    return lines


def _must_unlink(step: Step) -> bool:
    """A rename replaces a file by a file in one step. Other kinds are cleared first, lest mv follow a link."""
    if step.now is None or is_folder(step.now):
        return False
    return not (step.then and step.then.kind is step.now.kind is PathKind.FILE)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
