"""Each configuration goes to the real ssh and to us. Both must reach the same server, or both refuse."""

import asyncio
import os
import re
import shutil
import subprocess
import time

import asyncssh
import pytest

from shellkeep.errors import SettingsError, ShellkeepError, TargetError
from shellkeep.targets.ssh import config as ssh_config
from shellkeep.targets.ssh import hostkeys, resolve, transport
from tests.support.fixtures import required
from tests.support.sshd import Sshd, fingerprint_of, make_key, public_key, relay_command
from tests.targets.running import eventually, run, sh


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *arguments], check=True, capture_output=True)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """What the configurations below may name. Server `a` has a certificate, and takes those of the same authority."""
    folder = tmp_path_factory.mktemp("lab")
    with required(), Sshd() as b:
        authority, host, user, _ = (make_key(folder / name) for name in ("authority", "host", "user", "other"))
        keygen("-hs", authority, "-I", "host", "-z", "7", "-n", "127.0.0.1,box", f"{host}.pub")
        for name, principal in (("wrong", "nobody-here"), ("right", b.user)):
            keygen("-s", authority, "-I", name, "-n", principal, f"{user}.pub")
            (folder / "user-cert.pub").rename(folder / f"{name}.cert")
        for name in ("authority", "host", "other"):
            keygen("-kf", folder / f"{name}.krl", folder / f"{name}.pub")
        (folder / "serials").write_text("serial: 7\n")
        keygen("-kf", folder / "serial.krl", "-s", f"{authority}.pub", folder / "serials")
        with Sshd(HostKey=host, HostCertificate=f"{host}-cert.pub", TrustedUserCAKeys=f"{authority}.pub") as a:
            a.authorize(b.key_path)
            yield {"lab": folder, "a": a.port, "b": b.port, "key": b.key_path, "to_b": relay_command(b.port)} | {
                "homes": {f"{a.home}\n": "a", f"{b.home}\n": "b"},
                "known": f"[127.0.0.1]:{a.port} {public_key(host)}\n{b.known_hosts_line}",
                "entry": f"[127.0.0.1]:{a.port}",
                "print": fingerprint_of(host),
                **{name: public_key(folder / name) for name in ("authority", "host", "other")},
            }


@pytest.fixture
def outcome(lab, connect, client_home):
    """Call it with a configuration for host `t`. It checks that ssh agrees, and gives "a", "b" or our refusal."""
    folder = client_home / ".ssh"

    async def compare(config, known="{known}", identity="IdentityFile {key}"):
        usual = "Host *\nHostName 127.0.0.1\nPort {a}\nUserKnownHostsFile {ssh}/known_hosts\n" + identity
        (folder / "config").write_bytes(f"{config}\n{usual}\n".format(**lab, ssh=folder).encode("latin-1"))
        (folder / "known_hosts").write_text(known.format(**lab))
        argv = ["ssh", "-F", folder / "config", "-oBatchMode=yes", "-oUpdateHostKeys=no", "t", "echo $HOME"]
        real = await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True, input="", timeout=60)
        try:
            ours = lab["homes"][(await sh(connect("t", strict=True), "echo $HOME")).stdout.decode()]
        except ShellkeepError as error:
            ours = str(error)
        assert lab["homes"].get(real.stdout) == (ours if ours in ("a", "b") else None), real.stderr
        return ours

    return compare


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ('Match exec "test %n = t"\n Port {b}', "b"),
        ('Match exec "test %n = u"\n Port {b}', "a"),
        ("Match final\n Port {b}", "a"),
        ("Match host=t\n Port {b}", "b"),
        ("Match !originalhost u all\n Port {b}", None),
        ("Match localnetwork 192.0.2.0/24\n Port {b}", None),
        ("Host T\n Port {b}", "a"),
        ("# caf\xe9\r\nHost t\r\n ConnectTimeout 10s\r\n PORT = {b} \r", "b"),
        ("ProxyCommand {to_b}\nPort {b}\nProxyJump nowhere.test", "b"),
        ("ProxyCommand env X=$HOME {to_b}\nPort {b}", "b"),
        ("Host t\n ProxyJump %n-gate\n Port {b}", "b"),
        ("ProxyCommand false", "ProxyCommand"),
        ("ProxyCommand none", "a"),
        ("ProxyJmp gate", "proxyjmp"),
        ("AddressFamily inet6", "web1"),
        ("HostKeyAlgorithms rsa-sha2-512", "host key"),
    ],
)
async def test_where_a_name_leads(outcome, config, expected):
    result = await outcome(config)
    assert result == expected if expected in ("a", "b") else (expected or "") in result  # None: by ssh's version


