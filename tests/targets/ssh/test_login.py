"""Getting in: keys, the agent, passwords, jump hosts and login shells."""

import asyncio
import shutil
import subprocess

import pytest

from shellkeep.errors import SettingsError, TargetError
from shellkeep.quoting import to_bytes
from shellkeep.targets import handshake
from shellkeep.targets.base import TerminalSize, drain
from shellkeep.targets.secret import Secret
from shellkeep.targets.ssh import dial as ssh_dial
from tests.support.fixtures import required
from tests.support.services import free_port
from tests.support.sshd import make_key, public_key
from tests.targets.running import AWKWARD_WORDS, eventually, run, sh

PASSPHRASE = "open sesame"


@pytest.fixture(scope="module")
def locked_key(sshd, tmp_path_factory):
    key = make_key(tmp_path_factory.mktemp("keys") / "locked", passphrase=PASSPHRASE)
    sshd.authorize(key)
    return key


@pytest.fixture(scope="module")
def password_host(docker_engine):
    """A container whose sshd takes passwords on `port`, and through keyboard-interactive alone on `pam_port`."""
    with required():
        container = docker_engine.run_debian(network="host")
    with container:
        container.port, container.pam_port = free_port(), free_port()
        container.sh(f"""
            mkdir -p /run/sshd
            start() {{ /usr/sbin/sshd -f /dev/null -oPidFile=none "$@"; }}
            start -oListenAddress=127.0.0.1:{container.port}
            start -oListenAddress=127.0.0.1:{container.pam_port} -oUsePAM=yes -oPasswordAuthentication=no
            mkdir -p /home/fishuser/.config/fish
            for file in nopass/.bashrc zshuser/.zshenv fishuser/.config/fish/config.fish; do
                echo 'printf hello; echo warning >&2' >/home/$file
            done
            chown -R fishuser /home/fishuser
        """)
        yield container


@pytest.mark.parametrize("name", ["id_ed25519", "id_work"])
async def test_the_users_default_keys_are_tried(connect, sshd, client_home, name):
    (client_home / ".ssh/id_ecdsa").write_text("not a key")
    shutil.copy(sshd.key_path, client_home / ".ssh" / name)
    assert (await run(connect(sshd.address), "true")).code == 0


async def test_the_agent_is_tried_but_not_forwarded(connect, sshd, agent, client_home):
    (client_home / ".ssh/config").write_text("ForwardAgent yes\n")
    agent(sshd.key_path)
    assert await sh(connect(sshd.address), 'echo "[$SSH_AUTH_SOCK]"') == (0, b"[]\n", b"")


async def test_only_the_agents_key_is_asked_about_before_it_signs(connect, new_sshd, agent):
    sshd = new_sshd()
    assert (await run(connect(sshd), "true")).code == 0
    assert "Postponed publickey" not in sshd.log.read_text()
    agent(sshd.key_path)
    assert (await run(connect(sshd.address), "true")).code == 0
    assert "Postponed publickey" in sshd.log.read_text()


async def test_a_stale_agent_leaves_the_files(connect, sshd, monkeypatch, tmp_path):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "gone"))
    assert (await run(connect(sshd), "true")).code == 0


async def test_a_named_key_goes_before_a_crowded_agent(connect, sshd, agent, client_home, tmp_path):
    for n in range(7):
        agent(make_key(tmp_path / f"key{n}"))
    agent(sshd.key_path)
    (client_home / ".ssh/config").write_text(f"IdentityFile {sshd.key_path}.pub\n")
    assert (await run(connect(sshd.address), "true")).code == 0


async def test_a_locked_key_opens_with_its_passphrase(connect, sshd, locked_key):
    assert (await run(connect(sshd, key_path=locked_key, passphrase=Secret(PASSPHRASE)), "true")).code == 0
    with pytest.raises(TargetError, match="passphrase is wrong"):
        await run(connect(sshd, key_path=locked_key, passphrase=Secret("guess")), "true")


async def test_a_locked_key_is_named(connect, sshd, locked_key, client_home):
    shutil.copy(locked_key, client_home / ".ssh/id_ed25519")
    for target in (connect(sshd, key_path=locked_key), connect(sshd.address)):
        with pytest.raises(TargetError, match=r"web1.*locked with a passphrase"):
            await run(target, "true")


