import asyncio
import shutil
import socket

import pytest

from shellkeep import InvalidRequest, Refused, TargetError
from tests.support.agent import eventually, long_sleep, running

ASKS = "needs_confirmation"


def table(sshd, **more):
    return {"ssh": sshd.address, "key_path": str(sshd.key_path)} | more


@pytest.fixture
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


async def test_server_run_starts_in_the_stacks_folder_and_keeps_no_state(open_engine, sshd, work):
    keep = await open_engine(hosts={"web": table(sshd, stacks=str(work)), "twin": table(sshd)})
    first = await keep.server_run("pwd; cd /; K=1; echo warning >&2; exit 3", "web")
    assert (first.result, first.exit_code) == (f"{work}\n[stderr]\nwarning\n", 3)
    assert sshd.fingerprint in first.note
    assert (await keep.server_run("pwd; echo $K", "web")).result == f"{work}\n\n"
    assert (await keep.server_run("pwd", "twin")).result != f"{work}\n"


async def test_a_daemon_that_a_one_shot_command_starts_is_left_running(place, there):
    command = "(sleep 1; echo stray; touch wrote) &"
    if place.container:
        await there.docker_exec(place.container, command, place.host, shell=True, workdir=place.folder)
    else:
        await there.server_run(f"cd {place.folder}; {command}")
    await there.__aexit__()
    await eventually(lambda: place.sh("ls") == "wrote\n")


async def test_which_host_is_meant(open_engine, sshd):
    keep = await open_engine(hosts={"web1": table(sshd), "web2": table(sshd)})
    for host, message in [(None, "web1, web2"), ("wbe1", "Did you mean web1"), ("@db", "No host is in")]:
        with pytest.raises(InvalidRequest, match=message):
            await keep.server_run("true", host)
    assert (await keep.server_run("true", " WEB1 ")).exit_code == 0


async def test_thirty_calls_pass_the_channel_limit_and_are_all_killed(open_engine, sshd):
    keep = await open_engine(hosts={"web": table(sshd)})
    sleep = long_sleep()
    results = await asyncio.gather(*(keep.server_run(sleep, timeout=3) for _ in range(30)))
    assert ([result.timed_out for result in results], running(sleep)) == ([True] * 30, [])


async def test_many_hosts_get_one_preview_and_folded_results(open_engine, sshd, work, closed_port):
    hosts = {name: table(sshd, groups=["web"], stacks=str(work / name)) for name in ("a", "b", "c")}
    for name in hosts:
        (work / name).mkdir()
    (work / "c" / "odd").touch()
    keep = await open_engine(hosts=hosts | {"down": {"ssh": f"127.0.0.1:{closed_port}", "groups": ["web"]}})
    command = "touch ran; echo same; test ! -e odd"
    assert "down: failed" in (await keep.server_run(command, "@web")).preview
    result = await keep.server_run(command, "@web", confirm=True)
    assert {each.host: each.exit_code for each in result.hosts} == {"a": 0, "b": 0, "c": 1, "down": None}
    assert "== a, b (exit 0) ==\nsame\n" in result.result
    assert ("refused" in result.hosts[3].error, result.exit_code, len(list(work.glob("*/ran")))) == (True, 1, 3)


async def test_a_silent_host_does_not_hold_up_the_rest(open_engine, sshd, work):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = {"up": table(sshd, stacks=str(work)), "silent": {"ssh": f"127.0.0.1:{silent.getsockname()[1]}"}}
        keep = await open_engine(hosts=hosts, ask="never", reply_within=5)
        result = await keep.server_run("touch ran", "up,silent")
    assert [(each.exit_code, bool(each.error)) for each in result.hosts] == [(0, False), (None, True)]


async def test_server_hosts_says_who_answers(open_engine, sshd, closed_port, docker_engine):
    hosts = {"up": table(sshd, docker=docker_engine.program), "down": {"ssh": f"127.0.0.1:{closed_port}"}}
    found = (await (await open_engine(hosts=hosts)).server_hosts()).hosts
    assert [(host.name, host.reachable, host.docker) for host in found] == [("up", True, True), ("down", False, False)]


async def test_server_hosts_tries_a_fresh_login_and_leaves_the_open_one(open_engine, new_sshd):
    server = new_sshd()
    keep = await open_engine(hosts={"web": table(server)})
    assert server.fingerprint in (await keep.server_hosts()).note
    await eventually(lambda: server.connections == 0)
    assert (await keep.server_run("true")).note is None
    server.authorized_keys.write_text("")
    (entry,) = (await keep.server_hosts()).hosts
    assert (entry.reachable, "Authentication" in entry.error) == (False, True)
    assert (await keep.server_run("echo still")).result == "still\n"


async def test_a_hosts_rules_follow_it(open_engine, sshd, client_home):
    user, _, port = sshd.address.replace("@", ":").split(":")
    (client_home / ".ssh" / "config").write_text(f"Host other\n HostName 127.0.0.1\n Port {port}\n")
    shutil.copy(sshd.key_path, client_home / ".ssh" / "id_ed25519")
    keep = await open_engine(hosts={"web": table(sshd, read_only=True)})
    local = (await keep.session_create("local")).session_id
    for name in [{"host": "localhost", "port": int(port), "user": user}, {"host": "other"}]:
        session = (await keep.session_create("ssh", **name)).session_id
        with pytest.raises(Refused, match="read-only"):
            await keep.session_exec(session, "touch a")
    for command in [f"ssh -p {port} 127.0.0.1 touch a", "ssh other touch a", "scp a other:b"]:
        with pytest.raises(Refused, match="read-only"):
            await keep.session_exec(local, command)


async def test_a_configured_host_asks_before_changes_and_another_does_not(
    open_engine, sshd, new_sshd, client_home, work
):
    other = new_sshd()
    shutil.copy(other.key_path, client_home / ".ssh" / "other")
    keep = await open_engine(hosts={"web": table(sshd)})
    configured = await keep.session_create("ssh", "web")
    by_address = await keep.session_create("ssh", other.address, key_path="~/.ssh/other")
    assert by_address.fingerprint == other.fingerprint
    assert (await keep.session_exec(configured.session_id, f"touch {work}/a")).status == ASKS
    assert (await keep.session_exec(by_address.session_id, f"touch {work}/a")).status == "done"


async def test_a_key_outside_the_key_folder_and_a_wrong_fingerprint_are_refused(keep, sshd, client_home):
    (client_home / ".ssh" / "link").symlink_to(sshd.key_path)
    for key_path in (str(sshd.key_path), "~/.ssh/link", "../elsewhere"):
        with pytest.raises(Refused, match="key folder"):
            await keep.session_create("ssh", sshd.address, key_path=key_path)
    with pytest.raises((TargetError, Refused), match="fingerprint"):
        await keep.session_create("ssh", sshd.address, fingerprint="SHA256:" + "A" * 43)


async def test_a_first_session_keeps_the_logins_path_though_its_shell_started_ahead(open_engine, new_sshd):
    server = new_sshd()
    (server.home / ".profile").write_text('PATH="$HOME/my bin:$PATH"\n')
    keep = await open_engine(hosts={"web": table(server)}, login_path=True)
    session = (await keep.session_create("ssh", "web")).session_id
    for _ in range(2):  # the second time in a new shell
        assert f"{server.home}/my bin:" in (await keep.session_exec(session, "echo $PATH; exit")).stdout
