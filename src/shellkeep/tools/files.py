from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from shellkeep.engine.actions.files import FileRead, FileWrite
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.pipeline import perform
from shellkeep.engine.route import Route
from shellkeep.results import FileResult
from shellkeep.tools.arguments import AsRoot, Confirm, Host

if TYPE_CHECKING:
    from shellkeep.files.service import Files, PlannedWrite

Path = Annotated[str, Field(min_length=1, description="Absolute, or from the stacks folder")]
Container = Annotated[str | None, Field(description="Work inside this container (default: on the host)")]
Backup = Annotated[bool, Field(description="Keep the old content under a backup_id (default true)")]
Validate = Annotated[
    str | None, Field(description="Check to run after, such as `nginx -t`; a failure undoes the write")
]


async def server_file_read(
    call: Call,
    path: Path,
    host: Host = None,
    container: Container = None,
    as_root: AsRoot = False,
    offset: Annotated[int | None, Field(description="First line (default 1)")] = None,
    limit: Annotated[int | None, Field(description="Most lines (default: what fits in a reply)")] = None,
    confirm: Confirm = False,
) -> FileResult:
    """Read a text file as numbered lines, or list a folder, on a host or in a container. Changes nothing. Secrets are
    masked and credential files refused."""
    route = await _route(call, host, container, as_root)
    return await perform(call, FileRead(path=path, offset=offset, limit=limit, route=route, rules=route.host.rules))


async def server_file_write(
    call: Call,
    path: Path,
    content: Annotated[str | None, Field(description="The whole new content, up to 10 MB")] = None,
    from_backup: Annotated[str | None, Field(description="A backup_id to bring back, instead of content")] = None,
    host: Host = None,
    container: Container = None,
    mode: Annotated[str | None, Field(description="Octal, such as 644 (default: as it is)")] = None,
    encoding: Annotated[Literal["text", "base64"], Field(description="Of content (default text)")] = "text",
    make_dirs: Annotated[bool, Field(description="Create missing folders (default false)")] = False,
    backup: Backup = True,
    validate: Validate = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
) -> FileResult:
    """Create or replace a whole file on a host or in a container, keeping its mode, owner and links. Previews a diff
    and keeps a backup. To change a part of a file, use server_file_edit."""

    def plan(files: "Files") -> Awaitable["PlannedWrite"]:
        return files.plan_write(
            path, content=content, from_backup=from_backup, mode=mode, encoding=encoding, make_dirs=make_dirs
        )

    return await _write(call, await _route(call, host, container, as_root), f"write {path}", plan, backup, validate)


async def server_file_edit(
    call: Call,
    path: Path,
    old_string: Annotated[str, Field(description="Exact text to find; must match once")],
    new_string: Annotated[str, Field(description="Its replacement")],
    replace_all: Annotated[bool, Field(description="Replace every match (default false)")] = False,
    host: Host = None,
    container: Container = None,
    backup: Backup = True,
    validate: Validate = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
) -> FileResult:
    """Replace exact text in a file on a host or in a container, leaving every other byte as it is. Previews a diff
    and keeps a backup. For a new or whole file, use server_file_write."""

    def plan(files: "Files") -> Awaitable["PlannedWrite"]:
        return files.plan_edit(path, old_string, new_string, replace_all)

    return await _write(call, await _route(call, host, container, as_root), f"edit {path}", plan, backup, validate)


async def _route(call: Call, host: str | None, container: str | None, as_root: bool) -> Route:
    return route_to(await call.core.hosts.one(host), container or None, as_root=as_root)


async def _write(
    call: Call,
    route: Route,
    what: str,
    plan: Callable[["Files"], Awaitable["PlannedWrite"]],
    backup: bool,
    check: str | None,
) -> FileResult:
    if check:
        check_text(check)
    rules = route.host.rules.by_default("changes")
    return await perform(call, FileWrite(what=what, plan=plan, backup=backup, validate=check, route=route, rules=rules))
