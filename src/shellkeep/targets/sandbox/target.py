"""A target whose processes run under bubblewrap, on this machine or over SSH.

A sandboxed process can rearrange the workspace while the next one is being set up. So the only paths that are ever
mounted writable are those that were mount points from the start, which it can neither rename nor replace.
"""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

import anyio

from shellkeep.errors import InvalidRequest, LinkLost, Refused, ShellkeepError, TargetError
from shellkeep.quoting import to_name, to_text
from shellkeep.scripts import script
from shellkeep.targets.base import Process, Target, TerminalSize, one_line, run_to_end
from shellkeep.targets.sandbox.filter import PROCESSORS, seccomp_filter

MAX_COVERED = 800
_FOLDER_PREFIX = "shellkeep-sandbox-1."  # also in survey.sh and remove.sh
_SCRIPT_SECS = 40
_QUICK_SCAN_SECS = 0.1
_REPLACED = ("/tmp", "/run", "/dev", "/proc")
_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
_UNSET = (
    "SSH_AUTH_SOCK SSH_AGENT_PID GPG_AGENT_INFO DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS DOCKER_HOST "
    "CONTAINER_HOST XDG_RUNTIME_DIR DISPLAY WAYLAND_DISPLAY XAUTHORITY TMUX STY"
)
_GIT_FILES = ("HEAD", "hooks", "config")
_script = partial(script, __file__)


class _Host(NamedTuple):
    system: str
    processor: str
    user_id: str
    bwrap: str
    home: str
    tmp: str
    workspace: str


class _Entry(NamedTuple):
    kind: str
    """file, folder, missing, or closed: a folder on the way that cannot be entered."""
    real: str


class _Scan:
    """A search for credential files. A slow one is reused for twenty times as long as it took."""

    def __init__(self, inner: Target, text: str, arguments: list[str], keep: Callable[[str], bool]) -> None:
        self._search = partial(_run, inner, text, *arguments)
        self._keep = keep
        self._found: list[str] = []
        self._good_until = 0.0

    async def found(self) -> list[str]:
        if (start := time.monotonic()) >= self._good_until:
            candidates = set(await self._search())
            self._found = await asyncio.to_thread(lambda: [path for path in candidates if self._keep(path)])
            took = time.monotonic() - start
            self._good_until = start + 20 * took if took > _QUICK_SCAN_SECS else 0
        return self._found


async def refuses(inner: Target, folder: str) -> bool:
    """Whether `folder` cannot be a workspace, because it is missing or would leave too much writable."""
    host = await _identify(inner, folder)
    return not host.workspace or _objection(host) is not None


