"""What a workspace costs over MCP, against git on the same tree.

Each round times both, so that they share whatever else the machine is doing.
"""

import asyncio
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.rig import Row, interleaved, server, timed

ROUNDS = 11
GIT = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
PLAIN_GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


async def git(root, *arguments):
    options = {"cwd": root, "env": PLAIN_GIT, "check": True, "stdout": subprocess.DEVNULL}
    await asyncio.to_thread(subprocess.run, [*GIT, *arguments], **options)


def make_tree(root, files, per_folder):
    paths = [root / f"p{n // per_folder // 10}/m{n // per_folder % 10}/file{n}.py" for n in range(files)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 20)
    (root / ".gitignore").write_text("*.pyc\nbuild/\n")
    time.sleep(1.1)  # git reads again every file that is as new as its index
    os.sync()
    return paths


async def measure(files, per_folder, firsts):
    shape = f"{files:,} files, {per_folder:,} to a folder"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "work"
        path = make_tree(root, files, per_folder)[0]
        async with server("shellkeep") as ours:
            rounds = []
            for _ in range(firsts):
                for old in (root / ".git", ours.folder / "state/checkpoints"):
                    shutil.rmtree(old, ignore_errors=True)
                await git(root, "init", "-q")
                session = await ours.session(workspace=str(root))
                rounds.append((await timed(checkpoint(ours, session)), await timed(git(root, "add", "-A"))))
            times = map(statistics.median, zip(*rounds, strict=True))
            yield Row(f"The first checkpoint ever, against `git add -A` ({shape})", *times, "ms", 1.5)
            await git(root, "commit", "-qm", "start")
            os.sync()

            async def after_an_edit():
                path.write_text(f"{time.time()}\n")
                await checkpoint(ours, session)

            def status():
                return git(root, "status")

            for measured, must, action in (
                ("A checkpoint with one file changed", 3, after_an_edit),
                ("A change, `echo x >>f`", 5, lambda: ours.run(session, f"echo x >>{path}")),
                ("A change by an unknown program", 5, lambda: ours.run(session, f"sh {folder}/edit")),
            ):
                Path(folder, "edit").write_text(f"echo x >>{path}\n")
                yield Row(
                    f"{measured}, against `git status` ({shape})",
                    *await interleaved(ROUNDS, action, status),
                    "ms",
                    must,
                )
            for where, a_server in (
                ("the same server", lambda: contextlib.nullcontext(ours)),
                ("a new server", lambda: server("shellkeep", folder=ours.folder)),
            ):
                rounds = []
                for _ in range(5):
                    async with a_server() as one:
                        session = await one.session(workspace=str(root))
                        rounds.append((await timed(checkpoint(one, session)), await timed(status())))
                        await one.call("session_destroy", session_id=session)
                times = map(statistics.median, zip(*rounds, strict=True))
                yield Row(
                    f"A new session's first checkpoint in {where}, against `git status` ({shape})", *times, "ms", 5
                )


async def checkpoint(ours, session):
    result = await ours.call("session_checkpoint", session_id=session)
    while result["status"] == "running":
        result = await ours.call("server_job", job_id=result["job_id"], action="wait")


async def workspace():
    for per_folder, firsts in ((100, 3), (10_000, 1)):
        async for row in measure(10_000, per_folder, firsts):
            yield row


async def large_workspace():
    async for row in measure(100_000, 100, 1):
        yield row
