"""A target whose processes run under bubblewrap, on this machine or over SSH.

A sandboxed process can rearrange the workspace while the next one is being set up. So the only paths that are ever
mounted writable are those that were mount points from the start, which it can neither rename nor replace.
"""

import asyncio
import contextlib
import os
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, Self

import anyio

from shellkeep.errors import InvalidRequest, Refused, ShellkeepError, TargetError
from shellkeep.quoting import to_bytes, to_text
from shellkeep.scripts import script
from shellkeep.targets.base import Process, Target, TerminalSize
from shellkeep.targets.local import LocalTarget
from shellkeep.targets.sandbox.causes import Causes
from shellkeep.targets.sandbox.outside import (
    FOLDER_PREFIX,
    REPLACED,
    CredentialScan,
    Ground,
    SetupFailed,
    ask,
    identify,
    objection,
    output_of,
    require_support,
    within,
)
from shellkeep.targets.sandbox.sharing import Sharing
from shellkeep.targets.sandbox.tracked import Tracked

MAX_COVERED = 800
_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
_UNSET = (
    "SSH_AUTH_SOCK SSH_AGENT_PID GPG_AGENT_INFO DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS DOCKER_HOST "
    "CONTAINER_HOST XDG_RUNTIME_DIR DISPLAY WAYLAND_DISPLAY XAUTHORITY TMUX STY PIP_CACHE_DIR UV_CACHE_DIR"
)
# Mounted without device access, so it cannot be opened. Each write to /dev/null would wake whoever watches the file.
_COVER = "/dev/full"
_SEALED = ("--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/run")
_GIT_FILES = ("HEAD", "hooks", "config")
_script = partial(script, __file__)


class _Entry(NamedTuple):
    kind: str
    """file, folder, missing, or closed: a folder on the way that cannot be entered."""
    real: str


