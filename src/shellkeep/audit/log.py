"""The audit log: what each call asked for, what the gate said and what came of it. docs/viewer.md has the format."""

import asyncio
import getpass
import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _string
from pathlib import Path

from shellkeep.audit.presence import Presence
from shellkeep.audit.sampler import OpenLines, Piece, Sampler
from shellkeep.audit.segments import Appender, CutShort
from shellkeep.errors import ShellkeepError
from shellkeep.reserve import Reserve

VERSION = 1
FLUSH_SECS = 0.06
NAME_CHARS = 1_000
TEXT_CHARS = 64_000
LIST_ITEMS = 20
OUTPUT_SHARE = 200  # one call's output stops streaming once it fills this fraction of the log
_LONG_FIELDS = frozenset(("command", "text", "reason", "message"))

Redact = Callable[[str], str]
Value = str | int | float | list[str] | None


class AuditError(ShellkeepError):
    """The log could not be written, so the change did not run."""


class AuditLog:
    """One server's writer. It touches the disk only once there is something to record."""

    def __init__(self, folder: Path, *, max_bytes: int, enabled: bool = True) -> None:
        self.folder = folder
        self.server = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._enabled = enabled
        self._closed = False
        self._output_bytes = max_bytes // OUTPUT_SHARE
        self._appender = Appender(folder, max_bytes, self._announce)
        self._presence = Presence(folder, self.server)
        self._reserve = Reserve(folder.parent)
        self._calls = itertools.count(1)
        self._waiting: dict[Record, None] = {}  # records that hold unwritten events, in order
        self._timer: asyncio.TimerHandle | None = None

    def call(self, tool: str, redact: Redact, **fields: Value) -> "Record":
        record = Record(self, next(self._calls), redact if self._enabled else str)
        record._note("call", f',"tool":{_string(tool[:NAME_CHARS])}{_fields(fields, record._redact)}')
        return record

    def take_up(self, server: str, number: int, age_secs: float, redact: Redact) -> "Record":
        """The record of a call that another process started. From now on this log writes under that one's name."""
        self.server, record = server, Record(self, number, redact)
        record._began -= age_secs
        return record

    def event(self, name: str, redact: Redact = str, /, **fields: Value) -> None:
        """Something that belongs to no call. It is dropped if it cannot be written."""
        with suppress(OSError):
            self._write(self._line(name, _fields(fields, redact)))

    def session_opened(
        self, session: str, host: str | None, container: str | None, folder: str | None, redact: Redact = str
    ) -> None:
        self.event("session_opened", redact, session=session, host=host, container=container, folder=folder)

    def session_closed(self, session: str, why: str, redact: Redact = str) -> None:
        self.event("session_closed", redact, session=session, why=why)

    def job_ended(self, job_id: str, status: str, exit_code: int | None, **fields: Value) -> None:
        self.event("job_ended", job=job_id, status=status, exit_code=exit_code, **fields)

    def close(self) -> None:
        """Write what is held and let go of the files. A straggler's later events are still written."""
        for record in list(self._waiting):
            record._flush_all()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._closed = True
        self._appender.close()
        self._presence.withdraw()

    def _line(self, event: str, fields: str) -> str:
        # Built by hand, with every string through the JSON encoder: json.dumps would triple the cost of a call.
        second, milli = divmod(time.time_ns() // 1_000_000, 1000)
        return (
            f'{{"v":{VERSION},"time":"{_utc(second)}.{milli:03d}Z","server":"{self.server}",'
            f'"event":"{event}"{fields}}}\n'
        )

    def _write(self, lines: str, durable: bool = False) -> None:
        if not self._enabled:
            return
        try:
            self._appender.append(lines.encode("ascii"), durable)
            self._reserve.refill()
        except OSError:
            self._appender.close()  # the next write starts afresh, in case the file was mended
            raise
        finally:
            if self._closed:
                self._appender.close()

    def _announce(self) -> None:
        if not self._closed:
            self._presence.announce()

    def _flush_soon(self, record: "Record") -> None:
        self._waiting[record] = None
        if self._timer is None and not self._closed:
            with suppress(RuntimeError):  # with no event loop, the call's next write takes these events along
                self._timer = asyncio.get_running_loop().call_later(FLUSH_SECS, self._flush_waiting)

    def _flush_waiting(self) -> None:
        self._timer = None
        records, self._waiting = self._waiting, {}
        for record in records:
            record._flush_due()


class Record:
    """One call. Its events are written together where they can be, and none waits longer than FLUSH_SECS."""

    def __init__(self, log: AuditLog, number: int, redact: Redact) -> None:
        self.number = number
        self._log = log
        self._id = f',"call":{number}'
        self._redact = redact
        self.conceal: Redact = str
        """For text that is masked as the agent gets it, which may show the agent more than others."""
        self._lines: list[str] = []
        self._began = time.monotonic()
        self._sampler: Sampler | None = None
        self._open_lines: OpenLines | None = None
        self._output_left = log._output_bytes
        self._capped = self._lost_output = self._has_gaps = False
        self._vital = False  # whether its events, though never its output, may use up the reserve

    def note(self, event: str, /, **fields: Value) -> None:
        self._note(event, _fields(fields, self._redact))

    def locate(self, **where: Value) -> None:
        if any(where.values()):
            self.note("located", **where)

    def verdict(self, risk: str, reasons: Iterable[str], reaches: Iterable[str] = ()) -> None:
        hosts = list(itertools.islice(reaches, LIST_ITEMS)) or None
        self.note("verdict", risk=risk, reasons=list(itertools.islice(reasons, LIST_ITEMS)), reaches=hosts)

    def previewed(self, text: str, **fields: Value) -> None:
        self._vital = True
        self._commit("previewed", text=text, **fields)

    def approved(self, by: str, **fields: Value) -> None:
        self.note("approved", by=by, **fields)

    def refused(self, reason: str, **fields: Value) -> None:
        self._commit("refused", reason=reason, **fields)

    def started(self, required: bool, durable: bool = False) -> None:
        """Hand the call's events to the kernel, or if `durable` to the disk. Failing that, no `required` call runs."""
        self._began, self._vital = time.monotonic(), required
        self._lines.append(self._log._line("started", self._id))
        if (error := self._flush_events(durable)) and required:
            self._lines.pop()
            raise AuditError(
                f"Nothing ran, because the audit log in {self._log.folder} cannot be written ({error.strerror}) and a "
                "change must be recorded first. Free some space there, or set state_dir (SHELLKEEP_STATE_DIR) to a "
                "writable folder; reads still work."
            )

    def output(self, stream: str, text: str) -> None:
        """Text that is already redacted. See Sampler for what is kept of a flood."""
        if self._sampler is None:
            self._sampler = Sampler(self._output_left, time.monotonic())
        if text and self._log._enabled:
            self._has_gaps |= not self._sampler.add(stream, self.conceal(text))
            if self._open_lines:
                self._open_lines.end(stream)
            self._log._flush_soon(self)

    def open_line(self, stream: str, text: str) -> None:
        """Redacted text that has no line end yet, so that it can be watched. It comes again as output."""
        if self._log._enabled and (text or self._open_lines):
            self._open_lines = self._open_lines or OpenLines(self._log._output_bytes)
            self._open_lines.set(stream, self.conceal(text))
            self._log._flush_soon(self)

    def replied(self, text: Callable[[], str], note: str | None) -> None:
        """What the agent was shown, however long. Of a reply whose output the log has whole, only its note."""
        if not self._log._enabled:
            return
        if self._has_gaps or self._sampler is None:
            reply = self.conceal(text())
            for start in range(0, len(reply), TEXT_CHARS):
                more = ',"more":true' if start else ""
                self._note("reply", f'{more},"text":{_string(reply[start : start + TEXT_CHARS])}')
        elif note:
            self.note("remark", text=note)
        if self._lines:
            self._flush()

    def terminal_ended(self, status: str, exit_code: int | None) -> None:
        self._commit("terminal_ended", status=status, exit_code=exit_code)

    def checkpoint(self, id: str, label: str | None) -> None:
        self.note("checkpoint", checkpoint=id, label=label)

    def diff(self, text: str) -> None:
        if text:
            self.note("diff", text=text)

    def job(self, job_id: str) -> None:
        self.output("stdout", "")  # the reply says no more than this event
        self._commit("job", job=job_id)

    def finished(
        self, exit_code: int | None = None, timed_out: bool = False, summary: str | None = None, **fields: Value
    ) -> None:
        took, self._open_lines = self._duration_ms(), None
        self._commit("finished", exit_code=exit_code, duration_ms=took, timed_out=timed_out, summary=summary, **fields)

    def failed(self, message: str) -> None:
        self._open_lines = None
        self._commit("failed", message=message, duration_ms=self._duration_ms())

    def _duration_ms(self) -> float:
        return round((time.monotonic() - self._began) * 1000, 1)

    def _note(self, event: str, fields: str) -> None:
        self._lines.append(self._log._line(event, self._id + fields))
        self._log._flush_soon(self)

    def _commit(self, event: str, /, **fields: Value) -> None:
        if self._flush_all(self._log._line(event, self._id + _fields(fields, self._redact))):
            self._flush_events()

    def _flush_all(self, last: str = "") -> OSError | None:
        return self._flush(self._output_lines(self._sampler.take_rest()) if self._sampler else "", last)

    def _flush_events(self, durable: bool = False) -> OSError | None:
        while (error := self._flush(durable=durable)) and self._vital and self._log._reserve.release(error):
            pass
        return error

    def _flush_due(self) -> None:
        output, sampler = "", None if self._capped else self._sampler
        if sampler:
            output = self._output_lines(sampler.take(time.monotonic()))
            if self._output_left <= 0:
                self._capped = self._has_gaps = True
                output += self._log._line("output_capped", self._id)
        is_behind = sampler is not None and sampler.holds_text
        if self._open_lines and not (is_behind or self._capped):
            for stream, text, more in self._open_lines.take():
                fields = _fields({"stream": stream, "more": more, "text": text}, str)
                output += self._log._line("open_line", self._id + fields)
        self._flush(output)
        if is_behind:
            self._log._flush_soon(self)

    def _output_lines(self, pieces: list[Piece]) -> str:
        lines = ""
        for stream, text, skipped in pieces:
            gap = f',"skipped":{skipped}' if skipped else ""
            lines += self._log._line("output", f'{self._id},"stream":{_string(stream)}{gap},"text":{_string(text)}')
        self._output_left -= len(lines)
        return lines

    def _flush(self, output: str = "", last: str = "", durable: bool = False) -> OSError | None:
        """After a failure the events are kept for the call's next write, but its output is let go."""
        self._log._waiting.pop(self, None)
        try:
            if lines := "".join(self._lines) + output + last:
                self._log._write(lines, durable)
        except OSError as error:
            if isinstance(error, CutShort):
                del self._lines[: error.whole_lines]
            if output and not self._lost_output:
                self._lost_output = self._has_gaps = True
                self._lines.append(self._log._line("output_lost", self._id))
            if last:
                self._lines.append(last)
            return error
        self._lines.clear()
        self._lost_output = False
        return None


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


@lru_cache(maxsize=1)
def _utc(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def _fields(fields: Mapping[str, Value], redact: Redact) -> str:
    """Members of a JSON object, without those that are None, False or empty."""
    members = ""
    for key, value in fields.items():
        if isinstance(value, str):
            if value:
                members += f',"{key}":{_text(value, redact, TEXT_CHARS if key in _LONG_FIELDS else NAME_CHARS)}'
        elif isinstance(value, list):
            members += f',"{key}":[{",".join([_text(item, redact) for item in value[:LIST_ITEMS]])}]'
        elif value is not None and value is not False:
            members += f',"{key}":{"true" if value is True else value}'
    return members


def _text(text: str, redact: Redact, limit: int = NAME_CHARS) -> str:
    """A JSON string. Redaction comes first, because half a secret is no longer recognised."""
    text = redact(text if text.isascii() else text.encode("utf-8", "replace").decode())
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}[... {len(text) - 2 * half:,} characters left out ...]{text[-half:]}"
    return _string(text)
