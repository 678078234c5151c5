"""Events as text for a terminal. Pure. Every line of logged text is indented, so none can pass for a heading."""

from collections import OrderedDict
from contextlib import suppress
from datetime import datetime
from functools import partial

from shellkeep import quoting
from shellkeep.audit.reader import Event

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
_RISK_COLOURS = {"read": DIM, "change": YELLOW}
_CALLS_REMEMBERED = 20_000
_REMINDER_CHARS = 60

_Key = tuple[str, str]


visible = partial(quoting.visible, keep="\t")


class Transcript:
    """Feed it events, and `take` the text. Where calls overlap, a short heading says whose lines follow."""

    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._out: list[str] = []
        self._calls: OrderedDict[_Key, Event] = OrderedDict()
        self._unheaded: dict[_Key, Event] = {}  # a heading waits for the verdict
        self._unfinished: dict[_Key, Event] = {}
        self._current: _Key | None = None
        self._open_stream: object = None  # the stream whose last line has no end yet

    def take(self) -> str:
        out, self._out = self._out, []
        return "".join(out)

    def add(self, event: Event) -> None:
        kind = event["event"]
        key = (str(event.get("server")), str(event.get("call")))
        if kind == "call":
            self._calls[key] = self._unheaded[key] = self._unfinished[key] = event
            if len(self._calls) > _CALLS_REMEMBERED:
                self._calls.popitem(last=False)
        elif "call" not in event:
            self._notice(event)
        elif call := self._unfinished.get(key) or self._calls.get(key):
            if kind in ("located", "verdict") and key in self._unheaded:
                call.update(event, time=call.get("time"))
            else:
                self._step(key, call, event)

    def settle(self, alive: set[str], *, last: bool) -> None:
        """With nothing more to read: show the calls that are waiting, and close those whose server has died."""
        for key, call in list(self._unfinished.items()):
            if key[0] not in alive:
                self._turn_to(key, call)
                self._line("interrupted: its server ended, so the outcome is unknown", RED)
                del self._unfinished[key]
            elif last:
                self._turn_to(key, call)
                self._line("still running", CYAN)
            elif key in self._unheaded and "risk" in call:
                self._turn_to(key, call)
        if last:
            self._end_line()

    def _step(self, key: _Key, call: Event, event: Event) -> None:
        kind, get = event["event"], event.get
        if kind == "started":
            self._unfinished[key] = call
            if key not in self._unheaded:
                return
        self._turn_to(key, call)
        if kind in ("previewed", "refused", "job", "finished", "failed"):
            self._unfinished.pop(key, None)
        match kind:
            case "located":
                self._line(_place(event), DIM)
            case "verdict":
                self._line(f"risk: {get('risk')}", _RISK_COLOURS.get(str(get("risk")), RED))
                self._reasons(event)
            case "output":
                self._output(event)
            case "output_capped":
                self._line("[too much output: only its end is logged from here on]", DIM)
            case "output_lost":
                self._line("[some output is missing: the log could not be written]", DIM)
            case "previewed":
                self._line(f"preview, nothing has run:\n{get('text')}", YELLOW)
            case "approved":
                self._line(f"approved by {get('by')}", GREEN)
            case "refused":
                self._line(f"refused: {get('reason')}", RED)
            case "checkpoint":
                self._line(f"checkpoint {get('checkpoint')} {get('label', '')}".rstrip(), CYAN)
            case "diff":
                for line in str(get("text")).removesuffix("\n").split("\n"):
                    self._line(line, {"+": GREEN, "-": RED, "@": CYAN}.get(line[:1], DIM), "  : ")
            case "job":
                self._line(f"goes on as job {get('job')}", CYAN)
            case "failed":
                self._line(f"failed: {get('message')}", RED)
            case "finished":
                if "summary" in event:
                    self._line(str(get("summary")))
                outcome = "timed out" if get("timed_out") else f"exit {get('exit_code')}"
                outcome = outcome if get("timed_out") or "exit_code" in event else "done"
                bad = get("timed_out") or get("exit_code")
                self._line(f"{outcome}, {_duration(get('duration_ms'))}", RED if bad else GREEN)

    def _notice(self, event: Event) -> None:
        get = event.get
        text = {
            "session_opened": f"opened: {_place(event)}",
            "session_closed": f"closed: session {get('session')} ({get('why')})",
            "job_ended": f"ended: job {get('job')} ({get('status')}, exit {get('exit_code', 'unknown')})",
        }.get(event["event"])
        if text:
            self._current = None
            self._line(f"{_clock(event)}  {visible(text)}", DIM, "")

    def _turn_to(self, key: _Key, call: Event) -> None:
        if key == self._current:
            return
        self._current = key
        command = str(call.get("command", ""))
        heading = visible("  ".join(filter(None, (_clock(call), _place(call), str(call.get("tool"))))))
        if self._unheaded.pop(key, None) is None:
            self._line(f"{heading}  (continued) {visible(command)}", DIM, "")
            return
        call["command"] = command[:_REMINDER_CHARS]
        self._end_line()
        risk = call.get("risk")
        badge = "  " + self._paint(f"[{visible(risk)}]", _RISK_COLOURS.get(str(risk), RED)) if risk else ""
        self._out.append(f"{self._paint(heading, DIM)}{badge}\n")
        if command:
            self._line(command, BOLD, "  $ ", "  > ")
        self._reasons(call)

    def _reasons(self, verdict: Event) -> None:
        if verdict.get("risk") != "read" and isinstance(reasons := verdict.get("reasons"), list):
            for reason in reasons:
                self._line(f"why: {reason}", DIM)

    def _output(self, event: Event) -> None:
        stream = event.get("stream")
        if isinstance(skipped := event.get("skipped"), int):
            self._line(f"[{skipped:,} characters of {stream} not logged]", DIM)
        if stream != self._open_stream:
            self._end_line()
        mark, colour = ("  ! ", RED) if stream == "stderr" else ("  | ", "")
        *lines, rest = str(event.get("text", "")).split("\n")
        for line in lines:
            self._out.append(("" if self._open_stream else mark) + self._paint(visible(line), colour) + "\n")
            self._open_stream = None
        if rest:
            self._out.append(("" if self._open_stream else mark) + self._paint(visible(rest), colour))
            self._open_stream = stream or "stdout"

    def _line(self, text: str, colour: str = "", first: str = "  ", further: str = "    ") -> None:
        self._end_line()
        for index, line in enumerate(text.removesuffix("\n").split("\n")):
            self._out.append(f"{further if index else first}{self._paint(visible(line), colour)}\n")

    def _end_line(self) -> None:
        if self._open_stream:
            self._out.append("\n")
            self._open_stream = None

    def _paint(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if self._colour and colour else text


def _place(event: Event) -> str:
    get = event.get
    machine = "@".join(str(part) for part in (get("user"), get("host")) if part)
    parts = (
        machine,
        get("container") and f"container {get('container')}",
        get("session") and f"session {get('session')}",
        get("folder"),
    )
    return "  ".join(str(part) for part in parts if part)


def _clock(event: Event) -> str:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(str(event.get("time"))).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return "unknown time"


def _duration(ms: object) -> str:
    if not isinstance(ms, float):
        return "unknown time"
    return f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:.1f} s"
