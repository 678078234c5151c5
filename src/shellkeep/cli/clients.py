"""Each MCP client's way to register a server."""

import json
import os
from collections.abc import Callable
from typing import NamedTuple

from shellkeep.quoting import display

NAME = "shellkeep"
TOKEN_VARIABLE = "SHELLKEEP_HTTP_TOKEN"
# The longest call is an approval dialog and then execute_command, at 300 s each.
CALL_TIMEOUT_SECS = 660


class Program(NamedTuple):
    command: str
    args: list[str]
    env: dict[str, str]
    inherited: list[str]
    """Variables that it needs from the user's environment. Their values may be secrets, and are never printed."""


class Client(NamedTuple):
    stdio: Callable[[Program], str]
    http: Callable[[str], str] | None
    advice: str
    aliases: tuple[str, ...] = ()
    starts_in_project: bool = True
    on_variables: str | None = None


def _claude_code(launch: Program) -> str:
    """Its servers inherit every variable."""
    # --env takes any number of values, so another option must come between it and the name.
    env = [word for key, value in launch.env.items() for word in ("--env", f"{key}={value}")]
    options = [*env, "--transport", "stdio", "--scope", "user"]
    return display(["claude", "mcp", "add", *options, NAME, "--", launch.command, *launch.args])


def _claude_code_http(url: str) -> str:
    header = f"Authorization: Bearer ${{{TOKEN_VARIABLE}}}"
    return display(["claude", "mcp", "add", "--transport", "http", "--scope", "user", NAME, url, "--header", header])


def _codex_table(entries: dict[str, object]) -> str:
    entries |= {"tool_timeout_sec": CALL_TIMEOUT_SECS}
    # TOML has no surrogate pairs, so nothing is escaped as JSON would.
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entries.items()]
    return "\n".join([f"[mcp_servers.{NAME}]", *lines])


def _codex(launch: Program) -> str:
    passed = list(dict.fromkeys(["SSH_AUTH_SOCK", *launch.inherited]))
    env = {f"env.{key}": value for key, value in launch.env.items()}
    return _codex_table({"command": launch.command, "args": launch.args, "env_vars": passed, **env})


def _codex_http(url: str) -> str:
    return _codex_table({"url": url, "bearer_token_env_var": TOKEN_VARIABLE})


class _JsonFile(NamedTuple):
    table: str
    refer: Callable[[str], str]
    """How the file stands for a variable's value."""

    def stdio(self, **extra: object) -> Callable[[Program], str]:
        def render(launch: Program) -> str:
            env = launch.env | {name: self.refer(name) for name in launch.inherited}
            return self._holding(
                {"command": launch.command, "args": launch.args, **({"env": env} if env else {}), **extra}
            )

        return render

    def http(self, key: str, **extra: object) -> Callable[[str], str]:
        headers = {"Authorization": f"Bearer {self.refer(TOKEN_VARIABLE)}"}
        return lambda url: self._holding({key: url, "headers": headers, **extra})

    def _holding(self, server: dict[str, object]) -> str:
        return json.dumps({self.table: {NAME: server}}, indent=2)


_DESKTOP = _JsonFile("mcpServers", lambda name: os.getenv(name, "") if name == "SSH_AUTH_SOCK" else "")
_CURSOR = _JsonFile("mcpServers", "${{env:{}}}".format)
_VSCODE = _JsonFile("servers", "${{env:{}}}".format)
_GEMINI = _JsonFile("mcpServers", "${{{}}}".format)

CLIENTS = {
    "claude-code": Client(
        _claude_code, _claude_code_http, "Run this command, then check with `claude mcp list`.", ("claudecli",)
    ),
    "claude-desktop": Client(
        _DESKTOP.stdio(),
        None,
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), then restart Claude Desktop. "
        "It gives up on a call after 60 s, so keep reply_within below that; longer commands go on as jobs.",
        ("claudeapp", "claudefordesktop", "desktop"),
        starts_in_project=False,
        on_variables="Claude Desktop passes on no variables. Fill in each empty value under env, or use a *_command "
        "setting instead. If SSH_AUTH_SOCK changes at each login, set IdentityAgent in ~/.ssh/config.",
    ),
    "cursor": Client(
        _CURSOR.stdio(type="stdio"),
        _CURSOR.http("url"),
        "Merge this into ~/.cursor/mcp.json, or into .cursor/mcp.json for one project, then restart Cursor.",
        ("cursoride", "cursorcli"),
        starts_in_project=False,
    ),
    "vscode": Client(
        _VSCODE.stdio(type="stdio"),
        _VSCODE.http("url", type="http"),
        "Merge this into the mcp.json that the command 'MCP: Open User Configuration' opens, "
        "or into .vscode/mcp.json for one workspace.",
        ("code", "visualstudiocode", "vscodeinsiders"),
    ),
    "codex": Client(_codex, _codex_http, "Add this to the end of ~/.codex/config.toml.", ("codexcli", "openaicodex")),
    "gemini": Client(
        _GEMINI.stdio(timeout=CALL_TIMEOUT_SECS * 1000),
        _GEMINI.http("httpUrl", timeout=CALL_TIMEOUT_SECS * 1000),
        "Merge this into ~/.gemini/settings.json, then check with `gemini mcp list`.",
        ("geminicli", "googlegemini"),
    ),
}
