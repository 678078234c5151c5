"""The link, sshd, a container or the Docker engine goes away under a running command."""

import asyncio

import pytest

from shellkeep import LinkLost, TargetError
from tests.support.agent import engine, eventually, long_sleep, running
from tests.support.docker import DockerEngine
from tests.support.fixtures import required
from tests.support.proxy import Proxy


async def survives(keep, session_arguments, folder, break_it, mend_it, read_count):
    session = (await keep.session_create(**session_arguments)).session_id
    await keep.session_exec(session, f"cd {folder}; K=kept")
    sleep = long_sleep()
    call = asyncio.ensure_future(keep.session_exec(session, f"echo once >> count; echo begun; {sleep}"))
    await eventually(lambda: running(sleep))
    await asyncio.to_thread(break_it)
    with pytest.raises(LinkLost, match="outcome is unknown"):
        await call
    if mend_it:
        await mend_it(session)
    after = await keep.session_exec(session, "echo $K")
    assert (after.stdout, after.cwd, "new shell" in after.note, read_count()) == ("kept\n", str(folder), True, "once\n")
    await eventually(lambda: not running(sleep))


@pytest.mark.parametrize("fault", ["cut", "freeze", "restart"])
async def test_ssh(new_sshd, tmp_path, client_home, fault):
    sshd = new_sshd()
    with Proxy(sshd.port) as proxy:
        address = sshd.address.replace(str(sshd.port), str(proxy.port))
        config = {
            "state_dir": tmp_path / "state",
            "ask": "never",
            "hosts": {"web": {"ssh": address, "key_path": sshd.key_path}},
        }

        async def thaw(session):
            proxy.thaw()

        async with engine(config) as keep:
            await keep.server_run("true")
            break_it = sshd.restart if fault == "restart" else getattr(proxy, fault)
            await survives(keep, {"transport": "ssh"}, tmp_path, break_it, thaw, (tmp_path / "count").read_text)
            assert (await keep.server_run("echo hi")).result == "hi\n"


@pytest.mark.parametrize("fault", ["container", "engine"])
async def test_docker(tmp_path, client_home, fault):
    with required(), DockerEngine() as docker, docker.run_busybox("--stop-timeout", "0") as box:
        async with engine({"state_dir": tmp_path, "ask": "never", "docker": docker.program}) as keep:

            async def start_again(session):
                with pytest.raises(TargetError, match=r"not running|stopped|reach"):
                    await keep.session_exec(session, "true")
                if fault == "engine":
                    await asyncio.to_thread(docker.start)
                docker.docker("start", box.name)

            await keep.docker_exec(box.name, "true")
            break_it = docker.stop if fault == "engine" else lambda: docker.docker("stop", box.name)
            arguments = {"transport": "docker", "container": box.name}
            await survives(keep, arguments, "/tmp", break_it, start_again, lambda: box.sh("cat /tmp/count"))
            assert (await keep.docker_exec(box.name, "echo hi")).result == "hi\n"
