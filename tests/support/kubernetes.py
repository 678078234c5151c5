"""A real Kubernetes of one node, for tests and benchmarks. Nothing is pulled.

It has its own network, mounts and processes, so it changes nothing on this machine and ends with its first process.
No scheduler or controller runs: a test that wants a pod replaced does that itself.
"""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import platform
import secrets
import shlex
import shutil
import signal
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.docker import REAPING_INIT, busybox_archive
from tests.support.leaks import unwatched
from tests.support.services import CACHE, Service, Unavailable, find_program, set_up_time, wait_until

_PROGRAMS = CACHE / "kubernetes" / "bin"
_NODE_ADDRESS = "192.0.2.1"  # on its own loopback device, since a node may not have a loopback address
_PATIENCE_SECS = 180
# The kubelet sets these unless it finds them set. It is shown files of its own in their place.
_KERNEL_VALUES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
containerd.snapshotter = "native"
sandbox_image = "tests.invalid/shell-less:1"
cni.conf_dir = "/run/no-cni"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "featureGates": {"KubeletInUserNamespace": True},
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
}


@dataclass
class RunningPod:
    cluster: "Cluster"
    name: str
    namespace: str

    def sh(self, script, container="app"):
        """Run a script inside, bypassing Shellkeep, and return its output."""
        return self.cluster.kubectl("-n", self.namespace, "exec", self.name, "-c", container, "--", "sh", "-ec", script)

    def wait(self):
        states = "--output=jsonpath={.status.containerStatuses[*].started}"

        def has_started():
            return set(self.cluster.kubectl("-n", self.namespace, "get", "pod", self.name, states).split()) == {"true"}

        wait_until(has_started, f"pod {self.name}", _PATIENCE_SECS, pause=0.3)
        return self

    def delete(self, *, wait=True):
        self.cluster.kubectl("-n", self.namespace, "delete", "pod", self.name, "--ignore-not-found", f"--wait={wait}")


