"""What each client tells its hook, as one kind of event."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from shellkeep.errors import InvalidRequest
from shellkeep.paths import is_within
from shellkeep.quoting import display

Moment = Literal["before", "prompt", "after"]
"""At `prompt` the client is about to ask its user, for a reason of its own."""

MOMENTS: dict[str, dict[str, Moment]] = {
    "claude": {"PreToolUse": "before", "PostToolUse": "after", "PostToolUseFailure": "after"},
    "codex": {"PreToolUse": "before", "PermissionRequest": "prompt", "PostToolUse": "after"},
    "gemini": {"BeforeTool": "before", "AfterTool": "after"},
    "cursor": {"beforeShellExecution": "before", "afterShellExecution": "after"},
}
SHELL_TOOLS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}

# Cursor also runs Claude Code's hooks, under these names.
_CURSOR_AS_CLAUDE: dict[str, Moment] = {"preToolUse": "before", "postToolUse": "after", "postToolUseFailure": "after"}
_ALIASES = {"claudecode": "claude", "codexcli": "codex", "geminicli": "gemini", "cursorcli": "cursor"}
_MODES_THAT_PROMPT = ("default", "acceptEdits", "plan")


class ShellEvent(NamedTuple):
    client: str
    name: str
    moment: Moment
    command: str
    folder: str | None
    folder_is_sure: bool
    project: str | None
    session: str
    call_id: str | None
    can_ask: bool
    """Whether the answer "ask" is sure to reach a person."""
    in_background: bool
    exit_code: int | None
    is_planning: bool = False
    """The user has told the client to change nothing yet."""


def client_named(text: str) -> str:
    name = re.sub(r"[\W_]", "", text.lower())
    if (name := _ALIASES.get(name, name)) not in MOMENTS:
        raise InvalidRequest(f"There is no hook for {text[:40]!r}. Choose one of: {', '.join(MOMENTS)}.")
    return name


def read_event(protocol: str, data: bytes, environ: Mapping[str, str]) -> ShellEvent | None:
    """None if it is not about a shell command, or another entry sees to it."""
    try:
        given = json.loads(data.decode().lstrip("\ufeff"))  # Cursor on Windows sends one mark, or two
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or not (name := _text(given, "hook_event_name")):
        raise InvalidRequest("The hook's input is not a client's event: one JSON object with a hook_event_name.")
    client, moments = protocol, MOMENTS[protocol]
    if protocol == "claude" and "cursor_version" in given:
        if _cursor_has_its_own(environ):
            return None
        client, moments = "cursor", moments | _CURSOR_AS_CLAUDE
    elif protocol == "claude" and "turn_id" in given:
        client = "codex"
    if name not in moments:
        is_no_gate = any(each.get(name, "before") != "before" for each in (*MOMENTS.values(), _CURSOR_AS_CLAUDE))
        if given.keys() & {"command", "tool_input"} and not is_no_gate:
            advice = "Register it as `shellkeep setup CLIENT --hook` prints."
            raise InvalidRequest(f"The hook for {protocol} knows no event {name[:40]!r}. {advice}")
        return None
    arguments = given
    if protocol != "cursor":
        if not (tool := _text(given, "tool_name")):
            raise InvalidRequest("The event has no tool_name.")
        if tool not in (SHELL_TOOLS[protocol], "Shell"):
            return None
        arguments = given["tool_input"] if isinstance(given.get("tool_input"), dict) else {}
    folder, is_sure, project = _where(client, given, arguments, environ)
    return ShellEvent(
        client,
        name,
        moments[name],
        _command(arguments.get("command")),
        folder,
        is_sure,
        project,
        session=_text(given, "session_id") or _text(given, "conversation_id") or "",
        call_id=_text(given, "tool_use_id"),
        can_ask=client == "claude" and given.get("permission_mode", "default") in _MODES_THAT_PROMPT,
        in_background=bool(arguments.get("run_in_background") or arguments.get("is_background")),
        exit_code=_exit_code(client, given),
        is_planning=given.get("permission_mode") == "plan",
    )


def _command(value: object) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = display(value)
    if not (isinstance(value, str) and value.strip()):
        raise InvalidRequest("The event holds no command.")
    return _checked(value, "command")


def _where(
    client: str, given: dict[str, Any], arguments: dict[str, Any], environ: Mapping[str, str]
) -> tuple[str | None, bool, str | None]:
    """The folder, whether that is sure, and the project. Never this process's own folder, which may be anywhere."""
    told = _absolute(given.get("cwd"))
    if client == "cursor":
        roots = given.get("workspace_roots")
        projects = [*filter(None, map(_absolute, roots if isinstance(roots, list) else ()))]
        told = _absolute(arguments.get("cwd")) or told
        around = (root for root in projects if told and is_within(told, root))
        project = next(around, projects[0] if projects else None)
        return told or project, told is not None, project
    project = _absolute(environ.get(f"{client.upper()}_PROJECT_DIR")) or told
    if below := _text(arguments, "dir_path"):
        told = _absolute(os.path.join(told or "", below))
    # Some versions of Codex give the session's folder and not the command's, and an event names no version.
    return told, told is not None and client != "codex", project


def _exit_code(client: str, given: dict[str, Any]) -> int | None:
    response = given.get("tool_response")
    if client == "claude" and isinstance(response, dict) and not response.get("interrupted"):
        return 0
    if client == "gemini" and isinstance(response, dict):
        found = re.findall(r"^Exit Code: (\d{1,3})$", str(response.get("llmContent"))[-1000:], re.MULTILINE)
    else:
        found = re.findall(r"^Exit code (\d{1,3})\b", given["error"]) if isinstance(given.get("error"), str) else []
    return int(found[-1]) if found else None


def _cursor_has_its_own(environ: Mapping[str, str]) -> bool:
    """With two entries at work, the first would use up a yes and the second would ask again."""
    try:
        with open(os.path.join(environ["HOME"], ".cursor", "hooks.json"), encoding="utf-8-sig") as file:
            entries = json.load(file)["hooks"]["beforeShellExecution"]
        return any(re.search(r"shellkeep'? hook cursor$", e["command"]) and not e.get("matcher") for e in entries)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _absolute(value: object) -> str | None:
    return os.path.normpath(_checked(value, "folder")) if isinstance(value, str) and value.startswith("/") else None


def _text(table: dict[str, Any], key: str) -> str | None:
    if (value := table.get(key)) is not None and not isinstance(value, str):
        raise InvalidRequest(f"The event's {key} is not text.")
    return _checked(value, key) if value else None


def _checked(text: str, what: str) -> str:
    if "\0" in text or (not text.isascii() and re.search("[\ud800-\udfff]", text)):
        raise InvalidRequest(f"The event's {what} holds a NUL byte or is not valid Unicode.")
    return text
