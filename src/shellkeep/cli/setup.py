"""`shellkeep setup CLIENT`: what to paste or run so that a client starts this installation. It changes no file."""

import json
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from shellkeep.errors import InvalidRequest
from shellkeep.quoting import display

NAME = "shellkeep"
# The longest call is an approval dialog and then execute_command, at 300 s each.
CALL_TIMEOUT_SECS = 660
# Clients start servers with little of the user's environment, and `log` and `watch` must find the same folders.
_PLACES = ("SHELLKEEP_CONFIG", "SHELLKEEP_STATE_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


class Program(NamedTuple):
    command: str
    args: list[str]
    env: dict[str, str]


class Client(NamedTuple):
    render: Callable[[Program], str]
    advice: str
    aliases: tuple[str, ...] = ()


def _claude_code(launch: Program) -> str:
    # --env takes any number of values, so another option must come between it and the name.
    env = [word for key, value in launch.env.items() for word in ("--env", f"{key}={value}")]
    options = [*env, "--transport", "stdio", "--scope", "user"]
    return display(["claude", "mcp", "add", *options, NAME, "--", launch.command, *launch.args])


def _codex(launch: Program) -> str:
    def toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)  # TOML has no surrogate pairs

    lines = [
        f"[mcp_servers.{NAME}]",
        f"command = {toml(launch.command)}",
        f"args = {toml(launch.args)}",
        'env_vars = ["SSH_AUTH_SOCK"]',
        f"tool_timeout_sec = {CALL_TIMEOUT_SECS}",
    ]
    return "\n".join(lines + [f"env.{key} = {toml(value)}" for key, value in launch.env.items()])


def _json(table: str, **extra: object) -> Callable[[Program], str]:
    def render(launch: Program) -> str:
        env = {"env": launch.env} if launch.env else {}
        return json.dumps({table: {NAME: {"command": launch.command, "args": launch.args, **env, **extra}}}, indent=2)

    return render


CLIENTS = {
    "claude-code": Client(_claude_code, "Run this command, then check with `claude mcp list`.", ("claudecli",)),
    "claude-desktop": Client(
        _json("mcpServers"),
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), then restart Claude Desktop.",
        ("claudeapp", "claudefordesktop", "desktop"),
    ),
    "cursor": Client(
        _json("mcpServers", type="stdio"),
        "Merge this into ~/.cursor/mcp.json, or into .cursor/mcp.json for one project, then restart Cursor.",
        ("cursoride", "cursorcli"),
    ),
    "vscode": Client(
        _json("servers", type="stdio"),
        "Merge this into the mcp.json that the command 'MCP: Open User Configuration' opens, "
        "or into .vscode/mcp.json for one workspace.",
        ("code", "visualstudiocode", "vscodeinsiders"),
    ),
    "codex": Client(
        _codex,
        "Add this to the end of ~/.codex/config.toml. Codex passes on few variables: "
        "list any that your hosts' *_env settings name in env_vars.",
        ("codexcli", "openaicodex"),
    ),
    "gemini": Client(
        _json("mcpServers", timeout=CALL_TIMEOUT_SECS * 1000),
        "Merge this into ~/.gemini/settings.json, then check with `gemini mcp list`.",
        ("geminicli", "googlegemini"),
    ),
}


def setup(client: Annotated[str, typer.Argument(help=f"One of: {', '.join(CLIENTS)}.")]) -> None:
    """Print the configuration that adds Shellkeep to an MCP client."""
    chosen = _find(client)
    env = {key: str(Path(value).expanduser().absolute()) for key in _PLACES if (value := os.getenv(key, "").strip())}
    command, *args = _program()
    typer.echo(chosen.advice, err=True)
    if others := sorted(key for key in os.environ if key.startswith("SHELLKEEP_") and key not in _PLACES):
        typer.echo(f"Not copied: {', '.join(others)}. Put those settings in the settings file.", err=True)
    typer.echo(chosen.render(Program(command, args, env)))


def _find(name: str) -> Client:
    wanted = re.sub(r"[\W_]", "", name.lower())
    for known, client in CLIENTS.items():
        if wanted in (known.replace("-", ""), *client.aliases):
            return client
    if wanted == "claude":
        raise InvalidRequest("There are two Claude clients. Choose claude-code or claude-desktop.")
    raise InvalidRequest(f"Unknown client {name!r}. Choose one of: {', '.join(CLIENTS)}.")


def _program() -> list[str]:
    """Links are not resolved: pipx's link outlives an upgrade, and a venv's python only works by its own path."""
    for script in (Path(sys.argv[0]), Path(sysconfig.get_path("scripts"), NAME)):
        if script.name == NAME and script.is_file() and os.access(script, os.X_OK):
            return [os.path.abspath(script)]
    # -P keeps the client's working folder, which may be anybody's project, off the import path.
    return [sys.executable, "-P", "-m", NAME]