@pytest.mark.parametrize(
    ("config", "known", "expected"),
    [
        ("RevokedHostKeys {lab}/host.pub", "{known}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/host.krl", "{known}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/authority.pub", "@cert-authority * {authority}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/authority.krl", "{known}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/serial.krl", "@cert-authority * {authority}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/missing", "{known}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/serials", "{known}", "RevokedHostKeys"),
        ("RevokedHostKeys {lab}/other.pub", "{known}", "a"),
        ("RevokedHostKeys {lab}/other.krl", "@cert-authority * {authority}", "a"),
        ("", "{known}@revoked * {authority}", "revoked"),
        ("", "@cert-authority * {authority}\n@revoked * {authority}", "revoked"),
        ("", "{known}@revoked * {other}", "a"),
        ("KnownHostsCommand /bin/echo %H {host}", "", "a"),
        ("KnownHostsCommand /bin/echo %H %t %K\nHostKeyAlgorithms ssh-ed25519", "", "a"),
        ("KnownHostsCommand /bin/echo %H {other}", "", "KnownHostsCommand"),
        ("KnownHostsCommand /bin/echo @revoked %H {host}", "{known}", "revoked"),
        ("KnownHostsCommand /bin/sh -c 'test %f != {print}'", "{known}", "KnownHostsCommand"),
        ("HostKeyAlias no", "no {host}", "a"),
        ("HostKeyAlias box", "@cert-authority box {authority}", "a"),
        ("HostKeyAlias crate", "@cert-authority * {authority}", "unknown"),
        ("CASignatureAlgorithms rsa-sha2-512", "@cert-authority * {authority}", "unknown"),
        ("StrictHostKeyChecking yes\nUserKnownHostsFile /dev/null", "{known}", "StrictHostKeyChecking"),
        ("VerifyHostKeyDNS yes", "", "VerifyHostKeyDNS"),
    ],
)
async def test_whom_to_trust(outcome, config, known, expected):
    result = await outcome(config, known)
    assert result == "a" if expected == "a" else expected in result


@pytest.mark.parametrize(("key", "expected"), [("host", "a$"), ("other", ".*has changed")])
async def test_a_named_file_with_tokens_and_spaces_comes_first(outcome, lab, client_home, key, expected):
    (client_home / ".ssh/my keys t").write_text(f"{lab['entry']} {lab[key]}\n")
    assert re.match(expected, await outcome('UserKnownHostsFile /nowhere "{ssh}/my keys %k"'))


@pytest.mark.parametrize(
    ("identity", "in_agent"),
    [
        ("IdentityFile {lab}/user\nCertificateFile {lab}/right.cert\nCertificateFile {lab}/wrong.cert", False),
        ("IdentityFile {lab}/user\nCertificateFile {lab}/wrong.cert\nCertificateFile {lab}/right.cert", False),
        ("CertificateFile {lab}/right.cert", True),
        ("IdentityFile {ssh}/copy.pub\nCertificateFile {lab}/right.cert\nIdentitiesOnly yes", True),
        ("IdentityFile {ssh}/copy\nIdentitiesOnly yes", True),
    ],
)
async def test_a_certificate_logs_in(outcome, lab, agent, client_home, identity, in_agent):
    shutil.copy(lab["lab"] / "user.pub", client_home / ".ssh/copy.pub")
    shutil.copy(lab["lab"] / "right.cert", client_home / ".ssh/copy-cert.pub")
    if in_agent:
        agent(lab["lab"] / "user")
    assert await outcome("", identity=identity) == "a"


async def test_a_certificate_that_only_the_agent_holds_logs_in(outcome, lab, agent, tmp_path):
    shutil.copy(lab["lab"] / "right.cert", tmp_path / "held-cert.pub")
    agent(shutil.copy(lab["lab"] / "user", tmp_path / "held"))
    assert await outcome("", identity="") == "a"


async def test_a_short_rsa_key_is_refused(connect, new_sshd, client_home, tmp_path):
    keygen("-t", "rsa", "-b", "1024", "-N", "", "-f", tmp_path / "short")
    (client_home / ".ssh/config").write_text("RequiredRSASize 2048\n")
    with pytest.raises(TargetError, match="RequiredRSASize"):
        await run(connect(new_sshd(HostKey=tmp_path / "short")), "true")