async def test_a_locked_key_works_once_the_agent_holds_it(connect, sshd, locked_key, agent, tmp_path):
    opened = shutil.copy(locked_key, tmp_path)
    subprocess.run(["ssh-keygen", "-qp", "-P", PASSPHRASE, "-N", "", "-f", opened], check=True, capture_output=True)
    agent(opened)
    assert (await run(connect(sshd, key_path=locked_key), "true")).code == 0


async def test_each_bad_key_has_its_own_message(connect, sshd, tmp_path):
    for key_path, reason in {
        None: "no key in",
        tmp_path / "missing": "no key file",
        tmp_path: "no key file",
        sshd.authorized_keys: "not a usable private key",
        make_key(tmp_path / "stranger"): "accepted none",
    }.items():
        with pytest.raises(TargetError, match=reason):
            await run(connect(sshd, key_path=key_path), "true")


async def test_an_alias_works_and_its_interactive_options_do_not_interfere(connect, sshd, client_home):
    (client_home / ".ssh/config").write_text(
        f"Host box\n HostName 127.0.0.1\n Port {sshd.port}\n User {sshd.user}\n IdentityFile {sshd.key_path}\n"
        " RemoteCommand tmux\n RequestTTY force\n ServerAliveInterval 0\n Compression yes\n Ciphers aes256-ctr\n"
    )
    assert await sh(connect("box"), "test -t 1 || echo pipes") == (0, b"pipes\n", b"")


async def test_the_configs_variables_are_sent(connect, new_sshd, client_home, monkeypatch):
    monkeypatch.setenv("KEEP_SENT", "b")
    (client_home / ".ssh/config").write_text('SetEnv KEEP_SET="a a" KEEP_TOO=c\nSendEnv KEEP_SE*\n')
    done = await sh(connect(new_sshd(AcceptEnv="KEEP_*")), 'echo "$KEEP_SET,$KEEP_SENT,$KEEP_TOO"')
    assert done.stdout == b"a a,b,c\n"


async def test_a_closed_port_is_named(connect, sshd):
    port = free_port()
    with pytest.raises(TargetError, match=f"refused by web1 .*:{port}"):
        await run(connect(sshd, port=port), "true")


async def test_a_silent_port_times_out(connect, sshd, proxy, monkeypatch):
    monkeypatch.setattr(ssh_dial, "CONNECT_TIMEOUT_SECS", 0.2)
    proxy.freeze()
    with pytest.raises(TargetError, match=r"web1.*timed out"):
        await run(connect(sshd, port=proxy.port), "true")


async def test_a_password_logs_in_either_way(connect, password_host):
    for port in (password_host.port, password_host.pam_port):
        target = connect(f"nosudo@127.0.0.1:{port}", password=Secret(password_host.password))
        assert await run(target, "id", "-un") == (0, b"nosudo\n", b"")


async def test_a_wrong_password_is_tried_once_for_all_callers(connect, password_host):
    tries = []
    target = connect(f"nosudo@127.0.0.1:{password_host.port}", password=Secret("guess", on_reveal=tries.append))
    errors = await asyncio.gather(*(run(target, "true") for _ in range(25)), return_exceptions=True)
    assert all("wrong password" in str(error) and "guess" not in str(error) for error in errors)
    assert tries == ["guess"]


@pytest.mark.parametrize("user", ["nopass", "zshuser", "fishuser", "dashuser"])
async def test_the_login_shell_and_its_chatter_change_nothing(connect, password_host, user):
    target = connect(f"{user}@127.0.0.1:{password_host.port}", password=Secret(password_host.password))
    done = await run(target, "bash", "-c", r'printf "%s\0" "$@"; cat >&2; exit 5', "bash", *AWKWARD_WORDS, stdin=b"in")
    assert done == (5, b"".join(to_bytes(word) + b"\0" for word in AWKWARD_WORDS), b"in")
    process = await target.spawn(["echo", "it's"], terminal=TerminalSize(24, 80))
    assert await drain(process.stdout) == b"it's\r\n"
    await process.close()


