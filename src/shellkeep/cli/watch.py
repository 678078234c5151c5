"""`shellkeep watch`: the live viewer on its own."""

import asyncio
import os
import signal
import sys
from typing import Annotated

import typer

from shellkeep import viewer
from shellkeep.cli.process import hide_from_other_processes, need_person
from shellkeep.settings import Settings


def watch(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Loopback port. Default: the watch_port setting, else any free port."),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", help="With buttons to approve, decline, grant, pause, stop and undo.")
    ] = False,
) -> None:
    """Serve a live page of what agents are doing, and print its address. It is read-only without --control."""
    if control:
        need_person("watch --control")
    settings = Settings.load()
    if not settings.audit:
        typer.echo("The audit log is off (audit = false), so servers with these settings log nothing here.", err=True)
    if port is None:
        port = 0 if control else settings.watch_port  # which a read-only viewer may hold
    asyncio.run(_serve(settings, port, control))


async def _serve(settings: Settings, port: int, control: bool) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    running = await viewer.start(settings.state_dir / "audit", port, settings, control=control)
    try:
        hide_from_other_processes(settings.secret_variables())
        if control and not sys.stdout.isatty():
            _tell_terminal(running.url)
        else:
            typer.echo(running.url)
        power = ": whoever has it can approve anything" if control else ""
        typer.echo(
            f"Open that address in a browser, and keep it to yourself{power}. Ctrl-C stops the viewer.", err=True
        )
        await stopped.wait()
    finally:
        await running.close()


def _tell_terminal(text: str) -> None:
    """Past any redirection, so that it reaches no file or pipe."""
    with open(os.open(os.ttyname(sys.stdin.fileno()), os.O_WRONLY | os.O_NOCTTY), "w") as terminal:
        print(text, file=terminal)
