"""`shellkeep log`: the transcript in a terminal."""

import json
import os
import sys
import time
from typing import Annotated

import typer

from shellkeep.audit.reader import Tail, before_last, parse
from shellkeep.audit.segments import segment_sizes
from shellkeep.audit.transcript import Transcript
from shellkeep.errors import ShellkeepError
from shellkeep.settings import Settings

_POLL_SECS = 0.05


def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new events until Ctrl-C.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the events as JSON Lines.")] = False,
    last: Annotated[int | None, typer.Option("--last", "-n", min=0, help="Start this many calls from the end.")] = None,
) -> None:
    """Print what agents ran, from the audit log of all servers."""
    settings = Settings.load()
    folder = settings.state_dir / "audit"
    if not settings.audit:
        typer.echo("The audit log is off (audit = false), so servers with these settings add nothing.", err=True)
    try:
        if not segment_sizes(folder):
            typer.echo(f"Nothing has been logged in {folder} yet.", err=True)
        _show(Tail(folder, None if last is None else before_last(folder, last)), follow, as_json)
    except BrokenPipeError:
        # As in `shellkeep log | head`. The flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = error.filename or "standard output"
        raise ShellkeepError(f"Cannot show the audit log: {place}: {error.strerror}. Mend that and retry.") from None


def _show(tail: Tail, follow: bool, as_json: bool) -> None:
    transcript = Transcript(colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    while True:
        lines, alive = tail.poll()
        parsed = list(parse(lines))
        events = list(filter(None, parsed))
        if as_json:
            _print("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))
        else:
            for event in events:
                transcript.add(event)
            if not lines:
                transcript.settle(alive, last=not follow)
            _print(transcript.take())
        if skipped := len(parsed) - len(events):
            typer.echo(f"Skipped {skipped} line(s): damaged, or from a newer Shellkeep.", err=True)
        if not lines:
            if not follow:
                return
            time.sleep(_POLL_SECS)


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()