def test_another_key_for_the_ip_address_counts_where_ssh_checks_it(lab, client_home):
    (client_home / ".ssh/config").write_text("CheckHostIP yes\n")
    (client_home / ".ssh/known_hosts").write_text(f"192.0.2.1 {lab['other']}\n")
    address, key = resolve("t"), asyncssh.import_public_key(lab["host"])
    known = hostkeys.look_up(address, client_home / "ours")
    assert [transport.checks_ip(address, ip) for ip in ("192.0.2.1", "127.0.0.1")] == [True, False]
    assert [known.is_anothers(key, ip, 22) for ip in ("192.0.2.1", "192.0.2.2")] == [True, False]


@pytest.mark.parametrize("config", ["BindInterface lo", "ProxyUseFdpass yes\nProxyCommand true"])
async def test_what_cannot_be_honoured_is_refused_by_name(connect, sshd, client_home, config):
    (client_home / ".ssh/config").write_text(config)
    with pytest.raises(SettingsError, match=config.split()[0]):
        await run(connect(sshd), "true")


def test_ssh_is_asked_once_until_a_file_changes(client_home):
    count, more = client_home / "count", client_home / ".ssh/more"
    (client_home / ".ssh/config").write_text(f'Include more\nMatch exec "echo >>{count}"\n')
    for port in (1, 2):
        more.write_text(f"Port {port}\n")
        assert [resolve("t").port for _ in range(3)] == [port] * 3
    assert count.read_text() == "\n\n"


async def test_a_match_that_hangs_is_ended_and_one_that_leaves_a_daemon_is_not_waited_for(client_home, monkeypatch):
    monkeypatch.setattr(ssh_config, "HELPER_TIMEOUT_SECS", 2)
    os.mkfifo(fifo := client_home / "fifo")
    (client_home / ".ssh/config").write_text(
        f'Match host slow exec "cat {fifo}"\nMatch host t exec "cat {fifo} &"\n Port 1\n'
    )
    with pytest.raises(SettingsError, match="did not finish"):
        resolve("slow")
    assert resolve("t").port == 1
    fifo.write_text("")


async def test_a_proxy_command_ends_with_its_connection(connect, sshd, client_home):
    mark = f"proxy-{time.time_ns()}"
    (client_home / ".ssh/config").write_text(f"ProxyCommand {relay_command(sshd.port)[:-1]}; sleep 600' {mark}\n")
    target = connect(sshd)
    assert await run(target, "echo", "hi") == (0, b"hi\n", b"")
    assert mark in subprocess.getoutput("ps -Aww -o args")
    await target.close()
    await eventually(lambda: mark not in subprocess.getoutput("ps -Aww -o args"))


async def test_a_key_that_version_1_recorded_holds_for_every_route(connect, new_sshd, client_home, tmp_path):
    server = new_sshd()
    (client_home / ".ssh/config").write_text(f"ProxyCommand {relay_command(server.port)}\n")
    (tmp_path / "state").mkdir()
    header = "# Shellkeep known hosts, version 1, in OpenSSH's format\n"
    (tmp_path / "state/known_hosts").write_text(header + server.known_hosts_line)
    assert (await run(connect(server, strict=True), "true")).code == 0
    server.replace_host_key()
    with pytest.raises(TargetError, match="has changed"):
        await run(connect(server), "true")


@pytest.mark.parametrize("name", ["web1", "web2", "db", "other"])
def test_without_ssh_a_plain_file_means_the_same(client_home, monkeypatch, name):
    (client_home / ".ssh/more").write_text("Host db\n ProxyCommand nc '%h' %p\n ProxyJump web2\n User dba\n")
    (client_home / ".ssh/config").write_bytes(
        b"# caf\xe9\r\nInclude mor*\r\nHost web* !web2\r\n HostName %h.test\n ProxyJump a@web2:7\n ConnectTimeout 10s\n"
        b'Match host=*.test\n port = "2200" # why\nMatch all\n User last\n'
    )
    real = resolve(name)
    ssh_config._answer_to.cache_clear()
    monkeypatch.setenv("PATH", "")
    assert resolve(name) == real
    (client_home / ".ssh/more").write_text("Match exec true\n Port 1\n")
    with pytest.raises(SettingsError, match="Match exec true"):
        resolve(name)
