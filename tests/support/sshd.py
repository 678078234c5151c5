"""A private OpenSSH server on loopback, for tests and benchmarks."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import asyncssh

from tests.support.services import Service, Unavailable, find_program, free_port, wait_until


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(path)


def public_key(path):
    return Path(f"{path}.pub").read_text().strip()


def fingerprint_of(path):
    return subprocess.check_output(["ssh-keygen", "-lf", f"{path}.pub"], text=True).split()[1]


def relay_command(port):
    """A ProxyCommand that leads to a port on loopback."""
    return f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & cat >&3'"


@contextlib.asynccontextmanager
async def gateway_to(port):
    """The port of a jump host behind which every address is `port`, as if it had a network of its own."""

    class Gateway(asyncssh.SSHServer):
        def connection_made(self, connection):
            self.connection = connection
            connections.append(connection)

        def begin_auth(self, username):
            return False

        def connection_requested(self, *_):
            return self.connection.forward_connection("127.0.0.1", port)

    connections = []
    key = asyncssh.generate_private_key("ssh-ed25519")
    async with asyncssh.listen("127.0.0.1", 0, server_factory=Gateway, server_host_keys=[key], config=None) as server:
        yield server.get_port()
        for connection in connections:
            connection.abort()
            await connection.wait_closed()


class Sshd(Service):
    """Lets the current user in with `key_path`. Logins get `home` as their HOME and first folder.

    Keyword arguments are sshd options, with a list for one that repeats. Changes to `options` hold from the next start.
    """

    def __init__(self, **options):
        self._program = find_program("sshd", "openssh-server")
        self._process = None
        self.folder = Path(tempfile.mkdtemp(prefix="shellkeep-sshd-")).resolve()
        self.home = self.folder / "home"
        self.home.mkdir()
        self.user = getpass.getuser()
        self.port = free_port()
        self.host_key = make_key(self.folder / "host_key")
        self.key_path = make_key(self.folder / "client_key")
        self.authorized_keys = self.folder / "authorized_keys"
        self.authorize(self.key_path)
        self.log = self.folder / "log"
        self.config = self.folder / "sshd_config"
        self.config.write_text("# settings\n")
        self.options = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.host_key,
            "AuthorizedKeysFile": self.authorized_keys,
            "StrictModes": "no",
            "UsePAM": "no",
            "PidFile": "none",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PermitUserRC": "no",
            "PrintMotd": "no",
            "LogLevel": "VERBOSE",
            "SetEnv": f"HOME={self.home}",
            # sshd starts in the account's real home, whatever HOME says.
            "ForceCommand": 'cd && eval "${SSH_ORIGINAL_COMMAND:-exec $SHELL}"',
        } | options

    @property
    def address(self):
        return f"{self.user}@127.0.0.1:{self.port}"

    @property
    def fingerprint(self):
        return fingerprint_of(self.host_key)

    @property
    def known_hosts_line(self):
        return f"[127.0.0.1]:{self.port} {public_key(self.host_key)}\n"

    @property
    def pid(self):
        return self._process.pid

    @property
    def connections(self):
        return len(_children_by_parent().get(self._process.pid, ()))

    def authorize(self, key_path):
        with self.authorized_keys.open("a") as file:
            file.write(public_key(key_path) + "\n")

    def start(self):
        if os.geteuid() == 0:
            with contextlib.suppress(OSError):
                os.makedirs("/run/sshd", exist_ok=True)
        command = [self._program, "-D", "-f", self.config, "-E", self.log]
        for name, value in self.options.items():
            command += [f"-o{name}={item}" for item in (value if isinstance(value, list) else [value])]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: self._process.poll() is not None or self._listens(), "sshd to listen")
        if self._process.poll() is not None:
            raise Unavailable(f"sshd did not start: {self.log.read_text() if self.log.exists() else 'bad options'}")
        return self

    def stop(self):
        """End the server and its connections. What they started runs on, as after a real crash."""
        self._kill(lambda name: "sshd" in name)

    def restart(self):
        self.stop()
        self.start()

    def replace_host_key(self):
        self.host_key.unlink()
        make_key(self.host_key)
        self.restart()

    def close(self):
        self._kill(lambda name: True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _kill(self, is_chosen):
        if self._process and self._process.poll() is None:
            doomed = [pid for pid, name in _descendants(self._process.pid) if is_chosen(name)]
            self._process.kill()
            self._process.wait()
            for pid in doomed:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _children_by_parent():
    children = {}
    for line in subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,comm="], errors="replace").splitlines():
        pid, parent, *name = line.split()
        children.setdefault(int(parent), []).append((int(pid), " ".join(name)))
    return children


def _descendants(root):
    children = _children_by_parent()
    found = list(children.get(root, ()))
    for pid, _ in found:
        found += children.get(pid, ())
    return found
