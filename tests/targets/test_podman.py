"""Podman in Docker's place, with storage of its own."""

import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile

import pytest

from shellkeep import TargetError
from shellkeep.targets import docker
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from tests.support.agent import confirmed, long_sleep, running
from tests.support.docker import REAPING_INIT, busybox_archive
from tests.support.fixtures import need, required
from tests.support.leaks import unwatched
from tests.support.services import Unavailable
from tests.targets import test_contract as contract


@pytest.fixture(scope="module")
def podman():
    """The `docker` setting for a Podman with the containers `box`, `bare`, which has no shell, and `stopped`."""
    with required():
        if os.geteuid() != 0:
            raise Unavailable("only root can start a private Podman")
    argv, folder = [need("podman", "podman")], tempfile.mkdtemp(prefix="shellkeep-podman-", dir="/tmp")
    argv += [f"--{place}={folder}/{place}" for place in ("root", "runroot", "tmpdir")]
    argv += ["--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    with open(f"{folder}/containers.conf", "w") as file:
        # Without the delay, a monitor would stay for five minutes after each exec.
        file.write('[containers]\ndefault_ulimits = []\n[engine]\nexit_command_delay = 0\nlock_type = "file"\n')
    argv[:0] = ["env", f"CONTAINERS_CONF={file.name}"]

    def call(*arguments, stdin=b""):
        with unwatched():
            done = subprocess.run([*argv, *arguments], input=stdin, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr

    try:
        for image in ("busybox", "bare"):
            call("import", "-", image, stdin=busybox_archive(with_shell=image == "busybox"))
        usual = "--network=none", "--pull=never"
        call("run", "--detach", "--name=box", *usual, "busybox", *REAPING_INIT)
        call("run", "--detach", "--name=bare", *usual, "bare", "sleep", "3600")
        call("create", "--name=stopped", *usual, "busybox", "true")
        yield shlex.join(argv)
    finally:
        call("rm", "--all", "--force", "--time=0")
        shutil.rmtree(folder, ignore_errors=True)


class TestPodman(contract.OnPipes, contract.OnTerminal):
    @pytest.fixture
    def target(self, podman):
        return DockerTarget(LocalTarget(), "box", program=podman)


async def test_a_cancelled_start_lets_podman_pass_on_the_end_of_input(podman, monkeypatch):
    monkeypatch.setattr(docker, "_LINGER_SECS", 120)
    clients = []

    class Watched(LocalTarget):
        async def spawn(self, *arguments, **options):
            clients.append(await super().spawn(*arguments, **options))
            starting.cancel()
            return clients[0]

    starting = asyncio.ensure_future(DockerTarget(Watched(), "box", program=podman).spawn(["cat"]))
    await asyncio.wait([starting])
    assert (starting.cancelled(), await clients[0].wait()) == (True, 1)  # from the shell, which read nothing


async def test_the_tools_work_through_podman(podman, open_engine):
    keep, sleep = await open_engine(docker=podman, ask="never"), long_sleep()
    session = (await keep.session_create("docker", container="box", user="app")).session_id
    assert (await keep.session_exec(session, f"K=1; {sleep}", timeout_secs=1)).timed_out
    assert (await keep.docker_cli(f"exec box {sleep}", timeout=2)).timed_out
    assert (running(sleep), (await keep.session_exec(session, "echo $K; id -u")).stdout) == ([], "1\n1000\n")
    await confirmed(keep.server_file_write, "/etc/made", "by root\n", container="box", as_root=True)
    assert (await keep.docker_exec("box", "cat /etc/made")).result == "by root\n"
    for container, cause in {"none": "no container none", "stopped": "is stopped", "bare": "has no shell"}.items():
        with pytest.raises(TargetError, match=cause):
            await keep.docker_exec(container, "true")
