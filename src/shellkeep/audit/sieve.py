"""Picks whole calls out of the log. A call's events are held until it is known to be wanted, within a fixed memory."""

import time
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from shellkeep.audit.reader import Event, time_of
from shellkeep.audit.transcript import ending_in_words

_CALLS_HELD = 10_000
_CHARS_HELD = 32 << 20
_REQUEST_SECS = 15 * 60  # for a preview that does not say when it expires
_ENDINGS = ("finished", "job_ended", "terminal_ended")
_NOT_TEXT = frozenset(("time", "server", "event", "stream", "seal"))


class Fate(StrEnum):
    """Where a call stands. One that timed out or was interrupted has also failed, and one declined was refused."""

    OK = "ok"
    FAILED = "failed"
    TIMED_OUT = "timed-out"
    INTERRUPTED = "interrupted"
    STOPPED = "stopped"
    REFUSED = "refused"
    DECLINED = "declined"
    EXPIRED = "expired"
    WAITING = "waiting"
    RUNNING = "running"


_WIDER = {Fate.TIMED_OUT: Fate.FAILED, Fate.INTERRUPTED: Fate.FAILED, Fate.DECLINED: Fate.REFUSED}


class Criteria(NamedTuple):
    """Hosts and text are case-folded."""

    hosts: frozenset[str] = frozenset()
    since: float | None = None
    until: float | None = None
    risks: frozenset[str] = frozenset()
    fates: frozenset[Fate] = frozenset()
    text: str = ""


@dataclass(eq=False)
class _Story:
    """A call with what later became of its request or job, or else an event that belongs to no call."""

    time: float | None
    facts: Event = field(default_factory=dict)
    held: list[Event] = field(default_factory=list)
    chars: int = 0
    has_text: bool = False
    fate: Fate | None = None
    picked: bool = False


class Sieve:
    """With `last`, only that many of the calls that are in the log already come out."""

    def __init__(self, criteria: Criteria, last: int | None = None) -> None:
        self._criteria = criteria
        self._last = last
        self._stories: OrderedDict[str, _Story] = OrderedDict()  # by call, request and job
        self._open: dict[_Story, None] = {}
        self._newest: dict[_Story, None] = {}
        self._chars = 0

    def sift(self, events: Iterable[Event]) -> list[Event]:
        passed = []
        for event in events:
            story = self._story_of(event)
            self._learn(story, event)
            passed += self._release(story, story.fate)
        return passed

    def settle(self, alive: set[str]) -> list[Event]:
        """With nothing more to read: the calls that are wanted for being unfinished."""
        passed = []
        for story in list(self._open):
            fate = _fate_by_now(story.facts, alive)
            passed += self._release(story, fate)
            if story.picked or fate not in (Fate.WAITING, Fate.RUNNING):
                del self._open[story]
        if self._last is not None:
            self._last = None
            passed = [event for story in self._newest for event in self._take(story)]
            self._newest.clear()
        return passed

    def _story_of(self, event: Event) -> _Story:
        later = [f"{name} {event[name]}" for name in ("request", "job") if name in event]
        own = [f"call {event.get('server')} {event['call']}"] if "call" in event else []
        story = next(filter(None, map(self._stories.get, own or later)), None) or _Story(time_of(event))
        if own and event["event"] in ("previewed", "approved") and "parent" not in story.facts:
            for earlier in filter(None, map(self._stories.get, later)):
                self._open.pop(earlier, None)  # this call has taken its request over
        for key in own + later if own else ():
            self._stories[key] = story
            self._stories.move_to_end(key)
        while len(self._stories) > _CALLS_HELD or (self._stories and self._chars > _CHARS_HELD):
            _, oldest = self._stories.popitem(last=False)
            self._chars, oldest.chars = self._chars - oldest.chars, 0
        return story

    def _learn(self, story: _Story, event: Event) -> None:
        kind, text = event["event"], self._criteria.text
        story.held.append(event)
        if "call" in event:
            size = len(str(event.get("text", event.get("command", ""))))
            story.chars, self._chars = story.chars + size, self._chars + size
        if kind in ("call", "located", "verdict", "previewed", "job", "terminal") or not story.facts:
            story.facts |= {kind: True} | {name: value for name, value in event.items() if name != "text"}
        if kind == "started":
            story.facts.pop("previewed", None)
        if text and not story.has_text:
            values = [value for name, value in event.items() if name not in _NOT_TEXT]
            values += ending_in_words(event)[:1] if kind in _ENDINGS else ()
            story.has_text = any(text in part.casefold() for value in values for part in _texts(value))
        story.fate = _fate_after(event, story.facts) or story.fate
        if kind == "call" and self._criteria.fates:
            self._open[story] = None
        elif story.fate:
            self._open.pop(story, None)

    def _release(self, story: _Story, fate: Fate | None) -> list[Event]:
        if not story.picked and self._wants(story, fate):
            story.picked = True
            if self._last is not None:
                self._newest[story] = None
                if len(self._newest) > self._last:
                    del self._newest[next(iter(self._newest))]
        return self._take(story) if story.picked and self._last is None else []

    def _take(self, story: _Story) -> list[Event]:
        held, story.held = story.held, []
        self._chars, story.chars = self._chars - story.chars, 0
        return held

    def _wants(self, story: _Story, fate: Fate | None) -> bool:
        hosts, since, until, risks, fates, text = self._criteria
        get = story.facts.get
        # A call with no verdict only shows what Shellkeep holds.
        risk = get("risk", "read" if story.fate is Fate.OK else None) if get("call") else None
        host = str(get("host"))
        names = host, host.partition("/")[0], *_texts(get("reaches"))  # api/POD is a pod of api
        return (
            (not hosts or any(name.casefold() in hosts for name in names))
            and (since is None or (story.time is not None and story.time >= since))
            and (until is None or (story.time is not None and story.time < until))
            and (not risks or str(risk) in risks)
            and (not fates or (fate is not None and bool({fate, _WIDER.get(fate)} & fates)))
            and (not text or story.has_text)
        )


def _fate_after(event: Event, facts: Event) -> Fate | None:
    get = event.get
    match event["event"]:
        case "refused":
            return Fate.DECLINED if "request" in event else Fate.REFUSED
        case "failed":
            return Fate.FAILED
        case "request":
            return {"declined": Fate.DECLINED, "expired": Fate.EXPIRED}.get(str(get("state")))
        case "finished" if "exit_code" not in event and not facts.keys().isdisjoint(("previewed", "job", "terminal")):
            return None  # the call has returned, but no command has ended
        case kind if kind in _ENDINGS:
            if get("timed_out"):
                return Fate.TIMED_OUT
            if "stopped" in (get("status"), get("summary")):
                return Fate.STOPPED
            return Fate.FAILED if get("exit_code") or get("status", "done") != "done" else Fate.OK
    return None


def _fate_by_now(facts: Event, alive: set[str]) -> Fate:
    has_server = str(facts.get("server")) in alive
    if facts.get("previewed"):
        expires = facts.get("expires")
        expires = expires if isinstance(expires, int | float) else (time_of(facts) or 0) + _REQUEST_SECS
        return Fate.WAITING if (has_server or facts.get("lasting")) and time.time() < expires else Fate.EXPIRED
    outlasts_it = facts.get("tool") == "hook" or not str(facts.get("job", "fg-")).startswith("fg-")
    return Fate.RUNNING if has_server or outlasts_it else Fate.INTERRUPTED


def _texts(value: object) -> list[str]:
    return [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, str)]
