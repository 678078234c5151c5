"""`shellkeep hook CLIENT`, and what `shellkeep setup CLIENT --hook` prints."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

from shellkeep.hook.events import MOMENTS, SHELL_TOOLS, client_named
from shellkeep.quoting import display

_TIMEOUT_SECS = 90
"""Above the hook's own deadline, since most clients run a command whose hook timed out."""
_ADVICE = {
    "claude": "Merge this into ~/.claude/settings.json, then check with /hooks.",
    "codex": "Merge this into ~/.codex/hooks.json. Then trust it in /hooks: until you do, Codex skips it.",
    "gemini": "Merge this into ~/.gemini/settings.json, then check with /hooks.",
    "cursor": "Merge this into ~/.cursor/hooks.json, then restart Cursor.",
}


def hook(client: Annotated[str, typer.Argument(help=f"One of: {', '.join(MOMENTS)}.")]) -> None:
    """Judge a command of an agent's own shell tool. The client runs this, with its event on stdin."""
    from shellkeep.hook.main import answer

    answer(client)


def print_registration(name: str, program: Sequence[str], env: Mapping[str, str]) -> None:
    client = client_named(name)
    setting = ["env", *(f"{key}={value}" for key, value in env.items())] if env else []
    typer.echo(_ADVICE[client], err=True)
    typer.echo(json.dumps(_registration(client, display([*setting, *program, "hook", client])), indent=2))


def _registration(client: str, command: str) -> dict[str, object]:
    def entry(is_gate: bool) -> dict[str, object]:
        handler = {"command": command, "timeout": _TIMEOUT_SECS * (1000 if client == "gemini" else 1)}
        if client == "cursor":
            return handler | ({"failClosed": True} if is_gate else {})
        closed = {"onFailure": "block"} if is_gate and client == "claude" else {}
        return {"matcher": SHELL_TOOLS[client], "hooks": [{"type": "command", **handler, **closed}]}

    hooks = {name: [entry(moment == "before")] for name, moment in MOMENTS[client].items()}
    return {"version": 1, "hooks": hooks} if client == "cursor" else {"hooks": hooks}
