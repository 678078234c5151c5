"""One command's output on its way to a reply: clean, redact, store, budget."""

from collections.abc import Callable
from typing import NamedTuple

from shellkeep.output.budget import REPLY_CHARS, Budget
from shellkeep.output.clean import Cleaner
from shellkeep.output.excerpt import fit, fit_both
from shellkeep.output.flow import Flow
from shellkeep.output.record import StoredOutput
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.output.text import STREAMS, Stream
from shellkeep.output.unseen import Cursor

_BATCH = 32 * 1024  # raw bytes that a stream gathers before they are processed unasked


class Rendered(NamedTuple):
    stdout: str
    stderr: str
    truncated: bool = False
    output_id: str | None = None
    lines_seen: int | None = None
    lines_kept: int | None = None
    note: str | None = None


class Unseen(NamedTuple):
    text: str
    next_offset: int
    truncated: bool
    output_id: str | None = None


class Capture:
    """Call `finish` however the command ends: until then, the store treats its output as in use."""

    def __init__(
        self,
        store: OutputStore,
        redactor: Redactor,
        budget: Budget | None = None,
        on_text: Callable[[str, str], None] | None = None,
    ) -> None:
        self._store = store
        self._redactor = redactor
        self._budget = budget
        self._on_text = on_text
        self._raw: dict[Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
        self._latest: Stream = "stdout"
        self._started: tuple[StoredOutput, dict[Stream, Flow]] | None = None
        self._cursor: Cursor | None = None
        self._rendered: Rendered | None = None

    def feed(self, stream: Stream, data: bytes) -> None:
        if self._rendered or not data:
            return
        self._latest = stream
        if not self._raw[stream] and len(data) >= _BATCH:
            self._start()[1][stream].feed(data)
            return
        self._raw[stream] += data
        if len(self._raw[stream]) >= _BATCH:
            self._drain(stream)

    def flush(self) -> None:
        if not self._rendered:
            for stream in STREAMS:
                self._drain(stream)

    def publish(self) -> str:
        """The output_id under which all lines so far, and those to come, can be read."""
        return self._store.publish(self._catch_up()[0])

    def unfinished(self) -> dict[Stream, str]:
        """Each stream's line that has no end yet."""
        return {} if self._rendered else {stream: flow.unfinished() for stream, flow in self._catch_up()[1].items()}

    def latest_line(self) -> str:
        """The last line that has any text, finished or not, from the stream that spoke last."""
        flows = self._catch_up()[1]
        return flows[self._latest].latest_line() or flows["stdout"].latest_line() or flows["stderr"].latest_line()

    def unseen(self, offset: int | None = None) -> Unseen:
        """What no earlier call has shown, or all from `offset` on: stdout and then stderr, within one reply."""
        record, flows = self._catch_up()
        self._cursor = self._cursor or Cursor(list(flows.values()))
        text, next_offset, truncated = self._cursor.read(offset)
        return Unseen(text, next_offset, truncated, self._store.publish(record) if truncated else None)

    @property
    def note(self) -> str | None:
        """How the output that was shown so far differs from what the command wrote."""
        return self._started[0].note() if self._started else None

    def finish(self) -> Rendered:
        if not self._rendered:
            self._rendered = self._render_small() or self._render()
        return self._rendered

    def _render_small(self) -> Rendered | None:
        """The way of most commands, whose output fits a reply as it is."""
        out, err = self._raw["stdout"], self._raw["stderr"]
        if self._started or self._budget or len(out) + len(err) > REPLY_CHARS:
            return None
        cleaner = Cleaner()
        stdout, stderr = [
            self._redactor.of_stream(stream).mask(cleaner.whole(bytes(raw))).decode() if raw else ""
            for stream, raw in self._raw.items()
        ]
        if cleaner.replaced or len(stdout) + len(stderr) > REPLY_CHARS:
            return None
        if on_text := self._on_text:
            self._on_text = None  # `unseen` may yet process the same bytes
            for stream, text in (("stdout", stdout), ("stderr", stderr)):
                if text:
                    on_text(stream, text)
        return Rendered(stdout, stderr)

    def _render(self) -> Rendered:
        record, flows = self._end()
        excerpts = [flow.excerpt() for flow in flows.values()]
        limit = self._budget and self._budget.max_chars
        out, err = (fit(each, limit) for each in excerpts) if limit else fit_both(excerpts[0], excerpts[1], REPLY_CHARS)
        seen, kept = sum(flow.log.lines for flow in flows.values()), out.lines + err.lines
        truncated = out.cut or err.cut or kept < seen or any(flow.selection.shortened for flow in flows.values())
        if truncated or record.output_id:
            self._store.publish(record)
            for log in record.logs.values():
                log.write_out()
        record.finished = True
        if truncated:
            return Rendered(out.text, err.text, True, record.output_id, seen, kept, self.note)
        reply = Rendered(out.text, err.text, note=record.note(with_gaps=False))
        return reply._replace(lines_seen=seen, lines_kept=kept) if self._budget else reply

    def _catch_up(self) -> tuple[StoredOutput, dict[Stream, Flow]]:
        self.flush()
        return self._end() if self._rendered else self._start()

    def _end(self) -> tuple[StoredOutput, dict[Stream, Flow]]:
        record, flows = self._start()
        for stream, flow in flows.items():
            self._drain(stream)
            flow.finish()
        return record, flows

    def _start(self) -> tuple[StoredOutput, dict[Stream, Flow]]:
        if not self._started:
            record = self._store.new_record(self._redactor)
            record.finished = self._rendered is not None
            self._started = record, {stream: Flow(record, stream, self._budget, self._on_text) for stream in STREAMS}
        return self._started

    def _drain(self, stream: Stream) -> None:
        if data := bytes(self._raw[stream]):
            self._raw[stream].clear()
            self._start()[1][stream].feed(data)
