"""A real Docker engine and images for it, for tests and benchmarks. Nothing is pulled."""

import contextlib
import fcntl
import io
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.support.leaks import unwatched
from tests.support.services import CACHE, Service, Unavailable, find_program, set_up_time, wait_until

_DEBIAN_PACKAGES = "git,sudo,sudo-rs,python3,openssh-server,zsh,fish,procps"
_DEBIAN_FOLDER = CACHE / "debian-2"  # count up when the packages change
_COMPOSE_PLACES = (CACHE / "compose", Path.home() / ".docker")
REAPING_INIT = ("sh", "-c", "trap exit TERM; while :; do sleep 3600 & wait; done")

_ADD_USERS = """
for user in nopass withpass nosudo; do useradd -m -s /bin/bash $user; done
useradd -m -s /usr/bin/zsh zshuser
useradd -m -s /usr/bin/fish fishuser
useradd -m -s /bin/dash dashuser
printf '%s\\n' 'nopass ALL=(ALL) NOPASSWD: ALL' 'withpass ALL=(ALL) ALL' >/etc/sudoers.d/tests
chpasswd -c SHA512
"""
SUDOS = ("sudo", "sudo-rs")
DEBIAN_USERS = ("nopass", "withpass", "nosudo", "zshuser", "fishuser", "dashuser")