class SandboxTarget(Target):
    """Made by `open`. Each spawn has its own processes and network; all share the workspace and /tmp."""

    def __init__(self, inner: Target, host: _Host, *, network: bool, scans: list[_Scan]) -> None:
        self.inner = inner
        self.label = f"the sandbox on {inner.label}"
        self.workspace = host.workspace or None
        self._host = host
        self._network = network
        self._scans = scans
        self._folder = f"{host.tmp}/{_FOLDER_PREFIX}{secrets.token_hex(8)}"
        self._namespaces = [*_NAMESPACES] if network else [*_NAMESPACES, "--unshare-net"]
        self._hidden: set[str] = set()
        self._credentials: set[str] = set()
        self._frozen: set[str] = set()
        self._git_folders: set[str] = set()
        self._pinned: set[str] = set()
        self._preparing = asyncio.Lock()
        self._keeps_temporary = False

    @classmethod
    async def open(
        cls,
        inner: Target,
        *,
        workspace: str | None,
        network: bool,
        hidden: Sequence[str],
        find_credentials: list[str],
        is_credential: Callable[[str], bool],
    ) -> Self:
        """Raises Refused for a workspace that is too wide, and TargetError where bubblewrap does not work."""
        host = await _identify(inner, workspace or "")
        _require_support(host, inner.label)
        if workspace is not None and not host.workspace:
            raise InvalidRequest(f"The workspace {to_text(workspace)} is not a folder on {inner.label}. Create it.")
        if host.workspace and (objection := _objection(host)):
            raise Refused(f"{to_text(host.workspace)} cannot be a sandbox's workspace: {objection}.")
        arguments = [host.workspace, *(find_credentials or ["-false"])]
        scans = [_Scan(inner, _script("scan_elsewhere"), arguments, is_credential)]
        if host.workspace:
            scans.append(
                _Scan(inner, _script("scan_workspace"), arguments, lambda path: path[-1] == "/" or is_credential(path))
            )
        sandbox = cls(inner, host, network=network, scans=scans)
        try:
            await sandbox._survey(hidden)
            await sandbox._try_out()
        except BaseException:
            await sandbox.close()
            raise
        return sandbox

    async def spawn(self, argv: Sequence[str], *, terminal: TerminalSize | None = None) -> Process:
        return await self.inner.spawn(await self.wrap(argv, terminal=terminal is not None), terminal=terminal)

    async def wrap(self, argv: Sequence[str], *, terminal: bool = False) -> list[str]:
        """What to start on `inner`, soon, to run `argv` inside. It is tied to no parent and may outlive us."""
        async with self._preparing:
            mounts = await self._mounts()
        return [
            *("/bin/sh", "-c", _script("launch"), self._folder, self._host.bwrap, *self._namespaces),
            *("--cap-drop", "ALL", "--seccomp", "9", *mounts, "--chdir", self.workspace or "/tmp"),
            *(word for name in _UNSET.split() for word in ("--unsetenv", name)),
            *("--setenv", "TMPDIR", "/tmp", "--setenv", "XDG_CACHE_HOME", "/tmp/.cache"),
            # Without a session of its own, `kill 0` would reach the process group outside.
            *(("--", "/bin/sh", "-c", _script("in_foreground"), "sh") if terminal else ("--new-session", "--")),
            *argv,
        ]

    def keep_temporary(self) -> None:
        """Leave the temporary folder to a job. A later sandbox prunes it a day on, once nothing runs in it."""
        self._keeps_temporary = True

    async def close(self) -> None:
        if not self._keeps_temporary:
            with anyio.CancelScope(shield=True), contextlib.suppress(ShellkeepError):
                await _run(self.inner, _script("clear"), self._folder)

    async def _survey(self, hidden: Sequence[str]) -> None:
        workspace = self._host.workspace
        roles = {"hidden": self._hidden, "git": self._git_folders, "frozen": self._frozen}
        records, *found = await asyncio.gather(
            _run(self.inner, _script("survey"), workspace, *hidden), *(scan.found() for scan in self._scans)
        )
        for role, _, path in (record.partition(":") for record in records):
            roles[role].add(path)
        if not workspace:
            return
        if any(_within(workspace, path) for path in self._hidden):
            raise Refused(f"{to_text(workspace)} is among Shellkeep's own files. Use a project's folder.")
        self._git_folders.add(f"{workspace}/.git")
        self._credentials = {path for path in chain(*found) if path[-1] != "/" and _within(path, workspace)}
        self._pinned = _folders_between(workspace, chain(self._credentials, *roles.values()))

    async def _try_out(self) -> None:
        try:
            await _output(self.inner, await self.wrap(["/bin/sh", "-c", ":"]))
        except _Failed as error:
            if self._host.user_id == "0" and "--unshare-user" not in self._namespaces:
                # Root in a container may lack the right to mount, except in a user namespace.
                self._namespaces.append("--unshare-user")
                return await self._try_out()
            raise TargetError(
                f"bubblewrap does not work on {self.inner.label}: {error.complaint}. It needs unprivileged user "
                "namespaces: see the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone, "
                "Ubuntu's AppArmor profile for bwrap, or a container's seccomp profile. Nothing ran."
            ) from None

    async def _mounts(self) -> list[str]:
        host, folder = self._host, self._folder
        found = set(chain(*await asyncio.gather(*(scan.found() for scan in self._scans))))
        whole = self._hidden | {path[:-1] for path in found if path[-1] == "/"}
        covered = whole | self._credentials | {path for path in found if path[-1] != "/"}
        if len(covered) > MAX_COVERED:
            raise TargetError(
                f"The sandbox would have to hide {len(covered):,} credential files, and can hide {MAX_COVERED}. "
                f"List the harmless ones in credential_exempt; one is {to_text(sorted(covered)[len(covered) // 2])}."
            )
        # What lies under /tmp is mounted into the private one, along folders that must stay where they are.
        shown = [path for path in (host.home, host.workspace) if path != host.tmp and _within(path, host.tmp)]
        way = sorted(path.removeprefix(host.tmp + "/") for path in _folders_between(host.tmp, shown))
        entries = await self._prepare(way, covered)

        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/dev/shm", "--proc", "/proc", "--tmpfs", "/run"]
        mounts += ["--bind", f"{folder}/tmp", host.tmp, "--ro-bind-try", f"{folder}/ignore", "/run/git-ignore"]
        mounts += ["--ro-bind-try", "/run/current-system", "/run/current-system"]  # NixOS keeps its programs there
        if self._network and _within(resolver := entries["/etc/resolv.conf"].real, "/run"):
            mounts += ["--ro-bind", resolver, resolver]
        for step in way:
            _require_in_place(entries[step], f"{folder}/tmp/{step}")
            mounts += ["--bind", f"{folder}/tmp/{step}", f"{host.tmp}/{step}"]
        if host.home in shown:
            mounts += ["--ro-bind", host.home, host.home]
        if host.workspace:
            _require_in_place(entries[host.workspace], host.workspace)
            mounts += self._workspace_mounts(entries)
        # A link that is named like a credential file may lead to any folder, such as a venv.
        targets = {entries[path] for path in covered if path in whole or entries[path].kind != "folder"}
        mounts += self._covers(targets, [*shown, host.workspace])
        return [*mounts, "--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/run"]

    async def _prepare(self, way: list[str], covered: set[str]) -> dict[str, _Entry]:
        workspace = self._host.workspace
        git_files = [f"{git}/{name}" for git in self._git_folders for name in _GIT_FILES]
        others = {workspace, "/etc/resolv.conf", *covered, *self._pinned, *self._frozen, *git_files} - {""}
        items = [*(("tmp", step) for step in way), *(("git", git) for git in self._git_folders)]
        items += [("look", path) for path in others - self._git_folders]
        inside = [path.removeprefix(workspace) for path in sorted(covered) if _within(path, workspace)]
        ignore = "\n".join("**" + re.sub(r"[\\*?\[\n ]", "?", path) for path in inside)
        program = "".join(f"\\{byte:03o}" for byte in seccomp_filter(self._host.processor))
        arguments = (self._folder, program, workspace, ignore, *map(":".join, items))
        answers = await _run(self.inner, _script("prepare"), *arguments)
        return {path: _Entry(*answer.split(":", 1)) for (_, path), answer in zip(items, answers, strict=True)}

    def _workspace_mounts(self, entries: dict[str, _Entry]) -> list[str]:
        workspace = self._host.workspace
        top = f"{workspace}/.git"
        if entries[top].real != top:
            raise Refused(f"{to_text(top)} is a link or closed, so it cannot be protected. Make it a folder or a file.")
        for path in self._hidden:
            if path.endswith(".toml") and entries[path].kind == "missing" and _within(path, workspace):
                raise Refused(f"The sandbox could create the settings file {to_text(path)}. Create it first.")
        # A folder that was removed from outside is the sandbox's own to make again, perhaps as a link.
        gone = {path for path in self._pinned | self._git_folders if entries[path] != ("folder", path)} - {top}
        self._pinned -= gone
        self._git_folders -= gone
        writable, frozen = {workspace, *self._pinned}, set(self._frozen)
        for git in self._git_folders:
            head, hooks, config = (f"{git}/{name}" for name in _GIT_FILES)
            # A link cannot be held in place by a mount, and an empty .git must not be filled.
            whole = entries[head].kind == "file" and all(entries[path].real == path for path in (hooks, config))
            (writable if whole else frozen).add(git)
            frozen |= {hooks, config}
        present = (entries[path] for path in frozen if entries[path].kind in ("file", "folder"))
        frozen = {entry.real for entry in present if _within(entry.real, workspace)}
        writable = {path for path in writable if not any(_within(path, above) for above in frozen)}
        return [
            word
            for path in sorted(writable | frozen)
            for word in ("--ro-bind" if path in frozen else "--bind", path, path)
        ]

    def _covers(self, entries: set[_Entry], shown: list[str]) -> list[str]:
        mounts: list[str] = []
        folders: list[str] = []
        for kind, path in sorted(entries, key=lambda entry: entry.real):
            replaced = any(_within(path, place) for place in (*_REPLACED, self._host.tmp))
            out_of_sight = replaced and not any(_within(path, place) for place in shown)
            if kind == "missing" or out_of_sight or any(_within(path, folder) for folder in folders):
                continue
            if kind == "file":
                mounts += ["--ro-bind", "/dev/null", path]  # mounted without device access, so it cannot be opened
            else:
                folders.append(path)
                mounts += ["--tmpfs", path, "--remount-ro", path]
        return mounts


