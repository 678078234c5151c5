"""The subcommands."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from shellkeep import __version__
from shellkeep.cli.approve import approve, decline
from shellkeep.cli.changes import changes, undo
from shellkeep.cli.control import grant, grants, pause, resume
from shellkeep.cli.doctor import doctor
from shellkeep.cli.explain import explain
from shellkeep.cli.hook import hook
from shellkeep.cli.log import log
from shellkeep.cli.process import own_engine, run_loop, serve_stdio
from shellkeep.cli.run import run
from shellkeep.cli.setup import setup
from shellkeep.cli.watch import watch


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"shellkeep {__version__}")
        raise typer.Exit


class _Command(TyperCommand):
    """Gives every subcommand --version."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _print_version(args == ["--version"])
        return super().parse_args(ctx, args)


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Real shells for AI agents. With no arguments, serves MCP on standard input and output."""


def serve(
    http: Annotated[bool, typer.Option("--http", help="Speak streamable HTTP at /mcp instead of stdio.")] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="HTTP port. Default: 8765.")] = None,
    host: Annotated[str | None, typer.Option(help="Address to listen on. Default: 127.0.0.1.")] = None,
) -> None:
    """Serve MCP. Over HTTP the bearer token is SHELLKEEP_HTTP_TOKEN, else a new one that is printed."""
    if http:
        from shellkeep.server.http import serve as serve_http

        run_loop(serve_http(own_engine(), host or "127.0.0.1", 8765 if port is None else port))
    elif port is not None or host:
        raise typer.BadParameter("--port and --host need --http.")
    else:
        serve_stdio()


for _command in (
    serve,
    run,
    explain,
    approve,
    decline,
    grant,
    grants,
    pause,
    resume,
    changes,
    undo,
    hook,
    watch,
    log,
    doctor,
    setup,
):
    # What follows the first word of a command belongs to that command.
    _takes_command = {"allow_interspersed_args": False} if _command in (run, explain) else None
    app.command(cls=_Command, context_settings=_takes_command)(_command)
