"""Real places to run things in. A server that this machine cannot provide skips its tests, or fails them in CI."""

import contextlib
import fcntl
import os
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from shellkeep.settings import Settings
from shellkeep.shell.machine import Machine
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.kubernetes import PodQuery, PodTarget, find_pods
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.ssh import Login, SshTarget, resolve
from tests.support import machines
from tests.support.docker import Container
from tests.support.kubernetes import RunningPod
from tests.support.parallel import cluster_for, docker_engine_for
from tests.support.services import Unavailable, find_program, set_up_time
from tests.support.sshd import Sshd

PLACES = ("local", "ssh", "docker", "docker-ssh", *machines.EXTRA)
CONTRACT_PLACES = (*PLACES, "pod")
"""For the contract suites. "pod-ssh" is a place too."""


@contextlib.contextmanager
def required():
    try:
        yield
    except Unavailable as missing:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(str(missing), pytrace=False)
        pytest.skip(str(missing))


def need(program, package):
    with required():
        return find_program(program, package)


def need_npm_packages(folder):
    """Those that the folder's package.json names. Workers take turns, as two installs would spoil each other."""
    command = [need("npm", "npm"), "install", "--no-package-lock", "--no-audit", "--silent"]
    with required(), set_up_time(), (folder / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(command, cwd=folder).returncode:
            raise Unavailable(f"npm could not install what {lock.name} names")


@pytest.fixture(scope="session")
def bubblewrap():
    probe = [need("bwrap", "bubblewrap"), "--ro-bind", "/", "/", "--unshare-pid", "true"]
    with required():
        if subprocess.run(probe, capture_output=True).returncode:
            raise Unavailable("bubblewrap cannot make namespaces here")


@pytest.fixture(scope="session")
def sshd():
    """Shared: a test that stops it, or changes its options or home, uses `new_sshd` instead."""
    with required(), Sshd() as server:
        yield server


@pytest.fixture
def new_sshd():
    """Call it with sshd options to get a running server of this test's own."""
    with contextlib.ExitStack() as servers:

        def start(**options):
            with required():
                return servers.enter_context(Sshd(**options))

        yield start


@pytest.fixture(scope="session")
def docker_engine(pytestconfig):
    """Shared between workers: a test that stops it makes a DockerEngine of its own instead."""
    with required(), docker_engine_for(pytestconfig) as engine:
        yield engine


@pytest.fixture(scope="session")
def busybox_container(docker_engine):
    with required():
        return docker_engine.run_busybox()


@pytest.fixture(scope="session")
def debian_container(docker_engine):
    with required():
        return docker_engine.run_debian()


@pytest.fixture(scope="session")
def compose(docker_engine):
    """The engine, with `docker compose` working. Services use its `busybox_image` and `network_mode: none`."""
    with required():
        if not docker_engine.has_compose():
            raise Unavailable("Docker Compose v2 is not installed")
        assert docker_engine.busybox_image
    return docker_engine


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    """Shared between workers."""
    with required(), cluster_for(pytestconfig) as running:
        yield running


@pytest.fixture(scope="session")
def busybox_pod(cluster):
    return cluster.create_pod().wait()


@pytest.fixture
def client_home(tmp_path_factory, monkeypatch):
    """An empty HOME with a .ssh folder and no agent, so that the real ones play no part."""
    home = tmp_path_factory.mktemp("home")
    (home / ".ssh").mkdir(mode=0o700)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return home


@dataclass
class Place:
    kind: str
    config: dict
    """The content of a settings file. An SSH host is in it as [hosts.remote]."""
    host: str
    """The `host` argument of the tools: "local", "remote" or "pod"."""
    folder: str
    """An empty folder in the place."""
    sshd: Sshd | None
    box: Container | RunningPod | None
    has_proc: bool = True

    @property
    def container(self):
        return self.box.name if isinstance(self.box, Container) else None

    @property
    def has_bash(self):
        return not self.box

    @property
    def settings(self):
        return Settings.model_validate(self.config)

    @property
    def session_arguments(self):
        """For session_create."""
        arguments = {"transport": "docker", "container": self.container} if self.box else {"transport": self.kind}
        if self.host == "pod":
            arguments = {"transport": "kubernetes", "pod": self.box.name}
        return arguments | ({"host": "remote"} if self.sshd else {})

    def sh(self, script):
        """Run a script in `folder`, bypassing Shellkeep, and return its output."""
        script = f"cd '{self.folder}'\n{script}"
        return self.box.sh(script) if self.box else subprocess.check_output(["/bin/sh", "-ec", script], text=True)


@pytest.fixture(params=PLACES)
def place(request, tmp_path_factory, client_home, monkeypatch):
    """Narrow it with `@pytest.mark.parametrize("place", ["ssh"], indirect=True)`."""
    kind = request.param
    if kind == machines.BSD or kind in machines.SHELLS:
        with required():
            monkeypatch.setenv("PATH", machines.path_of(kind, tmp_path_factory.getbasetemp()))
        kind = "local"
    server = request.getfixturevalue("sshd") if "ssh" in kind else None
    box = request.getfixturevalue("busybox_container") if "docker" in kind else None
    config = {"state_dir": str(tmp_path_factory.mktemp("state"))}
    if server:
        config["hosts"] = {"remote": {"ssh": server.address, "key_path": str(server.key_path)}}
        (client_home / ".ssh" / "known_hosts").write_text(server.known_hosts_line)
    host = "remote" if server else "local"
    if box:
        config["docker"] = box.engine.program
    elif "pod" in kind:
        box = request.getfixturevalue("busybox_pod")
        config["kubectl"] = box.cluster.program
        config.setdefault("hosts", {})["pod"] = {"pod": box.name, "via": host}
        host = "pod"
    if box:
        folder = f"/tmp/work-{secrets.token_hex(4)}"
        box.sh(f"mkdir {folder}")
    else:
        folder = str(tmp_path_factory.mktemp("work").resolve())
    return Place(kind, config, host, folder, server, box, request.param != machines.BSD)


def ssh_target(server, state_dir, *, port=None, **login):
    """A target for an Sshd, optionally through the `port` of a Proxy. Use it with `client_home`, and close it."""
    login = {"key_path": server.key_path} | login
    return SshTarget("remote", Login(resolve(server.address, port=port), **login), Settings(state_dir=Path(state_dir)))


@pytest.fixture
async def target(place):
    host = ssh_target(place.sshd, place.config["state_dir"]) if place.sshd else LocalTarget()
    if place.host == "pod":
        outside, kubectl = Machine(host), place.config["kubectl"]
        (pod,) = await find_pods(outside.script, host.label, kubectl, PodQuery(place.box.name))
        await outside.close()
        yield PodTarget(host, pod, program=kubectl)
    else:
        yield DockerTarget(host, place.container, program=place.config["docker"]) if place.box else host
    await host.close()


@pytest.fixture
async def machine(target, place):
    """Its data folder is this test's own, beside `place.folder`."""
    machine = Machine(target, data_folder=place.folder + "-data")
    yield machine
    await machine.close()
