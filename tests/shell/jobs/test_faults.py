import asyncio
import subprocess

import pytest

from shellkeep.errors import TargetError
from shellkeep.shell.jobs.reader import UNWRITTEN
from shellkeep.shell.machine import Machine
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.sudo import SudoTarget
from tests.shell.launching import count_running, eventually, only, unique_sleep
from tests.support.fixtures import ssh_target
from tests.support.proxy import Proxy


def machine_in(box, data_folder):
    return Machine(DockerTarget(LocalTarget(), box.name, program=box.engine.program), data_folder=data_folder)


async def test_a_container_without_init_keeps_jobs_until_it_restarts(docker_engine, bench_on):
    box = docker_engine.run_busybox(command=("sleep", "3000"))
    bench = bench_on(machine_in(box, "/tmp/data"), "/tmp")
    assert (await bench.stop(await bench.start("sleep 300"))).status == "stopped"
    job = await bench.start("echo before; sleep 300")
    await bench.wait(job, pattern="before")
    docker_engine.docker("restart", "--time=0", box.name)
    report = await bench.wait(job, offset=0)
    assert (report.text, report.status, report.exit_code, report.reason) == ("before\n", "lost", None, "exited")


async def test_a_full_disk_neither_blocks_a_job_nor_loses_its_exit_code(docker_engine, bench_on):
    box = docker_engine.run_busybox("--tmpfs", "/small:size=256k")
    bench = bench_on(machine_in(box, "/small/data"), "/tmp")
    job = await bench.start("until [ -e go ]; do sleep 0.02; done; seq 300000 && exit 7")
    box.sh("cat /dev/zero >/small/filler 2>/dev/null || touch /tmp/go")
    report = await bench.wait(job)
    assert (report.text, report.status, report.exit_code) == (UNWRITTEN.decode(), "done", 7)
    assert (await bench.poll(job)).text == ""
    with pytest.raises(TargetError, match="No job could start"):
        await bench.start("touch ran")
    box.sh("[ ! -e /tmp/ran ] && rm /small/filler")
    assert (await bench.run("echo again")).text == "again\n"
    assert len(await bench.jobs.list()) == 2


async def test_a_job_outlives_a_cut_link(sshd, client_home, tmp_path, bench_on):
    with Proxy(sshd.port) as proxy:
        target = ssh_target(sshd, tmp_path, port=proxy.port)
        bench = bench_on(Machine(target, data_folder=str(tmp_path / "data")), str(tmp_path))
        job = await bench.start("until [ -e go ]; do sleep 0.02; done; echo after")
        proxy.cut()
        (tmp_path / "go").touch()
        await eventually(lambda: (tmp_path / "data/jobs" / job / "state.done.0").exists())
        assert (await bench.poll(job)).text == "after\n"
        await bench.close()
        await bench.machine.close()
        await target.close()
        bench.close = bench.machine.close


@only("local")
async def test_a_stranger_with_the_jobs_pid_is_not_signalled(bench, place):
    job = await bench.start("true")
    await bench.wait(job)
    await asyncio.sleep(0 if place.has_proc else 1)  # ps gives a start in whole seconds
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as stranger:
        place.sh(
            f"cd {await bench.record(job)}; mv state.done.0 state.running; touch writing\n"
            f"sed 's/ [0-9]* / {stranger.pid} /' processes >new; mv new processes"
        )
        assert (await bench.stop(job)).status == "lost"
        assert stranger.poll() is None
        stranger.kill()


@only("local", "docker")
@pytest.mark.parametrize("damage", [": >$f", r"printf '\377\0{[\n\n9 x' >$f", "rm $f; mkdir $f"])
async def test_a_damaged_record_spoils_no_other_and_its_job_can_still_be_stopped(bench, place, damage):
    sleep = unique_sleep()
    broken, whole = await bench.start(f"echo up; {sleep}"), await bench.start("true")
    await bench.wait(whole)
    await bench.wait(broken, pattern="up")
    place.sh(f"cd {await bench.record(broken)}; for f in job.json processes shown; do {damage}; done")
    assert {job.id: job.status for job in await bench.jobs.list()} == {broken: "damaged", whole: "done"}
    report = await bench.stop(broken)
    assert (report.text, report.status, count_running(place, sleep)) == ("up\n", "damaged", 0)
    assert "damaged" in report.note


@only("local")
async def test_a_job_runs_on_when_its_record_is_removed(bench, place):
    bench.restart(max_log_bytes=1 << 20)
    job = await bench.start("until [ -e go ]; do sleep 0.02; done; seq 200000 && touch finished")
    place.sh(f"rm -r {await bench.record(job)}; touch go")
    await eventually(lambda: "finished" in place.sh("ls"))


@only("local", "docker")
async def test_old_finished_records_are_pruned(bench, place):
    old, recent, running = await bench.start("true"), await bench.start("true"), await bench.start("sleep 300")
    await bench.wait(old)
    await bench.wait(recent)
    place.sh(f"touch -t 200101010000 {await bench.record(old)} {await bench.record(running)}")
    bench.restart()
    assert {job.id for job in await bench.jobs.list()} == {recent, running}


async def test_roots_job_is_stopped_by_root_and_reported_as_a_survivor_to_others(debian_container, bench_on):
    box = debian_container
    user = DockerTarget(LocalTarget(), box.name, program=box.engine.program, user="nopass")
    as_root, as_user = bench_on(Machine(SudoTarget(user)), "/tmp"), bench_on(Machine(user), "/tmp")
    job = await as_root.start("id -u; sleep 300")
    assert (await as_root.wait(job, pattern="0")).text == "0\n"
    report = await as_root.stop(job)
    assert (report.status, report.survivors) == ("stopped", [])

    job = await as_user.start("sudo sh -c 'trap \"\" TERM; echo $$; exec sleep 300'")
    pid = int((await as_user.wait(job, pattern=r"\d+\n")).text)
    assert pid in (await as_user.stop(job)).survivors
    box.sh(f"kill -KILL {pid}", user="root")
