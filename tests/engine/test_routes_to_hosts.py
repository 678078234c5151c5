"""A host is its whole route: one name, port and user behind two jump hosts are two machines."""

import contextlib

import pytest

from shellkeep import Refused, ShellkeepError
from tests.support.sshd import gateway_to, relay_command


@pytest.fixture(params=["ProxyCommand", "ProxyJump"])
async def twins(request, new_sshd, client_home):
    """Aliases `one` and `two` that differ in their proxy setting alone, and the servers that they lead to."""
    servers = {"one": new_sshd(), "two": new_sshd()}
    servers["two"].authorize(servers["one"].key_path)
    text = f"IdentityFile {servers['one'].key_path}\n"
    async with contextlib.AsyncExitStack() as gateways:
        for name, server in servers.items():
            port = await gateways.enter_async_context(gateway_to(server.port))
            proxy = f"127.0.0.1:{port}" if request.param == "ProxyJump" else relay_command(server.port)
            text += f"Host {name}\n HostName 127.0.0.1\n Port {servers['one'].port}\n {request.param} {proxy}\n"
        (client_home / ".ssh/config").write_text(text)
        yield servers


async def test_each_alias_reaches_its_own_machine(twins, open_engine):
    for _ in range(2):  # the second engine knows both keys
        keep = await open_engine()
        for name in ("one", "two", "one"):
            assert (await keep.server_run("echo $HOME", name)).result == f"{twins[name].home}\n"


async def test_rules_and_pins_stay_with_their_own_route(twins, open_engine):
    hosts = {f"site-{name}": {"ssh": name, "fingerprint": server.fingerprint} for name, server in twins.items()}
    hosts["site-one"]["read_only"] = True
    keep = await open_engine(hosts=hosts)
    with pytest.raises(Refused, match="read-only"):
        await keep.server_run("touch ~/made", "one")
    assert " via " in (await keep.server_run("touch ~/made", "site-two")).preview
    await keep.server_run("touch ~/made", "site-two", confirm=True)
    assert [(server.home / "made").exists() for server in twins.values()] == [False, True]


async def test_a_later_server_finds_a_job_on_the_right_machine(twins, open_engine):
    first = await open_engine()
    jobs = {name: (await first.server_run("echo $HOME", name, background=True)).job_id for name in twins}
    later = await open_engine()
    for name, job in jobs.items():
        assert str(twins[name].home) in (await later.server_job(job, action="wait")).result


async def test_an_alias_does_not_borrow_the_login_of_another_with_other_settings(new_sshd, client_home, open_engine):
    server = new_sshd(AcceptEnv="STAGE")
    (client_home / ".ssh/config").write_text(
        "Host blue\n SetEnv STAGE=blue\nHost green\n SetEnv STAGE=green\n"
        "Host strict\n HostKeyAlias elsewhere\n StrictHostKeyChecking yes\n"
        f"Host *\n HostName 127.0.0.1\n Port {server.port}\n IdentityFile {server.key_path}\n"
    )
    keep = await open_engine()
    for name in ("blue", "green", "blue"):
        assert (await keep.server_run("echo $STAGE", name)).result == f"{name}\n"
    with pytest.raises(ShellkeepError, match="StrictHostKeyChecking"):
        await keep.server_run("true", "strict")


@pytest.mark.parametrize("name", ["moving", "site"])
async def test_new_calls_follow_an_edit_of_the_ssh_config_and_sessions_stay(new_sshd, client_home, open_engine, name):
    old, new = new_sshd(), new_sshd()
    new.authorize(old.key_path)
    config, included = client_home / ".ssh/config", client_home / ".ssh/more"
    config.write_text(f"IdentityFile {old.key_path}\nHost moving\n HostName 127.0.0.1\n Include more\n")
    included.write_text(f"Port {old.port}\n")
    keep = await open_engine(hosts={"site": {"ssh": "moving", "read_only": True}})
    session = (await keep.session_create("ssh", name)).session_id
    included.write_text(f"Port {new.port}\n")
    with pytest.raises(Refused, match="read-only"):
        await keep.server_run(f"ssh -p {new.port} 127.0.0.1 touch made", "local")
    assert (await keep.server_run("echo $HOME", name)).result == f"{new.home}\n"
    assert (await keep.session_exec(session, "echo $HOME")).stdout == f"{old.home}\n"
    with pytest.raises(Refused, match="read-only"):
        await keep.session_exec(session, "touch made")
