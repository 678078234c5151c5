"""Latency, throughput and concurrency, beside execkit-mcp and an empty server."""

import asyncio
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.rig import Row, interleaved, server, timed
from shellkeep import classify
from tests.support.docker import DockerEngine
from tests.support.sshd import Sshd

LOG_LINE = "2026-01-02 03:04:05 INFO worker-7 handled GET /api/items?page=3 in 12 ms"


def flood(megabytes):
    return f"yes '{LOG_LINE}' | head -c {megabytes}000000"


async def echo_against_execkit(ours, theirs, where, must, aim, **arguments):
    one, other = await ours.session(**arguments), await theirs.session(**arguments)
    times = await interleaved(300, lambda: ours.run(one, "echo hi"), lambda: theirs.run(other, "echo hi"), warm_up=20)
    return Row(f"`echo hi`, {where}, against execkit-mcp", *times, "ms", must, aim)


async def local():
    async with server("shellkeep") as ours, server("execkit") as theirs, server("empty") as empty:
        yield await echo_against_execkit(ours, theirs, "local", 0.25, 0.15)
        one, other = await ours.session(), await theirs.session()
        actions = lambda: ours.run(one, "echo hi"), lambda: empty.call("nothing")
        yield Row("`echo hi` against an empty tool", *await interleaved(500, *actions, warm_up=20), "ms", 2.5, 1.5)
        times = await interleaved(5, lambda: ours.run(one, flood(50)), lambda: theirs.run(other, flood(50)))
        yield Row("50 MB of output, against execkit-mcp", *times, "ms", 0.5, 0.2)
        yield Row("Memory after that, against execkit-mcp", ours.megabytes(), theirs.megabytes(), "MB")


async def ssh():
    with Sshd() as sshd:
        user, address, port = sshd.address.replace("@", ":").split(":")
        keys = str(sshd.key_path.parent)
        hosts = {f"h{n}": {"ssh": sshd.address, "key_path": str(sshd.key_path), "groups": ["all"]} for n in range(50)}
        async with (
            server("shellkeep", {"key_dir": keys}) as ours,
            server("execkit", EXECKIT_MCP_KEY_DIR=keys) as theirs,
        ):
            login = {"host": address, "port": int(port), "user": user, "key_path": str(sshd.key_path)}
            yield await echo_against_execkit(
                ours, theirs, "SSH", 0.5, 0.3, transport="ssh", fingerprint=sshd.fingerprint, **login
            )
        async with server("shellkeep", {"hosts": hosts}) as ours:
            (ours.folder / "known").write_text(sshd.known_hosts_line)
            fresh = ["ssh", "-F", "none", "-i", sshd.key_path, "-p", port, f"-oUserKnownHostsFile={ours.folder}/known"]
            times = await interleaved(
                20,
                lambda: ours.call("server_run", command="true", host="h0"),
                lambda: asyncio.to_thread(subprocess.run, [*fresh, f"{user}@{address}", "true"], check=True),
            )
            yield Row("Warm `server_run`, against a fresh `ssh`", *times, "ms", 0.1)
            for name in hosts:  # one sshd stands in for all, and turns away more than ten logins at once
                await ours.call("server_run", command="true", host=name)

            async def sleep_on(host):
                assert (await ours.call("server_run", command="sleep 1", host=host))["exit_code"] == 0

            times = await interleaved(3, lambda: sleep_on("@all"), lambda: sleep_on("h0"))
            yield Row("`sleep 1` on 50 hosts, against one", *times, "ms", 3)


async def docker():
    with DockerEngine() as engine, engine.run_debian() as box, contextlib.ExitStack() as stack:
        # execkit-mcp runs whatever `docker` is on its PATH.
        shim = Path(stack.enter_context(tempfile.TemporaryDirectory()), "docker")
        shim.write_text(f'#!/bin/sh\nPATH={os.environ["PATH"]} exec {engine.program} "$@"\n')
        shim.chmod(0o755)
        path = {"PATH": f"{shim.parent}:{os.environ['PATH']}"}
        async with server("shellkeep", **path) as ours, server("execkit", **path) as theirs:
            yield await echo_against_execkit(ours, theirs, "Docker", 0.5, 0.3, transport="docker", container=box.name)


