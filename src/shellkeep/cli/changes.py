"""`shellkeep changes` and `shellkeep undo`: the history of changes, for a person."""

import asyncio
import json
from typing import Annotated

import typer

from shellkeep.cli.process import need_person, own_engine
from shellkeep.errors import Refused
from shellkeep.quoting import visible
from shellkeep.results import ChangeList, Result, UndoResult

_PATIENCE_SECS = 3600

Below = Annotated[str | None, typer.Option(help="Only this file or folder.")]


def changes(
    change_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this change, with its diff.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print an array.")] = False,
    host: Annotated[str | None, typer.Option(help="Only this host or @group.")] = None,
    path: Below = None,
    since: Annotated[str | None, typer.Option(help="An ISO time, or an age such as 2h.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="The most to list.")] = 50,
) -> None:
    """List what agents changed in files, on any host, newest first."""

    async def look() -> ChangeList:
        async with own_engine() as keep:
            return await keep.change_list(change_id, host, path, since, limit)

    found = asyncio.run(look())
    if as_json:
        diff = {} if found.diff is None else {"diff": found.diff}
        typer.echo(json.dumps([entry.model_dump(exclude_none=True) | diff for entry in found.changes], indent=2))
    else:
        _show(found.model_copy(update={"note": None, "output_id": None}).text())
    if found.note or found.output_id:
        typer.echo(found.note or "The diff is cut. See a part of it with --path.", err=True)


def undo(change_id: Annotated[str, typer.Argument(metavar="ID")], path: Below = None) -> None:
    """Show what taking a change back would do, and ask. Exits with 1 if some of it is left alone."""
    from shellkeep.engine.call import Caller, Question

    need_person("undo")

    async def ask(question: Question) -> bool:
        _show(question.preview)
        if not typer.confirm("Undo it?"):
            raise Refused("Nothing was undone.")
        return True

    async def take_back() -> Result:
        async with own_engine(confirm_by="auto", notify_command=None, reply_within=_PATIENCE_SECS) as keep:
            return await keep.call("change_undo", {"change_id": change_id, "path": path}, Caller(ask, is_person=True))

    done = asyncio.run(take_back())
    assert isinstance(done, UndoResult)
    _show(done.text())
    raise typer.Exit(1 if done.conflicts or done.preview else 0)


def _show(text: str) -> None:
    typer.echo(visible(text, keep="\n\t"))
