"""The file tools' work: check the path, read a page, plan a change, and carry it out."""

import asyncio
import base64
import contextlib
import functools
import posixpath
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shellkeep.content import diffing
from shellkeep.content.text import FileText, printable, with_stand_ins
from shellkeep.errors import InvalidRequest, Refused, ShellkeepError, TargetError
from shellkeep.files import editing, reading
from shellkeep.files.comparing import Copy, copy_at
from shellkeep.files.locating import MAX_FILE_BYTES, Location, Peek, fetch, locate
from shellkeep.files.writing import CheckFailed, FileChanged, NotWritten, Write, write_in_one_turn, writing
from shellkeep.gate.advice import advice
from shellkeep.gate.credentials import ENV_FILE, Credentials
from shellkeep.output.redact import MASK, Redactor
from shellkeep.paths import is_within
from shellkeep.quoting import to_bytes, to_text
from shellkeep.results import Picture
from shellkeep.shell.machine import Machine
from shellkeep.shell.turn import Escort
from shellkeep.undo import Locked, NothingChanged
from shellkeep.undo.backups import Backups, Content, backup_of, digest
from shellkeep.undo.changes.record import ChangeRecord

Validate = Callable[[], Awaitable[tuple[int, str]]]

_MAX_PATH_CHARS = 4096
_MAX_LINE_NUMBER = 10**15
_CHECK_OUTPUT_CHARS = 4000
_WHOLE = Peek(MAX_FILE_BYTES + 1)


@dataclass(frozen=True)
class PlannedWrite:
    """A planned write. Nothing has happened yet."""

    place: Location
    old: Content | None = field(repr=False)
    new: Content = field(repr=False)
    diff: str
    summary: str
    """What to say once it is done."""

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def creates(self) -> bool:
        return self.old is None

    @property
    def before(self) -> str:
        """Differs once the path leads elsewhere, or the file has another content or mode. Never show it."""
        state = f"{self.old.mode} {digest(self.old.data)}" if self.old else "absent"
        return digest(to_bytes(f"{state} {self.path}"))


class Applied(NamedTuple):
    summary: str
    backup_id: str | None


