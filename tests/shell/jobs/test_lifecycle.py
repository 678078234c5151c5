import asyncio
import os
import shutil
import socket
import subprocess
import sys

import pytest

from shellkeep.errors import InvalidRequest
from shellkeep.shell.jobs import UnknownJob, port_open
from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.sandbox.target import SandboxTarget
from tests.shell.launching import count_running, eventually, only, unique_sleep
from tests.support.machines import SETSID

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"


async def test_a_job_has_the_sessions_state_and_reports_both_streams_and_its_exit_code(bench, place):
    job = await bench.start('greet; pwd >&2; read -r x || echo "no input"; exit 3', "X=é; greet() { echo hi $X; }")
    report = await bench.wait(job)
    assert (report.text, report.status, report.exit_code) == (f"hi é\n{place.folder}\nno input\n", "done", 3)
    assert (report.reason, report.note) == ("exited", None)
    assert (await bench.poll(job)).text == ""
    [listed] = await bench.jobs.list()
    assert (listed.id, listed.status, listed.exit_code, listed.folder) == (job, "done", 3, place.folder)


async def test_stop_ends_children_that_detach_ignore_term_or_clear_their_variables(bench, place):
    sleep = unique_sleep()
    job = await bench.start(f"{SETSID} {sleep} & (env -i {sleep} &); (trap '' TERM; {sleep}) & {sleep}")
    await eventually(lambda: count_running(place, sleep) == 4)
    report = await bench.stop(job)
    assert (report.status, report.survivors, count_running(place, sleep)) == ("stopped", [], 0)


@only("local", "docker")
async def test_a_child_that_outlives_the_shell_neither_hides_the_exit_code_nor_escapes_stop(bench, place):
    sleep = unique_sleep()
    job = await bench.start(f"({AWAIT_GO}; echo late; exec {sleep}) & exit 4")
    report = await bench.wait(job)
    assert (report.status, report.exit_code) == ("done", 4)
    assert "still running" in report.note
    place.sh("touch go")
    await eventually(lambda: count_running(place, sleep))
    report = await bench.stop(job)
    assert (report.text, report.status, report.exit_code, count_running(place, sleep)) == ("late\n", "done", 4, 0)


@only("local")
async def test_what_a_job_says_while_it_is_stopped_is_kept(bench):
    job = await bench.start("trap 'echo bye; exit 0' TERM; echo up; sleep 300 & wait")
    await bench.wait(job, pattern="up")
    assert (await bench.stop(job)).text == "bye\n"


@only("local", "docker")
async def test_the_timeout_is_enforced_on_the_target(bench, place):
    sleep = unique_sleep()
    job = await bench.start(f"echo begun; {SETSID} {sleep} & trap '' TERM; env -i {sleep}", timeout_secs=1)
    await eventually(lambda: count_running(place, sleep))
    await eventually(lambda: not count_running(place, sleep))
    report = await bench.wait(job)
    assert (report.status, report.exit_code, report.timed_out) == ("done", 124, True)
    assert report.text.startswith("begun\n")


@only("local", "docker")
async def test_a_job_that_ends_in_time_leaves_no_timer(bench, place):
    assert (await bench.run("true", timeout_secs=987654)).exit_code == 0
    await eventually(lambda: not count_running(place, "sleep 987654"))


@only("local", "docker")
async def test_signals_and_umask_are_as_in_a_shell_and_kill_0_spares_the_runner(bench, place):
    report = await bench.run("umask; sh -c 'kill -INT $$; echo ignored'; echo on")
    assert "ignored" not in report.text
    assert report.text.startswith(place.sh("umask"))
    assert (await bench.run("kill -KILL 0")).exit_code == 137


@only("local", "docker")
async def test_a_megabyte_of_command_runs_and_the_prelude_is_in_no_argv_or_file(bench, place):
    value = os.urandom(12).hex()
    job = await bench.start(f": '{'x' * 2**20}'; echo up; {AWAIT_GO}", f"HIDDEN={value}", secret_names=["HIDDEN"])
    assert (await bench.wait(job, pattern="up")).reason == "matched"
    assert value not in place.sh(f"cat /proc/[0-9]*/cmdline {await bench.record(job)}/* 2>/dev/null || :")
    assert place.sh(f"find {await bench.record(job)} -perm -040 -o -perm -004") == ""


@only("local")
async def test_a_failing_prelude_keeps_the_command_from_running(bench):
    report = await bench.run("echo ran", "echo 'the folder is gone' >&2; exit 9")
    assert (report.text, report.exit_code) == ("the folder is gone\n", 9)


