"""What the hook says, in each client's protocol."""

import json
from typing import Literal, NamedTuple

from shellkeep.hook.events import ShellEvent


class Ruling(NamedTuple):
    kind: Literal["allow", "ask", "deny", "none"]
    """With `none`, the client's own rules decide."""
    text: str = ""
    """The reason or, after a command, a note for the model."""


NO_OPINION = Ruling("none")
IS_READ = Ruling("allow", "Shellkeep: this only reads.")


def worded(protocol: str, event: ShellEvent | None, ruling: Ruling) -> str:
    answer = _answer(protocol, event, ruling) if event else {}
    # Gemini CLI reads stderr in place of an empty stdout, and Cursor takes silence for a failure.
    needs_object = (event.client if event else protocol) in ("gemini", "cursor")
    return json.dumps(answer) if answer or needs_object else ""


def _answer(protocol: str, event: ShellEvent, ruling: Ruling) -> dict[str, object]:
    kind, text = ruling

    def specific(name: str, **fields: object) -> dict[str, object]:
        return {"hookSpecificOutput": {"hookEventName": name, **fields}}

    if event.moment == "after":
        return specific(event.name, additionalContext=text) if text and event.client != "cursor" else {}
    if kind == "none":
        return {}
    if protocol == "cursor":
        # Its versions differ in which of the two messages reaches the model.
        return {"permission": kind} | ({"user_message": text, "agent_message": text} if kind == "deny" else {})
    if protocol == "gemini":
        return {"decision": kind} | ({"reason": text} if kind == "deny" else {})
    if event.moment == "prompt":
        return specific(event.name, decision={"behavior": kind} | ({"message": text} if kind == "deny" else {}))
    if event.client == "codex" and kind == "allow":
        return {}  # it fails a hook that says so here, and takes the yes at its prompt instead
    return specific("PreToolUse", permissionDecision=kind, permissionDecisionReason=text)
