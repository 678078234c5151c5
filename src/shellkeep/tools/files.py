from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.engine.command import start
from shellkeep.engine.execution import in_time
from shellkeep.engine.gatekeeper import Command, admit_action, check_text, judge, locate
from shellkeep.engine.places import Place
from shellkeep.errors import InvalidRequest
from shellkeep.gate.policy import needs_approval
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.quoting import to_text
from shellkeep.results import FileResult, both_streams
from shellkeep.tools.arguments import AsRoot, Confirm, Host

if TYPE_CHECKING:
    from shellkeep.files.service import Change, Files

_VALIDATE_SECS = 300
_RACES_RETRIED = 30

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
    place, files = await _open(call, f"read {path}", host, container, as_root)
    held = call.core.credentials.why(path)
    part = Part(path, Risk.BLOCKED, f"{path} is {held}") if held else Part(path, Risk.READ, "reads a file")
    await admit_action(call, place, place.host.rules, Verdict((part,)), folder=place.folder, blocks={"Read": path})
    return FileResult(result=await files.read(path, offset, limit))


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
    place, files = await _open(call, f"write {path}", host, container, as_root, writes=True)
    plan = partial(
        files.plan_write,
        path,
        content=content,
        from_backup=from_backup,
        mode=mode,
        encoding=encoding,
        make_dirs=make_dirs,
    )
    return await _carry_out(call, place, files, plan, backup, validate)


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
    place, files = await _open(call, f"edit {path}", host, container, as_root, writes=True)
    plan = partial(files.plan_edit, path, old_string, new_string, replace_all)
    return await _carry_out(call, place, files, plan, backup, validate)


async def _open(
    call: Call, what: str, host: str | None, container: str | None, as_root: bool, *, writes: bool = False
) -> tuple[Place, "Files"]:
    from shellkeep.files.service import Files

    server = await call.core.hosts.one(host)
    if writes:  # a refusal comes before any look at the file
        needs_approval(Verdict((Part(what, Risk.CHANGE, "it writes a file"),)), server.rules)
    place = await server.place(container or None, as_root=as_root)
    call.redactor = place.redactor
    locate(call, place, what, place.folder)
    return place, Files(
        place.machine,
        folder=place.folder,
        credentials=call.core.credentials,
        redactor=place.redactor,
        roots=server.file_roots,
        backups=place.machine.outside,
    )


async def _carry_out(
    call: Call,
    place: Place,
    files: "Files",
    plan: Callable[[], Awaitable["Change"]],
    backup: bool,
    validate: str | None,
) -> FileResult:
    from shellkeep.files import FileChanged

    change = await plan()
    rules = place.host.rules.by_default("changes")
    path = to_text(change.path)
    action = "creates the file" if change.creates else f"changes the file, {'with a' if backup else 'with NO'} backup"
    verdict = Verdict((Part(path, Risk.CHANGE, action),))
    check: Callable[[], Awaitable[tuple[int, str]]] | None = None
    check_asks = False
    if validate:
        check_text(validate)
        command = Command(validate, place, rules, place.folder)
        judgement = await judge(call, command)
        if judgement.syntax_error:
            raise InvalidRequest(f"validate is not a valid command, so nothing was written: {judgement.syntax_error}")
        verdict, check_asks = replace(verdict, parts=verdict.parts + judgement.verdict.parts), judgement.asks

        async def check() -> tuple[int, str]:
            own = call.fork()
            locate(own, place, command.text, place.folder)
            own.record.verdict(judgement.verdict.risk, judgement.verdict.reasons)
            execution = start(own, command, judgement, timeout=_VALIDATE_SECS)
            await execution.wait(own, blocking=True)
            output = execution.ended()
            assert execution.exit_code is not None
            return execution.exit_code, both_streams(output.stdout, output.stderr)

    previewed = await admit_action(
        call,
        place,
        rules,
        verdict,
        identity=(change.path, change.before),
        folder=place.folder,
        blocks={"File": path, "Then checks with": validate, "Diff": change.diff},
        asks=check_asks,
    )

    async def write() -> FileResult:
        current, attempts = change, 0
        while True:
            try:
                applied = await files.apply(current, backup=backup, validate=check)
                break
            except FileChanged:
                # With no preview to hold to, edits that raced for one file simply take turns.
                if previewed or (attempts := attempts + 1) > _RACES_RETRIED:
                    raise
                current = await plan()
        call.record.diff(current.diff)
        shown = applied.summary if previewed else f"{applied.summary}\n{current.diff}"
        return FileResult(result=call.redact(shown), backup_id=applied.backup_id)

    return await in_time(call, place, f"write {path}", write(), FileResult(result="The write is not finished yet."))
