"""Who would receive what is typed: found from the terminal's processes and modes on the target."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename

from shellkeep.quoting import to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

RELAY = "relay"

_SHELLS = r"(?:r?bash|[dbyh]?ash|sh|hush|[mlo]?ksh|pdksh|posh|zsh|fish|t?csh|nu|elvish|xonsh|pwsh)"
# These pass keys on to a shell that cannot be seen from here.
_RELAYS = (
    r"(?:ssh|autossh|dbclient|mosh|mosh-client|et|telnet|rsh|rlogin|tmux|screen|zellij|byobu|dtach|abduco|nc|ncat"
    r"|netcat|socat|minicom|picocom|cu|nsenter|machinectl|systemd-run|run0|lxc-attach|session-manager-plugin)"
)
_CLIENTS = r"(?:docker|docker-compose|podman|nerdctl|ctr|crictl|kubectl|oc|lxc|incus|virsh|adb|multipass)"
_CLIENT_VERBS = frozenset(("exec", "run", "attach", "start", "debug", "rsh", "shell", "console"))
# These count as shells until the program that they start can be seen.
_SWITCHERS = r"(?:su|sudo|sudo-rs|doas|runuser|login|pkexec)"
_TAKES_VALUE = frozenset(("--rcfile", "--init-file", "-C", "--init-command"))
_READ_CALLS = frozenset(("0", "63"))  # on x86-64 and on arm64


@dataclass(frozen=True)
class Member:
    """A process of the terminal."""

    pid: int
    parent: int
    state: str
    device: str
    in_front: bool
    names: tuple[str, ...]
    arguments: tuple[str, ...]
    folder: str | None = None
    reads: bool | None = None
    """Whether it is blocked reading a terminal. None if it waits for several things, or the system does not say."""

    def named(self, pattern: str) -> str | None:
        return next((name for name in self.names if re.fullmatch(pattern + r"(?:[-.]?\d[\d.]*|-static)?", name)), None)

    @property
    def is_interactive_shell(self) -> bool:
        return bool(self.named(_SHELLS)) and _reads_commands(self.arguments)

    @property
    def is_relay(self) -> bool:
        return bool(self.named(_RELAYS) or (self.named(_CLIENTS) and _CLIENT_VERBS.intersection(self.arguments)))


@dataclass(frozen=True)
class Foreground:
    shell: str | None = None
    """The interactive shell in front, by name. It is RELAY for one that cannot be seen."""
    shell_behind: bool = False
    """A shell may get whatever the program in front leaves unread."""
    waiting: bool | None = False
    """Whether whoever is in front is ready for input, with none left unread. None if that cannot be told."""
    busy: bool = False
    raw: bool = False
    """Keys arrive one by one, and not as finished lines."""
    hidden: bool = False
    """Lines are read without being shown, as passwords are."""
    folder: str | None = None


async def look(machine: Machine, root: int, device: str) -> Foreground:
    mark = secrets.token_hex(8)
    done = await machine.script(script(__file__, "probe"), str(root), device, mark)
    modes, *reports = to_name(done.stdout).split(mark)
    return conclude([member for report in reports if (member := _member(report))], root, modes.split())


def conclude(members: Sequence[Member], root: int, modes: Sequence[str]) -> Foreground:
    device = next((member.device for member in members if member.pid == root), None)
    if device is None or not modes:
        return Foreground(shell=RELAY)  # nothing can be seen, so anything may be there
    crowd = _Crowd(members, device, modes)
    shell, folder = (RELAY, None) if crowd.relayed else crowd.nearest_shell()
    return Foreground(shell, crowd.shell_behind, crowd.waiting, crowd.busy, crowd.raw, crowd.hidden, folder)


class _Crowd:
    """The processes of a terminal, sorted by the part that they play."""

    def __init__(self, members: Sequence[Member], device: str, modes: Sequence[str]) -> None:
        self.device, self.unread, self.raw = device, "unread" in modes, "-icanon" in modes
        self.hidden = "-echo" in modes and not self.raw
        self.shells = [member for member in members if member.is_interactive_shell]
        self.front = [member for member in members if member.in_front]
        self.nested = [member for member in self.front if member.device != device]
        parents = {member.parent for member in members}
        self.leaves = [member for member in self.nested or self.front if member.pid not in parents] or self.front
        self.switching = any(member.named(_SWITCHERS) for member in self.leaves)
        self.busy = any(member.state in "RD" for member in self.front)

    @property
    def relayed(self) -> bool:
        elsewhere = any(member.device != self.device for member in self.shells)
        return elsewhere or (self.switching and not self.hidden) or any(member.is_relay for member in self.front)

    @property
    def waiting(self) -> bool | None:
        reading = any(member.reads for member in self.front)
        if self.unread or self.busy or not (reading or any(member.reads is None for member in self.leaves)):
            return False
        return True if reading or (self.raw and not self.nested) else None

    @property
    def shell_behind(self) -> bool:
        # A script that is busy now may end by starting a shell.
        script = any(member.named(_SHELLS) and "-c" not in member.arguments for member in self.front)
        return bool(self.shells) or self.switching or (script and self.waiting is False)

    def nearest_shell(self) -> tuple[str | None, str | None]:
        """Its name if it is in front, and its folder."""
        if in_front := [shell for shell in self.shells if shell.in_front]:
            return in_front[-1].named(_SHELLS), in_front[-1].folder
        return None, self.shells[-1].folder if self.shells else None


def may_start_shell(command: str) -> bool:
    """Whether a terminal's command names a shell that could take over later, as in `make; exec bash`."""
    interactive = rf"(?:{_SHELLS}|\$\{{?SHELL\}}?)[\"']?(?![ \t]+(?:-[a-z]*c\b|[\w./~]+(?![\w<>])))"
    return bool(re.search(rf"(?<![\w.-])(?:{interactive}|{_RELAYS}|{_CLIENTS}|{_SWITCHERS})(?![\w./-])", command))


