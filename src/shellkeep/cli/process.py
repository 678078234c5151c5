"""An engine for a process that is ours alone, so that the process itself can be closed to its commands."""

import gc
import os
import signal
import sys
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from shellkeep.errors import Refused
from shellkeep.shell.protocol import TAG_VARIABLE

if TYPE_CHECKING:
    from shellkeep.engine.call import Dialog
    from shellkeep.library import Shellkeep

_PR_SET_DUMPABLE = 4


def own_engine(
    *, dialog: "Dialog | None" = None, approvals_across_runs: bool = False, **overrides: object
) -> "Shellkeep":
    from shellkeep.library import Shellkeep

    keep = Shellkeep(
        dialog=dialog, approvals_across_runs=approvals_across_runs, client="command line", overrides=overrides
    )
    hide_from_other_processes(keep.settings.secret_variables())
    restore_signals_for_children()
    return keep


def restore_signals_for_children() -> None:
    """`nohup` and `&` leave signals ignored. Commands would inherit that, and Ctrl-C in a terminal would do nothing."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # unlike ignoring, a handler ends at exec


def serve_stdio() -> None:
    # Loading makes many objects and next to no garbage. Collecting would slow it, and scan them again ever after.
    gc.disable()
    from shellkeep.server.stdio import serve

    keep = own_engine()
    gc.freeze()
    gc.enable()
    if sys.stdin.isatty():
        print("shellkeep: serving MCP on stdin and stdout. For the commands, see shellkeep --help.", file=sys.stderr)
    run_loop(serve(keep))


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    """A call takes about twenty turns of the event loop, and uvloop's are quicker."""
    import uvloop

    uvloop.run(main)


def person_at_terminal() -> bool:
    """False in anything that a tool call started, a session's terminal included."""
    return sys.stdin.isatty() and TAG_VARIABLE not in os.environ


def need_person(command: str) -> None:
    if not person_at_terminal():
        raise Refused(
            f"{command} needs a person at a terminal, and no tool call may run it. Open a terminal of your own."
        )


def hide_from_other_processes(variables: set[str]) -> None:
    """Keep other processes of this user out of our memory and /proc entry."""
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
        libc.getenv.restype = ctypes.c_void_p
        # Root can still read /proc/PID/environ, which shows the values as they were at the start.
        for name in variables & os.environ.keys():
            ctypes.memset(libc.getenv(os.fsencode(name)), 0, len(os.fsencode(os.environ[name])))
    for name in variables:
        os.environ.pop(name, None)
