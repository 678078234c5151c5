"""`shellkeep watch`: the live viewer on its own."""

import asyncio
import signal
from pathlib import Path
from typing import Annotated

import typer

from shellkeep import viewer
from shellkeep.settings import Settings


def watch(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Loopback port. Default: the watch_port setting, else any free port."),
    ] = None,
) -> None:
    """Serve a live, read-only page of what agents are doing, and print its address."""
    settings = Settings.load()
    if not settings.audit:
        typer.echo("The audit log is off (audit = false), so servers with these settings show nothing here.", err=True)
    asyncio.run(_serve(settings.state_dir / "audit", settings.watch_port if port is None else port))


async def _serve(folder: Path, port: int) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    running = await viewer.start(folder, port)
    try:
        typer.echo(running.url)
        typer.echo("Open that address in a browser, and keep it to yourself. Ctrl-C stops the viewer.", err=True)
        await stopped.wait()
    finally:
        await running.close()
