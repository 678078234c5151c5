"""`shellkeep approve`: a person's yes, typed in a terminal."""

from typing import Annotated

import typer

from shellkeep.cli.process import person_at_terminal
from shellkeep.errors import Refused, ShellkeepError
from shellkeep.settings import Settings


def approve(
    ticket: Annotated[str | None, typer.Argument(help="The id from a preview. Default: all that wait.")] = None,
) -> None:
    """Show the calls that wait for approval, and ask about each. The agent then repeats its call, once."""
    from shellkeep.requests.approvals import Approvals

    if not person_at_terminal():
        raise Refused("approve needs a person at a terminal, and no tool call may run it. Open a terminal of your own.")
    approvals = Approvals(Settings.load().state_dir / "approvals")
    waiting = [request for request in approvals.waiting() if ticket in (None, request.ticket)]
    if ticket and not waiting:
        raise ShellkeepError("No call waits under that id. A preview lasts 15 minutes: have the agent repeat its call.")
    if not waiting:
        typer.echo("Nothing waits for approval.")
    for request in reversed(waiting):
        typer.echo(f"\n[{request.ticket}]\n{request.preview}")
        if not typer.confirm("Approve?"):
            typer.echo("Not approved.")
        elif approvals.approve(request):
            typer.echo("Approved. Tell the agent to repeat its call.")
        else:
            raise ShellkeepError("That call no longer waits. Have the agent repeat it, then approve again.")
