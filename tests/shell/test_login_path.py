"""Commands find what a login finds."""

import os

import pytest

from shellkeep.shell.login_path import merged_path
from tests.support.agent import eventually, long_sleep, running


def plant(folder, answer):
    folder.mkdir(parents=True)
    (folder / "sort").write_text(f"#!/bin/sh\necho {answer}\n")
    (folder / "sort").chmod(0o755)
    return folder


@pytest.fixture
def manager(client_home):
    """A version manager that only interactive shells set up, and whose `sort` hides the system's."""
    folder = plant(client_home / "versions/bin", "managed")
    (client_home / ".bash_profile").write_text("echo chatter; echo more >&2; . ~/.bashrc\n")
    (client_home / ".bashrc").write_text(f"case $- in *i*) PATH={folder}:$PATH; echo once >>~/runs;; esac\n")
    return {"PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", "HOME": str(client_home)}


@pytest.mark.parametrize("host", ["local", "remote"])
async def test_every_way_of_running_finds_the_profiles_program(open_engine, manager, client_home, new_sshd, host):
    server = new_sshd(SetEnv=f"HOME={client_home} SHELL=/bin/bash")
    hosts = {"remote": {"ssh": server.address, "key_path": str(server.key_path)}}
    keep = await open_engine(environ=manager, login_path=True, hosts=hosts, ask="never")
    session = (await keep.session_create("local" if host == "local" else "ssh", host=host)).session_id
    assert (await keep.session_exec(session, "sort")).stdout == "managed\n"
    assert (await keep.server_run("sort", host=host)).result.strip() == "managed"
    job = await keep.session_exec(session, "sort", background=True)
    assert (await keep.server_job(job.job_id, action="wait")).result == "managed\n"
    assert (await keep.session_terminal(session, "sort", wait_for="managed")).screen == "managed"
    assert (client_home / "runs").read_text() == "once\n"


async def test_an_activated_venv_stays_first_and_the_setting_switches_it_off(open_engine, manager, tmp_path):
    venv = plant(tmp_path / "project/bin", "activated")
    keep = await open_engine(
        environ=manager | {"PATH": f"{venv}:/usr/bin:/bin", "VIRTUAL_ENV": str(venv.parent)}, login_path=True
    )
    assert (await keep.execute_command("sort")).stdout == "activated\n"
    assert (await (await open_engine(environ=manager, login_path=False)).execute_command("sort")).stdout == ""


@pytest.mark.parametrize(
    ("inherited", "login", "merged"),
    [
        ("/usr/bin:/bin", "", "/usr/bin:/bin"),
        ("/usr/bin:/bin", "/nvm:/usr/local/bin:/usr/bin:.:/games", "/nvm:/usr/local/bin:/usr/bin:/bin:/games"),
        ("/usr/bin:/nvm", "/nvm:/usr/bin", "/nvm:/usr/bin"),
        ("/nix:/shims:/usr/bin", "/shims:/usr/local/bin:/usr/bin", "/nix:/shims:/usr/local/bin:/usr/bin"),
        ("/p/.venv/bin:/opt/bin:/usr/bin", "/nvm:/usr/bin", "/p/.venv/bin:/nvm:/opt/bin:/usr/bin"),
    ],
)
def test_the_order_of_entries(inherited, login, merged):
    assert merged_path({"PATH": inherited}, login) == merged


async def test_a_login_shell_that_hangs_is_ended(open_engine, client_home):
    sleep = long_sleep()
    (client_home / ".bash_profile").write_text(sleep)
    keep = await open_engine(environ=os.environ | {"SHELL": "/bin/bash"}, login_path=True)
    assert (await keep.execute_command("echo hi")).stdout == "hi\n"
    await eventually(lambda: not running(sleep))
