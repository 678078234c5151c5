"""Says when the sandbox is why a command failed, and which setting would change that."""

import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence

from shellkeep.errors import TargetError
from shellkeep.quoting import to_text
from shellkeep.scripts import script
from shellkeep.targets.base import Completed
from shellkeep.targets.sandbox.sharing import Sharing

RunScript = Callable[[str, str], Awaitable[Completed]]

_NAMED = 3
_NO_NETWORK = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|ENOTFOUND|(?:could not|couldn't|unable to) resolve|name resolution"
    r"|name or service not known|dial tcp: lookup|bad address '|UnknownHostException",
    re.IGNORECASE,
)
_READ_ONLY = re.compile(r"read-only file system|EROFS", re.IGNORECASE)
_GIT_SETTINGS = re.compile(
    r"could not write config file|\.git/(?:config|hooks|branches|description|info).{0,200}(?:Read-only|busy)"
)
_DENIED = re.compile(r"permission denied|EACCES|EBUSY|resource busy|unsupported file type", re.IGNORECASE)
_SERVICES = re.compile(r"docker\.sock|connect to the Docker daemon|your authentication agent|connect to .{0,20}bus\b")
_NOT_PERMITTED = re.compile(r"operation not permitted|EPERM|connection refused|ECONNREFUSED|connect to", re.IGNORECASE)
_NO_SOCKETS = "which no setting allows: that needs a session without `sandbox`"


class Causes:
    def __init__(self, label: str, folder: str, sharing: Sharing) -> None:
        self.hidden: Sequence[str] = ()
        self._label = label
        self._folder = folder
        self._sharing = sharing
        self._told_until = 0.0

    @property
    def shortfall(self) -> str | None:
        """What this sandbox lacks, if no keeper runs on its host."""
        if self._sharing.works:
            return None
        return (
            "In this sandbox each shell, job and terminal has a loopback of its own, and neither Unix sockets nor "
            f"sandbox_hosts work. They need Python 3.9 and Linux 5.8 on {self._label}: {self._sharing.obstacle}."
        )

    async def explain(self, outside: RunScript, stdout: str, stderr: str, *, failed: bool, began: float) -> list[str]:
        """Notes for a command that started at the monotonic time `began`. Its last step may have hidden a failure."""
        said = f"{stdout}\n{stderr}" if failed else stderr
        notes = list(self._from_text(said))
        if self._sharing.works and (failed or notes or "sandbox" in stdout + stderr):
            refused = await self._refused_since(began, outside)
            # Many programs look for updates on the side, and do without.
            if "lookup" in refused and not said.strip():
                notes.append(self._no_network)
            notes += self._from_refusals(refused)
        return list(dict.fromkeys(notes))

    @property
    def _no_network(self) -> str:
        if hosts := self._sharing.hosts:
            return (
                f"The sandbox reaches only its sandbox_hosts ({_some(hosts)}), and only through HTTP_PROXY and "
                "HTTPS_PROXY. sandbox_network would open the whole network."
            )
        return "The sandbox has no network. The operator can list hosts in sandbox_hosts, or set sandbox_network."

    def _from_text(self, said: str) -> Iterator[str]:
        if not self._sharing.network and _NO_NETWORK.search(said):
            yield self._no_network
        if _GIT_SETTINGS.search(said):
            yield (
                "The sandbox keeps git's config and hooks read-only, and makes no repository in the workspace's root. "
                "Use git -c, or a session without `sandbox`."
            )
        elif _READ_ONLY.search(said):
            yield "The sandbox can write only in its workspace and /tmp. Work there, or in a session without `sandbox`."
        denied = "\n".join(line for line in said.splitlines() if _DENIED.search(line))
        if names := [name for path in self.hidden if (name := to_text(path.rpartition("/")[2])) in denied]:
            yield f"The sandbox hides credential files, such as {names[0]}. credential_exempt lifts that."
        if _SERVICES.search(said):
            yield f"The sandbox cannot reach Docker, the SSH agent or D-Bus, {_NO_SOCKETS}."
        if (shortfall := self.shortfall) and _NOT_PERMITTED.search(said):
            yield shortfall

    def _from_refusals(self, refused: dict[str, list[str]]) -> Iterator[str]:
        if hosts := refused.get("host"):
            yield f"The sandbox refused {_some(hosts)}. The operator can add that to sandbox_hosts."
        if "address" in refused:
            yield self._no_network
        if ports := refused.get("port"):
            yield (
                f"{_some(ports)} listens outside the sandbox, which has a loopback of its own. "
                "sandbox_hosts can open it to programs that use HTTP_PROXY, and sandbox_network to all."
            )
        if sockets := refused.get("socket"):
            yield f"The sandbox refused the outside socket {_some(sockets)}, {_NO_SOCKETS}."

    async def _refused_since(self, began: float, outside: RunScript) -> dict[str, list[str]]:
        refused: dict[str, list[str]] = {}
        with contextlib.suppress(TargetError, ValueError):
            listing = (await outside(script(__file__, "refused"), self._folder)).stdout
            uptime, *lines = to_text(listing).splitlines()
            since = max(float(uptime.split()[0]) - (time.monotonic() - began), self._told_until)
            for when, kind, what in map(str.split, lines):
                if float(when) > since:
                    refused.setdefault(kind, []).append(what)
                    self._told_until = float(when)
        return refused


def _some(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_NAMED]) + (f" and {len(distinct) - _NAMED} more" if distinct[_NAMED:] else "")
