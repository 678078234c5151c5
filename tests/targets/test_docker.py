import shlex

import pytest

from shellkeep.errors import InvalidRequest, SettingsError, TargetError
from shellkeep.targets.base import TerminalSize
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from tests.support.docker import DockerEngine
from tests.support.fixtures import required
from tests.targets.running import finish, read_until, run, sh


def inside(container, **options):
    return DockerTarget(LocalTarget(), container.name, **({"program": container.engine.program} | options))


@pytest.mark.parametrize("name", ["", "--privileged", "-u", "a b", "a\n", "a;b", "a" * 300])
def test_a_container_name_is_never_a_flag(name):
    with pytest.raises(InvalidRequest, match="not a container's name"):
        DockerTarget(LocalTarget(), name)


@pytest.mark.parametrize("program", [" ", "docker 'open"])
def test_a_broken_program_setting_is_refused(program):
    with pytest.raises(SettingsError):
        DockerTarget(LocalTarget(), "db", program=program)


@pytest.mark.parametrize("terminal", [None, TerminalSize(24, 80)])
@pytest.mark.parametrize("place", ["docker", "docker-ssh"], indirect=True)
async def test_what_is_missing_is_named(place, connect, tmp_path, terminal):
    host = connect(place.sshd) if place.sshd else LocalTarget()
    program = place.config["docker"]
    no_daemon = shlex.join([*place.box.engine.argv[:-1], f"unix://{tmp_path}/none"])
    for target, reason in {
        DockerTarget(host, "no-such", program=program): "no container no-such on",
        DockerTarget(host, place.container, program=program, user="nobody2"): "has no user nobody2",
        DockerTarget(host, place.container, program=no_daemon): "daemon .* out of reach",
        DockerTarget(host, place.container, program="no-such-docker"): "not installed .* no-such-docker",
    }.items():
        with pytest.raises(TargetError, match=reason):
            await target.spawn(["true"], terminal=terminal)


async def test_a_paused_or_stopped_container_is_named(docker_engine):
    with docker_engine.run_busybox() as container:
        for action, reason in (("pause", "is paused"), ("kill", "is stopped")):
            docker_engine.docker(action, container.name)
            with pytest.raises(TargetError, match=reason):
                await run(inside(container), "true")


async def test_an_image_without_a_shell_is_named(docker_engine):
    container = docker_engine.run(docker_engine.shell_less_image, command=["sleep", "600"])
    with container, pytest.raises(TargetError, match="has no shell"):
        await run(inside(container), "true")


async def test_a_socket_closed_to_the_user_is_named(debian_container, docker_engine):
    if not docker_engine.is_private:
        pytest.skip("needs root and a private engine")
    program = "setpriv --reuid=65534 --regid=65534 --clear-groups " + docker_engine.program
    with pytest.raises(TargetError, match=r"Permission denied .* docker group"):
        await run(inside(debian_container, program=program), "true")


async def test_a_user_can_be_chosen(busybox_container):
    assert await run(inside(busybox_container, user="app"), "id", "-u") == (0, b"1000\n", b"")


async def test_a_bare_container_needs_no_writing_and_keeps_no_zombies(docker_engine):
    with docker_engine.run_busybox("--read-only", "--user=1000", command=["sleep", "600"]) as container:
        assert await sh(inside(container), "echo 'a\nb' | cat") == (0, b"a\nb\n", b"")
        assert "Z" not in container.sh("ps -o stat")


async def test_a_container_that_stops_leaves_no_outcome(docker_engine):
    with docker_engine.run_busybox() as container:
        process = await inside(container).spawn(["sh", "-c", "echo up; sleep 600"])
        await read_until(process.stdout, b"up\n")
        docker_engine.docker("kill", container.name)
        assert (await finish(process)).code is None


async def test_a_daemon_that_stops_leaves_no_outcome_and_is_reached_again():
    with required(), DockerEngine() as engine:
        if not engine.is_private:
            pytest.skip("needs root and a private engine")
        container = engine.run_busybox()
        process = await inside(container).spawn(["sh", "-c", "echo up; sleep 600"])
        await read_until(process.stdout, b"up\n")
        engine.restart()
        assert (await finish(process)).code is None
        engine.docker("start", container.name)
        assert (await run(inside(container), "true")).code == 0


def test_compose_is_there_for_the_tests(compose):
    assert compose.docker("compose", "ls").startswith("NAME")