class Files:
    """Relative paths start in `folder`. `roots`, unless None, confine every path. Backups go to `backups` if given."""

    def __init__(
        self,
        machine: Machine,
        *,
        folder: str,
        credentials: Credentials,
        redactor: Redactor,
        roots: list[str] | None = None,
        backups: Machine | None = None,
    ) -> None:
        self._machine = machine
        self._folder = folder
        self._credentials = credentials
        self._redactor = redactor
        self._roots = roots
        self._backups = Backups(backups or machine)

    async def read(self, path: str, offset: int | None = None, limit: int | None = None) -> str | Picture:
        """Numbered lines from `offset` on, a folder's listing, or a picture."""
        if not 0 <= (offset or 0) <= _MAX_LINE_NUMBER or (limit is not None and limit < 1):
            raise InvalidRequest("offset is a line number from 1, and limit a count of lines from 1.")
        place = await self.locate(path, reading.peek_for(path, offset or 1))
        read = reading.list_folder if place.kind == "folder" else reading.read_file
        return await read(self._machine, place, offset or 1, limit, self._redactor.spans)

    async def copy_of(self, path: str) -> Copy | None:
        place = await self.locate(path)
        return None if place.kind == "folder" else await copy_at(self._machine, place, self._redactor.spans)

    async def open(self, path: str, *, to_write: bool = False, dotenv: bool = False) -> tuple[Location, Content | None]:
        """A whole file, or None if it is missing. With `dotenv` it may be an environment file: show none of it."""
        place = await self.locate(path, _WHOLE, to_write=to_write, dotenv=dotenv)
        content = None if place.kind == "missing" else await self._content(place)
        if to_write:
            _require_writable(place)
        return place, content

    def is_protected(self, place: Location) -> bool:
        return bool(self._credentials.why(place.path))

    async def plan_write(
        self,
        path: str,
        *,
        content: str | None = None,
        from_backup: str | None = None,
        mode: str | None = None,
        encoding: str = "text",
        make_dirs: bool = False,
    ) -> PlannedWrite:
        if (content is None) == (from_backup is None):
            raise InvalidRequest("Give either content or from_backup.")
        if path.rpartition("/")[2] in ("", ".", "..") and path:
            raise InvalidRequest("The path names a folder. End it with the name of a file.")
        bits, data = _parse_mode(mode), _parse_content(content or "", encoding)
        place, old = await self.open(path, to_write=True)
        if old is None and place.first_missing != place.path and not make_dirs:
            raise InvalidRequest(f"The folder {printable(place.first_missing)} does not exist. Set make_dirs.")
        new = Content(data, old.mode if old else None)
        if from_backup is not None:
            new = await self._backups.load(from_backup.strip(), place.path)
        if bits is not None:
            new = new._replace(mode=bits)

        def plan() -> PlannedWrite:
            if content is not None and encoding == "text":
                self._redactor.allow_authored([place.path], content)
            before, after = (FileText(data, self._redactor.spans) for data in (old.data if old else b"", new.data))
            if from_backup is None:
                _refuse_new_masks(before, after)
            summary = f"{'Wrote' if old else 'Created'} {place.shown} ({len(new.data):,} bytes)."
            return PlannedWrite(place, old, new, _describe(place, old, new, before, after, {}), summary)

        return await asyncio.to_thread(plan)

    async def plan_edits(self, path: str, replacements: Sequence[editing.Replacement]) -> PlannedWrite:
        encoded = [(_encode(old, "old_string"), _encode(new, "new_string")) for old, new, _ in replacements]
        place, content = await self.open(path, to_write=True)
        place.require_file()
        assert content

        def plan() -> PlannedWrite:
            roughly = functools.reduce(lambda data, pair: data.replace(*pair, 1), encoded, content.data)
            self._redactor.allow_authored([place.path], "\n".join(each.new for each in replacements), around=roughly)
            text = FileText(content.data, self._redactor.spans)
            edited = editing.edit_in_turn(text, replacements, self._redactor.spans)
            result, count = content._replace(data=edited.data), edited.matches
            diff = _describe(place, content, result, text, edited.text, edited.kept)
            summary = f"Edited {place.shown} ({count:,} {'replacements' if count > 1 else 'replacement'})."
            return PlannedWrite(place, content, result, diff, summary)

        return await asyncio.to_thread(plan)

    async def apply(
        self, change: PlannedWrite, *, backup: bool = True, validate: Validate | None = None, kept_by: str | None = None
    ) -> Applied:
        """Raises FileChanged if the file is not as planned, and CheckFailed once `validate` has had it put back.

        `kept_by` is a change whose record has the old content, and keeps it if that changes.
        """
        place, old, new = change.place, change.old, change.new
        backup_id = own_backup = None
        if backup and old and kept_by and old.data != new.data:
            backup_id = backup_of(kept_by)
        elif backup and old:
            backup_id = own_backup = await self._backups.save(place.path, old)
        locks = await self._locks()
        try:
            async with writing(self._machine.target, place, old, new, on_trial=bool(validate), locks=locks) as write:
                if validate:
                    await self._judge(change, write, validate)
        except (FileChanged, NotWritten, Locked, CheckFailed):
            if own_backup:
                with contextlib.suppress(ShellkeepError):
                    await self._backups.discard(own_backup)
            raise
        except ShellkeepError as error:
            raise _with_way_back(error, backup_id) from None
        return Applied(f"{change.summary} The check passed." if validate else change.summary, backup_id)

    async def apply_escorted(self, change: PlannedWrite, escort: Escort, record: ChangeRecord | None) -> Applied | None:
        """`escort` saves the old content in `record`, if one is given. None if that failed, and nothing was tried."""
        place, locks = change.place, await self._locks()
        copy, backup_id = (
            (record.copy_of(place.path, "old"), backup_of(record.id)) if record and change.old else ("", None)
        )
        try:
            written = await write_in_one_turn(
                self._machine, place, change.old, change.new, escort, locks=locks, copy=copy
            )
        except (NothingChanged, Locked):
            raise
        except ShellkeepError as error:
            raise _with_way_back(error, backup_id) from None
        return Applied(change.summary, backup_id) if written else None

    async def _locks(self) -> str:
        with contextlib.suppress(TargetError):
            return await self._machine.data_folder() + "/locks"
        return ""  # flock needs no folder

    async def _judge(self, change: PlannedWrite, write: Write, validate: Validate) -> None:
        try:
            code, output = await validate()
            verdict = f"failed with exit code {code}"
        except Exception as error:
            code, output, verdict = 1, str(error) or type(error).__name__, "could not run"
        if code == 0:
            return await write.tell(b"keep\n", expect="written")
        note = await self._save_later_content(change)
        await write.tell(b"undo\n", expect="undone")
        output = self._redactor.redact(to_text(output)).strip()
        if len(output) > _CHECK_OUTPUT_CHARS:
            output = f"{output[: _CHECK_OUTPUT_CHARS // 2]}\n[...]\n{output[-_CHECK_OUTPUT_CHARS // 2 :]}"
        outcome = "was removed again" if change.creates else "was restored to its old content"
        raise CheckFailed(f"The check {verdict}, so {change.place.shown} {outcome}.{note}\n{output}".rstrip())

    async def _save_later_content(self, change: PlannedWrite) -> str:
        """Undoing must not lose what the check, or anyone else, wrote while it ran."""
        (place,) = await locate(self._machine, [change.path], _WHOLE)
        if place.kind != "file" or place.path != change.path:
            return ""
        current = await self._content(place)
        if current.data == change.new.data:
            return ""
        backup_id = await self._backups.save(place.path, current)
        return f" It changed during the check, and that content is backup {backup_id}."

    async def _content(self, place: Location) -> Content:
        _require_small(place.size, place.shown)
        data = await fetch(self._machine, place, MAX_FILE_BYTES + 1) if place.start is None else place.start
        _require_small(len(data), place.shown)
        return Content(data, place.mode)

    async def locate(
        self, path: str, peek: Peek | None = None, *, to_write: bool = False, dotenv: bool = False
    ) -> Location:
        if not path or "\0" in path or len(path) > _MAX_PATH_CHARS:
            raise InvalidRequest(f"A path has 1 to {_MAX_PATH_CHARS:,} characters, and no NUL.")
        _encode(path, "The path")
        if re.match("~[^/]", path):
            raise InvalidRequest("~user is not expanded. Give the full path, or put ./ before a name with a ~.")
        wanted = [await self._absolute(name) for name in (*(self._roots or ()), path)]
        permitted = (None, ENV_FILE) if dotenv else (None,)
        may_open = self._roots != [] and self._credentials.why(wanted[-1]) in permitted
        *roots, place = await locate(self._machine, wanted, peek if may_open else None)
        if self._roots is not None and not any(is_within(place.path, root.path) for root in roots):
            allowed = printable(", ".join(self._roots)) or "none"
            raise Refused(f"{place.shown} is outside the operator's file_roots ({allowed}). Use a path inside them.")
        exempt = posixpath.basename(wanted[-1]) if self._credentials.is_exempt(wanted[-1]) else None
        for name in (place.path, *place.aliases):
            if posixpath.basename(name.rstrip("/")) == exempt and not self._credentials.is_own(name):
                continue  # only its folder is a link
            listing = place.kind == "folder" and not self._credentials.is_own(name)
            creating = to_write and place.kind == "missing" and self._credentials.may_create(name)
            if not listing and not creating and (reason := self._credentials.why(name)) not in permitted:
                raise Refused(f"{place.shown} is blocked: it is or holds {reason}. {advice([str(reason)])}")
        if to_write and place.is_kernel_file:
            raise InvalidRequest(f"{place.shown} belongs to the kernel. Set it with a command such as sysctl.")
        return place

    async def _absolute(self, path: str) -> str:
        if not path.startswith(("/", "~")):
            path = f"{self._folder or '.'}/{path}"
        if path.startswith("/"):
            return path
        facts = await self._machine.facts()
        if path.partition("/")[0] != "~":
            return f"{facts.login_folder}/{path}"
        if not facts.home.startswith("/"):
            raise InvalidRequest("This user has no home folder for ~ to stand for. Give the full path.")
        return facts.home + path[1:]


