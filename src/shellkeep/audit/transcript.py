"""Events as text for a terminal. Pure. Every line of logged text is indented, so none can pass for a heading."""

from collections import OrderedDict
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from shellkeep import quoting
from shellkeep.audit.reader import Event, time_of

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
_RISK_COLOURS = {"read": DIM, "change": YELLOW}
_SHELL_TOOLS = (
    "execute_command",
    "session_exec",
    "session_terminal",
    "server_run",
    "docker_exec",
    "docker_cli",
    "hook",
)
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
        self._early = ""  # what is printed of that line ahead of its `output`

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
            if call.get("tool") == "hook":
                if last:
                    self._turn_to(key, call)
                    self._line("handed to the client, which has reported no end", DIM)
            elif key[0] not in alive:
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
            case "open_line":
                self._open_line(event)
            case "reply":
                self._line(str(get("text")), "", "  < ", "  < ")
            case "diff":
                for line in str(get("text")).removesuffix("\n").split("\n"):
                    self._line(line, {"+": GREEN, "-": RED, "@": CYAN}.get(line[:1], DIM), "  : ")
            case "finished":
                outcome, colour = ending_in_words(event)
                if get("summary", outcome) != outcome:
                    self._line(str(get("summary")))
                self._line(f"{outcome}, {_duration(get('duration_ms'))}", colour)
            case _:
                if said := _step_in_words(event):
                    self._line(*said)

    def _notice(self, event: Event) -> None:
        if text := _notice_in_words(event):
            self._current = None
            self._line(f"{_clock(event)}  {visible(text)}", DIM, "")

    def _turn_to(self, key: _Key, call: Event) -> None:
        if key == self._current:
            return
        self._current = key
        command = str(call.get("command", ""))
        client = f"from {call['client']}" if "client" in call else ""
        heading = visible("  ".join(filter(None, (_clock(call), _place(call), str(call.get("tool")), client))))
        if self._unheaded.pop(key, None) is None:
            self._line(f"{heading}  (continued) {visible(command)}", DIM, "")
            return
        call["command"] = command[:_REMINDER_CHARS]
        self._end_line()
        risk = call.get("risk")
        badge = "  " + self._paint(f"[{visible(risk)}]", _RISK_COLOURS.get(str(risk), RED)) if risk else ""
        self._out.append(f"{self._paint(heading, DIM)}{badge}\n")
        if command:
            self._line(command, BOLD, "  $ " if call.get("tool") in _SHELL_TOOLS else "  * ", "  > ")
        self._reasons(call)

    def _reasons(self, verdict: Event) -> None:
        if isinstance(hosts := verdict.get("reaches"), list):
            self._line(f"reaches: {', '.join(map(str, hosts))}", DIM)
        if verdict.get("risk") != "read" and isinstance(reasons := verdict.get("reasons"), list):
            for reason in reasons:
                self._line(f"why: {reason}", DIM)

    def _output(self, event: Event) -> None:
        stream = event.get("stream")
        if isinstance(skipped := event.get("skipped"), int):
            self._line(f"[{skipped:,} characters of {stream} not logged]", DIM)
        text = str(event.get("text", ""))
        if stream == self._open_stream and text.startswith(self._early):
            text = text.removeprefix(self._early)
        else:
            self._end_line()
        self._early = ""
        self._print(stream, text)

    def _open_line(self, event: Event) -> None:
        """A line that grows is printed as it comes. One that is redrawn, as a progress bar is, waits for its end."""
        stream, text = event.get("stream"), str(event.get("text", ""))
        if (self._early and stream == self._open_stream) if event.get("more") else not self._open_stream:
            self._early += text
            self._print(stream, text)

    def _print(self, stream: object, text: str) -> None:
        mark, colour = ("  ! ", RED) if stream == "stderr" else ("  | ", "")
        *lines, rest = text.split("\n")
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
            self._open_stream, self._early = None, ""

    def _paint(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if self._colour and colour else text


def ending_in_words(event: Event) -> tuple[str, str]:
    """And its colour."""
    get = event.get
    if get("timed_out"):
        return "timed out", RED
    if "stopped" in (get("status"), get("summary")):
        return "stopped", YELLOW
    if get("status", "done") != "done":
        return str(get("status")), RED
    if "exit_code" in event:
        return f"exit {get('exit_code')}", RED if get("exit_code") else GREEN
    return ("left running", CYAN) if get("left_running") else ("done", GREEN)


def _step_in_words(event: Event) -> tuple[str, str] | None:
    """Its text and its colour."""
    get = event.get
    request = f" (request {get('request')})" if "request" in event else ""
    match event["event"]:
        case "output_capped":
            return "[too much output: only its end is logged from here on]", DIM
        case "output_lost":
            return "[some output is missing: the log could not be written]", DIM
        case "previewed":
            return f"preview, nothing has run{request}:\n{get('text')}", YELLOW
        case "approved" if get("by") == "argument":
            return f"confirmed by the model's own confirm=true, not by a person{request}", YELLOW
        case "approved":
            return f"approved by {_answerer(event)}{request}", GREEN
        case "refused":
            return f"refused: {get('reason')}", RED
        case "checkpoint":
            return f"checkpoint {get('checkpoint')} {get('label', '')}".rstrip(), CYAN
        case "change":
            paths = "\n".join(map(str, listed)) if isinstance(listed := get("paths"), list) else ""
            return f"change {get('change_id')}, of {get('count')} path(s):\n{paths}", CYAN
        case "job":
            return f"goes on as job {get('job')}", CYAN
        case "remark":
            return f"note: {get('text')}", DIM
        case "terminal_ended":
            text, colour = ending_in_words(event)
            return f"the terminal's program ended: {text}", colour
        case "failed":
            return f"failed: {get('message')}", RED
    return None


def _notice_in_words(event: Event) -> str | None:
    get, kind = event.get, event["event"]
    by = f" by {_answerer(event)}" if "by" in event else ""
    match kind:
        case "session_opened":
            return f"opened: {_place(event)}"
        case "session_closed":
            return f"closed: session {get('session')} ({get('why')})"
        case "job_ended":
            return f"ended: job {get('job')} ({ending_in_words(event)[0]})"
        case "settings_reloaded":
            return f"settings reloaded: {get('keys')}"
        case "notify_failed":
            return f"notify_command failed for request {get('request')}: {get('message')}"
        case "request" if get("state") != "used":  # the call that uses it says so
            reason = f": {get('reason')}" if "reason" in event else ""
            return f"{get('state')}: request {get('request')}{by}{reason}"
        case "granted":
            what = f"`{get('command')} ...`" if "command" in event else "any call"
            scope = f"{what} on {get('host')}, up to {get('risk')}{', also as root' if get('root') else ''}"
            return f"granted{by}: [{get('grant')}] {scope}, until {_moment(get('expires'))}"
        case "revoked":
            return f"revoked{by}: grant {get('grant')}"
        case "paused" | "resumed":
            return f"{kind}{by}: {get('host', 'all hosts')}"
        case "ended":
            return f"ended{by}: " + (f"job {get('job')}" if "job" in event else f"call {get('of_call')}")
    return None


def _answerer(event: Event) -> str:
    named = event.get("grant" if event.get("by") == "grant" else "who")
    return f"{event.get('by')} ({named})" if named else str(event.get("by"))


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
    return _moment(time_of(event))


def _moment(seconds: Any) -> str:
    with suppress(ValueError, OverflowError, TypeError, OSError):
        return datetime.fromtimestamp(seconds, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return "unknown time"


def _duration(ms: object) -> str:
    if not isinstance(ms, float):
        return "unknown time"
    return f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:.1f} s"
