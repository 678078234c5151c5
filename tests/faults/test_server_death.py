"""The server is killed, or its client cancels or leaves."""

import asyncio
import contextlib
import os
import random
import signal
from pathlib import Path

import pytest

from tests.support.agent import connect, environment, eventually, long_sleep, running
from tests.support.machines import SETSID


def server_environment(tmp_path, place=None):
    return environment(tmp_path, (place.config if place else {}) | {"ask": "never"})


def running_as(pid):
    with contextlib.suppress(OSError):
        return bool(Path("/proc", pid, "cmdline").read_bytes())


async def kill_during(agent, call, started):
    pid = await agent.server_pid()
    task = asyncio.ensure_future(call)
    await eventually(started)
    os.kill(pid, signal.SIGKILL)
    await asyncio.gather(task, return_exceptions=True)


async def test_a_killed_server_leaves_no_command_behind_but_its_jobs_go_on(tmp_path, place):
    commands = foreground, stubborn, detached, one_shot = [long_sleep() for _ in range(4)]
    job_command = long_sleep()
    env = server_environment(tmp_path, place)
    async with connect(env) as agent:
        session = await agent.session(**place.session_arguments)
        job = await agent.call("session_exec", session_id=session, command=job_command, background=True)
        command = f"cd {place.folder}; {SETSID} {detached} & (trap '' TERM; {stubborn}) & {foreground}; touch late"
        calls = asyncio.gather(
            agent.call("session_exec", session_id=session, command=command),
            agent.call("server_run", command=one_shot),
            return_exceptions=True,
        )
        await kill_during(agent, calls, lambda: all(map(running, commands)))
    await eventually(lambda: not any(map(running, commands)))
    assert place.sh("ls") == ""
    async with connect(env) as agent:
        assert (await agent.call("server_job", job_id=job["job_id"]))["status"] == "running"
        await agent.call("server_job", job_id=job["job_id"], action="stop")
    assert running(job_command) == []
    log = "".join(path.read_text() for path in Path(place.config["state_dir"], "audit").glob("*.jsonl"))
    assert foreground in log


async def test_a_daemon_outlives_a_server_that_is_killed_just_after_starting_it(tmp_path):
    daemon = long_sleep()
    async with connect(server_environment(tmp_path)) as agent:
        pid = await agent.server_pid()
        supervisor = await agent.call("server_run", command=f"{daemon} & echo $PPID")
        os.kill(pid, signal.SIGKILL)
    await eventually(lambda: not running_as(supervisor["result"].strip()))
    (survivor,) = running(daemon)
    os.kill(survivor, signal.SIGKILL)


async def test_a_client_that_leaves_takes_its_commands_with_it(tmp_path):
    sleep = long_sleep()
    async with connect(server_environment(tmp_path)) as agent:
        pid = await agent.server_pid()
        call = asyncio.ensure_future(agent.call("session_exec", session_id=await agent.session(), command=sleep))
        await eventually(lambda: running(sleep))
    await asyncio.gather(call, return_exceptions=True)
    await eventually(lambda: not running(sleep) and not os.path.exists(f"/proc/{pid}"))


@pytest.mark.parametrize("place", ["local", "ssh"], indirect=True)
async def test_cancels_at_random_moments_rerun_nothing_and_leak_nothing(tmp_path, place):
    chance, sleep, scratch = random.Random(7), long_sleep(), tmp_path / "scratch"
    scratch.mkdir()
    async with connect(server_environment(tmp_path, place) | {"TMPDIR": str(scratch)}) as agent:
        pid = await agent.server_pid()
        session = await agent.session(**place.session_arguments)
        await agent.call("session_exec", session_id=session, command=f"cd {place.folder}; K=kept; : > ran")
        await agent.call("server_file_write", path=f"{place.folder}/old", content="old" * 50_000)
        for n in range(90):
            command = f"echo {n} >> {place.folder}/ran; {chance.choice([sleep, 'true', f'{sleep} & wait $!'])}"
            path = f"{place.folder}/{('old', 'new')[n % 2]}"
            tool, arguments = chance.choice(
                [
                    ("session_exec", {"session_id": session, "command": command}),
                    ("server_run", {"command": command}),
                    ("server_file_write", {"path": path, "content": f"{n:03}" * 50_000}),
                ]
            )
            call = asyncio.ensure_future(agent.call(tool, **arguments))
            if n % 5 == 0 and "command" in arguments:  # on a busy machine, no other would get as far as starting
                await eventually(lambda n=n: str(n) in Path(place.folder, "ran").read_text().split())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(call, chance.random() ** 3 / 10)
        assert (await agent.call("session_exec", session_id=session, command="echo $K"))["stdout"] == "kept\n"
        await eventually(lambda: not running(sleep))
        if os.geteuid() == 0:  # nobody else may look into the server's process
            await eventually(lambda: len(os.listdir(f"/proc/{pid}/fd")) < 50)
    await eventually(lambda: not any(scratch.iterdir()))  # local shells only: TMPDIR does not cross SSH
    ran = place.sh("cat ran").split()
    assert 0 < len(ran) == len(set(ran))
    for file in (Path(place.folder, "old"), *Path(place.folder).glob("new")):  # every creation may have been cancelled
        content = file.read_text()
        assert len(content) == 150_000
        assert content == content[:3] * 50_000


async def test_a_server_killed_while_writing_leaves_the_old_file_or_the_new(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    old, new = "old line\n" * 900_000, "new line\n" * 900_000
    (folder / "big").write_text(old)
    env = server_environment(tmp_path)
    async with connect(env, cwd=folder) as agent:
        write = agent.call("server_file_write", path="big", content=new)
        await kill_during(agent, write, lambda: len(os.listdir(folder)) > 1 or (folder / "big").read_text() != old)
    await eventually(lambda: os.listdir(folder) == ["big"])
    assert (folder / "big").read_text() in (old, new)
    async with connect(env, cwd=folder) as agent:
        await agent.call("server_file_write", path="big", content="short\n")
    assert (folder / "big").read_text() == "short\n"


async def test_after_a_kill_during_a_restore_the_next_restore_finishes_it(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    for n in range(1500):
        (folder / str(n)).write_text(str(n))
    env = server_environment(tmp_path)
    async with connect(env) as agent:
        session = await agent.session(workspace=str(folder))
        saved = (await agent.call("session_checkpoint", session_id=session))["checkpoint_id"]
        for path in folder.iterdir():
            path.unlink()
        await kill_during(agent, agent.call("session_restore", session_id=session), lambda: os.listdir(folder))
    async with connect(env) as agent:
        await agent.call("session_restore", session_id=await agent.session(workspace=str(folder)), checkpoint_id=saved)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {str(n): str(n) for n in range(1500)}
