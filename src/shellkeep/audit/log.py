"""The audit log: what each call asked for, what the gate said and what came of it. docs/viewer.md has the format."""

import asyncio
import itertools
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _string
from pathlib import Path
from typing import TypedDict, Unpack

from shellkeep.audit.presence import Presence
from shellkeep.audit.sampler import Piece, Sampler
from shellkeep.audit.segments import Appender
from shellkeep.errors import ShellkeepError

VERSION = 1
FLUSH_SECS = 0.06
NAME_CHARS = 1_000
TEXT_CHARS = 64_000
MAX_REASONS = 20
OUTPUT_SHARE = 200  # one call's output stops streaming once it fills this fraction of the log

Redact = Callable[[str], str]


class AuditError(ShellkeepError):
    """The log could not be written, so the change did not run."""


class Where(TypedDict, total=False):
    host: str | None
    container: str | None
    user: str | None
    folder: str | None
    session: str | None
    command: str | None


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
        self._calls = itertools.count(1)
        self._waiting: dict[Record, None] = {}  # records that hold unwritten events, in order
        self._timer: asyncio.TimerHandle | None = None

    def call(self, tool: str, redact: Redact, **where: Unpack[Where]) -> "Record":
        record = Record(self, next(self._calls), redact if self._enabled else str)
        record._note("call", f',"tool":{_string(tool[:NAME_CHARS])}{_where(where, record._redact)}')
        return record

    def session_opened(
        self, session: str, host: str | None, container: str | None, folder: str | None, redact: Redact = str
    ) -> None:
        where = Where(session=session, host=host, container=container, folder=folder)
        self._event("session_opened", _where(where, redact))

    def session_closed(self, session: str, why: str, redact: Redact = str) -> None:
        self._event("session_closed", f',"session":{_text(session, redact)},"why":{_text(why, redact)}')

    def job_ended(self, job_id: str, status: str, exit_code: int | None) -> None:
        self._event("job_ended", f',"job":{_text(job_id, str)},"status":{_text(status, str)}{_exit(exit_code)}')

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

    def _event(self, event: str, fields: str) -> None:
        with suppress(OSError):
            self._write(self._line(event, fields))

    def _write(self, lines: str) -> None:
        if not self._enabled:
            return
        try:
            self._appender.append(lines.encode("ascii"))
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
        self._log = log
        self._id = f',"call":{number}'
        self._redact = redact
        self._lines: list[str] = []
        self._began = time.monotonic()
        self._sampler: Sampler | None = None
        self._output_left = log._output_bytes
        self._capped = self._lost_output = False

    def locate(self, **where: Unpack[Where]) -> None:
        if fields := _where(where, self._redact):
            self._note("located", fields)

    def verdict(self, risk: str, reasons: Iterable[str]) -> None:
        listed = ",".join([_text(reason, self._redact) for reason in itertools.islice(reasons, MAX_REASONS)])
        self._note("verdict", f',"risk":{_string(risk)},"reasons":[{listed}]')

    def previewed(self, text: str) -> None:
        self._commit("previewed", f',"text":{_text(text, self._redact, TEXT_CHARS)}')

    def approved(self, by: str) -> None:
        self._note("approved", f',"by":{_text(by, self._redact)}')

    def refused(self, reason: str) -> None:
        self._commit("refused", f',"reason":{_text(reason, self._redact, TEXT_CHARS)}')

    def started(self, required: bool) -> None:
        """Hand the call's events to the kernel before it runs. If that fails, a `required` call must not run."""
        self._began = time.monotonic()
        self._lines.append(self._log._line("started", self._id))
        if (error := self._flush()) and required:
            self._lines.pop()
            raise AuditError(
                f"Nothing ran, because the audit log in {self._log.folder} cannot be written ({error.strerror}) and a "
                "change must be recorded first. Free some space there or make it a writable folder; reads still work."
            )

    def output(self, stream: str, text: str) -> None:
        """Text that is already redacted. See Sampler for what is kept of a flood."""
        if text and self._log._enabled:
            if self._sampler is None:
                self._sampler = Sampler(self._output_left, time.monotonic())
            self._sampler.add(stream, text)
            self._log._flush_soon(self)

    def checkpoint(self, id: str, label: str | None) -> None:
        labelled = f',"label":{_text(label, self._redact)}' if label else ""
        self._note("checkpoint", f',"checkpoint":{_text(id, self._redact)}{labelled}')

    def diff(self, text: str) -> None:
        if text:
            self._note("diff", f',"text":{_text(text, self._redact, TEXT_CHARS)}')

    def job(self, job_id: str) -> None:
        self._commit("job", f',"job":{_text(job_id, self._redact)}')

    def finished(self, exit_code: int | None = None, timed_out: bool = False, summary: str | None = None) -> None:
        fields = _exit(exit_code) + self._duration()
        if timed_out:
            fields += ',"timed_out":true'
        if summary:
            fields += f',"summary":{_text(summary, self._redact)}'
        self._commit("finished", fields)

    def failed(self, message: str) -> None:
        self._commit("failed", f',"message":{_text(message, self._redact, TEXT_CHARS)}{self._duration()}')

    def _duration(self) -> str:
        return f',"duration_ms":{(time.monotonic() - self._began) * 1000:.1f}'

    def _note(self, event: str, fields: str) -> None:
        self._lines.append(self._log._line(event, self._id + fields))
        self._log._flush_soon(self)

    def _commit(self, event: str, fields: str) -> None:
        self._flush_all(self._log._line(event, self._id + fields))

    def _flush_all(self, last: str = "") -> None:
        self._flush(self._output_lines(self._sampler.take_rest()) if self._sampler else "", last)

    def _flush_due(self) -> None:
        if self._sampler is None or self._capped:
            self._flush()
            return
        output = self._output_lines(self._sampler.take(time.monotonic()))
        if self._output_left <= 0:
            self._capped = True
            output += self._log._line("output_capped", self._id)
        self._flush(output)
        if self._sampler.holds_text:
            self._log._flush_soon(self)

    def _output_lines(self, pieces: list[Piece]) -> str:
        lines = ""
        for stream, text, skipped in pieces:
            gap = f',"skipped":{skipped}' if skipped else ""
            lines += self._log._line("output", f'{self._id},"stream":{_string(stream)}{gap},"text":{_string(text)}')
        self._output_left -= len(lines)
        return lines

    def _flush(self, output: str = "", last: str = "") -> OSError | None:
        """After a failure the events are kept for the call's next write, but its output is let go."""
        self._log._waiting.pop(self, None)
        try:
            if lines := "".join(self._lines) + output + last:
                self._log._write(lines)
        except OSError as error:
            if output and not self._lost_output:
                self._lost_output = True
                self._lines.append(self._log._line("output_lost", self._id))
            if last:
                self._lines.append(last)
            return error
        self._lines.clear()
        self._lost_output = False
        return None


@lru_cache(maxsize=1)
def _utc(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def _exit(code: int | None) -> str:
    return "" if code is None else f',"exit_code":{code:d}'


def _where(where: Where, redact: Redact) -> str:
    fields = ""
    for key, value in where.items():
        if value:
            fields += f',"{key}":{_text(str(value), redact, TEXT_CHARS if key == "command" else NAME_CHARS)}'
    return fields


def _text(text: str, redact: Redact, limit: int = NAME_CHARS) -> str:
    """A JSON string. Redaction comes first, because half a secret is no longer recognised."""
    text = redact(text if text.isascii() else text.encode("utf-8", "replace").decode())
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}[... {len(text) - 2 * half:,} characters left out ...]{text[-half:]}"
    return _string(text)
