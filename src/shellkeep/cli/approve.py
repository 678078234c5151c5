"""`shellkeep approve` and `decline`: a person's answers, typed in a terminal."""

import json
import os
import re
import select
import sys
import termios
import time
from typing import TYPE_CHECKING, Annotated

import typer

from shellkeep.cli.process import need_person
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.quoting import to_text, visible
from shellkeep.settings import Settings

if TYPE_CHECKING:
    from shellkeep.requests.desk import Desk
    from shellkeep.requests.tickets import Ticket

_POLL_SECS = 0.1
_LISTED_CHARACTERS = 120
_PROMPT = "Approve? [y = yes, n REASON = no, Enter = later]: "
_NO = re.compile(r"no?(?:[\s,:.]+(.*))?", re.IGNORECASE | re.DOTALL)


def approve(
    ticket: Annotated[str | None, typer.Argument(help="The id from a preview. Default: all that wait.")] = None,
    as_list: Annotated[bool, typer.Option("--list", help="Only list what waits. Needs no terminal.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --list: print an array.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Stay open, and ask about each new request.")] = False,
) -> None:
    """Show the calls that wait for approval, and ask about each. A yes lets the call run once."""
    if sum(map(bool, (ticket, as_list or as_json, follow))) > 1:
        raise InvalidRequest("Give only one of an id, --list and --follow.")
    with open_desk() as desk:
        if as_list or as_json:
            _list(desk.waiting(), as_json)
            return
        need_person("approve")
        if follow:
            _follow(desk)
        elif ticket:
            _ask(desk, desk.answerable(ticket))
        elif waiting := desk.waiting():
            for each in reversed(waiting):
                _ask(desk, each)
        else:
            _list([], as_json=False)


def decline(
    ticket: Annotated[str, typer.Argument(help="The id from a preview, or from `approve --list`.")],
    reason: Annotated[str | None, typer.Option(help="What the agent is told.")] = None,
) -> None:
    """Say no to a request. The agent is told not to retry. Needs no terminal."""
    with open_desk() as desk:
        declined = desk.decline(ticket, reason, overrule=True)
    typer.echo(f"Declined: {_line(declined)}")


def open_desk() -> "Desk":
    from shellkeep.requests.desk import Desk

    return Desk(Settings.load(), "terminal")


def _list(waiting: list["Ticket"], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps([ticket.as_json() for ticket in waiting], indent=2))
    else:
        typer.echo("\n".join(map(_line, waiting)) or "Nothing waits for approval.")


def _line(ticket: "Ticket") -> str:
    from shellkeep.times import show_duration

    command = visible(ticket.command)
    if len(command) > _LISTED_CHARACTERS:
        command = command[:_LISTED_CHARACTERS] + "..."
    return f"[{ticket.id}] {show_duration(ticket.age_secs)} ago, {ticket.risk} on {visible(ticket.host)}: {command}"


def _follow(desk: "Desk") -> None:
    put_off: set[str] = set()
    with desk.listening():
        typer.echo("Waiting for requests. Ctrl-C ends this.")
        while True:
            waiting = desk.waiting()
            put_off &= {ticket.seal for ticket in waiting}
            ticket = next((ticket for ticket in waiting if ticket.seal not in put_off), None)
            if ticket is None:
                if _typed_line() is not None:
                    typer.echo("Nothing is being asked.")
                continue
            # What was typed for the request before must not answer this one.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            try:
                _ask(desk, ticket, following=True)
            except ShellkeepError as error:
                typer.echo(f"\n{error}")
                time.sleep(_POLL_SECS)
            put_off.add(ticket.seal)


def _ask(desk: "Desk", ticket: "Ticket", *, following: bool = False) -> None:
    from shellkeep.times import show_duration

    typer.echo(f"\n[{ticket.id}] asked {show_duration(ticket.age_secs)} ago\n{ticket.preview}")
    was_declined = ticket.state == "declined"
    if was_declined:
        typer.echo(f"It was declined: {visible(ticket.reason or 'no reason was given')}. A yes takes that back.")
    while True:
        typer.echo(_PROMPT, nl=False)
        while (typed := _typed_line()) is None:
            desk.check_unchanged(ticket)
        if typed.lower() in ("y", "yes"):
            desk.approve(ticket.id, ticket.seal, overrule=was_declined)
            typer.echo("Approved." if following else "Approved. Tell the agent to repeat its call.")
        elif no := _NO.fullmatch(typed):
            desk.decline(ticket.id, no[1], ticket.seal)
            typer.echo("Not approved: declined.")
        elif typed:
            continue
        else:
            typer.echo(f"Not approved. `shellkeep approve {ticket.id}` asks again.")
        return


def _typed_line() -> str | None:
    """None if no line comes within a moment. A terminal gives one line for each read."""
    if not select.select([sys.stdin], [], [], _POLL_SECS)[0]:
        return None
    try:
        line = os.read(sys.stdin.fileno(), 1 << 16)
    except OSError:  # the terminal was closed
        line = b""
    if not line:
        raise typer.Abort
    return to_text(line).strip()
