"""A workspace and a home of a test's own, and ways to run things in a sandbox there."""

import asyncio
from pathlib import Path

import pytest

from shellkeep.gate.credentials import Credentials
from shellkeep.quoting import quote
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.sandbox.target import SandboxTarget

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
NOBODY = 65534
GIT = "git -c user.name=t -c user.email=t@example.com -c safe.directory='*'"
everywhere = pytest.mark.parametrize("site", ["local", "under-tmp", "unprivileged", "ssh"], indirect=True)


class Unprivileged(LocalTarget):
    async def spawn(self, argv, *, terminal=None):
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", "-C", "/"]
        return await super().spawn([*drop, *argv], terminal=terminal)


class Site:
    def __init__(self, top, home, inner):
        self.top, self.home, self.inner = top, home, inner
        self.workspace, self.state = top / "project", top / "state"
        self.opened = []

    async def outside(self, script):
        code, output = await run(self.inner, f"cd {quote(str(self.workspace))} && set -e\n{script}")
        assert code == 0, output
        return output

    async def open(self, *, exempt=(), **options):
        credentials = Credentials(exempt=exempt)
        defaults = {"workspace": str(self.workspace), "network": False, "hidden": [str(self.state)]}
        sandbox = await SandboxTarget.open(
            self.inner,
            find_credentials=credentials.find_expression(),
            is_credential=lambda path: credentials.why(path) is not None,
            **defaults | options,
        )
        self.opened.append(sandbox)
        return sandbox


async def finish(process):
    output = b""
    try:
        while chunk := await process.stdout.read():
            output += chunk
        while chunk := await process.stderr.read():
            output += chunk
        return await process.wait(), output.decode(errors="replace")
    finally:
        await process.close()


async def run(target, script):
    return await finish(await target.spawn(["sh", "-c", "exec 2>&1\n" + script]))


async def succeeding(sandbox, attempts):
    """Those of the commands that work."""
    lines = (f"({attempt}) >/dev/null 2>&1 && echo {quote(attempt)}" for attempt in attempts)
    code, output = await run(sandbox, "\n".join([*lines, "exit 7"]))
    assert code == 7, output
    return output.splitlines()


async def until(process, text):
    seen = b""
    async with asyncio.timeout(20):
        while text not in seen:
            chunk = await process.stdout.read()
            assert chunk, seen + await process.stderr.read()
            seen += chunk
    return seen


async def private_folder(sandbox):
    return next(Path(word) for word in await sandbox.wrap(["true"]) if "/shellkeep-sandbox-" in word)


def python(code):
    return f"python3 -c {quote(code)}"