@dataclass
class Container:
    engine: "DockerEngine"
    name: str
    password: str | None = None
    """Of every one of DEBIAN_USERS, in a Debian container."""

    def sh(self, script, *, user=None, stdin=""):
        """Run a script inside, bypassing Shellkeep, and return its output."""
        as_user = ["--user", user] if user else []
        return self.engine.docker("exec", "-i", *as_user, self.name, "sh", "-ec", script, stdin=stdin.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.docker("rm", "--force", self.name, check=False)


class DockerEngine(Service):
    """The machine's own engine if it has one, else a private one, which needs root.

    `program` is the `docker` setting that reaches it. Only a private engine can be stopped.
    Objects with the same `folder` share one engine. Closing a `guest` leaves it running, for the one that is not.
    """

    def __init__(self, folder=None, *, guest=False):
        self._guest = guest
        self._client = find_program("docker", "docker.io")
        self._daemon = None
        self._images = []
        self._id = secrets.token_hex(4)
        has_engine = os.environ.get("DOCKER_HOST") or os.path.exists("/var/run/docker.sock")
        self.is_private = os.geteuid() == 0 and not has_engine
        # Not under TMPDIR, which may be too long for the path of a socket.
        self.folder = Path(folder or tempfile.mkdtemp(prefix="shellkeep-docker-", dir="/tmp"))
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.host = f"unix://{self.folder}/docker.sock" if self.is_private else self._usual_host()
        self.config = self.folder / f"client-{self._id}"
        (self.config / "cli-plugins").mkdir(parents=True)
        for place in _COMPOSE_PLACES:
            if plugin := next(
                filter(os.path.isfile, (place / sub / "docker-compose" for sub in ("bin", "cli-plugins"))), None
            ):
                (self.config / "cli-plugins" / "docker-compose").symlink_to(plugin)
                break
        self.argv = [self._client, "--config", str(self.config), "--host", self.host]
        self.program = shlex.join(self.argv)
        self.environment = {"DOCKER_HOST": self.host, "DOCKER_CONFIG": str(self.config)}

    def docker(self, *arguments, stdin=b"", check=True):
        done = subprocess.run([*self.argv, *arguments], input=stdin, capture_output=True, timeout=120)
        if check and done.returncode:
            raise RuntimeError(f"docker {shlex.join(arguments)}: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode(errors="replace")

    def run(self, image, *options, command=REAPING_INIT, network="none"):
        """Start a container, which is removed at the end of a `with` block or with the engine."""
        name = f"shellkeep-test-{secrets.token_hex(4)}"
        labels = ("--name", name, "--label", f"shellkeep-test={self._id}")
        self.docker("run", "--detach", *labels, "--network", network, *options, image, *command)
        return Container(self, name)

    def run_busybox(self, *options, **keywords):
        """BusyBox alone, with no bash. Its users are root and `app` (1000)."""
        return self.run(self.busybox_image, *options, **keywords)

    def run_debian(self, *options, sudo="sudo", **keywords):
        """Debian with bash, git, python3, sshd, zsh, fish and DEBIAN_USERS. Its /usr is read-only."""
        image = self._debian_image
        mounts = ("--volume", f"{_DEBIAN_FOLDER}/usr:/usr:ro", "--tmpfs", "/usr/local/bin:exec,mode=755")
        container = self.run(image, *mounts, "--hostname", "localhost", *options, **keywords)
        container.password = secrets.token_urlsafe(12)
        container.sh(_ADD_USERS, user="root", stdin="".join(f"{user}:{container.password}\n" for user in DEBIAN_USERS))
        if sudo != "sudo":
            container.sh(f"ln -s /usr/bin/{sudo} /usr/local/bin/sudo", user="root")
        return container

    @cached_property
    def busybox_image(self):
        return self.import_image("busybox", busybox_archive(with_shell=True))

    @cached_property
    def shell_less_image(self):
        """Holds /bin/sleep and no sh."""
        return self.import_image("shell-less", busybox_archive(with_shell=False))

    @cached_property
    def _debian_image(self):
        # Mounting /usr in place of importing it saves half a gigabyte of copying for each engine.
        left_out = [f"--exclude=./{path}/*" for path in ("usr", "dev", "var/cache", "var/lib/apt/lists")]
        return self.import_image("debian", subprocess.check_output(["tar", "-cC", debian_folder(), *left_out, "."]))

    def has_compose(self):
        return bool(self.docker("compose", "version", "--short", check=False).strip())

    def start(self):
        if not self.is_private:
            if not self._answers():
                raise Unavailable("no Docker engine answers, and only root can start a private one")
            return self
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.folder / "pid").exists():
                self._start_daemon()
        return self

    def _start_daemon(self):
        daemon, log = find_program("dockerd", "docker.io"), self.folder / "log"
        is_old = " 20." in subprocess.check_output([daemon, "--version"], text=True)  # would write to /etc/docker
        config = self.folder / "daemon.json"
        config.write_text(json.dumps({"deprecated-key-path": str(self.folder / "key.json")} if is_old else {}))
        command = [
            *(daemon, "--config-file", config, "--host", self.host, "--pidfile", self.folder / "pid"),
            *("--data-root", self.folder / "data", "--exec-root", self.folder / "exec", "--shutdown-timeout=1"),
            *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
        ]
        environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        with log.open("ab") as output, unwatched():
            self._daemon = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, start_new_session=True
            )
        socket = self.folder / "docker.sock"
        wait_until(lambda: self._daemon.poll() is not None or (socket.exists() and self._answers()), "dockerd")
        if self._daemon.poll() is not None:
            raise Unavailable(f"dockerd did not start: {log.read_text()[-1000:]}")

    def stop(self):
        """Shut the daemon down, which stops its containers."""
        assert self.is_private, "the machine's own engine is not ours to stop"
        if self._daemon:
            self._daemon.terminate()
            self._daemon.wait(60)
            self._daemon = None
        elif (pid_file := self.folder / "pid").exists():  # a guest started it
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid_file.read_text()), signal.SIGTERM)
                wait_until(lambda: not pid_file.exists(), "dockerd to stop")
        (self.folder / "pid").unlink(missing_ok=True)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        is_ours = self.is_private and not self._guest
        ours = [] if is_ours else ["--filter", f"label=shellkeep-test={self._id}"]
        if containers := self.docker("ps", "--all", "--quiet", *ours, check=False).split():
            self.docker("rm", "--force", *containers, check=False)
        if is_ours:
            self.stop()
            # dockerd leaves this mounted once a container has used the host's network.
            subprocess.run(["umount", self.folder / "exec/netns/default"], capture_output=True)
        elif self._images and not self.is_private:
            self.docker("rmi", *self._images, check=False)
        shutil.rmtree(self.config if self._guest else self.folder, ignore_errors=True)

    def _usual_host(self):
        command = [self._client, "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unix:///var/run/docker.sock"

    def _answers(self):
        return bool(self.docker("version", "--format", "{{.Server.Version}}", check=False).strip())

    def import_image(self, kind, archive):
        image = f"shellkeep-test-{kind}:{self._id}"
        self.docker("import", "-", image, stdin=archive)
        self._images.append(image)
        return image


def debian_folder():
    """A Debian root folder, built on first use and kept in the user's cache."""
    if os.geteuid() != 0:
        raise Unavailable("only root can build the Debian image")
    CACHE.mkdir(parents=True, exist_ok=True)
    with set_up_time(), _DEBIAN_FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _DEBIAN_FOLDER.exists():
            # An interrupted build may leave /proc mounted inside, so each build gets a new folder.
            partial = Path(tempfile.mkdtemp(prefix="debian-partial-", dir=CACHE))
            partial.chmod(0o755)
            debootstrap = find_program("debootstrap", "debootstrap")
            command = [debootstrap, "--variant=minbase", f"--include={_DEBIAN_PACKAGES}", "trixie", partial]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise Unavailable(f"debootstrap failed: {(done.stdout + done.stderr)[-1000:]}")
            for package in partial.glob("var/cache/apt/archives/*.deb"):
                package.unlink()
            partial.rename(_DEBIAN_FOLDER)
    return _DEBIAN_FOLDER


def busybox_archive(*, with_shell):
    busybox = find_program("busybox", "busybox-static")
    with contextlib.suppress(FileNotFoundError):
        if subprocess.run(["ldd", busybox], capture_output=True).returncode == 0:
            raise Unavailable("busybox is not static (Debian package busybox-static)")
    applets = subprocess.check_output([busybox, "--list"], text=True).split() if with_shell else ["sleep"]
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(name, content=b"", **fields):
            entry = tarfile.TarInfo(name)
            for field, value in ({"size": len(content), "mode": 0o755} | fields).items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(content))

        for folder in ("bin", "etc", "root", "home", "usr", "opt"):
            add(folder, type=tarfile.DIRTYPE)
        add("tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("home/app", type=tarfile.DIRTYPE, uid=1000, gid=1000)
        add("usr/bin", type=tarfile.SYMTYPE, linkname="../bin")
        add("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n", mode=0o644)
        add("etc/group", b"root:x:0:\napp:x:1000:\n", mode=0o644)
        add("bin/busybox", Path(busybox).read_bytes())
        for applet in set(applets) - {"busybox"}:
            add(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    return buffer.getvalue()
