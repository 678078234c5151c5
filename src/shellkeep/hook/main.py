"""One event in, one ruling out. Most clients run the command if their hook crashes or is late, so both are refusals."""

import gc
import os
import signal
import sys
from typing import NoReturn

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.hook.events import ShellEvent, client_named, read_event
from shellkeep.hook.rulings import IS_READ, NO_OPINION, Ruling, worded

DEADLINE_SECS = 55
"""Below the shortest time that a client gives a hook by default."""
_MOST_BYTES = 64 << 20
_BLOCKS = 2
"""With text on stderr, all four clients take this exit code for a refusal."""


def answer(client: str) -> NoReturn:
    gc.disable()  # loading makes many objects and next to no garbage
    event = None

    def fail(cause: str) -> NoReturn:
        is_over = event is not None and event.moment == "after"
        outcome = "What the command changed may not be recorded" if is_over else "The command was not let through"
        try:
            os.write(2, f"shellkeep hook: {cause} {outcome}; tell the user.\n".encode(errors="replace"))
        finally:
            os._exit(1 if is_over else _BLOCKS)

    signal.signal(signal.SIGALRM, lambda *_: fail(f"There was no verdict within {DEADLINE_SECS} s."))
    signal.alarm(DEADLINE_SECS)
    try:
        protocol = client_named(client)
        event = read_event(protocol, _input(), os.environ)
        ruling = _rule(event) if event else NO_OPINION
        sys.stdout.write(worded(protocol, event, ruling))
        sys.stdout.flush()
    except ShellkeepError as error:
        fail(str(error))
    except BaseException as error:
        fail(f"Shellkeep itself failed ({type(error).__name__}).")  # its message may hold a secret
    os._exit(0)  # the client would wait for Python's clean-up too


def _input() -> bytes:
    if sys.stdin.isatty():
        raise InvalidRequest("A client runs this, with an event on stdin. See `shellkeep setup CLIENT --hook`.")
    if len(data := sys.stdin.buffer.read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise InvalidRequest("The event is over the limit of 64 MB.")
    return data


def _rule(event: ShellEvent) -> Ruling:
    """The engine takes ten times as long to load as a read takes to judge, so it is loaded only where it is needed."""
    from shellkeep.hook.digest import SettingsDigest

    if digest := SettingsDigest.recall(os.environ):
        if event.moment != "after":
            from shellkeep.hook.reads import let_read_pass

            if let_read_pass(event, digest, os.environ):
                return IS_READ
        if event.moment != "before":
            from shellkeep.hook.handovers import Handovers

            handover = Handovers(digest.state_dir).find(event)
            if event.moment == "after" and handover is None:
                return NO_OPINION
            if event.moment == "prompt" and handover:
                return Ruling("allow") if handover.vouched else NO_OPINION
    from shellkeep.hook.gating import rule_on

    return rule_on(event, os.environ)