def _within(path: str, folder: str) -> bool:
    return bool(folder) and f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _folders_between(top: str, paths: Iterable[str]) -> set[str]:
    inside = (path for path in paths if _within(path, top))
    return {path[: slash.start()] for path in inside for slash in re.finditer("/", path) if slash.start() > len(top)}


def _objection(host: _Host) -> str | None:
    workspace = host.workspace
    if workspace == "/" or (host.home and _within(host.home, workspace)):
        return "it is or holds the home folder. Use a project's folder"
    shared = workspace in (*_REPLACED, host.tmp, "/dev/shm") or _within(host.tmp, workspace)
    if shared or f"{workspace}/".startswith(("/proc/", "/sys/", f"{host.tmp}/{_FOLDER_PREFIX}")):
        return "other programs and sandboxes depend on it. Use a project's folder"
    if _within(host.bwrap, workspace):
        return "it holds bwrap itself. Use a project's folder"
    return None


def _require_support(host: _Host, label: str) -> None:
    if host.system != "Linux" or host.processor not in PROCESSORS:
        raise TargetError(
            f"The sandbox needs Linux on {' or '.join(PROCESSORS)}, and {label} is {host.system} on {host.processor}. "
            "Use another host, or work without the sandbox. Nothing ran."
        )
    if not host.bwrap.startswith("/"):
        raise TargetError(
            f"The sandbox needs bubblewrap, and {label} has no bwrap. Install it (apt install bubblewrap, "
            "dnf install bubblewrap). Nothing ran."
        )


