"""What the tools and the library return. `text` tells the same as the fields, for clients that show only text."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

Status = Literal["done", "running", "needs_confirmation"]
Undo = Literal["full", "partial", "none"]


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Result(_Model):
    status: Status = "done"
    note: str | None = None

    @property
    def failed(self) -> bool:
        return bool(getattr(self, "exit_code", 0))

    def text(self) -> str:
        return _lines(self._body(), self.note and f"[note] {self.note}")

    def _body(self) -> str:
        fields = self.model_dump(exclude_none=True, exclude={"status", "note", "change_id", "changed"})
        return "\n".join(f"{name}: {value}" for name, value in fields.items())


class GatedResult(Result):
    """A result that may instead be a preview, or the notice of work that is still going on."""

    risk: str | None = None
    preview: str | None = None
    request_id: str | None = None
    undo: Undo | None = None
    job_id: str | None = None
    change_id: str | None = None
    changed: list[str] | None = None

    def text(self) -> str:
        change = self.change_id and f"[change_id {self.change_id}: {', '.join(self.changed or ())}]"
        return _lines(self.preview or _lines(self._body(), change), self.note and f"[note] {self.note}")


class _Output(GatedResult):
    exit_code: int | None = None
    timed_out: bool | None = None
    truncated: bool | None = None
    output_id: str | None = None
    lines_seen: int | None = None
    lines_kept: int | None = None

    def _footer(self, *more: str | None) -> str:
        facts = [
            f"running as job {self.job_id}" if self.status == "running" else self.job_id,
            f"exit {self.exit_code}" if self.exit_code is not None else None,
            "timed out" if self.timed_out else None,
            *more,
            f"kept {self.lines_kept} of {self.lines_seen} lines" if self.lines_seen is not None else None,
            f"output_read has the rest: output_id {self.output_id}" if self.output_id else None,
        ]
        return f"[{', '.join(filter(None, facts))}]" if any(facts) else ""


class CommandResult(_Output):
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool
    output_truncated: bool
    execution_time_ms: int

    def _body(self) -> str:
        return _lines(both_streams(self.stdout, self.stderr), self._footer(f"{self.execution_time_ms} ms"))


class ExecResult(_Output):
    stdout: str | None = None
    stderr: str | None = None
    duration_ms: int | None = None
    cwd: str | None = None
    checkpoint_id: str | None = None

    def _body(self) -> str:
        footer = self._footer(
            None if self.duration_ms is None else f"{self.duration_ms} ms",
            self.cwd and f"cwd {self.cwd}",
            self.checkpoint_id and f"checkpoint {self.checkpoint_id} taken before",
        )
        return _lines(both_streams(self.stdout or "", self.stderr or ""), footer)


class HostOutcome(_Model):
    host: str
    status: Literal["done", "failed", "running", "untouched"] = "done"
    exit_code: int | None = None
    job_id: str | None = None
    output_id: str | None = None
    error: str | None = None
    backup_id: str | None = None
    change_id: str | None = None
    changed: list[str] | None = None


class RunResult(_Output):
    result: str
    hosts: list[HostOutcome] | None = None

    def _body(self) -> str:
        return _lines(self.result, self._footer())


class JobEntry(_Model):
    job_id: str
    host: str
    command: str
    status: str
    exit_code: int | None = None
    started: str | None = None
    container: str | None = None


class JobResult(_Output):
    status: Literal["done", "running", "lost"] = "done"  # type: ignore[assignment]
    result: str
    reason: Literal["exited", "stopped", "matched", "port", "timeout"] | None = None
    next_offset: int | None = None
    survivors: list[int] | None = None
    jobs: list[JobEntry] | None = None

    def _body(self) -> str:
        reasons = {
            "stopped": "stopped",
            "matched": "wait_for matched",
            "port": "port is open",
            "timeout": "wait timed out",
        }
        footer = self._footer(
            "lost" if self.status == "lost" else None,
            reasons.get(self.reason or ""),
            (self.survivors and f"survivors: {' '.join(map(str, self.survivors))}") or None,
            None if self.next_offset is None else f"next_offset {self.next_offset}",
        )
        return _lines(self.result, footer)


class Picture(_Model):
    caption: str
    mime_type: str
    base64: str = Field(repr=False)


class FileResult(GatedResult):
    result: str
    backup_id: str | None = None
    picture: SkipJsonSchema[Picture | None] = Field(None, exclude=True)
    """MCP carries it as image content, beside the fields."""
    hosts: list[HostOutcome] | None = None

    def _body(self) -> str:
        named = self.backup_id and self.backup_id not in self.result
        return _lines(self.result, f"[backup_id {self.backup_id}]" if named else None)


class OutputPage(Result):
    result: str
    lines_total: int

    def _body(self) -> str:
        return _lines(self.result, f"[{self.lines_total} lines in all]")


class HostEntry(_Model):
    name: str
    reachable: bool
    docker: bool
    address: str | None = None
    groups: list[str] | None = None
    read_only: bool | None = None
    error: str | None = None
    pods: list[str] | None = None
    tried: Annotated[bool | None, Field(description="false: nothing is known of whether it answers.")] = None


class HostList(Result):
    hosts: list[HostEntry]

    def _body(self) -> str:
        untried: dict[str, list[str]] = {}
        for host in self.hosts:
            if host.tried is False:
                untried.setdefault(", ".join(host.groups or ()), []).append(host.name)
        rows = [row(host) for host in self.hosts if host.tried is not False]
        rows += [f"Not tried, in groups {groups}: {', '.join(names)}" for groups, names in untried.items()]
        return "\n".join(rows)


class SessionCreated(GatedResult):
    session_id: str | None = None
    shell: str | None = None
    cwd: str | None = None
    fingerprint: str | None = None
    pod: str | None = None


class SessionEntry(_Model):
    session_id: str
    transport: str
    host: str
    shell: str
    cwd: str
    busy: bool
    container: str | None = None
    workspace: str | None = None
    sandbox: bool | None = None
    command: Annotated[str | None, Field(description="What it is busy with.")] = None
    job_id: str | None = None
    pod: str | None = None
    as_root: bool | None = None


class SessionList(Result):
    sessions: list[SessionEntry]

    def _body(self) -> str:
        return "\n".join(map(row, self.sessions)) or "No sessions."


class SessionDestroyed(Result):
    destroyed: bool


class TerminalResult(GatedResult):
    screen: str | None = None
    running: bool | None = None
    exit_code: int | None = None
    output_id: str | None = None

    def _body(self) -> str:
        ended = "ended" if self.exit_code is None else f"exit {self.exit_code}"
        earlier = f", output_read has the scrollback: output_id {self.output_id}" if self.output_id else ""
        return _lines(self.screen, f"[{'running' if self.running else ended}{earlier}]")


class CheckpointTaken(GatedResult):
    checkpoint_id: str | None = None
    skipped: list[str] | None = None


class CheckpointEntry(_Model):
    id: str
    label: str
    created: str
    kind: str


class CheckpointList(Result):
    checkpoints: list[CheckpointEntry]

    def _body(self) -> str:
        return "\n".join(map(row, self.checkpoints)) or "No checkpoints."


class ChangedFile(_Model):
    path: str
    status: str


class DiffResult(Result):
    files: list[ChangedFile]
    diff: str
    output_id: str | None = None

    def _body(self) -> str:
        listing = "\n".join(f"{file.status} {file.path}" for file in self.files) or "No changes."
        return _lines(listing, self.diff, self.output_id and f"[output_read has the rest: output_id {self.output_id}]")


class RestoreResult(GatedResult):
    restored_to: str | None = None
    files_changed: int | None = None
    undo_id: str | None = None
    skipped: list[str] | None = None


class ChangeEntry(_Model):
    id: str
    time: str
    host: str
    command: str
    paths: list[str]
    path_count: int
    user: str
    folder: str
    container: str | None = None
    session: str | None = None
    approved_by: str | None = None
    tool: str | None = None

    def text(self) -> str:
        where = f"{self.user}@{self.host}" + (f" in {self.container}" if self.container else "")
        more = [f"and {left:,} more"] if (left := self.path_count - len(self.paths)) > 0 else []
        below = [*self.command.splitlines()[1:], *(f"- {path}" for path in self.paths), *more]
        return "\n    ".join([f"{self.id}  {self.time}  {where}  {self.command.partition(chr(10))[0]}", *below])


class ChangeList(Result):
    changes: list[ChangeEntry]
    diff: str | None = None
    output_id: str | None = None

    def _body(self) -> str:
        listing = "\n".join(change.text() for change in self.changes) or "No changes."
        return _lines(listing, self.diff, self.output_id and f"[output_read has the rest: output_id {self.output_id}]")


class UndoResult(GatedResult):
    restored: list[str] | None = None
    conflicts: list[str] | None = None
    reasons: Annotated[list[str] | None, Field(description="One for each conflict.")] = None

    def _body(self) -> str:
        left = zip(self.conflicts or (), self.reasons or (), strict=False)
        lines = [
            *(f"restored {path}" for path in self.restored or ()),
            *(f"conflict {path}: {why}" for path, why in left),
        ]
        return "\n".join(lines) or ("" if self.job_id else "Nothing was undone.")


def both_streams(stdout: str, stderr: str) -> str:
    return _lines(stdout, stderr and f"[stderr]\n{stderr}")


def _lines(*blocks: str | None) -> str:
    text = ""
    for block in blocks:
        if block:
            text += block if not text or text.endswith("\n") else "\n" + block
    return text


def row(entry: BaseModel) -> str:
    return "  ".join(f"{name}={value}" for name, value in entry.model_dump(exclude_none=True).items())
