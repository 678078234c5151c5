"""A change, or an undo's plan, as a unified diff. Secrets are masked before lines are compared."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from shellkeep.content import diffing, dotenv
from shellkeep.content.text import FileText, FindSecrets, printable
from shellkeep.errors import ShellkeepError
from shellkeep.paths import parent
from shellkeep.undo.changes.contents import Contents
from shellkeep.undo.changes.record import ChangeRecord
from shellkeep.undo.changes.steps import FOLDER, LINK, Old, PathState
from shellkeep.undo.changes.undoing import Reversal

MOST_FILES = 100
_MOST_BYTES = 1 << 20
_WORDS = {FOLDER: "folder", LINK: "link"}

Withheld = Callable[[str, PathState], str | None]
"""Why the content of a path must not be shown."""
KEYS_ONLY = "it is an environment file"


class _Side(NamedTuple):
    state: PathState | None
    content: str | bytes | None
    """The file that holds it, or the bytes. None if it is not compared."""


class _Section(NamedTuple):
    path: str
    old: _Side
    new: _Side
    moved_from: str | None = None


async def change_diff(contents: Contents, find_secrets: FindSecrets, withheld: Withheld) -> str:
    record, came_from = contents.record, {step.moved_to: step.path for step in contents.steps if step.moved_to}
    implied = {parent(step.path) for step in contents.steps}
    steps = [step for step in contents.steps if (step.before and step.after) or step.path not in implied]
    steps = sorted((step for step in steps if step.after or not step.moved_to), key=lambda step: "/.git/" in step.path)
    await contents.lay_out(steps[:MOST_FILES])
    sections = []
    for path, before, after, old, moved_to in steps:
        same = old is Old.SAME and before and after and before.type == after.type
        was = _Side(None if moved_to else before, None if same else record.copy_of(path, "old"))
        now = _Side(after, None if same or path in came_from else record.copy_of(path, "new"))
        sections.append(_Section(path, was, now, came_from.get(path)))
    git = [line for repository in contents.repositories for line in repository.lines()]
    return await _render(record, sections, git, find_secrets, withheld)


async def undo_diff(reversal: Reversal, find_secrets: FindSecrets, withheld: Withheld) -> str:
    record, leaving = reversal.contents.record, {fix.moved_from for fix in reversal.fixes}
    implied = {parent(fix.path) for fix in reversal.fixes}
    sections = []
    for fix in sorted(reversal.fixes, key=lambda fix: "/.git/" in fix.path):
        if (fix.now and fix.wanted) or not (fix.path in implied or fix.path in leaving):
            now = _Side(
                None if fix.path in leaving else fix.now, fix.path if fix.has_content or not fix.wanted else None
            )
            wanted = _Side(fix.wanted, record.copy_of(fix.path, "old") if fix.from_copy else fix.merged)
            sections.append(_Section(fix.path, now, wanted, fix.moved_from))
    git = [line for repository in reversal.repositories for line in repository.doing.lines()]
    return await _render(record, sections, git, find_secrets, withheld)


async def _render(
    record: ChangeRecord, sections: Sequence[_Section], git: list[str], find_secrets: FindSecrets, withheld: Withheld
) -> str:
    shown = sections[:MOST_FILES]
    reasons = {
        each.path: next(filter(None, (withheld(each.path, state) for state, _ in each[1:3] if state)), None)
        for each in shown
    }
    sides = (side for each in shown if reasons[each.path] in (None, KEYS_ONLY) for side in (each.old, each.new))
    files = [side.content for side in sides if side.state and isinstance(side.content, str)]
    read = dict(zip(files, await record.contents(files, _MOST_BYTES), strict=True))

    def content(side: _Side) -> bytes | None:
        if side.state is None or side.state.is_folder:
            return b""
        return read.get(side.content) if isinstance(side.content, str) else side.content

    def lines() -> Iterator[str]:
        yield from map(printable, git)
        for each in shown:
            yield from _heading(each)
            if not any(side.state and not side.state.is_folder and side.content is not None for side in each[1:3]):
                continue
            old, new = content(each.old), b"" if each.moved_from else content(each.new)
            reason = reasons[each.path]
            if reason == KEYS_ONLY and old is not None and new is not None:
                yield _keys(old, new)
            elif reason:
                yield f"[Not shown: {reason}.]"
            elif old is None or new is None:
                yield "[Not shown: it is over 1 MB, or has no copy.]"
            else:
                yield _unified(each, FileText(old, find_secrets), FileText(new, find_secrets))
        if left := len(sections) - len(shown):
            yield f"[{left:,} more paths are not shown. Ask for one path to see it.]"

    return await asyncio.to_thread(lambda: "\n".join(filter(None, lines())))


def _keys(old: bytes, new: bytes) -> str:
    try:
        return dotenv.compare(old, new)
    except ShellkeepError:
        return f"[Not shown: {KEYS_ONLY}.]"


def _heading(section: _Section) -> Iterator[str]:
    name, old, new = printable(section.path), section.old.state, section.new.state
    if section.moved_from:
        yield f"moved {printable(section.moved_from)} to {name}{', replacing it' if old else ''}"
    elif old and new and old.type == new.type:
        facts = [f"mode {old.mode:o} to {new.mode:o}"] if old.mode != new.mode else []
        facts += [f"owner {old.owner} to {new.owner}"] if old.owner != new.owner else []
        yield f"changed {name}" + (f" ({', '.join(facts)})" if facts else "")
    else:
        sides = (("deleted", old), ("added", new))
        yield from (f"{verb} {_WORDS.get(state.type, 'file')} {name}" for verb, state in sides if state)


def _unified(section: _Section, old: FileText, new: FileText) -> str:
    if old.is_binary or new.is_binary:
        return "[Binary content.]"
    name = printable(section.path)
    return diffing.unified(
        old, new, {}, (name if section.old.state else "/dev/null", name if section.new.state else "/dev/null")
    )
