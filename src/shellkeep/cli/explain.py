"""`shellkeep explain`: the gate's verdict on a command, which is not run."""

import os
from pathlib import Path

import typer

from shellkeep.cli.run import CommandWords, command_text
from shellkeep.quoting import visible
from shellkeep.settings import Settings

_COLOURS = {"read": "green", "change": "yellow", "destructive": "red", "blocked": "magenta"}


def explain(command: CommandWords) -> None:
    """Show how the gate judges a command, part by part and by which rule, from its text alone. Runs nothing."""
    from shellkeep.engine.core import credentials_for
    from shellkeep.gate.classify import Context, classify
    from shellkeep.gate.user_rules import check_rules

    settings = Settings.load()
    check_rules(rules := settings.rule_files)
    context = Context(credentials_for(settings), {}, os.getcwd(), str(Path.home()), settings.docker, rules=rules)
    verdict = classify(command_text(command), context)
    typer.secho(verdict.risk, fg=_COLOURS[verdict.risk], bold=True)
    for part in verdict.parts:
        what = visible(f"{part.text[:200]}: {part.reason} [{part.rule or 'shell syntax'}]")
        typer.echo(f"  {typer.style(f'{part.risk:<11}', fg=_COLOURS[part.risk])}  {what}")
