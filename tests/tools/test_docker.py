import pytest

from shellkeep import InvalidRequest, Refused, ShellkeepError, TargetError
from tests.support.agent import confirmed, engine, long_sleep, made_up_secret, running

in_containers = pytest.mark.parametrize("place", ["docker", "docker-ssh"], indirect=True)


@in_containers
async def test_docker_exec_has_the_risk_of_its_command(place):
    async with engine(place.config | {"deny": ["docker exec other"]}) as keep:
        assert (await keep.docker_exec(place.container, "echo $HOME '|'")).result == "$HOME |\n"
        assert (await keep.docker_exec(place.container, "id -u | cat", shell=True, user="app")).result == "1000\n"
        await confirmed(keep.docker_exec, place.container, "touch made", workdir=place.folder)
        assert place.sh("ls") == "made\n"
        with pytest.raises(InvalidRequest, match="shell=true"):
            await keep.docker_exec(place.container, "ls | wc")
        with pytest.raises(Refused, match="Blocked"):
            await keep.docker_exec(place.container, "cat /etc/shadow")


@in_containers
async def test_a_timeout_kills_the_process_inside(place, there):
    sleep = long_sleep()
    assert (await there.docker_exec(place.container, sleep, timeout=1)).timed_out
    assert (await there.docker_cli(f"exec {place.container} {sleep}", timeout=1)).timed_out
    assert running(sleep) == []


async def test_environment_secrets_are_masked(open_engine, docker_engine):
    keep = await open_engine(docker=docker_engine.program)
    secret = made_up_secret()
    command = ("sh", "-c", "echo $DB_PASSWORD; sleep 1000")
    with docker_engine.run_busybox("-e", f"DB_PASSWORD=two {secret}", command=command) as box:
        for result in (
            await keep.docker_cli(f"inspect {box.name}"),
            await keep.docker_cli(f"logs {box.name}"),
            await keep.docker_cli(f"exec {box.name} sh -c 'echo $DB_PASSWORD'"),
            await keep.docker_exec(box.name, "echo $DB_PASSWORD", shell=True),
        ):
            assert (secret in result.result, "[REDACTED:" in result.result) == (False, True), result


async def test_a_paused_container_is_named_though_a_shell_is_warm(open_engine, docker_engine):
    keep = await open_engine(docker=docker_engine.program)
    with docker_engine.run_busybox() as box:
        await keep.docker_exec(box.name, "true")
        docker_engine.docker("pause", box.name)
        with pytest.raises(TargetError, match="paused"):
            await keep.docker_exec(box.name, "true")
        docker_engine.docker("unpause", box.name)


async def test_what_is_missing_is_named(open_engine, docker_engine):
    with pytest.raises(TargetError, match="nonesuch"):
        await (await open_engine(docker=docker_engine.program)).docker_exec("nonesuch", "true")
    with pytest.raises(InvalidRequest, match="not installed"):
        await (await open_engine(docker="nonesuch-docker")).docker_cli("ps")


async def test_a_bare_container_works_and_collects_no_zombies(open_engine, docker_engine):
    keep = await open_engine(docker=docker_engine.program, ask="never")
    with docker_engine.run_busybox("--read-only", "--user", "1000", command=("sleep", "1000")) as box:
        session = (await keep.session_create("docker", container=box.name)).session_id
        for command in ["ls / | sort | head -n 1", "K=$(id -u)", "sh -c 'true | cat'", "touch /x", "exit 3"]:
            await keep.session_exec(session, command)
            await keep.docker_exec(box.name, command, shell=True)
        assert (await keep.session_exec(session, "echo $K")).stdout == "1000\n"
        await keep.server_file_write("/dev/shm/a", "one\n", container=box.name)
        await keep.server_file_edit("/dev/shm/a", "one", "two", container=box.name)
        with pytest.raises(ShellkeepError, match=r"(?i)read-only"):
            await confirmed(keep.server_file_write, "/etc/group", "x", container=box.name, as_root=True)
        await keep.session_destroy(session)
        await keep.__aexit__()
        assert "Z" not in box.sh("ps -o stat")


async def test_a_compose_stack_goes_up_logs_and_comes_down(open_engine, compose, work):
    secret = made_up_secret()
    (work / ".env").write_text(f"PLAIN_NAME={secret}\n")
    (work / "compose.yaml").write_text(
        f"""
name: stack{secret[2:10]}
services:
  web:
    image: {compose.busybox_image}
    network_mode: none
    stop_grace_period: 0s
    environment: [PLAIN_NAME]
    command: [sh, -c, "echo serving; sleep 1000"]
"""
    )
    keep = await open_engine(docker=compose.program, hosts={"local": {"stacks": str(work)}})
    config = (await keep.docker_cli("compose config")).result
    assert ("PLAIN_NAME" in config, secret in config) == (True, False)
    try:
        assert (await confirmed(keep.docker_cli, "compose up -d --wait")).exit_code == 0
        job = await keep.docker_cli("compose logs -f", background=True)
        assert (await keep.server_job(job.job_id, wait_for="serving")).reason == "matched"
        await keep.server_job(job.job_id, "stop")
    finally:
        assert (await keep.docker_cli("compose down -v")).risk == "destructive"
        await keep.docker_cli("compose down -v", confirm=True)
    assert (await keep.docker_cli("compose ps -q")).result == ""
