"""Real sudo, sudo-rs and password logins, inside a container."""

import os
from functools import partial
from pathlib import Path

import pytest

from shellkeep import ShellkeepError
from tests.support.agent import audit_events, confirmed, long_sleep, made_up_secret, running
from tests.support.docker import SUDOS
from tests.support.fixtures import required
from tests.support.services import free_port


@pytest.fixture(scope="module", params=SUDOS)
def box(docker_engine, request):
    with required():
        container = docker_engine.run_debian(network="host", sudo=request.param)
    with container:
        container.port = free_port()
        container.sh(f"mkdir -p /run/sshd; /usr/sbin/sshd -f /dev/null -oListenAddress=127.0.0.1:{container.port}")
        yield container


@pytest.fixture
def as_user(open_engine, box):
    def as_user(user, sudo_password=None, **settings):
        table = {"ssh": f"{user}@127.0.0.1:{box.port}", "password_env": "LOGIN"}
        table |= {"sudo_password_env": "SUDO"} if sudo_password else {}
        environ = os.environ | {"LOGIN": box.password, "SUDO": sudo_password or ""}
        return open_engine(environ=environ, hosts={"box": table}, **{"ask": "never"} | settings)

    return as_user


async def test_as_root_always_previews_and_the_password_shows_nowhere(as_user, box, state):
    keep = await as_user("withpass", box.password)
    result = await confirmed(keep.server_run, "id -u; cat; env; ps axww", as_root=True, budget={"max_chars": 100_000})
    assert (result.result[:2], "REDACTED" in result.result) == ("0\n", False)
    await confirmed(keep.server_file_write, "/etc/made", "root's\n", as_root=True)
    assert box.sh("stat -c %U /etc/made") == "root\n"
    assert box.password not in str(audit_events(state))
    assert not any(box.password.encode() in path.read_bytes() for path in Path(state).rglob("*") if path.is_file())


async def test_an_inventorys_passwords_log_in_and_reach_root(open_engine, box, tmp_path):
    way = f"ansible_host=127.0.0.1 ansible_port={box.port} ansible_user=withpass"
    (tmp_path / "hosts").write_text(
        f"box {way} ansible_password='{box.password}' ansible_become_pass='{box.password}'\n"
    )
    keep = await open_engine(inventory=str(tmp_path / "hosts"))
    assert (await confirmed(keep.server_run, "id -u", "box", as_root=True)).result == "0\n"


async def test_a_root_session_previews_and_then_follows_the_hosts_ask(as_user, box):
    keep = await as_user("withpass", box.password, ask="changes", allow=["touch"])
    first = await keep.session_create("ssh", "box", as_root=True)
    assert (first.session_id, "root (as_root)" in first.preview) == (None, True)
    run = partial(keep.session_exec, (await keep.session_create("ssh", "box", as_root=True, confirm=True)).session_id)
    assert (await run("cd /root && id -u")).stdout == "0\n"
    await confirmed(run, "touch by-session")  # an allow rule is for the login user
    assert box.sh("stat -c %U /root/by-session") == "root\n"
    sleep = long_sleep()
    assert (await run(sleep, timeout_secs=1)).timed_out
    assert (running(sleep), (await run("pwd")).stdout) == ([], "/root\n")
    assert [each.as_root for each in (await keep.session_list()).sessions] == [True]


async def test_a_root_session_previews_where_nothing_else_asks_and_in_a_container(open_engine, docker_engine):
    keep = await open_engine(ask="never", docker=docker_engine.program)
    with docker_engine.run_busybox("--user", "app") as container:
        opened = await confirmed(keep.session_create, "docker", container=container.name, as_root=True)
        assert (await keep.session_exec(opened.session_id, "touch /etc/made && id -u")).stdout == "0\n"
        await keep.session_destroy(opened.session_id)
    with pytest.raises(ShellkeepError, match="cannot be used with sandbox"):
        await keep.session_create("local", workspace=".", sandbox=True, as_root=True)


async def test_a_timeout_and_a_stop_end_roots_processes(as_user):
    keep, sleep = await as_user("nopass"), long_sleep()
    assert (await confirmed(keep.server_run, f"setsid {sleep} & {sleep}", as_root=True, timeout=1)).timed_out
    assert running(sleep) == []
    job = await confirmed(keep.server_run, f"echo up; {sleep}", as_root=True, background=True)
    later = await as_user("nopass")
    await later.server_job(job.job_id, wait_for="up")
    assert ((await later.server_job(job.job_id, "stop")).survivors, running(sleep)) == (None, [])


async def test_a_wrong_and_a_missing_password_fail_differently(as_user):
    for password, message in [(made_up_secret(), "wrong|rejected"), (None, "sudo_password_env")]:
        with pytest.raises(ShellkeepError, match=message):
            await confirmed((await as_user("withpass", password)).server_run, "true", as_root=True)


@pytest.mark.parametrize("user", ["zshuser", "fishuser"])
async def test_a_password_session_gets_bash_whatever_the_login_shell_and_has_checkpoints(keep, box, user):
    created = await keep.session_create("ssh", "127.0.0.1", box.port, user, box.password, workspace="~")
    result = await keep.session_exec(created.session_id, f"echo ${{BASH_VERSION:+bash}} {box.password} | tee made")
    assert (result.stdout.startswith("bash [REDACTED:"), result.cwd) == (True, f"/home/{user}")
    await confirmed(keep.session_restore, created.session_id)
    assert "made" not in box.sh(f"ls /home/{user}")


async def test_sudo_that_would_want_the_configured_password_is_sent_to_as_root_at_once(as_user, box):
    keep = await as_user("withpass", box.password, ask="changes")
    with pytest.raises(ShellkeepError, match="as_root=true"):
        await keep.server_run("sudo du -s /var/empty")
    keep = await as_user("nopass", box.password, ask="changes")
    assert (await confirmed(keep.server_run, "sudo id -u")).result == "0\n"
