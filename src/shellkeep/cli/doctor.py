"""`shellkeep doctor`: what works, what does not, and how to fix it."""

import asyncio

import typer

from shellkeep.cli.process import own_engine
from shellkeep.errors import SettingsError

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


def doctor() -> None:
    """Check the settings, each host, Docker, git and the sandbox. Exits with 1 if anything fails."""
    findings = asyncio.run(_examine())
    for level, subject, text in findings:
        typer.echo(f"{typer.style(f'{level:<4}', fg=_COLOURS[level])}  {subject}: {text}")
    raise typer.Exit(any(level == "FAIL" for level, _, _ in findings))


async def _examine() -> list[tuple[str, str, str]]:
    try:
        keep = own_engine()
    except SettingsError as error:
        return [("FAIL", "settings", line) for line in str(error).splitlines()]
    async with keep:
        return list(await keep.check_up())