class SandboxTarget(Target):
    """Made by `open`. Each spawn has its own processes; all share the workspace, /tmp and what `Sharing` gives."""

    def __init__(
        self, inner: Target, host: Ground, *, network: bool, hosts: Sequence[str], scans: list[CredentialScan]
    ) -> None:
        self.inner = inner
        self.label = f"the sandbox on {inner.label}"
        self.workspace = host.workspace or None
        self._host = host
        self._network = network
        self._scans = scans
        self._folder = f"{host.tmp}/{FOLDER_PREFIX}{secrets.token_hex(8)}"
        self._user_namespace: list[str] = []
        self._sharing = Sharing(inner, host, self._folder, network=network, hosts=hosts)
        self._tracked = Tracked(inner, self._folder)
        self.causes = Causes(inner.label, self._folder, self._sharing)
        self._hidden: set[str] = set()
        self._credentials: set[str] = set()
        self._frozen: set[str] = set()
        self._git_folders: set[str] = set()
        self._pinned: set[str] = set()
        self._preparing = asyncio.Lock()
        self._keeps_temporary = False
        self._first_inode = self._inode()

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
        hosts: Sequence[str] = (),
    ) -> Self:
        """Raises Refused for a workspace that is too wide, and TargetError where bubblewrap does not work."""
        host = await identify(inner, workspace or "")
        require_support(host, inner.label)
        if workspace is not None and not host.workspace:
            raise InvalidRequest(f"The workspace {to_text(workspace)} is not a folder on {inner.label}. Create it.")
        if host.workspace and (reason := objection(host)):
            raise Refused(f"{to_text(host.workspace)} cannot be a sandbox's workspace: {reason}.")
        arguments = [host.workspace, *(find_credentials or ["-false"])]
        scans = [CredentialScan(inner, _script("scan_elsewhere"), arguments, is_credential)]
        if host.workspace:
            scans.append(
                CredentialScan(
                    inner, _script("scan_workspace"), arguments, lambda path: path[-1] == "/" or is_credential(path)
                )
            )
        sandbox = cls(inner, host, network=network, hosts=hosts, scans=scans)
        try:
            await sandbox._survey(hidden)
            await sandbox._try_out()
            kept = chain(sandbox._credentials - sandbox._tracked.open, sandbox._hidden, sandbox._frozen)
            sandbox._pinned &= _folders_between(host.workspace, chain(kept, sandbox._git_folders))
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
        return self._confine(mounts, argv, shared=self._sharing.works, terminal=terminal)

    @property
    def has_lost_workspace(self) -> bool:
        """Mounts stay with a folder when it moves, and saves go by its path. Only seen on this machine."""
        return self._inode() != self._first_inode

    def _inode(self) -> tuple[int, int] | None:
        if self.workspace and isinstance(self.inner, LocalTarget):
            with contextlib.suppress(OSError):
                found = os.stat(to_bytes(self.workspace))
                return found.st_dev, found.st_ino
        return None

    def keep_temporary(self) -> None:
        """Leave the temporary folder to a job. A later sandbox prunes it a day on, once nothing runs in it."""
        self._keeps_temporary = True

    async def close(self) -> None:
        if not self._keeps_temporary:
            with anyio.CancelScope(shield=True), contextlib.suppress(ShellkeepError):
                await ask(self.inner, _script("clear"), self._folder)

    def _confine(self, mounts: list[str], argv: Sequence[str], *, shared: bool, terminal: bool = False) -> list[str]:
        bwrap = [self._host.bwrap, *self._user_namespace]
        alone = bwrap if self._network else [*bwrap, "--unshare-net"]
        # Only this filter allows Unix sockets, and it is safe only behind the keeper.
        start = ["shared", *self._sharing.entry(alone), *bwrap] if shared else ["alone", *alone]
        return [
            *("/bin/sh", "-c", _script("launch"), self._folder, *start, *_NAMESPACES),
            *("--cap-drop", "ALL", "--seccomp", "9", "--json-status-fd", "8", *mounts),
            *("--chdir", self.workspace or "/tmp"),
            *(word for name in _UNSET.split() for word in ("--unsetenv", name)),
            *("--setenv", "TMPDIR", "/tmp"),
            # Without a session of its own, `kill 0` would reach the process group outside.
            *(("--", "/bin/sh", "-c", _script("in_foreground"), "sh") if terminal else ("--new-session", "--")),
            *argv,
        ]

    async def _survey(self, hidden: Sequence[str]) -> None:
        workspace = self._host.workspace
        roles = {"hidden": self._hidden, "git": self._git_folders, "frozen": self._frozen}
        records, _, found = await asyncio.gather(
            ask(self.inner, _script("survey"), workspace, *hidden), self._sharing.furnish(), self._search()
        )
        for role, _, path in (record.partition(":") for record in records):
            roles[role].add(path)
        if not workspace:
            return
        if any(within(workspace, path) for path in self._hidden):
            raise Refused(f"{to_text(workspace)} is among Shellkeep's own files. Use a project's folder.")
        self._git_folders.add(f"{workspace}/.git")
        self._credentials = {path for path in found if path[-1] != "/" and within(path, workspace)}
        self._pinned = _folders_between(workspace, chain(self._credentials, *roles.values()))

    async def _try_out(self) -> None:
        try:
            mounts = await self._mounts()
            if not await self._sharing.try_out(partial(self._confine, mounts, shared=True)):
                await output_of(self.inner, self._confine(mounts, ["/bin/sh", "-c", ":"], shared=False))
        except SetupFailed as error:
            if self._host.user_id == "0" and not self._user_namespace:
                # Root in a container may lack the right to mount, except in a user namespace.
                self._user_namespace.append("--unshare-user")
                return await self._try_out()
            raise TargetError(
                f"bubblewrap does not work on {self.inner.label}: {error.complaint}. It needs unprivileged user "
                "namespaces: see the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone, "
                "Ubuntu's AppArmor profile for bwrap, or a container's seccomp profile. Nothing ran."
            ) from None

    async def _search(self) -> set[str]:
        return set(chain(*await asyncio.gather(*(scan.found() for scan in self._scans))))

    async def _mounts(self) -> list[str]:
        host, folder = self._host, self._folder
        found = await self._search()
        whole = self._hidden | {path[:-1] for path in found if path[-1] == "/"}
        covered = whole | self._credentials | {path for path in found if path[-1] != "/"}
        if len(covered) > MAX_COVERED:
            raise TargetError(
                f"The sandbox would have to hide {len(covered):,} credential files, and can hide {MAX_COVERED}. "
                f"List the harmless ones in credential_exempt; one is {to_text(sorted(covered)[len(covered) // 2])}."
            )
        # What lies under /tmp is mounted into the private one, along folders that must stay where they are.
        shown = [path for path in (host.home, host.workspace) if path != host.tmp and within(path, host.tmp)]
        way = sorted(path.removeprefix(host.tmp + "/") for path in _folders_between(host.tmp, shown))
        entries = await self._prepare(way, covered)

        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/dev/shm", "--proc", "/proc", "--tmpfs", "/run"]
        mounts += ["--bind", f"{folder}/tmp", host.tmp, "--ro-bind-try", f"{folder}/ignore", "/run/git-ignore"]
        mounts += ["--ro-bind-try", "/run/current-system", "/run/current-system"]  # NixOS keeps its programs there
        if self._network and within(resolver := entries["/etc/resolv.conf"].real, "/run"):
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
        targets = {path: entries[path] for path in covered if path in whole or entries[path].kind != "folder"}
        mounts += self._sharing.options([host.workspace, *(entry.real for entry in targets.values())])

        def covering(uncovered: Collection[str]) -> list[str]:
            rest = {entry for path, entry in targets.items() if path not in uncovered}
            return [*self._covers(rest, [*shown, host.workspace]), *_SEALED]

        files = [path for path, entry in targets.items() if entry == ("file", path) and within(path, host.workspace)]
        files = [path for path in files if not any(within(path, above) for above in whole)]
        as_in_git = await self._tracked.sort(files, partial(self._confine, mounts + covering(()), shared=False))
        self.causes.hidden = [path for path in targets if path not in as_in_git]
        return [*mounts, *self._tracked.stand_ins(), *covering(as_in_git)]

    async def _prepare(self, way: list[str], covered: set[str]) -> dict[str, _Entry]:
        workspace = self._host.workspace
        git_files = [f"{git}/{name}" for git in self._git_folders for name in _GIT_FILES]
        others = {workspace, "/etc/resolv.conf", *covered, *self._pinned, *self._frozen, *git_files} - {""}
        items = [*(("tmp", step) for step in way), *(("git", git) for git in self._git_folders)]
        items += [("look", path) for path in others - self._git_folders]
        inside = [path.removeprefix(workspace) for path in sorted(covered) if within(path, workspace)]
        ignore = "\n".join("**" + re.sub(r"[\\*?\[\n ]", "?", path) for path in inside)
        arguments = (_script("prepare"), self._folder, workspace, ignore, *map(":".join, items))
        if not (answers := await ask(self.inner, *arguments)):
            await self._sharing.furnish()
            answers = await ask(self.inner, *arguments)
        return {path: _Entry(*answer.split(":", 1)) for (_, path), answer in zip(items, answers, strict=True)}

    def _workspace_mounts(self, entries: dict[str, _Entry]) -> list[str]:
        workspace = self._host.workspace
        top = f"{workspace}/.git"
        if entries[top].real != top:
            raise Refused(f"{to_text(top)} is a link or closed, so it cannot be protected. Make it a folder or a file.")
        for path in self._hidden:
            if path.endswith(".toml") and entries[path].kind == "missing" and within(path, workspace):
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
        frozen = {entry.real for entry in present if within(entry.real, workspace)}
        writable = {path for path in writable if not any(within(path, above) for above in frozen)}
        return [
            word
            for path in sorted(writable | frozen)
            for word in ("--ro-bind" if path in frozen else "--bind", path, path)
        ]

    def _covers(self, entries: set[_Entry], shown: list[str]) -> list[str]:
        mounts: list[str] = []
        folders: list[str] = []
        for kind, path in sorted(entries, key=lambda entry: entry.real):
            replaced = any(within(path, place) for place in (*REPLACED, self._host.tmp))
            out_of_sight = replaced and not any(within(path, place) for place in shown)
            if kind == "missing" or out_of_sight or any(within(path, folder) for folder in folders):
                continue
            if kind == "file":
                mounts += ["--ro-bind", _COVER, path]
            else:
                folders.append(path)
                mounts += ["--tmpfs", path, "--remount-ro", path]
        return mounts


def _folders_between(top: str, paths: Iterable[str]) -> set[str]:
    inside = (path for path in paths if within(path, top))
    return {path[: slash.start()] for path in inside for slash in re.finditer("/", path) if slash.start() > len(top)}


def _require_in_place(entry: _Entry, path: str) -> None:
    if entry != ("folder", path):
        raise TargetError(f"{to_text(path)} was moved or closed after the sandbox was set up. Start a new session.")
