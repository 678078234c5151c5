"""Hosts from the real ansible-inventory."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from shellkeep import InvalidRequest, Refused, Settings, ShellkeepError
from shellkeep.errors import SettingsError
from shellkeep.requests.desk import Desk
from shellkeep.targets.base import Completed
from shellkeep.targets.inventory import read_listing
from tests.support.agent import PROGRAM, audit_events, connect, environment, made_up_secret
from tests.support.sshd import gateway_to, relay_command


@pytest.fixture
def inventory(tmp_path):
    (tmp_path / "ansible").mkdir()
    return tmp_path / "ansible" / "hosts.ini"


def login(server):
    return f"ansible_host=127.0.0.1 ansible_port={server.port} ansible_user={server.user}"


def listed(**variables):
    """The table of a host `h` with these variables."""
    listing = {"_meta": {"hostvars": {"h": variables}}, "all": {"children": ["g"]}, "g": {"hosts": ["h"]}}
    return read_listing(Path("/p/hosts"), Completed(0, b"/p\n" + json.dumps(listing).encode(), b"")).hosts["h"]


async def test_groups_keys_jump_hosts_and_tables_laid_over_them(inventory, new_sshd, tmp_path, client_home):
    one, two, three = new_sshd(), new_sshd(), new_sshd()
    for server in (two, three):
        server.authorize(one.key_path)
    (inventory.parent / "key").symlink_to(one.key_path)
    (inventory.parent / "group_vars").mkdir()
    secret = made_up_secret()
    (inventory.parent / "group_vars/all.yml").write_text(f"ansible_private_key_file: key\ndb: {{password: {secret}}}\n")
    async with gateway_to(two.port) as gate:
        inventory.write_text(
            f"[web]\nweb1 {login(one)}\nweb2 {login(one)} ansible_ssh_common_args='-C -J 127.0.0.1:{gate}'\n"
            f"[db]\ndb1 {login(one)}\nwindows ansible_connection=winrm\nhere ansible_connection=local\n"
            "[site:children]\nweb\ndb\n"
        )
        (inventory.parent / "host_vars").mkdir()
        proxy = json.dumps(f'-o "ProxyCommand={relay_command(three.port)}"')
        (inventory.parent / "host_vars/db1.yml").write_text(f"ansible_ssh_extra_args: {proxy}\n")
        hosts = {"WEB1": {"read_only": True, "groups": ["old"]}}
        env = environment(tmp_path, {"inventory": "ansible/hosts.ini", "ask": "never", "hosts": hosts})
        async with connect(env) as agent:
            done = await agent.call("server_run", command="echo $HOME", host="@site")
            for name, home in {"WEB1": one.home, "web2": two.home, "db1": three.home, "here": env["HOME"]}.items():
                assert f"== {name} (exit 0) ==\n{home}\n" in done["result"]
            assert "no winrm connection" in done["result"]
            for host in ("@old", one.address):
                assert "read-only" in await agent.error("server_run", command="touch a", host=host)
            assert "read-only" in await agent.error("server_run", command="ssh web1 touch a", host="local")
            shown = await agent.call("server_run", command=f"echo x{secret[:5]}''{secret[5:]}", host="web2")
            assert shown["result"].startswith("x[REDACTED")
            session = await agent.session(transport="ssh", host="web2")
            entries = {each["name"]: each for each in (await agent.call("server_hosts"))["hosts"]}
            assert [name for name, each in entries.items() if not each["reachable"]] == ["windows"]
            assert (entries["WEB1"]["address"], entries["WEB1"]["groups"]) == (
                one.address,
                ["old", "web", "site", "all"],
            )
            subprocess.run([*PROGRAM, "pause", "@web"], env=env, check=True)
            assert "paused" in await agent.error("session_exec", session_id=session, command="touch a")
    assert "web2" in subprocess.check_output([*PROGRAM, "log", "--host", "@web"], env=env, text=True)
    assert secret not in str(audit_events(tmp_path / "state"))


async def test_an_edit_is_read_and_a_broken_one_keeps_the_hosts_and_quotes_nothing(inventory, sshd, open_engine):
    inventory, secret = inventory.with_suffix(".yml"), made_up_secret()
    host = {"ansible_host": "127.0.0.1", "ansible_port": sshd.port, "ansible_private_key_file": str(sshd.key_path)}
    broken = f"all:\n  vars: {{word: {secret}: [\n"
    inventory.write_text(broken)
    own = {"ssh": sshd.address, "key_path": str(sshd.key_path)}
    keep = await open_engine(inventory=str(inventory), hosts={"a": {"deny": ["id"]}, "own": own})
    for name in ("a", "@all", sshd.address):
        with pytest.raises(SettingsError, match="Ansible rejects it") as error:
            await keep.server_run("true", name)
        assert secret not in str(error.value)
    assert "cannot be read" in (await keep.server_run("true", "own")).note
    inventory.write_text(json.dumps({"all": {"hosts": {"b": host}}}))
    assert "no host for the tables of a" in (await keep.server_run("true", "b")).note
    inventory.write_text(json.dumps({"all": {"hosts": {"a": host}}}))
    with pytest.raises(Refused, match="deny rule"):
        await keep.server_run("id", "own")
    inventory.write_text(broken)
    done = await keep.server_run("echo up", "a")
    assert (done.result, "stay as last read" in done.note, secret in done.note) == ("up\n", True, False)


async def test_a_thousand_hosts_are_listed_and_none_is_called(inventory, open_engine, sshd):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        inventory.write_text(
            f"real {login(sshd)} ansible_private_key_file={sshd.key_path}\n"
            f"[fleet]\nnode[0001:1000] ansible_host=127.0.0.1 ansible_port={unused.getsockname()[1]}\n"
        )
        keep = await open_engine(inventory=str(inventory))
        found = await keep.server_hosts()
        assert (len(found.hosts), {each.tried for each in found.hosts}) == (1001, {False})
        assert len(found.text()) < 12_000
        assert [each.reachable for each in (await keep.server_hosts("real")).hosts] == [True]
        assert (await keep.server_job()).result == "No jobs."
        with pytest.raises(InvalidRequest, match=r"Did you mean node0007.* and 962 more"):
            await keep.server_run("true", "nodee0007")
        unused.setblocking(False)
        with pytest.raises(BlockingIOError):
            unused.accept()


async def test_a_password_in_the_inventory_leaves_the_users_keys_in_use(inventory, open_engine, sshd, client_home):
    shutil.copy(sshd.key_path, client_home / ".ssh/id_ed25519")
    inventory.write_text(f"web {login(sshd)} ansible_ssh_pass={(secret := made_up_secret())}\n")
    keep = await open_engine(inventory=str(inventory))
    shown = (await keep.server_run(f"tr = ' ' <{inventory}", "web")).result
    assert ("ansible_ssh_pass [REDACTED" in shown, secret in shown) == (True, False)


async def test_a_missing_inventory_is_named_and_this_machine_still_works(inventory, open_engine):
    keep = await open_engine(inventory=str(inventory))
    with pytest.raises(ShellkeepError, match="no such file"):
        await keep.server_run("true", "web1")
    assert (await keep.server_run("echo here", "local")).result == "here\n"


@pytest.mark.parametrize("text", ["[web]\nweb1\n", "web1\n"])
async def test_a_byte_order_mark_is_named(inventory, open_engine, text):
    inventory.write_text(text.replace("web1", "web1 ansible_connection=local"), encoding="utf-8-sig")
    keep = await open_engine(inventory=str(inventory))
    with pytest.raises(ShellkeepError, match="byte-order mark"):
        await keep.server_run("true", "@all")


def test_variables_mean_what_they_do_to_ansible():
    host = listed(
        ansible_host="{{ inventory_hostname }}.{{zone}}",
        zone={"__ansible_unsafe": "test"},
        ansible_user="new",
        ansible_ssh_user="old",
        ansible_port="2200",
        ansible_ssh_private_key_file="keys/h",
        ansible_password="{{ hidden }}",
        hidden=(secret := made_up_secret()),
        ansible_become_password={"__ansible_vault": "$ANSIBLE_VAULT;1.1"},
        ansible_ssh_common_args="-o ProxyJump=gate -A -F ssh.cfg",
    )
    assert (host.ssh, host.user, host.port, host.key_path) == ("h.test", "old", 2200, Path("/p/keys/h"))
    assert (host.ssh_arguments, host.groups) == (("-oProxyJump=gate", "-F/p/ssh.cfg"), ["g", "all"])
    assert (host.password.get_secret_value(), host.sudo_password, secret in repr(host)) == (secret, None, False)
    pod = listed(ansible_connection="kubernetes.core.kubectl", ansible_kubectl_namespace="shop")
    assert (pod.pod, pod.namespace, pod.ssh) == ("h", "shop", None)


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"ansible_host": "{{ lookup('env', 'H') }}"}, "ansible_host"),
        ({"ansible_host": "{{ ansible_host }}"}, "ansible_host"),
        ({"ansible_user": {"__ansible_vault": "x"}}, "ansible_user"),
        ({"ansible_port": "ssh"}, "port"),
        ({"ansible_ssh_common_args": "-J"}, "ansible_ssh_common_args"),
        ({"ansible_ssh_extra_args": "otherhost id"}, "ansible_ssh_extra_args"),
        ({"ansible_connection": "kubectl", "ansible_kubectl_host": "x"}, "ansible_kubectl_host"),
    ],
)
def test_a_way_that_cannot_be_followed_is_no_way_at_all(variables, named):
    host = listed(**variables)
    assert (host.has_address, named in host.problem) == (False, True)


def test_only_an_inventory_can_give_a_table_its_address(tmp_path):
    with pytest.raises(SettingsError, match="has no address"):
        Settings.load(environment(tmp_path, {"hosts": {"a": {"read_only": True}}}))


async def test_an_open_session_and_a_waiting_call_follow_an_edit_of_the_groups(inventory, open_engine, sshd, work):
    def put_in(group):
        inventory.write_text(f"[{group}]\none {login(sshd)} ansible_private_key_file={sshd.key_path}\n")

    async def dialog(question):
        put_in("frozen")
        return True

    put_in("frozen")
    keep = await open_engine(dialog, inventory=str(inventory), reply_within=600)
    session = (await keep.session_create("ssh", "one")).session_id
    with Desk(keep.settings, "page") as desk:
        desk.pause("@frozen")
    put_in("web")
    with pytest.raises(Refused, match="paused"):
        await keep.session_exec(session, f"touch {work}/a")
    assert ("frozen" in inventory.read_text(), (work / "a").exists()) == (True, False)


async def test_one_hosts_bad_address_fails_that_host_alone(inventory, open_engine):
    inventory.write_text(
        "here ansible_connection=local\nport ansible_host=127.0.0.1 ansible_port=99999\n"
        "user ansible_host=127.0.0.1 ansible_user='a b'\nname ansible_host='a b'\n"
    )
    keep = await open_engine(inventory=str(inventory))
    done = await keep.server_run("true", "@all")
    assert {each.host: each.status for each in done.hosts if not each.error} == {"here": "done"}
    assert (len(done.hosts), "99999 is not a port" in done.result) == (4, True)
    with pytest.raises(InvalidRequest, match="Did you mean here"):
        await keep.server_run("true", "here,heree")