def _with_way_back(error: ShellkeepError, backup_id: str | None) -> ShellkeepError:
    return type(error)(f"{error} from_backup={backup_id} brings the old content back.") if backup_id else error


def _describe(
    place: Location, old: Content | None, new: Content, before: FileText, after: FileText, kept: Mapping[int, int]
) -> str:
    notes = []
    if old is None and place.first_missing != place.path:
        notes.append(f"Creates the folder {printable(place.path.rpartition('/')[0])}.")
    if new.mode is not None and (old is None or old.mode != new.mode):
        notes.append(f"Mode: {f'{old.mode:o} to ' if old else ''}{new.mode:o}.")
    if _is_opaque(before):
        notes.append(f"Replaces binary content of {len(old.data if old else b''):,} bytes.")
        before = FileText(b"", lambda _: ())
    if _is_opaque(after):
        notes.append(f"Writes binary content of {len(new.data):,} bytes.")
        after = FileText(b"", lambda _: ())
    elif before.raw and before.form != after.form:
        notes.append(f"The file had {before.form or 'UTF-8 and LF'}; it gets {after.form or 'UTF-8 and LF'}.")
    diff = diffing.unified(before, after, kept, (place.shown if old else "/dev/null", place.shown))
    if not diff and not notes:
        notes.append("The content stays the same." if old else "Creates an empty file.")
    return "\n".join(filter(None, [*(f"[{note}]" for note in notes), diff]))


