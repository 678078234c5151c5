"""`shellkeep grant`, `grants`, `pause` and `resume`: a person's orders to all servers, also those that already run."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from shellkeep.cli.approve import open_desk
from shellkeep.cli.process import need_person
from shellkeep.quoting import visible

if TYPE_CHECKING:
    from shellkeep.gate.standing import Grant

OptionalHost = Annotated[str | None, typer.Argument(help="A host or @group. Default: all hosts.")]


def grant(
    host: Annotated[str, typer.Argument(help="A host, such as local, or @group.")],
    duration: Annotated[str, typer.Option("--for", help="How long it lasts, such as 30m or 2h.")],
    risk: Annotated[str, typer.Option(help="The worst that it covers: change or destructive.")] = "change",
    command: Annotated[str | None, typer.Option(help="Cover only commands that start with these words.")] = None,
    root: Annotated[bool, typer.Option("--root", help="Cover that command as root too. Needs --command.")] = False,
) -> None:
    """Say yes in advance, for a while."""
    from shellkeep.times import parse_duration

    need_person("grant")
    with open_desk() as desk:
        given = desk.grant(host, parse_duration(duration), risk, command, root)
        typer.echo(f"Granted: {_describe(given)}\n`shellkeep grants --revoke {given.id}` ends it.")
        if paused := desk.paused():
            typer.echo(f"A pause comes before it. Paused: {_hosts(paused)}.")


def grants(
    as_json: Annotated[bool, typer.Option("--json", help="Print an array.")] = False,
    revoke: Annotated[str | None, typer.Option(help="End the grant with this id, or `all`.")] = None,
) -> None:
    """List the grants that hold, or end them. Needs no terminal."""
    from shellkeep.requests.controls import grant_as_json

    with open_desk() as desk:
        listed = desk.grants() if revoke is None else desk.revoke(revoke)
        if as_json:
            typer.echo(json.dumps([*map(grant_as_json, listed)], indent=2))
            return
        label = "" if revoke is None else "Revoked: "
        typer.echo("\n".join(label + _describe(each) for each in listed) or "No grant holds.")
        if paused := desk.paused():
            typer.echo(f"Paused: {_hosts(paused)}.")


def pause(host: OptionalHost = None) -> None:
    """Let only reads run, until `shellkeep resume`. Needs no terminal."""
    with open_desk() as desk:
        desk.pause(host)
        typer.echo(f"Paused: {_hosts(desk.paused())}. Only reads start there now; what already runs goes on.")


def resume(host: OptionalHost = None) -> None:
    """End a pause."""
    need_person("resume")
    with open_desk() as desk:
        resumed = desk.resume(host)
        typer.echo(f"Resumed: {_hosts(resumed)}." if resumed else "There was no such pause.")
        if paused := desk.paused():
            typer.echo(f"Still paused: {_hosts(paused)}.")


def _describe(grant: "Grant") -> str:
    from shellkeep.times import show_duration

    what = f"`{visible(grant.command)} ...`" if grant.command else "any call"
    root = ", also as root" if grant.root else ""
    left = show_duration(grant.expires - time.time())
    return f"[{grant.id}] {what} on {grant.host}, up to {grant.risk}{root}, for {left}"


def _hosts(names: list[str]) -> str:
    return ", ".join("all hosts" if name == "*" else visible(name) for name in names)
