"""What ten times the work costs, and whether a long run stays flat."""

import asyncio
import itertools
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.rig import Row, interleaved, server, timed
from benchmarks.speed import flood, on_all, open_sessions
from benchmarks.viewer import fill
from shellkeep.audit.log import AuditLog


async def output(ours, size):
    await ours.run(await ours.session(), flood(50 * size))


async def sessions(ours, size):
    await on_all(ours, await open_sessions(ours, 30 * size), "echo hi")


async def jobs(ours, size):
    for _ in range(20 * size):
        job = await ours.call("server_run", command="echo hi", background=True)
        await ours.call("server_job", job_id=job["job_id"], action="wait")
    await ours.call("server_job", action="list")


async def history(ours, size):
    session = await ours.session()
    await interleaved(500, lambda: ours.run(session, "echo hi"))


async def scaling():
    for name, work in [("output", output), ("sessions", sessions), ("jobs", jobs), ("audit history", history)]:
        figures = []
        for size in (10, 1):
            with tempfile.TemporaryDirectory() as folder:
                with closing(AuditLog(Path(folder, "state", "audit"), max_bytes=200 << 20)) as log:
                    fill(log, 10_000 * size if work is history else 0)
                async with server("shellkeep", folder=folder) as ours:
                    figures.append((await timed(work(ours, size)), ours.megabytes("VmHWM")))
        times, memory = zip(*figures, strict=True)
        yield Row(f"Ten times the {name}: time", *times, "ms", 10)
        yield Row(f"Ten times the {name}: memory", *memory, "MB", 10)


async def soak(calls=50_000):
    async with server("shellkeep", {"ask": "destructive", "output_store_mb": 16}) as ours:
        counter = itertools.count()

        async def agent(until):
            session = await ours.session()
            while (n := next(counter)) < until:
                if n % 500 == 0:
                    await ours.run(session, "sleep 5", timeout_secs=0.05)
                elif n % 500 == 1:
                    job = await ours.call("server_run", command="echo hi", background=True)
                    await ours.call("server_job", job_id=job["job_id"], action="wait")
                elif n % 100 == 2:
                    await ours.call("session_destroy", session_id=session)
                    session = await ours.session()
                elif n % 100 == 3:
                    await ours.call("server_file_write", path=session, content=str(n))
                    await ours.call("server_file_read", path=session)
                elif n % 50 == 4:
                    cut = await ours.run(session, "seq 20000")
                    await ours.call("output_read", output_id=cut["output_id"], grep="^777$")
                elif n % 50 == 5:
                    assert (await ours.call("server_run", command=f"rm nothing{n}"))["status"] == "needs_confirmation"
                elif n % 50 == 6:
                    assert (await ours.client.call_tool("server_run", {"command": "cat .env"})).is_error
                elif n % 10 == 7:
                    await ours.call("execute_command", command="true")
                else:
                    await ours.run(session, ["echo hi", f"K={n}", "ls /", "true &" if n % 40 == 3 else "pwd"][n % 4])
            await ours.call("session_destroy", session_id=session)

        marks = []
        for until in (calls // 2, calls):
            await asyncio.gather(*(agent(until) for _ in range(4)))
            await asyncio.sleep(1)
            marks.insert(0, (ours.megabytes(), ours.descriptors()))
        memory, descriptors = zip(*marks, strict=True)
        yield Row(f"Soak of {calls:,} calls: memory, against half-way", *memory, "MB", 1.1)
        yield Row(f"Soak of {calls:,} calls: descriptors, against half-way", *descriptors, "open", 1.2)
