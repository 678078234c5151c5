"""The server's side of the keeper: what a sandbox's processes share, and what is left where no keeper can run."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.targets.base import Target
from shellkeep.targets.sandbox.filter import PROCESSORS, keepers_filter, seccomp_filter
from shellkeep.targets.sandbox.keeper.entry import python
from shellkeep.targets.sandbox.keeper.proxy import LOOPBACK, PORT
from shellkeep.targets.sandbox.outside import Ground, SetupFailed, ask, output_of, within

# Below the home folder. One with a variable is replaced by an empty one where the user's own cannot be used.
_CACHES = {
    ".cache": "XDG_CACHE_HOME",
    ".npm": "npm_config_cache",
    ".yarn/berry": "YARN_GLOBAL_FOLDER",
    ".bun/install/cache": "BUN_INSTALL_CACHE_DIR",
    ".local/share/pnpm/store": None,
    ".cargo/registry": None,
    ".cargo/git": None,
    "go/pkg": None,
    ".m2/repository": None,
    ".gradle": None,
}
# Connects to a socket of its own, and names the caches that it can write.
_TRIAL = """import os, socket, sys
with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
    server.bind("/dev/shm/trial"); server.listen(); client.connect("/dev/shm/trial")
print(*(cache for cache in sys.argv[2:] if os.access(sys.argv[1] + cache, os.W_OK)))"""


class Sharing:
    def __init__(self, inner: Target, host: Ground, folder: str, *, network: bool, hosts: Sequence[str]) -> None:
        self.network = network
        self.hosts = [] if network else list(hosts)
        self.obstacle: str | None = None
        """Why there is no keeper."""
        self._inner = inner
        self._host = host
        self._folder = folder
        self._layered = set(_CACHES)

    @property
    def works(self) -> bool:
        return self.obstacle is None

    async def furnish(self) -> None:
        processor = self._host.processor
        files = {f"keeper/{path.name}": path.read_bytes() for path in Path(__file__).with_name("keeper").glob("*.py")}
        files["filter-shared"] = seccomp_filter(processor, has_keeper=True)
        files["filter-alone"] = seccomp_filter(processor, has_keeper=False)
        words = (word for name, data in files.items() for word in (name, _as_format(data)))
        await ask(self._inner, script(__file__, "furnish"), self._folder, self._host.workspace, *words)

    async def try_out(self, confine: Callable[[list[str]], list[str]]) -> bool:
        host, writable = self._host, ""
        if not host.python or within(host.python, host.workspace):
            self.obstacle = "it has no python3 outside the workspace"
        else:
            try:
                trial = [host.python, "-I", "-S", "-c", _TRIAL, f"{host.home}/", *_CACHES]
                writable, self.obstacle = to_name(await output_of(self._inner, confine(trial))), None
            except SetupFailed as error:
                self.obstacle = error.complaint[-160:]
        self._layered = set(writable.split())
        return self.works

    def entry(self, bwrap: list[str]) -> list[str]:
        """What goes before a spawn's own bwrap. `bwrap` makes the namespaces that all spawns share."""
        host, calls = self._host, PROCESSORS[self._host.processor]
        plan = {
            "bwrap": [*bwrap, "--dev-bind", "/", "/", *(("--cap-add", "ALL") if host.user_id != "0" else ())],
            "caches": [f"{host.home}/{cache}" for cache in _CACHES] if host.home else [],
            "network": self.network,
            "hosts": self.hosts,
            "filter": keepers_filter(host.processor).hex(),
            "seccomp": calls.seccomp,
            "listen": calls.listen,
        }
        return [*python(self._folder, "entry", host.python), json.dumps(plan)]

    def options(self, guarded: Sequence[str]) -> list[str]:
        """For bwrap. A cache that overlaps one of the `guarded` paths stays as it is."""
        options, variables = [], self._proxy_variables()
        for number, (cache, variable) in enumerate(_CACHES.items()):
            path = f"{self._host.home}/{cache}"
            if cache in self._layered and not any(within(each, path) or within(path, each) for each in guarded):
                options += ["--bind-try", f"{self._folder}/caches/{number}/both", path]
            else:
                path = f"/tmp/{cache}"
            if variable:
                variables[variable] = path
        return options + [word for name, value in variables.items() for word in ("--setenv", name, value)]

    def _proxy_variables(self) -> dict[str, str]:
        if not (self.hosts and self.works):
            return {}
        # The host's loopback can be reached only through the proxy, which then also leads to the sandbox's own.
        named = {re.sub(r"^\[|\]?:\d+$|\]$", "", entry) for entry in self.hosts}
        direct = ",".join(name for name in (*LOOPBACK, "0.0.0.0") if name not in named)
        values = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{PORT}")
        values["no_proxy"] = direct
        return values | {name.upper(): value for name, value in values.items()}


def _as_format(data: bytes) -> str:
    return re.sub(rb"[^ -~]|[%\\']", lambda byte: b"\\%03o" % byte[0][0], data).decode()