@pytest.mark.parametrize("place", ["local"], indirect=True)
async def test_a_sandboxed_job_runs_without_seeing_its_record(bench, place, bubblewrap):
    sandbox = await SandboxTarget.open(
        LocalTarget(), workspace=place.folder, network=False, hidden=[], find_credentials=[], is_credential=bool
    )
    sleep = unique_sleep()
    job = await bench.start(f"[ -e {place.folder}-data ] || echo unseen $X; {sleep}", "X=1", wrap=sandbox.wrap)
    assert (await bench.wait(job, pattern="unseen")).text == "unseen 1\n"
    assert (await bench.stop(job)).status == "stopped"
    assert not count_running(place, sleep)
    await sandbox.close()


async def test_it_works_without_setsid_and_timeout(bench_on, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in "sh bash cat dd ls mv rm mkdir mkfifo env sleep sed grep cut touch date find tail wc id".split():  # noqa: SIM905
        (tools / name).symlink_to(shutil.which(name))
    bench = bench_on(Machine(LocalTarget({"PATH": str(tools)}), data_folder=str(tmp_path / "data")), str(tmp_path))
    assert (await bench.run("echo hi; kill -KILL 0")).exit_code == 137
    assert (await bench.run("sleep 300", timeout_secs=1)).exit_code == 124
    assert (await bench.stop(await bench.start("sleep 300"))).status == "stopped"


SERVER = """
import asyncio, os, sys
from pathlib import Path
from shellkeep.output.redact import Redactor
from shellkeep.output.store import OutputStore
from shellkeep.shell.jobs import Jobs
from shellkeep.shell.launch import Launch
from shellkeep.shell.machine import Machine
from shellkeep.targets.local import LocalTarget

async def main(folder, command):
    machine = Machine(LocalTarget(), data_folder=folder + "-data")
    jobs = Jobs(machine, store=OutputStore(Path(folder), 1 << 20), max_log_bytes=1 << 20)
    await jobs.start("old", Launch("sh", b"", command), label="x", folder=folder, redactor=Redactor())
    await jobs.wait("old", Redactor(), pattern="first", timeout=20)
    print(next(iter(machine._warm[False])).folder, flush=True)
    os.killpg(0, 9)

asyncio.run(main(*sys.argv[1:]))
"""


@only("local")
async def test_a_job_outlives_a_killed_server_and_the_next_one_goes_on_where_it_left_off(bench, place):
    argv = [sys.executable, "-c", SERVER, place.folder, f"echo first; {AWAIT_GO}; echo second; exit 5"]
    server = subprocess.run(argv, cwd=place.folder, start_new_session=True, stdout=subprocess.PIPE, text=True)
    assert server.returncode == -9
    await eventually(lambda: not os.path.exists(server.stdout.strip()))  # its helper shells have killed their own
    assert [(job.id, job.status) for job in await bench.jobs.list()] == [("old", "running")]
    place.sh("touch go")
    report = await bench.wait("old")
    assert (report.text, report.exit_code) == ("second\n", 5)


@only("local", "docker")
async def test_wait_returns_when_a_port_is_listened_on(bench, place):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    python = f"{sys.executable} -c \"import socket; s = socket.create_server(('127.0.0.1', {port})); s.accept()\""
    job = await bench.start(f"{AWAIT_GO}; " + (f"httpd -f -p {port}" if place.box else python))
    assert (await bench.wait(job, port=port, timeout=0.1)).reason == "timeout"
    place.sh("touch go")
    report = await bench.wait(job, port=port)
    assert (report.reason, report.status) == ("port", "running")


@only("local")
async def test_an_ipv6_listener_counts(machine):
    try:
        server = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    with server:
        port = server.getsockname()[1]
        assert await port_open(machine, port)
    assert not await port_open(machine, port)


@only("local")
async def test_many_jobs_at_once_keep_their_own_output(bench):
    reports = await asyncio.gather(*(bench.run(f"echo {number}; exit {number}") for number in range(40)))
    assert [(report.text, report.exit_code) for report in reports] == [(f"{n}\n", n) for n in range(40)]
    assert len(await bench.jobs.list()) == 40


@only("local")
async def test_bad_requests_are_refused(bench):
    job = await bench.start("true")
    for job_id in ("../x", "", "a b", "a\n", "\ud800"):
        with pytest.raises(InvalidRequest, match="not a job id"):
            await bench.poll(job_id)
    with pytest.raises(UnknownJob):
        await bench.stop("nobody")
    for options in ({"pattern": "("}, {"port": 70000}, {"offset": -1}):
        with pytest.raises(InvalidRequest):
            await bench.wait(job, **options)
    with pytest.raises(InvalidRequest, match="NUL"):
        await bench.start("echo \0")