def _is_opaque(text: FileText) -> bool:
    """A NUL alone does not hide a script from the person who approves it."""
    return text.is_binary and text.has_foreign_bytes


def _refuse_new_masks(before: FileText, after: FileText) -> None:
    """A line that holds a mask as its real text, as documentation may, can stay."""

    def lines_with_masks(text: FileText) -> Counter[str]:
        lines = text.raw.split("\n") if MASK.search(text.raw) else []
        return Counter(with_stand_ins(line.strip()) for line in lines if MASK.search(line))

    if lines_with_masks(after) - lines_with_masks(before):
        raise Refused(
            "The content has a [REDACTED:...] mask, which would be written in place of a real value. "
            "Edit the lines that should change instead of writing the whole file."
        )


def _require_writable(place: Location) -> None:
    if not place.writable:
        raise InvalidRequest(
            f"Permission denied: {place.shown} is read-only for this user, or on a read-only file system. "
            "Try as_root, or change its permissions."
        )


def _require_small(size: int, what: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InvalidRequest(f"{what} is over 10 MB, the limit for writing. Change such a file with a command.")


def _encode(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidRequest(f"{what} holds a lone surrogate. Send valid Unicode.") from None


def _parse_content(content: str, encoding: str) -> bytes:
    if encoding not in ("text", "base64"):
        raise InvalidRequest('encoding is "text" or "base64".')
    _require_small(len(content) // 2, "The content")
    data = _encode(content, "The content")
    if encoding == "base64":
        try:
            data = base64.b64decode(data.translate(None, b" \t\r\n"), validate=True)
        except ValueError as error:
            raise InvalidRequest(f"The content is not base64 ({error}). Encode it again.") from None
    _require_small(len(data), "The content")
    return data


def _parse_mode(mode: str | None) -> int | None:
    if mode is None:
        return None
    if not re.fullmatch(r"(0o?)?[0-7]{3,4}", mode.strip()):
        raise InvalidRequest('mode is in octal digits, such as "644" or "0755".')
    return int(mode, 8)
