"""`shellkeep setup CLIENT`: what to paste or run so that a client starts this installation. It changes no file."""

import os
import re
import sys
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from shellkeep.cli.clients import CLIENTS, NAME, TOKEN_VARIABLE, Client, Program
from shellkeep.cli.hook import print_registration
from shellkeep.errors import InvalidRequest, SettingsError
from shellkeep.settings import Settings

# Clients start servers with little of the user's environment, and `log` and `watch` must find the same folders.
_PLACES = ("SHELLKEEP_CONFIG", "SHELLKEEP_STATE_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
_AGENT = "SSH_AUTH_SOCK"
_URL = "http://127.0.0.1:8765/mcp"


def setup(
    client: Annotated[str, typer.Argument(help=f"One of: {', '.join(CLIENTS)}.")],
    purpose: Annotated[
        str | None, typer.Option("--for", help="`code`: the project as workspace, few tools and few questions.")
    ] = None,
    hook: Annotated[bool, typer.Option("--hook", help="Guard the client's own shell tool instead.")] = False,
    http: Annotated[bool, typer.Option("--http", help="Connect to `shellkeep serve --http` instead.")] = False,
    url: Annotated[str | None, typer.Option(help=f"That server's address. Default: {_URL}.")] = None,
) -> None:
    """Print the configuration that adds Shellkeep to an MCP client."""
    if hook and (http or url or purpose):
        raise InvalidRequest("--hook goes with no other option. The hook follows the settings file.")
    if hook:
        print_registration(client, _program(), _places())
        _load_settings("The hook refuses every command until your settings are corrected.")
    elif http or url:
        _print_http(_find(client), url or _URL, purpose)
    else:
        _print_stdio(_find(client), purpose)


def _places() -> dict[str, str]:
    return {key: str(Path(value).expanduser().absolute()) for key in _PLACES if (value := os.getenv(key, "").strip())}


def _print_stdio(chosen: Client, purpose: str | None) -> None:
    env = _places() | _settings_for(purpose, chosen)
    command, *args = _program()
    needed = _variables_needed()
    typer.echo(chosen.advice, err=True)
    if purpose:
        typer.echo("The SHELLKEEP_ variables in this outrank the same keys in the settings file.", err=True)
    if purpose and not chosen.starts_in_project:
        typer.echo("This client may start servers anywhere, so the workspace is the folder that you are in.", err=True)
    if needed and chosen.on_variables:
        typer.echo(chosen.on_variables, err=True)
    if others := sorted(key for key in os.environ if key.startswith("SHELLKEEP_") and key not in (*env, *needed)):
        typer.echo(f"Not copied: {', '.join(others)}. Put those settings in the settings file.", err=True)
    typer.echo(chosen.stdio(Program(command, args, env, needed)))


def _settings_for(purpose: str | None, client: Client) -> dict[str, str]:
    if purpose is None:
        return {}
    if purpose.strip().lower() not in ("code", "coding"):
        raise InvalidRequest(f"Unknown purpose {purpose!r}. Use --for code, or leave it out to get every tool.")
    workspace = "." if client.starts_in_project else os.getcwd()
    return {"SHELLKEEP_WORKSPACE": workspace, "SHELLKEEP_TRUST_UNDO": "true", "SHELLKEEP_TOOLS": "code"}


def _load_settings(if_broken: str) -> Settings:
    from shellkeep.gate.user_rules import check_rules

    try:
        settings = Settings.load()
        check_rules(settings.rule_files)
    except SettingsError as error:
        typer.echo(f"{if_broken} {error}", err=True)
        return Settings()
    return settings


def _variables_needed() -> list[str]:
    settings = _load_settings("The variables that your settings name are left out.")
    uses_agent = os.getenv(_AGENT) or settings.inventory or any(host.ssh for host in settings.hosts.values())
    return [*([_AGENT] if uses_agent else []), *sorted(settings.secret_variables() - {TOKEN_VARIABLE})]


def _print_http(client: Client, url: str, purpose: str | None) -> None:
    if purpose:
        raise InvalidRequest("Over HTTP the server has its own settings. Set workspace, trust_undo and tools there.")
    if client.http is None:
        raise InvalidRequest("This client's configuration file takes no HTTP server with a token. Leave --http out.")
    if not re.fullmatch(r"https?://\S+", url := url.strip()):
        raise InvalidRequest(f"--url is an address such as {_URL}.")
    typer.echo(client.advice, err=True)
    typer.echo(f"Set {TOKEN_VARIABLE} to one secret for both the client and `shellkeep serve --http`.", err=True)
    typer.echo(client.http(url))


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
