"""How long a client waits for `shellkeep hook`, against the start of a bare Python."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig import Row
from tests.support.agent import audit_events, environment, eventually

_PROGRAM = [str(Path(sys.executable).with_name("shellkeep")), "hook", "claude"]
_ROUNDS = 15


async def hook():
    with tempfile.TemporaryDirectory() as folder:
        env = environment(folder, {"deny": ["git push --force"]})
        work = Path(folder, "work")
        subprocess.run(["git", "init", "-q", work], check=True)
        (work / "README.md").write_text("# Notes\n")

        def timed(program, event=None):
            began = time.perf_counter()
            done = subprocess.run(program, input=json.dumps(event), env=env, capture_output=True, text=True, check=True)
            return (time.perf_counter() - began) * 1000, done.stdout

        def finished():
            return sum(event["event"] == "finished" for event in audit_events(Path(folder, "state")))

        async def one_round(command, is_read):
            event = {"session_id": "s", "cwd": str(work), "tool_name": "Bash", "tool_input": {"command": command}}
            bare, _ = timed([sys.executable, "-c", "pass"])
            logged = finished()
            before, answer = timed(_PROGRAM, event | {"hook_event_name": "PreToolUse"})
            assert ('"allow"' in answer) == is_read, answer
            if is_read:  # its log is written after the answer, which must not slow what is timed next
                await eventually(lambda: finished() > logged)
            subprocess.run(command, shell=True, cwd=work, capture_output=True)
            after, _ = timed(_PROGRAM, event | {"hook_event_name": "PostToolUse"})
            return bare, before, after

        for command, is_read in [
            ("ls -la", True),
            ("cat README.md | head -5", True),
            ("git status", True),
            ("echo more >> README.md", False),
        ]:
            rounds = [await one_round(command, is_read) for _ in range(1 + (_ROUNDS if is_read else 3))]
            bare, before, after = map(statistics.median, zip(*rounds[1:], strict=True))
            name = command.replace("|", r"\|")
            targets = (8, 6) if is_read else ()
            yield Row(f"The hook before `{name}`, against `python -c pass`", before, bare, "ms", *targets)
            if command == "ls -la" or not is_read:
                yield Row(f"The hook after `{name}`, against the same", after, bare, "ms")
