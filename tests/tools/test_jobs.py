import socket
import sys

import pytest

from shellkeep import InvalidRequest, ShellkeepError
from tests.support.agent import engine, long_sleep, made_up_secret, running


async def test_a_job_has_the_sessions_state_and_outlives_session_and_server(place):
    config, sleep, secret = place.config | {"ask": "never"}, long_sleep(), made_up_secret()
    async with engine(config) as keep:
        session = (await keep.session_create(**place.session_arguments)).session_id
        await keep.session_exec(session, f"cd {place.folder}; K=kept; MY_TOKEN={secret}")
        job = await keep.session_exec(session, f"echo $K $PWD; echo $MY_TOKEN >&2; {sleep}", background=True)
        assert job.status == "running"
    async with engine(config) as keep:
        assert job.job_id in [entry.job_id for entry in (await keep.server_job()).jobs if entry.status == "running"]
        seen = await keep.server_job(job.job_id, wait_for="REDACTED")
        assert (seen.reason, f"kept {place.folder}" in seen.result) == ("matched", True)
        assert (await keep.server_job(job.job_id)).result == ""
        assert "kept" in (await keep.server_job(job.job_id, offset=0)).result
        stopped = await keep.server_job(job.job_id, "stop")
        assert (stopped.status, stopped.reason, running(sleep)) == ("done", "stopped", [])


async def test_a_dev_server_is_ready_in_two_calls(open_engine):
    keep = await open_engine(ask="never")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = await keep.server_run(f"{sys.executable} -m http.server -b 127.0.0.1 {port}", background=True)
    try:
        assert (await keep.server_job(job.job_id, wait_port=port)).reason == "port"
    finally:
        await keep.server_job(job.job_id, "stop")


async def test_a_slow_command_answers_running_and_keeps_its_session_busy(open_engine, work):
    keep = await open_engine(reply_within=1)
    session = (await keep.session_create("local")).session_id
    command = (
        "echo one; until [ -e go ]; do sleep 0.05; done; echo two; until [ -e end ]; do sleep 0.05; done; K=1; false"
    )
    slow = await keep.session_exec(session, command)
    assert (slow.status, slow.stdout) == ("running", "one\n")
    with pytest.raises(ShellkeepError, match=f"busy with `echo one.*{slow.job_id}"):
        await keep.session_exec(session, "true")
    assert [(entry.busy, entry.job_id) for entry in (await keep.session_list()).sessions] == [(True, slow.job_id)]
    (work / "go").touch()
    seen = await keep.server_job(slow.job_id, wait_for="two")
    assert (seen.reason, seen.result, seen.status) == ("matched", "two\n", "running")
    (work / "end").touch()
    done = await keep.server_job(slow.job_id, "wait")
    assert (done.reason, done.exit_code, done.result) == ("exited", 1, "")
    assert (await keep.session_exec(session, "echo $K")).stdout == "1\n"


async def test_a_foreground_job_can_be_stopped(open_engine):
    keep = await open_engine(reply_within=1)
    sleep = long_sleep()
    slow = await keep.server_run(sleep)
    assert slow.job_id in [entry.job_id for entry in (await keep.server_job(action="list")).jobs]
    assert ((await keep.server_job(slow.job_id, "stop")).reason, running(sleep)) == ("stopped", [])


async def test_a_jobs_own_secret_is_masked_and_read_only_keeps_it_from_being_stopped(open_engine):
    keep, secret = await open_engine(ask="never"), made_up_secret()
    job = await keep.server_run(f"MY_TOKEN={secret}; touch a; echo got $MY_TOKEN; {long_sleep()}", background=True)
    assert (await keep.server_job(job.job_id, wait_for="got .")).result.startswith("got [REDACTED:")
    with pytest.raises(ShellkeepError, match="read-only"):
        await (await open_engine(read_only=True)).server_job(job.job_id, "stop")
    await keep.server_job(job.job_id, "stop")


@pytest.mark.parametrize("place", ["docker"], indirect=True)
async def test_jobs_of_another_user_and_of_docker_exec_can_be_stopped(place, there):
    sleep = long_sleep()
    session = (await there.session_create("docker", container=place.container, user="app")).session_id
    command = f"sh -c 'echo up; exec {sleep}'"
    for job in (
        await there.session_exec(session, command, background=True),
        await there.docker_cli(f"exec {place.container} {command}", background=True),
    ):
        assert (await there.server_job(job.job_id, wait_for="up")).reason == "matched"
        await there.server_job(job.job_id, "stop")
    assert running(sleep) == []


@pytest.mark.parametrize("job_id", ["job-0", "fg-0", "../x", None])
async def test_an_unknown_job_points_to_the_list(keep, job_id):
    with pytest.raises(InvalidRequest, match=r"(?i)list"):
        await keep.server_job(job_id, "status")


@pytest.mark.parametrize("background", [True, False])
async def test_replaced_bytes_are_noted(open_engine, work, background):
    keep = await open_engine(ask="never", reply_within=1)
    command = f"echo ready; until test -e {work}/go; do sleep .1; done; printf 'a\\377b\\n'"
    job = (await keep.server_run(command, background=background)).job_id
    assert "UTF-8" not in ((await keep.server_job(job)).note or "")
    (work / "go").touch()
    while (await keep.server_job(job, "wait")).status == "running":
        pass
    seen = await keep.server_job(job, offset=0)
    assert ("a\ufffdb" in seen.result, "not UTF-8" in (seen.note or "")) == (True, True)
