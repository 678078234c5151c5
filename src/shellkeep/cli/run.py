"""`shellkeep run`: one command through the gate, for a person."""

import asyncio
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from shellkeep.cli.process import own_engine, person_at_terminal
from shellkeep.quoting import display
from shellkeep.results import ExecResult

if TYPE_CHECKING:
    from shellkeep.engine.call import Answer, Question

NOT_RUN = 125
_LONGEST_SECS = 3600

CommandWords = Annotated[list[str], typer.Argument(help="Shell text in one argument, or a program and its arguments.")]


def command_text(words: list[str]) -> str:
    return words[0] if len(words) == 1 else display(words)


def run(
    command: CommandWords,
    as_json: Annotated[bool, typer.Option("--json", help="Print the structured result.")] = False,
    timeout: Annotated[float, typer.Option(help="Seconds until it is killed.")] = _LONGEST_SECS,
    confirm: Annotated[bool, typer.Option("--confirm", help="Run what the same call has just previewed.")] = False,
) -> None:
    """Run a shell command here, through the gate, and exit with its code (125 if it did not run)."""
    result = asyncio.run(_run(command_text(command), timeout, confirm))
    if as_json:
        typer.echo(result.model_dump_json(exclude_none=True))
    else:
        sys.stdout.write(result.stdout or "")
        sys.stdout.flush()
        sys.stderr.write(result.stderr or "")
        if result.preview:
            preview, _, next_step = result.preview.rpartition("\n")
            typer.echo(f"{preview}\n{next_step.replace('confirm=true', '--confirm')}", err=True)
        if result.timed_out:
            typer.echo(f"shellkeep: timed out after {timeout:g} s", err=True)
    raise typer.Exit(NOT_RUN if result.exit_code is None else result.exit_code)


async def _run(text: str, timeout: float, confirm: bool) -> ExecResult:
    from shellkeep.output.budget import MAX_CHARS, Budget

    dialog = _ask if person_at_terminal() else None
    # A person waits as long as it takes, and wants as much of the output as a reply can hold.
    async with own_engine(dialog=dialog, approvals_across_runs=True, reply_within=2 * _LONGEST_SECS) as keep:
        session = await keep.session_create("local")
        assert session.session_id
        return await keep.session_exec(session.session_id, text, timeout, Budget(max_chars=MAX_CHARS), confirm=confirm)


async def _ask(question: "Question") -> "Answer":
    from shellkeep.engine.call import Decline

    typer.echo(question.preview, err=True)
    return typer.confirm("Run it?", err=True) or Decline("typed at the prompt")