async def start():
    async def until_listed(name):
        began = time.perf_counter()
        async with server(name, {"login_path": True}):
            return (time.perf_counter() - began) * 1000

    rounds = [[await until_listed(name) for name in ("shellkeep", "empty", "execkit")] for _ in range(9)]
    ours, empty, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield Row("Start to tools/list, against an empty server", ours, empty, "ms", 1.3, 1.1)
    yield Row("Start to tools/list, against execkit-mcp", ours, theirs, "ms")


async def memory():
    for shape, command in [("lines", flood(1000)), ("one line", "head -c 1000000000 /dev/zero | tr '\\0' x")]:
        async with server("shellkeep") as ours:
            session = await ours.session()
            await ours.run(session, "echo hi")
            before = ours.megabytes()
            await ours.run(session, command)
            yield Row(
                f"Memory added by 1 GB of output as {shape}", ours.megabytes("VmHWM") - before, None, "MB", 50, 10
            )


async def open_sessions(one, count):
    sessions = []
    while len(sessions) < count:
        sessions += await asyncio.gather(*(one.session() for _ in range(10)))
    return sessions


def on_all(one, sessions, command, **arguments):
    return asyncio.gather(*(one.run(session, command, **arguments) for session in sessions))


async def many():
    async def sleep_in_all(name):
        """On a server of its own, since execkit-mcp can lose a request. Such a round is not held against it."""
        async with server(name) as one:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(60 if name == "execkit" else None):
                    sessions = await open_sessions(one, 500)
                    return await timed(on_all(one, sessions, "sleep 1"))

    rounds = []
    for _ in range(8):
        if len(rounds) < 3 and (other := await sleep_in_all("execkit")):
            rounds.append((await sleep_in_all("shellkeep"), other))
    assert rounds, "execkit-mcp lost a request in each round"
    times = map(statistics.median, zip(*rounds, strict=True))
    yield Row("500 sessions running `sleep 1`, against execkit-mcp", *times, "ms", 0.65, 0.25)


async def timeouts():
    async with server("shellkeep") as ours:
        session = await ours.session()
        alone = await timed(ours.run(session, "sleep 30", timeout_secs=1))
        together = await timed(on_all(ours, await open_sessions(ours, 300), "sleep 30", timeout_secs=1))
        yield Row("300 timeouts at once, against one", together, alone, "ms", 4, 2.5)


async def fairness():
    async with server("shellkeep") as ours:
        quiet, loud = await ours.session(), await ours.session()
        (idle,) = await interleaved(300, lambda: ours.run(quiet, "echo hi"), warm_up=20)
        flooding = asyncio.ensure_future(ours.run(loud, f"yes '{LOG_LINE}'", timeout_secs=8))
        await asyncio.sleep(0.5)
        times = []
        while not flooding.done():
            times.append(await timed(ours.run(quiet, "echo hi")))
            await asyncio.sleep(0.01)
        await flooding
        yield Row(
            "A quiet session's p99 during a flood, against idle",
            statistics.quantiles(times, n=100)[98],
            idle,
            "ms",
            25,
            5,
        )


async def gate():
    cases = (Path(__file__).parent.parent / "tests/cases/risk.tsv").read_text().splitlines()[1:]
    times = []
    for command in [case.partition("\t")[2].replace("⏎", "\n") for case in cases] * 20:
        began = time.perf_counter()
        classify(command)
        times.append((time.perf_counter() - began) * 1000)
    yield Row("Median time to classify a command", statistics.median(times), None, "ms", 0.2)


async def assignments():
    async with server("shellkeep") as ours:

        async def assign(count):
            session = await ours.session(transport="local")
            return await timed(ours.run(session, "\n".join(f"v{number}=1" for number in range(count))))

        await assign(10)
        few = await assign(10_000)
        yield Row("100,000 assignments in a session, against 10,000", await assign(100_000), few, "ms", 15)
