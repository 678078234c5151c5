"""The real Codex, with a home of its own and no network, driven as its own interface drives it."""

import contextlib
import itertools
import json
import subprocess
import sys
from pathlib import Path

from tests.hook.codex.model import PORT

HERE = Path(__file__).parent
PROGRAM = HERE / "node_modules" / ".bin" / "codex"
_CONFIG = f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.apps = false
model_providers.scripted = {{ name = "scripted", base_url = "http://127.0.0.1:{PORT}/v1", stream_max_retries = 0 }}
"""


class Codex:
    def __init__(self, process):
        self.process, self.ids = process, itertools.count(1)
        self.asked = []
        """The questions that it put to its user."""
        self.answers = []

    @classmethod
    @contextlib.contextmanager
    def start(cls, env, *, config="", hooks=None):
        home = Path(env["HOME"], ".codex")
        home.mkdir()
        (home / "config.toml").write_text(_CONFIG + config)
        if hooks:
            (home / "hooks.json").write_text(hooks)
        alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
        program = [*alone, "--die-with-parent", sys.executable, HERE / "model.py", PROGRAM, "app-server"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(program, env=env, cwd=home, text=True, bufsize=1, **pipes) as process:
            try:
                codex = cls(process)
                codex.request("initialize", clientInfo={"name": "test", "version": "1"})
                codex.send(method="initialized")
                yield codex
            finally:
                process.stdin.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(20)
                process.kill()

    def trust_hooks(self, folder):
        """What a user does in /hooks."""
        (listed,) = self.request("hooks/list", cwds=[str(folder)])["data"]
        state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listed["hooks"]}
        edit = {"keyPath": "hooks.state", "mergeStrategy": "upsert", "value": state}
        self.request("config/batchWrite", edits=[edit], reloadUserConfig=True)

    def open(self, folder, approvals):
        options = {"cwd": str(folder), "approvalPolicy": approvals, "sandbox": "danger-full-access"}
        self.thread = self.request("thread/start", **options)["thread"]["id"]

    def use(self, name, arguments, **more):
        """Has the model call a tool, and gives what the model was told."""
        script = json.dumps({"name": name, "arguments": arguments, **more})
        self.request("turn/start", threadId=self.thread, input=[{"type": "text", "text": script}])
        told = None
        while (message := self.receive()).get("method") != "turn/completed":
            if message.get("method") == "item/completed" and message["params"]["item"]["type"] == "agentMessage":
                told = message["params"]["item"]["text"]
        assert told is not None, message
        return told

    def shell(self, command, **more):
        return self.use("exec_command", {"cmd": command, "login": False, **more})

    def request(self, method, **params):
        id = next(self.ids)
        self.send(id=id, method=method, params=params)
        while (message := self.receive()).get("id") != id or "method" in message:
            pass
        assert "result" in message, message
        return message["result"]

    def receive(self):
        message = json.loads(self.process.stdout.readline())
        if "id" in message and "method" in message:
            self.asked.append(message["params"])
            assert self.answers, f"Codex asked its user: {message}"
            self.send(id=message["id"], result=self.answers.pop(0))
        return message

    def send(self, **message):
        self.process.stdin.write(json.dumps(message) + "\n")
