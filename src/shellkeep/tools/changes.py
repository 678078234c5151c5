import asyncio
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.engine.hops import stored_route
from shellkeep.engine.pipeline import perform
from shellkeep.errors import InvalidRequest
from shellkeep.results import ChangeEntry, ChangeList, UndoResult
from shellkeep.times import parse_moment
from shellkeep.tools.arguments import Confirm
from shellkeep.tools.replies import fit_reply

if TYPE_CHECKING:
    from shellkeep.undo.changes.history import Change

_PATHS_OF_ONE = 200
_LISTED_CHARS = 500

Below = Annotated[str | None, Field(description="Only this file or folder (default all)")]


async def change_list(
    call: Call,
    change_id: Annotated[str | None, Field(description="Show this one, with its diff")] = None,
    host: Annotated[str | None, Field(description="Only this host or @group (default all)")] = None,
    path: Below = None,
    since: Annotated[str | None, Field(description="An ISO time, or an age such as 2h")] = None,
    limit: Annotated[int, Field(ge=1, description="Most changes (default 20)")] = 20,
) -> ChangeList:
    """List what calls changed in files, on any host, newest first. Changes nothing."""
    from shellkeep.engine.undoing.closing import is_too_old, settle_all

    call.looks(f"show change {change_id}" if change_id else "list changes")
    if change_id:
        return await _show(call, await _find(call, change_id), path)
    core, earliest = call.core, parse_moment(since, "since") if since else 0
    hosts = {name.lower() for name in await core.hosts.names(host)} if host and host.strip() else None

    def is_wanted(change: "Change") -> bool:
        names = change.host, change.host.partition("/")[0], change.route["host"]  # api/POD is a pod of api
        there = hosts is None or not hosts.isdisjoint(map(str.lower, names))
        return there and change.time >= earliest and not is_too_old(core, change)

    def is_about(change: "Change") -> bool:
        return not path or any(map(change.touches, change.meanings(path)))

    def newest() -> list["Change"]:
        found, closed = [], 0
        for change in filter(is_wanted, core.history.entries()):
            if closed > limit:
                break
            if change.is_open or is_about(change):
                found.append(change)
                closed += not change.is_open
        return found

    found = await settle_all(core, await asyncio.to_thread(newest))
    changes = list(islice((change for change in found if not change.is_open and is_about(change)), limit + 1))
    notes = ["There are older changes: raise limit, or narrow by host, path or since."] if changes[limit:] else []
    if waiting := [change.id for change in found if change.is_open]:
        notes.append(f"Still running, or on a target that does not answer: {', '.join(waiting[:5])}.")
    return ChangeList(
        changes=[_entry(call, each, each.first_paths, _LISTED_CHARS) for each in changes[:limit]],
        note=" ".join(notes) or None,
    )


async def change_undo(
    call: Call,
    change_id: Annotated[str, Field(description="From a result or change_list")],
    path: Below = None,
    confirm: Confirm = False,
) -> UndoResult:
    """Take back one change to files and git state, and keep later ones. Later edits are merged, or left alone and
    named in conflicts. It can itself be undone."""
    from shellkeep.engine.actions.undo import UndoChange

    call.locate(command=f"undo {change_id}")
    return await perform(call, await UndoChange.of(call, await _find(call, change_id, needed=True), path or None))


async def foresee_undo(call: Call, change_id: str, path: str | None) -> UndoResult:
    from shellkeep.engine.actions.undo import beyond_undo, load_contents, report
    from shellkeep.undo.changes.undoing import Reversal

    change = await _find(call, change_id)
    place = await (await stored_route(call.core.hosts, change.route)).reach()
    call.redactor = place.redactor
    reversal = await Reversal.plan(await load_contents(call, place, change, path))
    plan = report(call, reversal.paths, reversal.conflicts)
    plan.note = " ".join(filter(None, [plan.note, *beyond_undo(change)])) or None
    return plan


async def _show(call: Call, change: "Change", path: str | None) -> ChangeList:
    from shellkeep.engine.actions.undo import load_contents, what_to_withhold
    from shellkeep.undo.changes.diff import change_diff

    route = await stored_route(call.core.hosts, change.route)
    place = await route.reach()
    call.redactor = place.redactor
    contents = await load_contents(call, place, change, path or None)
    diff = await change_diff(contents, place.redactor.spans, await what_to_withhold(call, route, contents))
    output = await fit_reply(call, diff)
    entry = _entry(call, change, change.paths[:_PATHS_OF_ONE])
    return ChangeList(changes=[entry], diff=output.stdout, output_id=output.output_id, note=output.note)


async def _find(call: Call, change_id: str, *, needed: bool = False) -> "Change":
    from shellkeep.engine.undoing.closing import is_too_old, settle

    wanted = change_id.strip().lower()
    found = call.core.history.find(wanted if wanted.startswith("chg-") else f"chg-{wanted}")
    change = await settle(call.core, found, needed=needed) if found and not is_too_old(call.core, found) else None
    if change is None:
        raise InvalidRequest(
            f"There is no change {change_id[:80]!r}. Old ones expire, and change_list shows those that there are."
        )
    if change.is_open:
        job = f", as job {change.job}" if change.job else ""
        raise InvalidRequest(f"Change {change.id} is still going on{job}. Wait for its end, or stop it.")
    return change


def _entry(call: Call, change: "Change", paths: list[str], chars: int | None = None) -> ChangeEntry:
    return ChangeEntry(
        id=change.id,
        time=datetime.fromtimestamp(change.time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        host=change.host,
        command=call.redact(change.command)[:chars],
        paths=[*map(call.redact, paths)],
        path_count=change.count,
        user=change.user,
        folder=change.folder,
        container=change.route.get("container"),
        session=change.session,
        approved_by=change.approved_by,
        tool=change.tool,
    )
