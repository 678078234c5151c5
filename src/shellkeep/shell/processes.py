"""Reading the process table that round.sh prints, and picking the processes that belong to a command."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

_PROC_ROW = re.compile(rb"^(\d+) \(.{0,64}?\) (\S) (\d+) -?\d+ (-?\d+) (?:-?\d+ ){15}(\d+) ", re.MULTILINE | re.DOTALL)
_PS_ROW = re.compile(rb"^ *(\d+) +(\S)\S* +(\d+) +\d+ +(\d+) +(\w+ .*)$", re.MULTILINE)
_TAG_ROW = re.compile(rb"^(?:/proc/| *)(\d+)(?:/environ:| .*? )SHELLKEEP_TAG=([a-z0-9.]+)", re.MULTILINE)
_INNER_PID_ROW = re.compile(rb"^/proc/(\d+)/status:NSpid:.*\s(\d+)$", re.MULTILINE)


@dataclass(slots=True)
class _Process:
    parent: int
    session: int
    started: bytes
    """Tells it from a later process with the same pid."""
    inner_pid: int
    """Its pid as it sees it itself."""
    tag: str = ""


class Table:
    """The living processes of one host at one moment."""

    def __init__(self, scan: bytes) -> None:
        rows, _, extras = scan.partition(b"\n==\n")
        self.processes = {
            int(pid): _Process(int(parent), int(session), started, int(pid))
            for pid, state, parent, session, started in _PROC_ROW.findall(rows) or _PS_ROW.findall(rows)
            if state not in b"ZX"
        }
        self._children: defaultdict[int, list[int]] = defaultdict(list)
        self._families: defaultdict[str, list[int]] = defaultdict(list)
        for pid, process in self.processes.items():
            self._children[process.parent].append(pid)
        for pid, tag in _TAG_ROW.findall(extras):
            if tagged := self.processes.get(int(pid)):
                tagged.tag = tag.decode()
                self._families[tagged.tag.partition(".")[0]].append(int(pid))
        for pid, inner in _INNER_PID_ROW.findall(extras):
            if nested := self.processes.get(int(pid)):
                nested.inner_pid = int(inner)

    def family(self, tag: str) -> list[int]:
        """The processes tagged `tag` or `tag.anything`."""
        return self._families.get(tag, [])

    def session(self, leader: int) -> list[int]:
        return [pid for pid, process in self.processes.items() if leader in (pid, process.session)]

    def with_descendants(self, roots: Iterable[int]) -> set[int]:
        found: set[int] = set()
        pending = [pid for pid in roots if pid in self.processes]
        while pending:
            if (pid := pending.pop()) not in found:
                found.add(pid)
                pending += self._children.get(pid, ())
        return found

    def still_there(self, known: Mapping[int, bytes]) -> list[int]:
        return [
            pid for pid, started in known.items() if pid in self.processes and self.processes[pid].started == started
        ]

    def worker(self, tag: str, inner_pid: int) -> int | None:
        return next((pid for pid in self.family(tag) if self.processes[pid].inner_pid == inner_pid), None)

    def of_command(self, tag: str, nonce: str, worker: int | None, spared: Collection[int]) -> set[int]:
        """What one command started, but not the worker's earlier background children (`spared`, as it sees them)."""
        current = f"{tag}.{nonce}"
        tagged = [pid for pid in self.family(tag) if self.processes[pid].tag == current]
        # A subshell that has not called exec still shows the worker's own tag.
        subshells = [self.processes[pid].parent for pid in tagged]
        roots = [pid for pid in subshells if pid in self.processes and self.processes[pid].tag == f"{tag}.0"]
        for child in self._children.get(worker, ()) if worker else ():
            its_tag = self.processes[child].tag
            if its_tag == f"{tag}.0" or not its_tag.startswith(tag):
                roots.append(child)
        kept = [pid for pid in roots if pid != worker and self.processes[pid].inner_pid not in spared]
        return self.with_descendants(tagged + kept)
