"""Closing a change's entry, also long after its call, and letting old changes go."""

import asyncio
import contextlib
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from shellkeep.engine.call import Call
from shellkeep.engine.core import Core
from shellkeep.engine.execution import Receipt
from shellkeep.engine.hops import stored_route
from shellkeep.engine.place import Place
from shellkeep.errors import ShellkeepError
from shellkeep.output.redact import Redactor
from shellkeep.paths import folders_above, parent
from shellkeep.quoting import to_text
from shellkeep.settings import MB
from shellkeep.undo.changes.contents import to_stored
from shellkeep.undo.changes.history import Change, History, OpenChange
from shellkeep.undo.changes.record import ChangeRecord
from shellkeep.undo.changes.saving import Summary
from shellkeep.undo.changes.steps import leaves
from shellkeep.undo.checkpoints import Kept, Step, Workspace

MOST_CHANGES = 2000
"""For each place."""
_PATHS_KEPT = 1000
_SETTLE_SECS = 10
_HANDED_OVER_SECS = 3600
_DAY = 86400
_GIT_STATE = re.compile(r"\.git/(.+/)?(HEAD|index|refs/.+)$")


async def close_change(
    history: History,
    entry: OpenChange,
    record: ChangeRecord,
    workspace: Workspace | None,
    redactor: Redactor,
    *,
    summary: Summary | None = None,
    late: bool = False,
) -> Change | None:
    """None if nothing changed. `summary` is the record's, if that is known already."""
    checkpoint = entry.change.checkpoint

    async def sealed() -> Summary:
        return summary or await record.seal(late=late)

    async def altered() -> list[Step]:
        return (await workspace.altered(checkpoint, keep_as=record.id)).steps if workspace and checkpoint else []

    found, steps = await asyncio.gather(sealed(), altered())
    stored = to_stored(workspace.root, steps) if workspace else []
    git_state = {*filter(_GIT_STATE.search, found.paths)} if checkpoint else set()
    theirs = history.paths_beside(entry.change) if stored or git_state else set()
    stored = _without(stored, theirs)
    if shared := git_state & theirs:
        found = replace(
            found, paths=[each for each in found.paths if each not in shared], count=found.count - len(shared)
        )
    if late:  # where the record has seen the end, it alone counts
        stored = _without(stored, set(found.paths))
    if not (found.count or stored):
        entry.delete()
        if shared:
            await record.remove([record.id])
        if workspace and steps:
            await workspace.kept.release([record.id])
        return None
    if stored:
        entry.keep_steps(stored)
    paths = leaves([*found.paths, *(step[0] for step in stored)])
    folders = list(dict.fromkeys([*found.folders, *map(parent, paths[_PATHS_KEPT:])]))

    def masked(names: list[str]) -> list[str]:
        return [redactor.redact(to_text(name)) for name in names[:_PATHS_KEPT]]

    entry.add(
        is_open=False,
        late=found.late or (late and bool(stored)),
        paths=masked(paths),
        folders=masked(folders),
        count=max(len(paths), found.count),
        kb=found.kb,
        on_target=bool(found.count),
    )
    return entry.change


def _without(steps: list[Any], others: set[str]) -> list[Any]:
    """What other calls changed while a long command ran is theirs, and so are the folders that they made for it."""
    theirs = {folder for path in others for folder in folders_above(path)}
    ours = {folder for path, *_ in steps if path not in others and path not in theirs for folder in folders_above(path)}
    return [step for step in steps if step[0] not in others and (step[0] in ours or step[0] not in theirs)]


def stamp(call: Call, receipt: Receipt, change: Change) -> None:
    receipt.change_id, receipt.changed = change.id, change.first_paths
    call.record.note("change", change_id=change.id, paths=receipt.changed, count=change.count)


