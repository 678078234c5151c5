"""Each client's side of its hook protocol, written from its manual."""

import json
import secrets
import subprocess
import time

from tests.support.agent import PROGRAM

NAMES = ("claude", "codex", "gemini", "cursor")
_EVENTS = {
    "claude": ("PreToolUse", "PostToolUse"),
    "codex": ("PreToolUse", "PostToolUse"),
    "gemini": ("BeforeTool", "AfterTool"),
    "cursor": ("beforeShellExecution", "afterShellExecution"),
}


class Client:
    def __init__(self, person, name, **fields):
        self.person, self.name, self.fields = person, name, fields
        self.call_id = None

    def event(self, name, command, **more):
        folder = str(self.person.work)
        if self.name == "cursor":
            given = {"command": command, "conversation_id": "c", "cursor_version": "3.30", "workspace_roots": [folder]}
        else:
            tool = "run_shell_command" if self.name == "gemini" else "Bash"
            given = {"session_id": "s", "tool_name": tool, "tool_input": {"command": command}}
        if self.name in ("claude", "codex"):
            given |= {"permission_mode": "default", "tool_use_id": self.call_id}
        given |= {"turn_id": "t"} if self.name == "codex" else {}
        return {"hook_event_name": name, "cwd": folder} | given | self.fields | more

    def send(self, event, program=PROGRAM, **env):
        data = event if isinstance(event, bytes) else json.dumps(event).encode()
        # Started outside the project, as Cursor starts it.
        options = {"env": self.person.env | env, "cwd": self.person.env["HOME"], "capture_output": True}
        return subprocess.run([*program, "hook", self.name], input=data, **options)

    def answer(self, event, **options):
        done = self.send(event, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        assert done.stdout or self.name in ("claude", "codex")
        return json.loads(done.stdout or "{}")

    def before(self, command, **more):
        """What the client makes of the answer, and the text that comes with it."""
        self.call_id = secrets.token_hex(4)
        answer = self.answer(self.event(_EVENTS[self.name][0], command, **more))
        if self.name == "cursor":
            assert answer.get("user_message") == answer.get("agent_message")
            return answer.get("permission"), answer.get("user_message")
        if self.name == "gemini":
            return answer.get("decision"), answer.get("reason")
        if answer:
            (specific,) = answer.values()
            assert specific.pop("hookEventName") == "PreToolUse"
            assert list(specific) == ["permissionDecision", "permissionDecisionReason"]  # Codex takes no other key
            assert self.name == "claude" or specific["permissionDecision"] == "deny"
            return tuple(specific.values())
        return (self.at_prompt(command) if self.name == "codex" else None), None

    def at_prompt(self, command):
        answer = self.answer(self.event("PermissionRequest", command, tool_use_id=None))
        return answer["hookSpecificOutput"]["decision"]["behavior"] if answer else None

    def after(self, command, **more):
        """The note for the model."""
        answer = self.answer(self.event(_EVENTS[self.name][1], command, **more))
        return answer["hookSpecificOutput"]["additionalContext"] if answer else None

    def run(self, command, **more):
        subprocess.run(["bash", "-c", command], cwd=self.person.work, env=self.person.env, check=True)
        return self.after(command, **more)


def logged(person, name, count):
    """A read is logged just after its answer."""
    deadline = time.monotonic() + 30
    while len(person.events(name)) < count and time.monotonic() < deadline:
        time.sleep(0.03)
    return person.events(name)
