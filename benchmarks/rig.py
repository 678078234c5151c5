"""The servers under test, each driven over stdio by the official client."""

import contextlib
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from mcp import Client, StdioServerParameters, stdio_client

from tests.support.agent import children, environment

PROGRAMS = {
    "shellkeep": [sys.executable, "-m", "shellkeep"],
    "execkit": [shutil.which("execkit-mcp", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")],
    "empty": [sys.executable, str(Path(__file__).with_name("empty_server.py"))],
}


class Row(NamedTuple):
    measure: str
    ours: float
    other: float | None
    """What it is compared with, in the same unit. None if the figure stands alone."""
    unit: str
    must: float | None = None
    aim: float | None = None

    @property
    def figure(self):
        return self.ours / self.other if self.other else self.ours

    @property
    def rounded(self):
        """For showing. Targets are judged on `figure`."""
        return float(f"{self.figure:.2g}")


class Server:
    def __init__(self, name, client, pid, folder):
        self.name, self.client, self.pid, self.folder = name, client, pid, folder

    async def call(self, tool, **arguments):
        try:
            reply = await self.client.call_tool(tool, arguments)
        except Exception as error:
            error.add_note(f"The server was {self.name}.")
            raise
        assert not reply.is_error, reply.content[0].text
        return reply.structured_content or json.loads(reply.content[0].text)

    async def session(self, **arguments):
        return (await self.call("session_create", **{"transport": "local"} | arguments))["session_id"]

    async def run(self, session, command, **arguments):
        result = await self.call("session_exec", session_id=session, command=command, **arguments)
        while result.get("status") == "running":
            result = await self.call("server_job", job_id=result["job_id"], action="wait")
        assert result["exit_code"] == (124 if "timeout_secs" in arguments else 0), result
        return result

    def megabytes(self, kind="VmRSS"):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{kind}:")[2].split()[0]) / 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))


@contextlib.asynccontextmanager
async def server(name, config=None, *, folder=None, **variables):
    """With every guard on: the gate, redaction and the audit log are as a user gets them."""
    with tempfile.TemporaryDirectory() as own, open(os.devnull, "w") as quiet:
        folder = folder or own
        env = environment(folder, {"max_sessions": 1000} | (config or {}), EXECKIT_MCP_MAX_SESSIONS="1000", **variables)
        command, *arguments = PROGRAMS[name]
        parameters = StdioServerParameters(command=command, args=arguments, env=env, cwd=env["HOME"])
        before = children()
        # All three speak the handshake revisions. The limit ends a run in which a server loses a request.
        async with Client(stdio_client(parameters, quiet), mode="legacy", read_timeout_seconds=120) as client:
            await client.list_tools()
            yield Server(name, client, int((children() - before).pop()), Path(folder))


async def timed(awaitable):
    began = time.perf_counter()
    await awaitable
    return (time.perf_counter() - began) * 1000


async def interleaved(rounds, *actions, warm_up=1):
    """The median milliseconds of each action. They take turns, so that all meet the same noise."""
    times = [[await timed(action()) for action in actions] for _ in range(warm_up + rounds)]
    return [statistics.median(column) for column in zip(*times[warm_up:], strict=True)]
