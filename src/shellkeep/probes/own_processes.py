"""Whether a part that sends signals reaches only processes that a session itself has started."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.quoting import join
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.shell.processes import Table

Words = tuple[str, ...]

_SIGNAL = re.compile(r"-(?:\d+|[A-Z][A-Z0-9]+)|--signal=\w+")
_SHELLS_OWN = re.compile(r"%\S*|\$!|\$\(jobs -[pr]+\)")
_SUBSTITUTION = re.compile(r"\$\((.*?)(?: 2>/dev/null)?\)|`(.*)`")
_LISTS_PIDS = ("pgrep", "pidof", "lsof")
_PICKS_ONE = re.compile(r"-[A-Za-z]*[nos].*|--(?:new|old|single).*")
_FROM_XARGS = "..."
_MOST_BYTES = 4096


@dataclass
class _Aim:
    pids: list[int] = field(default_factory=list)
    lookups: list[Words] = field(default_factory=list)
    """Reads that print more."""

    @property
    def picks_one(self) -> bool:
        """As `pgrep -n` does. The one may be the look itself, in place of the process that the command would get."""
        return any(_PICKS_ONE.fullmatch(word) for words in self.lookups if words[0] != "lsof" for word in words)


async def signalling_own(
    text: str, verdict: Verdict, machine: Machine, folder: str, tags: Collection[str]
) -> list[Part]:
    """The parts that do. `tags` are what the session's shell, jobs and terminal give to their processes."""
    own = []
    for part in verdict.parts:
        if part.risk is Risk.DESTRUCTIVE and part.words and not part.away and (aim := _aim(text, verdict, part)):
            lookups = "\n".join(f"look_up {join(words)}" for words in aim.lookups)
            found = await machine.script(script(__file__, "own_processes"), folder, lookups, str(_MOST_BYTES))
            if found.exit_code == 0 and _all_own(aim, found.stdout, tags):
                own.append(part)
    return own


def _all_own(aim: _Aim, found: bytes, tags: Collection[str]) -> bool:
    itself, _, rest = found.partition(b"\n")
    looked_up, _, scan = rest.partition(b"\n=\n")
    if len(looked_up) >= _MOST_BYTES or not re.fullmatch(rb"(?>\s*+\d{1,9}+\b)*+\s*", looked_up):
        return False
    table = Table(scan)
    own = table.with_descendants(pid for tag in tags for pid in table.family(tag))

    def is_harmless(pid: int) -> bool:
        """A negative one stands for a group, and one that is gone is nobody's."""
        return abs(pid) in own or (pid > 1 and bool(table.processes) and pid not in table.processes)

    if aim.picks_one and not own.issuperset(map(int, looked_up.split())):
        return False
    # A pattern is on the look's own command line, and so matches it.
    return all(map(is_harmless, [*aim.pids, *(int(pid) for pid in looked_up.split() if pid != itself)]))


def _aim(text: str, verdict: Verdict, part: Part) -> _Aim | None:
    program, *arguments = part.words
    if arguments[:1] == ["-s"] and program == "kill":
        del arguments[:2]
    elif arguments and _SIGNAL.fullmatch(arguments[0]):
        del arguments[0]
    if program == "kill":
        return _aim_of_kill(text, verdict, arguments[arguments[:1] == ["--"] :])
    options, names = ([word for word in arguments if word.startswith("-") == dashed] for dashed in (True, False))
    if not part.plain or not names:
        return None
    if program == "pkill" and all(re.fullmatch("-[fxnoiP]+", option) for option in options):
        return _Aim(lookups=[("pgrep", *arguments)])
    if program == "killall" and not options and all(re.fullmatch(r"[\w.-]{1,14}", name) for name in names):
        return _Aim(lookups=[("pgrep", "-x", name) for name in names])
    if program == "fuser" and options == ["-k"] and all(re.fullmatch(r"\d+/(tcp|udp)", name) for name in names):
        return _Aim(lookups=[("fuser", *names)])
    return None


def _aim_of_kill(text: str, verdict: Verdict, operands: list[str]) -> _Aim | None:
    aim = _Aim()
    for word in operands:
        if re.fullmatch(r"-?[0-9]{1,9}", word):
            aim.pids.append(int(word))
        elif lookup := _piped_in(text, verdict) if word == _FROM_XARGS else _substituted(word, verdict):
            aim.lookups.append(lookup)
        elif not _SHELLS_OWN.fullmatch(word):
            return None
    return aim


def _substituted(word: str, verdict: Verdict) -> Words | None:
    inner = (found := _SUBSTITUTION.fullmatch(word)) and (found[1] or found[2])
    # What a file holds is known now only if nothing in the command can change it, or the folder, first.
    settled = all(part.words[:1] in (("cat",), ("kill",), ("sleep",), ("rm",), ("true",)) for part in verdict.parts)
    programs = (*_LISTS_PIDS, "cat") if settled and not verdict.writes_files else _LISTS_PIDS
    return next((part.words for part in verdict.parts if part.text == inner and _is_lookup(part, programs)), None)


def _piped_in(text: str, verdict: Verdict) -> Words | None:
    if sum(part.words[:1] == ("xargs",) for part in verdict.parts) != 1:
        return None
    for part in verdict.parts:
        pipe = (
            re.escape(part.text)
            + r"(?: 2>/dev/null)? *\| *xargs (?:-r )?kill(?: -\w+)?(?: 2>/dev/null)? *(?:$|[;&|\n])"
        )
        if _is_lookup(part, _LISTS_PIDS) and re.search(pipe, text):
            return part.words
    return None


def _is_lookup(part: Part, programs: Words) -> bool:
    return part.risk is Risk.READ and part.plain and not part.away and bool(part.words) and part.words[0] in programs
