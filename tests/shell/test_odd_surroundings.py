"""Shells whose variables, folder, user or disks are not as usual."""

import pytest

from shellkeep import TargetError
from shellkeep.shell.machine import Machine
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.local import LocalTarget
from tests.shell.launching import only
from tests.support.agent import engine


@pytest.fixture
async def run(place):
    async with engine(place.config | {"ask": "never"}) as keep:
        session = (await keep.session_create(**place.session_arguments)).session_id

        async def run(command, **options):
            return await keep.session_exec(session, command, **options)

        await run(f"cd {place.folder}")
        run.keep, run.session = keep, session
        yield run


@only("local", "docker")
async def test_no_value_of_ifs_disturbs_commands_timeouts_or_jobs(run):
    for value in ("0123456789", "abcdef/-.", "", "'\n'"):
        await run(f"K=1; IFS={value}")
        assert (await run("true & (exit 21)")).exit_code == 21, value
        assert (await run("exit 13")).exit_code == 13, value
        job = await run('echo "$K"; exit 12', background=True)
        done = await run.keep.server_job(job.job_id, action="wait")
        assert done.exit_code == 12, value
        assert (await run('echo "$K"')).stdout == "1\n", value
    await run("IFS=0123456789")
    assert (await run("sleep 30", timeout_secs=0.3)).timed_out
    assert (await run('echo "$K$IFS"')).stdout == "10123456789\n"


@only("local", "docker")
@pytest.mark.parametrize("loss", ["rmdir d", "mv d e", "rmdir d; mkdir d"])
async def test_the_note_says_that_the_folder_is_gone(run, place, loss):
    assert (await run("mkdir d; cd d; PWD=/assigned")).note is None
    await run(f"cd {place.folder}/d")
    place.sh(loss)
    result = await run("echo alive")
    assert (result.stdout, "is gone" in result.note) == ("alive\n", True)
    assert (await run(f"cd {place.folder}")).note is None


@only("docker")
async def test_a_user_without_a_name_goes_by_its_number(place):
    machine = Machine(DockerTarget(LocalTarget(), place.container, program=place.config["docker"], user="4321"))
    assert (await machine.facts()).user == "4321"
    await machine.close()


async def test_a_preview_names_root_by_number_in_a_container_without_a_list_of_users(docker_engine, open_engine):
    with docker_engine.run_busybox() as box:
        box.sh("rm /etc/passwd")
        keep = await open_engine(docker=docker_engine.program)
        session = await keep.session_create("docker", container=box.name)
        assert "\nUser: 0\nFolder" in (await keep.session_exec(session.session_id, "rm -r /tmp/none")).preview
        await keep.session_destroy(session.session_id)


async def test_a_state_folder_that_cannot_be_made_is_an_error_that_names_the_setting(tmp_path):
    (tmp_path / "home").touch()
    machine = Machine(LocalTarget(), data_folder=f"{tmp_path}/home/state")
    with pytest.raises(TargetError, match="state_dir"):
        await machine.data_folder()
    await machine.close()