async def settle(core: Core, change: Change, *, ended: bool = False, needed: bool = False) -> Change | None:
    """Close an entry that its server left open, unless its command may still run. None if nothing changed.

    `ended` says that the command has only just ended. If it is `needed`, a client's report of the end is not awaited.
    """
    waits = change.handed_over and not (ended or needed) and time.time() - change.time < _HANDED_OVER_SECS
    if not change.is_open or waits:
        return change
    if not (entry := core.history.take_over(change)):
        return core.history.find(change.id)
    with contextlib.closing(entry):
        route = await stored_route(core.hosts, change.route)
        place = await route.reach()
        record, workspace = await ChangeRecord.at(place.unconfined, change.id), None
        if change.job and not ended and await _runs(core, place, change.job):
            return change
        if entry.change.checkpoint and change.workspace:
            workspace = Workspace(
                place.machine,
                change.workspace,
                credentials=core.credentials,
                max_file_bytes=core.settings.checkpoint_file_mb * MB,
                keep_automatic=core.settings.auto_checkpoints_kept,
            )
            if all(each.id != entry.change.checkpoint for each in await workspace.list()):
                workspace = None
        closed = await close_change(core.history, entry, record, workspace, place.redactor, late=not ended)
    if closed:
        expire_soon(core, record, closed)
    return closed


async def _runs(core: Core, place: Place, job_id: str) -> bool:
    return any(job.id == job_id and job.status == "running" for job in await core.jobs_at(place).list())


async def finish(call: Call, change_id: str) -> Change | None:
    """For a command that another program ran, and that has just ended."""
    change = call.core.history.find(change_id)
    if change := change and await settle(call.core, change, ended=True):
        stamp(call, Receipt(), change)
    return change


async def of_ended_job(call: Call, change_id: str) -> Change | None:
    known = call.core.history.find(change_id)
    change = next((each for each in await settle_all(call.core, filter(None, [known])) if not each.is_open), None)
    if change and known and known.is_open:
        stamp(call, Receipt(), change)
    return change


async def settle_all(core: Core, changes: Iterable[Change]) -> list[Change]:
    """Those whose targets do not answer stay open."""

    async def attempt(change: Change) -> Change | None:
        with contextlib.suppress(ShellkeepError, OSError, TimeoutError):
            async with asyncio.timeout(_SETTLE_SECS):
                return await settle(core, change)
        return change

    every = list(changes)
    still_open = [change for change in every if change.is_open]
    settled = dict(zip((each.id for each in still_open), await asyncio.gather(*map(attempt, still_open)), strict=True))
    return list(filter(None, (settled.get(change.id, change) for change in every)))


def is_too_old(core: Core, change: Change) -> bool:
    return time.time() - change.time > core.settings.undo_days * _DAY


def expire_soon(core: Core, record: ChangeRecord, change: Change) -> None:
    """After a place's first change, and then whenever a twentieth of a limit has been added there."""
    added = core.history.added.get(record.machine, math.inf)
    added += max(change.kb / (core.settings.undo_store_mb * 1024), 1 / MOST_CHANGES)
    core.history.added[record.machine] = added if added < 1 / 20 else 0
    if added >= 1 / 20:
        record.machine.chores.start(_expire(core, record, change))


async def _expire(core: Core, record: ChangeRecord, newest: Change) -> None:
    there = await asyncio.to_thread(lambda: [each for each in core.history.entries() if each.route == newest.route])
    room, going = core.settings.undo_store_mb * 1024 - newest.kb, []
    for number, change in enumerate(each for each in there if each.id != newest.id):
        room -= change.kb
        if is_too_old(core, change) or (not change.is_open and (room < 0 or number + 1 >= MOST_CHANGES)):
            going.append(change)
    if not going:
        return
    by_workspace = defaultdict(list)
    for change in going:
        if change.checkpoint and change.workspace:
            by_workspace[change.workspace].append(change.id)
    with contextlib.suppress(ShellkeepError):  # the next time, then
        await record.remove([change.id for change in going], older_than_days=math.ceil(core.settings.undo_days) + 90)
        for change in going:
            core.history.delete(change)
        for root, ids in by_workspace.items():
            await Kept(record.machine, root).release(ids)
