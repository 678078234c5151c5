"""A unified diff of a plan's steps.

git compares the contents under numbers, so no name or attribute has a say. The headers are written here, with the
real names, owners and all permission bits.
"""

import asyncio
import json
import re
from collections.abc import Iterator

from shellkeep.quoting import join, to_text
from shellkeep.undo.checkpoints.manifest import EMPTY_BLOB, Entry, PathKind, shown
from shellkeep.undo.checkpoints.plan import Step, is_folder
from shellkeep.undo.checkpoints.store import Store

MAX_DIFF_BYTES = 4 << 20
_MOST_FILES = 5000
_CUT = "[The diff is cut here. Ask for one path to see more.]\n"
_TYPE_BITS = {PathKind.FILE: 0o100000, PathKind.UNREADABLE: 0o100000, PathKind.LINK: 0o120000}


async def unified(store: Store, steps: list[Step]) -> str:
    listed = [step for step in steps if (step.then and step.now) or not is_folder(step.then or step.now)]
    part = listed[:_MOST_FILES]
    if not part:
        return ""
    trees = f"old=$(tree {_tree(part, 'then')}) && new=$(tree {_tree(part, 'now')})"
    done = await store.run("saved", f'{trees} && compare "$old" "$new" {MAX_DIFF_BYTES}')
    complete = done.stdout == b"end\n" or done.stdout.endswith(b"\nend\n")
    if not complete and len(done.stdout) < MAX_DIFF_BYTES:
        raise store.failure(done.stderr)
    patch = done.stdout.removesuffix(b"end\n") if complete else done.stdout[: done.stdout.rfind(b"\n") + 1]
    text = await asyncio.to_thread(_render, part, to_text(patch), complete)
    return text if complete and len(part) == len(listed) else text + _CUT


def _tree(steps: list[Step], side: str) -> str:
    entries = (getattr(step, side) if not _unreadable(step) else None for step in steps)
    blobs = (entry.blob if entry else EMPTY_BLOB for entry in entries)
    return join(f"100644 blob {blob}\t{number:05}" for number, blob in enumerate(blobs))


def _unreadable(step: Step) -> bool:
    return step.now is not None and step.now.kind is PathKind.UNREADABLE


def _render(steps: list[Step], patch: str, complete: bool) -> str:
    pieces = re.split(r"(?m)^diff --git a/(\d+) b/\d+\n", patch)
    bodies = dict(zip(map(int, pieces[1::2]), pieces[2::2], strict=True))
    shown_steps = steps if complete else steps[: max(bodies, default=-1) + 1]
    return "".join(line for number, step in enumerate(shown_steps) for line in _section(step, bodies.get(number, "")))


def _section(step: Step, body: str) -> Iterator[str]:
    path, then, now = step
    old, new = _quoted(f"a/{shown(path)}"), _quoted(f"b/{shown(path)}")
    yield f"diff --git {old} {new}\n"
    if then and now:
        if _mode(then) != _mode(now):
            yield f"old mode {_mode(then)}\nnew mode {_mode(now)}\n"
        if then.owner != now.owner:
            yield f"old owner {then.owner}\nnew owner {now.owner}\n"
    elif then:
        yield f"deleted file mode {_mode(then)}\n"
    elif now:
        yield f"new file mode {_mode(now)}\n"
    old, new = old if then else "/dev/null", new if now else "/dev/null"
    if (start := body.find("\n@@ ")) >= 0:
        yield f"--- {old}\n+++ {new}{body[start:]}"
    elif "\nBinary files " in body:
        yield f"Binary files {old} and {new} differ\n"


def _mode(entry: Entry) -> str:
    return f"{_TYPE_BITS.get(entry.kind, 0o40000) | entry.mode:06o}"


def _quoted(name: str) -> str:
    return name if name.isprintable() else json.dumps(name, ensure_ascii=False)