def _reads_commands(arguments: Sequence[str]) -> bool:
    """Whether a shell with these arguments takes its commands from standard input."""
    rest = iter(arguments)
    for word in rest:
        short = word[1:] if re.fullmatch(r"[-+][A-Za-z]+", word) else ""
        if "s" in short:
            return True
        if "c" in short or word.startswith("--command"):
            return False
        if word in _TAKES_VALUE or short.endswith(("o", "O")):
            next(rest, None)
        elif not word.startswith(("-", "+")):
            return word.startswith(("/dev/", "/proc/"))
    return True


def _member(report: str) -> Member | None:
    found = re.match(r"(\d+) \((.*)\) (\S+) (\d+) (\d+) \S+ (\S+) (\S+).*\n(.*)\n([^\0]*)\0", report)
    if not found:
        return None
    pid, name, state, parent, group, device, front_group, notes, folder = found.groups()
    argv = [word for word in report[found.end() :].split("\0") if word] or [name]
    if basename(argv[0]) in ("busybox", "toybox") and argv[1:]:
        del argv[0]
    programs = [note[3:] for note in notes.split() if note.startswith("is=")]
    # A login shell's name starts with a dash, and tmux calls itself "tmux: client".
    names = tuple(basename(each).lstrip("-").partition(":")[0] for each in (*programs, argv[0], name))
    threads = {_reads(*note.split(":")) for note in notes.split() if note.count(":") == 2}
    reads = True if True in threads else False if threads == {False} else None
    return Member(
        int(pid), int(parent), state[0], device, group == front_group, names, tuple(argv[1:]), folder or None, reads
    )


def _reads(place: str, call: str, descriptor: str) -> bool | None:
    """From where in the kernel a thread sleeps, and in which system call, as far as we may see either."""
    if descriptor == "device" and call in _READ_CALLS:
        return True
    if call == "running":
        return False
    if place in ("n_tty_read", "wait_woken"):
        return descriptor in ("", "device")
    return False if re.search("sleep|do_wait|clone|fork|pipe_|sigsuspend|pause|signal_stop", place) else None