def _require_in_place(entry: _Entry, path: str) -> None:
    if entry != ("folder", path):
        raise TargetError(f"{to_text(path)} was moved or closed after the sandbox was set up. Start a new session.")


class _Failed(TargetError):
    def __init__(self, label: str, stderr: bytes) -> None:
        self.complaint = one_line(stderr[-400:]).rstrip(".") or "no reason given"
        super().__init__(f"The sandbox on {label} could not be set up: {self.complaint}. Nothing ran.")


async def _identify(inner: Target, workspace: str) -> _Host:
    if "\0" in workspace:
        raise InvalidRequest("The workspace's path has a NUL in it. Remove that.")
    return _Host(*await _run(inner, _script("identify"), workspace))


async def _run(inner: Target, text: str, *arguments: str) -> list[str]:
    return to_name(await _output(inner, ["/bin/sh", "-c", text, "sh", *arguments])).split("\0")[:-1]


async def _output(inner: Target, argv: list[str]) -> bytes:
    try:
        async with asyncio.timeout(_SCRIPT_SECS):
            done = await run_to_end(inner, argv)
    except TimeoutError:
        raise TargetError(
            f"Setting up the sandbox on {inner.label} took over {_SCRIPT_SECS} s. Use a smaller workspace. Nothing ran."
        ) from None
    except LinkLost:
        raise LinkLost(
            f"The link to {inner.label} was lost while the sandbox was set up. Nothing ran: try again."
        ) from None
    if done.exit_code:
        raise _Failed(inner.label, done.stderr)
    return done.stdout