async def test_a_flood_or_trace_from_bashrc_never_shows(connect, new_sshd):
    server = new_sshd()
    (server.home / ".bashrc").write_text("seq 300000; seq 300000 >&2; set -x\n")
    assert await run(connect(server), "echo", "hi") == (0, b"hi\n", b"")


async def test_a_login_that_waits_for_input_is_explained(connect, new_sshd, monkeypatch):
    monkeypatch.setattr(handshake, "START_TIMEOUT_SECS", 1)
    with pytest.raises(TargetError, match=r"stalled.*Update now"):
        await run(connect(new_sshd(ForceCommand="echo Update now; read answer")), "true")


async def test_an_account_without_a_shell_is_explained(connect, new_sshd):
    with pytest.raises(TargetError, match=r"did not run /bin/sh.*not available"):
        await run(connect(new_sshd(ForceCommand="echo not available; exit 1")), "true")


async def test_a_refused_terminal_is_explained(connect, new_sshd):
    target = connect(new_sshd(PermitTTY="no"))
    with pytest.raises(TargetError, match="refused a terminal"):
        await target.spawn(["true"], terminal=TerminalSize(24, 80))
    assert (await run(target, "true")).code == 0


class TestJumpHosts:
    @pytest.fixture
    def gateway(self, new_sshd, sshd, client_home):
        server = new_sshd()
        (client_home / ".ssh/config").write_text(
            f"Host gateway\n Port {server.port}\n IdentityFile {server.key_path}\n"
            f"Host inner\n Port {sshd.port}\n IdentityFile {sshd.key_path}\n ProxyJump gateway\n"
            f"Host far\n Port {sshd.port}\n IdentityFile {sshd.key_path}\n ProxyJump inner,gateway\n"
            f"Host closed\n Port {free_port()}\n ProxyJump gateway\n"
            f"Host piped\n Port {sshd.port}\n IdentityFile {sshd.key_path}\n"
            f" ProxyCommand ssh -F none -i {server.key_path} -oUserKnownHostsFile={server.folder}/known"
            f" -oBatchMode=yes -p {server.port} -W %h:%p 127.0.0.1\n"
            "Host loop\n ProxyJump loop\n"
            "Host *\n HostName 127.0.0.1\n"
        )
        (server.folder / "known").write_text(server.known_hosts_line)
        return server

    async def test_every_hop_is_recorded_and_closed(self, connect, sshd, gateway):
        target = connect("far")
        assert await sh(target, 'echo "$HOME"') == (0, f"{sshd.home}\n".encode(), b"")
        notice = target.take_notice()
        assert gateway.fingerprint in notice
        assert sshd.fingerprint in notice
        assert gateway.connections == 2
        await target.close()
        await eventually(lambda: gateway.connections == 0)

    async def test_a_changed_key_on_a_jump_host_is_refused(self, connect, sshd, gateway, client_home):
        (client_home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{gateway.port} {public_key(sshd.host_key)}\n")
        with pytest.raises(TargetError, match=r"jump host gateway .* has changed"):
            await run(connect("inner"), "true")
        assert "publickey" not in gateway.log.read_text()

    async def test_errors_name_the_hop(self, connect, gateway):
        with pytest.raises(TargetError, match="jump host could not reach web1"):
            await run(connect("closed"), "true")
        gateway.stop()
        with pytest.raises(TargetError, match="refused by jump host gateway"):
            await run(connect("inner"), "true")

    async def test_a_lost_jump_host_is_noticed_and_dialled_again(self, connect, gateway):
        target = connect("inner")
        process = await target.spawn(["cat"])
        gateway.restart()
        assert await process.wait() is None
        assert (await run(target, "true")).code == 0

    async def test_a_loop_is_refused(self, connect, gateway):
        with pytest.raises(SettingsError, match="loop"):
            await run(connect("loop"), "true")

    async def test_a_proxy_command_carries_the_connection(self, connect, gateway):
        assert await run(connect("piped"), "echo", "hi") == (0, b"hi\n", b"")
        assert "Accepted publickey" in gateway.log.read_text()
