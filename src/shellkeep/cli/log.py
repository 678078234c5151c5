"""`shellkeep log`: the transcript in a terminal."""

import json
import os
import sys
import time
from typing import Annotated

import typer

from shellkeep.audit.reader import Tail, before_last, parse
from shellkeep.audit.segments import segment_sizes
from shellkeep.audit.sieve import Criteria, Fate, Sieve
from shellkeep.audit.transcript import Transcript
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.gate.verdict import Risk
from shellkeep.settings import Settings
from shellkeep.targets.inventory import with_inventory
from shellkeep.times import parse_moment

_POLL_SECS = 0.05


def log(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new events until Ctrl-C.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the events as JSON Lines.")] = False,
    last: Annotated[int | None, typer.Option("--last", "-n", min=0, help="Start this many calls from the end.")] = None,
    host: Annotated[list[str] | None, typer.Option(help="Only calls on these hosts: a, a,b or @group.")] = None,
    since: Annotated[str | None, typer.Option(help="Only calls from then on: 30m, 14:05 or 2026-03-01.")] = None,
    until: Annotated[str | None, typer.Option(help="Only calls before then.")] = None,
    risk: Annotated[list[Risk] | None, typer.Option(case_sensitive=False, help="Only calls of this risk.")] = None,
    outcome: Annotated[list[Fate] | None, typer.Option(case_sensitive=False, help="Only calls in this state.")] = None,
    text: Annotated[str | None, typer.Option("--text", "--grep", help="Only calls that hold this text.")] = None,
) -> None:
    """Print what agents ran, from the audit log of all servers. --host, --risk and --outcome may be repeated."""
    settings = Settings.load()
    wanted = Criteria(
        hosts=frozenset(name for each in ",".join(host or ()).split(",") if each for name in _hosts(settings, each)),
        since=None if since is None else parse_moment(since, "--since"),
        until=None if until is None else parse_moment(until, "--until"),
        risks=frozenset(risk or ()),
        fates=frozenset(outcome or ()),
        text=(text or "").casefold(),
    )
    sieve = Sieve(wanted, last) if any(wanted) else None
    folder = settings.state_dir / "audit"
    if not settings.audit:
        typer.echo("The audit log is off (audit = false), so servers with these settings add nothing.", err=True)
    try:
        if not segment_sizes(folder):
            typer.echo(f"Nothing has been logged in {folder} yet.", err=True)
        _show(Tail(folder, None if last is None or sieve else before_last(folder, last)), sieve, follow, as_json)
    except BrokenPipeError:
        # As in `shellkeep log | head`. The flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = error.filename or "standard output"
        raise ShellkeepError(f"Cannot show the audit log: {place}: {error.strerror}. Mend that and retry.") from None


def _hosts(settings: Settings, text: str) -> list[str]:
    name = text.strip().casefold()
    if not name.startswith("@"):
        return [name]
    hosts = with_inventory(settings).hosts
    members = [host for host, table in hosts.items() if name[1:] in map(str.casefold, table.groups)]
    if not members:
        raise InvalidRequest(f"No host is in the group {text[:80]!r}. Give a group from the settings, or a host.")
    return [host.casefold() for host in members]


def _show(tail: Tail, sieve: Sieve | None, follow: bool, as_json: bool) -> None:
    transcript = Transcript(colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    while True:
        lines, alive = tail.poll()
        parsed = list(parse(lines))
        events = list(filter(None, parsed))
        skipped = len(parsed) - len(events)
        if sieve:
            events = sieve.sift(events) if lines else sieve.settle(alive)
        if as_json:
            _print("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))
        else:
            for event in events:
                transcript.add(event)
            if not lines:
                transcript.settle(alive, last=not follow)
            _print(transcript.take())
        if skipped:
            typer.echo(f"Skipped {skipped} line(s): damaged, or from a newer Shellkeep.", err=True)
        if not lines:
            if not follow:
                return
            time.sleep(_POLL_SECS)


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()
