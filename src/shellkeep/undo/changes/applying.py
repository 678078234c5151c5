"""Turning an undo's plan into calls of undo.sh. Pure.

New content takes its place by a rename once it is whole, and what goes is removed last. The calls go past errors, and
end with a look at what came of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from shellkeep.paths import folders_above, parent
from shellkeep.quoting import join, quote, to_name
from shellkeep.undo.attributes import grouped
from shellkeep.undo.changes.plan import Fix
from shellkeep.undo.changes.record import ChangeRecord, batches
from shellkeep.undo.changes.steps import FILE, LINK, PathState


def applying_text(fixes: Sequence[Fix], now: Mapping[str, PathState], undone: ChangeRecord, own: ChangeRecord) -> str:
    """`own` is the undo's record, which holds all that the undo replaces."""
    going = [fix for fix in fixes if fix.now and (fix.wanted is None or _must_clear(fix))]
    cleared = {fix.path for fix in going if fix.wanted}
    in_the_way = {fix.path for fix in going if fix.path in cleared or not cleared.isdisjoint(folders_above(fix.path))}
    moved = {fix.moved_from for fix in fixes if fix.moved_from}
    made = [fix for fix in fixes if fix.makes_folder]
    entered = {
        parent(fix.path) for fix in fixes if not fix.in_place and (fix.has_content or not fix.now or not fix.wanted)
    }
    shut = {path: now[path] for path in entered if path in now and now[path].is_folder and ~now[path].mode & 0o300}
    last = [fix for fix in going if fix.path not in in_the_way]

    lines = [f"stage=.shellkeep-{own.id}", *_checks(fixes)]
    lines += _each_folder("chmod u+wx", shut)
    lines += _removals([fix for fix in going if fix.path in in_the_way])
    lines += _each_folder("mkdir", [fix.path for fix in made])
    placed = [fix for fix in fixes if fix.has_content and not fix.in_place]
    for folder, there in grouped(placed, lambda fix: parent(fix.path)).items():
        lines += (_placing(folder, batch, undone, own) for batch in batches(there))
    lines += (_rewriting(fix, undone, own) for fix in fixes if fix.in_place)
    lines += [f'[ -n "$failed" ] || {line}' for line in _removals([fix for fix in last if fix.path in moved])]
    lines += _removals([fix for fix in last if fix.path not in moved])

    gone = {fix.path for fix in going}
    staying = [Fix(path, state._replace(mode=-1), state) for path, state in shut.items() if path not in gone]
    facts = {fix.path: fix for fix in (*staying, *fixes) if fix.wanted and (fix.in_place or not fix.has_content)}
    for folder, there in sorted(grouped(facts.values(), lambda fix: parent(fix.path)).items(), reverse=True):
        lines += (f"within {quote(folder)} {command}" for batch in batches(there) for command in _facts(batch))
    return "\n".join([*lines, f"look {join(fix.path for fix in fixes)}"])


def _checks(fixes: Sequence[Fix]) -> Iterator[str]:
    files = [(fix.path, fix.now) for fix in fixes if not (fix.now and fix.now.is_folder)]
    # What lies below a link or a file that goes is not this path's.
    replaced = {path for path, state in files if state}
    files = [(path, state) for path, state in files if replaced.isdisjoint(folders_above(path))]
    planned = (f"{state.size}|{state.inode}|{state.modified}|{path}//" for path, state in files if state)
    yield f"unchanged {quote(chr(10).join(planned))} {join(path for path, _ in files)}"


def _must_clear(fix: Fix) -> bool:
    """A rename replaces a file by a file in one step. Other kinds go first, lest mv follow a link."""
    assert fix.now
    assert fix.wanted
    return fix.now.type != fix.wanted.type or (fix.now.type == LINK and fix.has_content)


def _removals(fixes: Sequence[Fix]) -> Iterator[str]:
    yield from _each_folder("rm -f", [fix.path for fix in fixes if fix.now and not fix.now.is_folder])
    yield from _each_folder("rmdir", [fix.path for fix in fixes if fix.now and fix.now.is_folder], deepest_first=True)


def _each_folder(command: str, paths: Iterable[str], *, deepest_first: bool = False) -> Iterator[str]:
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[parent(path)].append(_name(path))
    for folder, names in sorted(by_folder.items(), reverse=deepest_first):
        yield from (f"within {quote(folder)} {command} {join(batch)}" for batch in batches(names))


def _placing(folder: str, fixes: Sequence[Fix], undone: ChangeRecord, own: ChangeRecord) -> str:
    steps = [f"open_stage {quote(folder)}"]
    together = defaultdict(list)
    for fix in fixes:
        source = own.copy_of(fix.moved_from, "old") if fix.moved_from else undone.copy_of(fix.path, "old")
        program = "share" if fix.moved_from or fix.shared else "cp -a"
        if fix.merged is not None:
            steps.append(f"printf %s {quote(to_name(fix.merged))} >{quote(_name(fix.path))}")
        elif _name(source) == _name(fix.path):
            together[program].append(source)
        else:
            steps.append(f"{program} {join([source, _name(fix.path)])}")
    steps += (f"{program} {join(sources)} ." for program, sources in together.items())
    # To make and its like, an edit that is taken back must look new.
    if edited := [_name(fix.path) for fix in fixes if fix.from_copy and not fix.shared and _is_edit(fix)]:
        steps.append(f"touch {join(edited)}")
    steps += _facts([fix._replace(now=None) for fix in fixes if not fix.shared])
    steps.append(f"mv -f {join(_name(fix.path) for fix in fixes)} ..")
    return f"{' && '.join(steps)}; close_stage $? {quote(folder)}"


def _is_edit(fix: Fix) -> bool:
    return bool(fix.now and fix.wanted and fix.now.type == fix.wanted.type == FILE)


def _rewriting(fix: Fix, undone: ChangeRecord, own: ChangeRecord) -> str:
    source = undone.copy_of(fix.path, "old") if fix.merged is None else f"{own.folder}/merged"
    rewrite = join(["within", parent(fix.path), "rewrite", _name(fix.path), source])
    if fix.merged is None:
        return rewrite
    return f"printf %s {quote(to_name(fix.merged))} >{quote(source)} && {rewrite}; rm -f {quote(source)}"


def _facts(fixes: Sequence[Fix]) -> Iterator[str]:
    """Owners first, since chown clears the set-id bits."""
    wanted = {fix.path: fix.wanted for fix in fixes if fix.wanted}
    same_type = {fix.path: fix.now for fix in fixes if fix.now and fix.now.type == wanted[fix.path].type}
    owned = [path for path in wanted if path not in same_type or same_type[path].owner != wanted[path].owner]
    for owner, paths in grouped(owned, lambda path: wanted[path].owner).items():
        yield join(["own", owner, *map(_name, paths)])
    for mode, paths in grouped(wanted, lambda path: None if wanted[path].type == LINK else wanted[path].mode).items():
        if mode is not None:  # with fewer digits, GNU chmod keeps a folder's setgid bit
            yield join(["set_mode", f"{mode:05o}", *map(_name, paths)])


def _name(path: str) -> str:
    return "./" + path.rpartition("/")[2]
