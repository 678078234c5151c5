"""Who would receive what is typed: found from the terminal's processes and modes on the target."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename

from shellkeep.quoting import to_name
from shellkeep.shell.launch import TREE_FUNCTIONS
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

_PROBE = (
    TREE_FUNCTIONS
    + r"""
root=$1 device=$2 mark=$3
LC_ALL=C stty -a <"$device"
for peeker in bash ash; do
  command -v $peeker >/dev/null || continue
  BASH_ENV= $peeker -c 'read -t 0' <"$device" && echo unread
  break
done
for pid in $(family "$root" "$root"); do
  if [ ! -r /proc/self/stat ]; then
    set -f
    set -- $(ps -ww -o state= -o ppid= -o pgid= -o tty= -o tpgid= -o command= -p "$pid")
    [ $# -gt 5 ] || continue
    printf '%s%s (%s) %s %s %s 0 %s %s\n\n\0' "$mark" "$pid" "${6##*/}" "$1" "$2" "$3" "$4" "$5"
    shift 5
    printf '%s\0' "$@"
    continue
  fi
  read -r stat <"/proc/$pid/stat" || continue
  printf '%s%s\n' "$mark" "$stat"
  for known in /bin/bash /bin/dash /bin/zsh; do
    [ ! "/proc/$pid/exe" -ef $known ] || printf 'is=%s ' "${known#/bin/}"
  done
  for task in "/proc/$pid/task/"*; do
    place= call= fd=
    read -r place <"$task/wchan"
    read -r call fd rest <"$task/syscall"
    case $fd in 0x? | 0x??) [ -c "$task/fd/$(($fd))" ] && fd=device;; esac
    printf '%s:%s:%s ' "$place" "$call" "$fd"
  done
  echo
  cd -P "/proc/$pid/cwd" && printf %s "$PWD"
  cd /
  printf '\0'
  head -c 4096 "/proc/$pid/cmdline"
done
"""
)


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
    modes, *reports = to_name((await machine.script(_PROBE, str(root), device, mark)).stdout).split(mark)
    return conclude([member for report in reports if (member := _member(report))], root, modes.split())


def conclude(members: Sequence[Member], root: int, modes: Sequence[str]) -> Foreground:
    device = next((member.device for member in members if member.pid == root), None)
    if device is None or not modes:
        return Foreground(shell=RELAY)  # nothing can be seen, so anything may be there
    raw = "-icanon" in modes
    hidden = "-echo" in modes and not raw
    parents = {member.parent for member in members}
    front = [member for member in members if member.in_front]
    nested = [member for member in front if member.device != device]
    leaves = [member for member in nested or front if member.pid not in parents] or front
    shells = [member for member in members if member.is_interactive_shell]
    shell = next((member for member in reversed(shells) if member.in_front), None)
    switching = any(member.named(_SWITCHERS) for member in leaves)
    relayed = (
        any(member.is_relay for member in front)
        or (switching and not hidden)
        or any(member.device != device for member in shells)
    )
    busy = any(member.state in "RD" for member in front)
    reading = any(member.reads for member in front)
    waiting: bool | None = False
    if "unread" not in modes and not busy and (reading or any(member.reads is None for member in leaves)):
        waiting = True if reading or (raw and not nested) else None
    # A script that is busy now may end by starting a shell.
    scripts = waiting is False and any(m.named(_SHELLS) and "-c" not in m.arguments for m in front)
    nearest = shell or (shells[-1] if shells else None)
    return Foreground(
        shell=RELAY if relayed else shell.named(_SHELLS) if shell else None,
        shell_behind=bool(shells) or scripts or switching,
        waiting=waiting,
        busy=busy,
        raw=raw,
        hidden=hidden,
        folder=nearest.folder if nearest and not relayed else None,
    )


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
