import getpass
import socket
import subprocess
import sys
import threading

import pytest

from shellkeep.errors import InvalidRequest, SettingsError
from shellkeep.targets.ssh import address as ssh_address
from shellkeep.targets.ssh.address import Address, resolve, same_host

pytestmark = pytest.mark.usefixtures("client_home")
ME = getpass.getuser()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("web1", ("web1", 22, ME)),
        (" deploy@Web1.Example.test:2222\n", ("web1.example.test", 2222, "deploy")),
        ("ssh://deploy@web1:2222/", ("web1", 2222, "deploy")),
        ("a@corp.test@web1", ("web1", 22, "a@corp.test")),
        ("::1", ("::1", 22, ME)),
        ("root@[fe80::1%eth0]:2222", ("fe80::1%eth0", 2222, "root")),
    ],
)
def test_an_address_is_read(text, expected):
    assert resolve(text) == Address(*expected)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a@",
        "-oProxyCommand=x",
        "a b",
        "a\nb",
        "a,b",
        "*",
        "$(x)",
        "web1:",
        "a:b",
        "a:0",
        "a:70000",
        "-l@a",
        "a b@c",
    ],
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(InvalidRequest):
        resolve(text)


def test_arguments_win_over_the_text_and_the_text_over_the_config(client_home):
    (client_home / ".ssh/config").write_bytes(b"Include more\r\nMatch final host real.test\r\n User final\r\n")
    (client_home / ".ssh/more").write_text("Host web*\n HostName Real.test\n Port 2200\n UseKeychain yes\n")
    assert resolve("web1") == Address("real.test", 2200, "final")
    assert resolve("a@web1:1") == Address("real.test", 1, "a")
    assert resolve("a@web1:1", user="b", port=2) == Address("real.test", 2, "b")


@pytest.mark.parametrize("content", [b"Host a\n Port many\n", b"\xef\xbb\xbfHost b\n Port 1\n", b'Host "a\n'])
def test_a_broken_config_is_named(client_home, content):
    (client_home / ".ssh/config").write_bytes(content)
    with pytest.raises(SettingsError, match=r"\.ssh/config"):
        resolve("a")


@pytest.mark.parametrize(
    "other", ["alias", "LOCALHOST", "x@127.0.0.1", "127.1", "2130706433", "::ffff:127.0.0.1", "::1"]
)
async def test_a_host_is_the_same_by_any_name(client_home, other):
    (client_home / ".ssh/config").write_text("Host alias\n HostName 127.0.0.1\n")
    assert await same_host(resolve("localhost"), resolve(other))


@pytest.mark.parametrize("other", ["127.0.0.1:2222", "127.0.0.2"])
async def test_another_port_or_ip_is_another_host(other):
    assert not await same_host(resolve("127.0.0.1"), resolve(other))


async def test_a_stuck_resolver_leaves_the_names_to_decide(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait() and [])
    monkeypatch.setattr(ssh_address, "LOOKUP_TIMEOUT_SECS", 0.05)
    try:
        assert not await same_host(resolve("a.test"), resolve("b.test"))
        assert await same_host(resolve("a.test"), resolve("A.test."))
    finally:
        released.set()


def test_making_a_target_does_not_load_asyncssh():
    code = """
import sys
from shellkeep.settings import Settings
from shellkeep.targets.ssh import Login, SshTarget, resolve
SshTarget("web1", Login(resolve("web1")), Settings())
print("asyncssh" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