class Cluster(Service):
    """`program` is a kubectl for it. Its contexts are `test`, the current one, `shop`, which has that namespace,
    `nobody`, who may do nothing, and `down`.

    Objects with the same `folder` share one cluster. Closing a `guest` leaves it running, for the one that is not.
    """

    def __init__(self, folder=None, *, guest=False):
        self._guest = guest
        self._first = None
        self.folder = Path(folder or tempfile.mkdtemp(prefix="shellkeep-cluster-", dir="/tmp"))
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.program = str(self.folder / "bin" / "kubectl")

    def kubectl(self, *arguments, stdin="", check=True):
        done = subprocess.run([self.program, *arguments], input=stdin, capture_output=True, text=True, timeout=120)
        if check and done.returncode:
            raise RuntimeError(f"kubectl {shlex.join(arguments)}: {done.stderr}")
        return done.stdout

    def create_pod(self, name=None, *, namespace="default", labels=None, with_shell=True, **spec):
        """BusyBox in the containers `app` and `side`, each with its name in $WHO. `wait` for it."""
        name = name or f"pod-{secrets.token_hex(4)}"
        image = f"tests.invalid/{'busybox' if with_shell else 'shell-less'}:1"
        shared = {"image": image, "imagePullPolicy": "Never"} | ({"command": REAPING_INIT} if with_shell else {})
        containers = [shared | {"name": who, "env": [{"name": "WHO", "value": who}]} for who in ("app", "side")]
        usual = {"nodeName": "localhost", "hostNetwork": True, "terminationGracePeriodSeconds": 1}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels or {}}}
        pod["spec"] = usual | {"containers": containers} | spec
        self.kubectl("-n", namespace, "create", "--validate=false", "--filename=-", stdin=json.dumps(pod))
        return RunningPod(self, name, namespace)

    def start(self):
        if os.geteuid() != 0:
            raise Unavailable("only root can start a cluster")
        if not (_PROGRAMS / "kubelet").exists():
            raise Unavailable("Kubernetes is not installed. .ci/run installs it.")
        with set_up_time(), (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.folder / "ready").exists():
                self._stop()
                with unwatched():
                    self._isolate()
                    self._write_configuration()
                    self._start_node()
                (self.folder / "ready").touch()
        return self

    def close(self):
        if not self._guest:
            self._stop()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _stop(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)
        (self.folder / "pid").unlink(missing_ok=True)
        if self._first:
            self._first.wait(60)

    def _isolate(self):
        apart = ["unshare", "--net", "--mount", "--propagation=private", "--pid", "--fork", "--mount-proc"]
        with (self.folder / "init.log").open("w") as log:
            command = [*apart, "sh", "-c", f": >begun; {REAPING_INIT[2]}"]
            quiet = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._first = first = subprocess.Popen(command, cwd=self.folder, start_new_session=True, **quiet)
        wait_until(lambda: (self.folder / "begun").exists() or first.poll() is not None, "namespaces")
        if first.poll() is not None:
            raise Unavailable(f"no namespaces can be made here: {(self.folder / 'init.log').read_text()}")
        (self.folder / "begun").unlink()
        self._pid = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().strip()
        (self.folder / "pid").write_text(self._pid)
        for folder in ("/run", "/opt", "/var/lib", "/var/log"):
            self._inside("mount", "-t", "tmpfs", "tmpfs", folder)
        for name, value in _KERNEL_VALUES.items():
            (copy := self.folder / name.replace("/", ".")).write_text(f"{value}\n")
            self._inside("mount", "--bind", copy, f"/proc/sys/{name}")
        ip = find_program("ip", "iproute2")
        self._inside(ip, "link", "set", "lo", "up")
        self._inside(ip, "address", "add", f"{_NODE_ADDRESS}/32", "dev", "lo")

    def _write_configuration(self):
        tokens = {user: secrets.token_hex(16) for user in ("admin", "nobody")}
        servers = {"test": "https://127.0.0.1:6443", "down": "https://127.0.0.1:1"}
        usual = {"cluster": "test", "user": "admin"}
        contexts = {
            "test": {},
            "shop": {"namespace": "shop"},
            "nobody": {"user": "nobody"},
            "down": {"cluster": "down"},
        }
        config = {
            "clusters": [
                {"name": name, "cluster": {"server": url, "insecure-skip-tls-verify": True}}
                for name, url in servers.items()
            ],
            "users": [{"name": user, "user": {"token": token}} for user, token in tokens.items()],
            "contexts": [{"name": name, "context": usual | own} for name, own in contexts.items()],
            "current-context": "test",
        }
        key = ec.generate_private_key(ec.SECP256R1())
        kubectl = shlex.join([str(_PROGRAMS / "kubectl"), f"--cache-dir={self.folder}/cache"])
        files = {
            "kubeconfig": json.dumps({"apiVersion": "v1", "kind": "Config"} | config),
            "tokens.csv": f"{tokens['admin']},admin,1,system:masters\n{tokens['nobody']},nobody,2\n",
            "accounts.pem": key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode(),
            "containerd.toml": _CONTAINERD,
            "kubelet.json": json.dumps(_KUBELET),
            "bin/kubectl": f"#!/bin/sh\nexport KUBECONFIG={self.folder}/kubeconfig\n"
            f'exec {find_program("nsenter", "util-linux")} --target {self._pid} --net {kubectl} "$@"\n',
        }
        (self.folder / "bin").mkdir(exist_ok=True)
        for name, text in files.items():
            (self.folder / name).write_text(text)
        Path(self.program).chmod(0o755)

    def _start_node(self):
        api = {
            "etcd-servers": "http://127.0.0.1:2379",
            "bind-address": "127.0.0.1",
            "advertise-address": _NODE_ADDRESS,
            "cert-dir": "/run/certificates",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "tests",
            "service-account-key-file": "accounts.pem",
            "service-account-signing-key-file": "accounts.pem",
            "service-cluster-ip-range": "198.51.100.0/24",
            "disable-admission-plugins": "ServiceAccount",
            "endpoint-reconciler-type": "none",
            "kubelet-preferred-address-types": "Hostname",
        }
        node = {"config": "kubelet.json", "kubeconfig": "kubeconfig", "hostname-override": "localhost"}
        self._serve(find_program("containerd", "containerd"), {"config": "containerd.toml"})
        self._serve(_PROGRAMS / "etcd", {"data-dir": "/var/lib/etcd", "unsafe-no-fsync": "true"})
        self._serve(_PROGRAMS / "kube-apiserver", api)
        wait_until(Path(f"/proc/{self._pid}/root/run/containerd/containerd.sock").exists, "containerd", _PATIENCE_SECS)
        for kind in ("busybox", "shell-less"):
            loading = ["--namespace=k8s.io", "images", "import", "--snapshotter=native", "-"]
            self._inside(find_program("ctr", "containerd"), *loading, stdin=_image(kind))
        self._await("namespace", "default")
        self._serve(_PROGRAMS / "kubelet", node | {"node-ip": _NODE_ADDRESS})
        self.kubectl("create", "namespace", "shop")
        self._await("node", "localhost")

    def _await(self, kind, name):
        wait_until(lambda: self.kubectl("get", kind, name, check=False), f"{kind} {name}", _PATIENCE_SECS, pause=0.5)

    def _enter(self):
        return ["nsenter", f"--target={self._pid}", "--net", "--mount", "--pid", f"--wd={self.folder}"]

    def _inside(self, *command, stdin=b""):
        done = subprocess.run([*self._enter(), *command], input=stdin, capture_output=True)
        if done.returncode:
            raise Unavailable(f"the cluster's {command[0]} failed: {done.stderr.decode(errors='replace')}")

    def _serve(self, program, options):
        # Left to the cluster's init, so that the cluster's end does not wait for us to collect it.
        flags = [f"--{name}={value}" for name, value in options.items()]
        self._inside("sh", "-c", f'"$@" >{Path(program).name}.log 2>&1 </dev/null &', "sh", program, *flags)


def _image(kind):
    """In the format of `docker save`."""
    layer = busybox_archive(with_shell=kind == "busybox")
    about = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "about.json", "RepoTags": [f"tests.invalid/{kind}:1"], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "about.json": json.dumps(about).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
