"""Shellkeep as its users meet it: the library, and a real MCP client on a real server process."""

import asyncio
import contextlib
import json
import os
import secrets
import sys
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from shellkeep import Settings, Shellkeep

PROGRAM = [sys.executable, "-m", "shellkeep"]


def toml(config):
    lines = [f"{key} = {json.dumps(value)}" for key, value in config.items() if key != "hosts"]
    for name, table in config.get("hosts", {}).items():
        lines += [f"[hosts.{name}]", toml(table)]
    return "\n".join(lines) + "\n"


def environment(folder, config=None, **extra):
    """For a Shellkeep process whose home, settings and state all lie in `folder`."""
    home, settings = Path(folder, "home"), Path(folder, "settings.toml")
    home.mkdir(exist_ok=True)
    settings.write_text(toml({"state_dir": str(Path(folder, "state")), "login_path": False} | (config or {})))
    return {"PATH": os.environ["PATH"], "HOME": str(home), "SHELLKEEP_CONFIG": str(settings)} | extra


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        reply = await self.client.call_tool(tool, arguments)
        assert not reply.is_error, reply.content[0].text
        return reply.structured_content

    async def error(self, tool, **arguments):
        reply = await self.client.call_tool(tool, arguments)
        assert reply.is_error, reply.content[0].text
        return reply.content[0].text

    async def session(self, **arguments):
        return (await self.call("session_create", **{"transport": "local"} | arguments))["session_id"]

    async def server_pid(self):
        """The parent of a session's supervisor."""
        session = await self.session()
        done = await self.call("session_exec", session_id=session, command="echo $PPID")
        status = Path("/proc", done["stdout"].strip(), "status").read_text()
        await self.call("session_destroy", session_id=session)
        return int(status.partition("PPid:")[2].split()[0])


@contextlib.asynccontextmanager
async def connect(env, *, cwd=None, program=PROGRAM, **options):
    server = StdioServerParameters(command=program[0], args=program[1:], env=env, cwd=cwd)
    async with Client(server, **options) as client:
        yield Agent(client)


def descriptors():
    return len(os.listdir("/dev/fd"))


def children():
    found = set()
    for task in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found.update(task.read_text().split())
    return found


def engine(config, **options):
    return Shellkeep(Settings.model_validate({"login_path": False} | config), **options)


async def eventually(condition, what="the condition never held", seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, what
        await asyncio.sleep(0.03)


async def confirmed(method, *arguments, **named):
    """The two-step flow, for a call that must preview."""
    first = await method(*arguments, **named)
    assert first.status == "needs_confirmation", first
    return await method(*arguments, **named, confirm=True)


def long_sleep():
    """A `sleep` that no other process has on its command line."""
    return f"sleep 6{secrets.randbelow(10**7):07}"


def running(command):
    """The pids, in containers too, of the processes with exactly this command line."""
    pids = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes() == command.replace(" ", "\0").encode() + b"\0":
                pids.append(int(path.parent.name))
    return pids


def made_up_secret():
    return "Zq" + secrets.token_hex(9) + "X7"


def audit_events(state_dir):
    logs = sorted(Path(state_dir, "audit").glob("*.jsonl"))
    return [json.loads(line) for log in logs for line in log.read_text().splitlines()]
