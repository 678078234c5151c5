from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from shellkeep.engine.actions.files import FileRead, FileWrite
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.actions.write_on_trial import WriteOnTrial
from shellkeep.engine.call import Call
from shellkeep.engine.group import perform_all
from shellkeep.engine.pipeline import perform
from shellkeep.errors import InvalidRequest
from shellkeep.results import FileResult
from shellkeep.tools.arguments import AsRoot, Batch, Confirm, Hosts, InSession
from shellkeep.tools.compared import ComparedRead, read_on_hosts
from shellkeep.tools.groups import fold_files
from shellkeep.tools.sites import Site, sites

if TYPE_CHECKING:
    from shellkeep.files.service import Files, PlannedWrite

_MOST_EDITS = 200

Path = Annotated[str, Field(min_length=1, description="Absolute, or from the session's or stacks folder")]
Container = Annotated[str | None, Field(description="Work inside this container (default: on the host)")]
Backup = Annotated[bool, Field(description="Keep the old content under a backup_id (default true)")]
Validate = Annotated[
    str | None, Field(description="Check to run after, such as `nginx -t`; a failure undoes the write")
]
Apply = Annotated[str | None, Field(description="Command that loads it; rerun on rollback")]
Verify = Annotated[str | None, Field(description="Command that must pass on a fresh login")]
RevertAfter = Annotated[int | None, Field(description="Seconds until rollback (default 60)")]


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    old_string: str = Field(description="As above")
    new_string: str = Field(description="As above")
    replace_all: bool | None = Field(None, description="As above")


async def server_file_read(
    call: Call,
    path: Path,
    host: Hosts = None,
    container: Container = None,
    as_root: AsRoot = False,
    offset: Annotated[int | None, Field(description="First line (default 1)")] = None,
    limit: Annotated[int | None, Field(description="Most lines (default: what fits in a reply)")] = None,
    confirm: Confirm = False,
    session_id: InSession = None,
) -> FileResult:
    """Read a text file as numbered lines, see a picture (3 MB) or list a folder, on a host or in a container. Changes
    nothing. Secrets are masked and credential files refused."""
    where = await sites(call, session_id, host, container, as_root)
    if isinstance(where, list):
        return await read_on_hosts(
            call, [ComparedRead(path=path, offset=offset, limit=limit, **each) for each in where]
        )
    return await perform(call, FileRead(path=path, offset=offset, limit=limit, **where))


async def server_file_write(
    call: Call,
    path: Path,
    content: Annotated[str | None, Field(description="The whole new content, up to 10 MB")] = None,
    from_backup: Annotated[str | None, Field(description="A backup_id to bring back, instead of content")] = None,
    host: Hosts = None,
    container: Container = None,
    mode: Annotated[str | None, Field(description="Octal, such as 644 (default: as it is)")] = None,
    encoding: Annotated[Literal["text", "base64"], Field(description="Of content (default text)")] = "text",
    make_dirs: Annotated[bool, Field(description="Create missing folders (default false)")] = False,
    backup: Backup = True,
    validate: Validate = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
    session_id: InSession = None,
    batch: Batch = None,
    apply: Apply = None,
    verify: Verify = None,
    revert_after: RevertAfter = None,
) -> FileResult:
    """Create or replace a whole file on a host or in a container, keeping its mode, owner and links. Previews a diff
    and keeps a backup. To change a part of a file, use server_file_edit."""

    def plan(files: "Files") -> Awaitable["PlannedWrite"]:
        return files.plan_write(
            path, content=content, from_backup=from_backup, mode=mode, encoding=encoding, make_dirs=make_dirs
        )

    where = await sites(call, session_id, host, container, as_root)
    what = f"write {path}"
    return await _write(call, where, batch, what, plan, backup, validate, apply, verify, revert_after, whole=True)


async def server_file_edit(
    call: Call,
    path: Path,
    old_string: Annotated[str | None, Field(description="Exact text to find; must match once")] = None,
    new_string: Annotated[str | None, Field(description="Its replacement")] = None,
    replace_all: Annotated[bool, Field(description="Replace every match (default false)")] = False,
    host: Hosts = None,
    container: Container = None,
    backup: Backup = True,
    validate: Validate = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
    session_id: InSession = None,
    batch: Batch = None,
    edits: Annotated[list[Edit] | None, Field(description="Several instead, in order, all or nothing")] = None,
    apply: Apply = None,
    verify: Verify = None,
    revert_after: RevertAfter = None,
) -> FileResult:
    """Replace exact text in a file on a host or in a container, leaving every other byte as it is. Previews a diff
    and keeps a backup. For a new or whole file, use server_file_write."""
    from shellkeep.files.editing import Replacement

    if edits and old_string is None and new_string is None and not replace_all:
        replacements = [Replacement(each.old_string, each.new_string, bool(each.replace_all)) for each in edits]
    elif not edits and old_string is not None and new_string is not None:
        replacements = [Replacement(old_string, new_string, replace_all)]
    else:
        missing = "" if edits else f"The argument {'old_string' if old_string is None else 'new_string'} is missing. "
        raise InvalidRequest(f"{missing}Give either old_string and new_string, or edits.")
    if len(replacements) > _MOST_EDITS:
        raise InvalidRequest(f"One call makes at most {_MOST_EDITS} edits. Split them, or write the whole file.")

    def plan(files: "Files") -> Awaitable["PlannedWrite"]:
        return files.plan_edits(path, replacements)

    where = await sites(call, session_id, host, container, as_root)
    return await _write(call, where, batch, f"edit {path}", plan, backup, validate, apply, verify, revert_after)


async def _write(
    call: Call,
    where: Site | list[Site],
    batch: int | None,
    what: str,
    plan: Callable[["Files"], Awaitable["PlannedWrite"]],
    backup: bool,
    check: str | None,
    apply: str | None,
    verify: str | None,
    revert_after: int | None,
    *,
    whole: bool = False,
) -> FileResult:
    for command in filter(None, (check, apply, verify)):
        check_text(command)
    if revert_after is not None and not 1 <= revert_after <= 3600:
        raise InvalidRequest("revert_after is from 1 to 3600 seconds.")

    def at(site: Site) -> FileWrite:
        if apply or verify or revert_after:
            make = partial(WriteOnTrial, apply=apply, verify=verify, revert_after=revert_after or 60)
            return make(what=what, plan=plan, whole=whole, backup=backup, validate=check, **site)
        return FileWrite(what=what, plan=plan, whole=whole, backup=backup, validate=check, **site)

    if isinstance(where, list):
        return await perform_all(call, [*map(at, where)], fold_files, batch)
    return await perform(call, at(where))
