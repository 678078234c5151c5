"""Makes sense of a job's record, any part of which may be missing or damaged."""

import contextlib
import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from shellkeep.quoting import to_text

VERSION = 1
DESCRIPTION_LINES = 4
_LABEL_CHARS = 500

Status = Literal["running", "done", "stopped", "lost", "damaged"]


@dataclass(frozen=True)
class JobInfo:
    id: str
    label: str
    status: Status
    exit_code: int | None
    started: datetime | None
    folder: str
    timed_out: bool = False


class Segment(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Snapshot:
    """One job at one moment."""

    info: JobInfo
    ended: bool
    """The job's own shell is gone, though a child may live on."""
    closed: bool
    """No more output can come."""
    tag: str | None
    shown: int
    sealed_secrets: str
    segments: list[Segment]

    @property
    def end(self) -> int:
        return self.segments[-1].end if self.segments else 0


def describe(label: str, folder: str) -> str:
    """The content of job.json."""
    label = label if len(label) <= _LABEL_CHARS else label[: _LABEL_CHARS - 1] + "…"
    return json.dumps({"version": VERSION, "label": label, "folder": folder, "started": time.time()})


def read_info(lines: Sequence[str]) -> JobInfo:
    job_id, roles, state, description = lines
    label, folder, started = _read_description(description)
    ending = re.fullmatch(r"state\.(done|stopped|expired)\.(\d{1,3})", state, re.ASCII)
    status: Status
    if not started:
        status = "damaged"
    elif ending:
        status = "stopped" if ending[1] == "stopped" else "done"
    elif state not in ("state.running", "state.stopping", "state.expiring") or "starter" not in roles:
        status = "damaged"
    elif "+" in roles:
        status = "running"
    else:
        status = "stopped" if state == "state.stopping" else "lost"
    exit_code = int(ending[2]) if ending else None
    return JobInfo(job_id, label, status, exit_code, started, folder, state.startswith("state.expired"))


def read_snapshot(output: bytes) -> Snapshot:
    lines = to_text(output).split("\n")
    info = read_info(lines[:DESCRIPTION_LINES])
    shown, sealed, *listing = lines[DESCRIPTION_LINES:]
    files = {row[-1]: row[4] for row in map(str.split, listing) if len(row) > 5 and row[0].startswith("-")}
    starts = {int(name[4:]): size for name, size in files.items() if re.fullmatch(r"log\.(0|[1-9][0-9]{0,17})", name)}
    alive = "+" in lines[1]
    closed = "writing" not in files or not (alive or info.status == "damaged")
    return Snapshot(
        info,
        ended=info.exit_code is not None or (closed and not alive),
        closed=closed,
        tag=next((name[4:] for name in files if re.fullmatch(r"tag\.[0-9a-f]{16}", name)), None),
        shown=int(shown) if re.fullmatch(r"[0-9]{1,18} *", shown) else 0,
        sealed_secrets=sealed,
        segments=[Segment(start, start + int(starts[start])) for start in sorted(starts)],
    )


def _read_description(text: str) -> tuple[str, str, datetime | None]:
    with contextlib.suppress(ValueError, OverflowError, OSError, RecursionError):
        match json.loads(text):
            case {"version": version, "label": str(label), "folder": str(folder), "started": float(started)}:
                if version == VERSION:
                    label, folder = (to_text(each.encode(errors="replace")) for each in (label, folder))
                    return label, folder, datetime.fromtimestamp(started, UTC)
    return "", "", None
