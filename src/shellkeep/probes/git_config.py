"""Keeps a git read from becoming a write through a program that the repository's own configuration names."""

import re
from dataclasses import replace

from shellkeep.gate.context import Context
from shellkeep.gate.verdict import Effect, Part, Risk, Verdict
from shellkeep.probes.probing import Prober
from shellkeep.quoting import to_text
from shellkeep.scripts import script

_MAX_FOLDERS = 100
_LOOKS_AT_NO_FILE = r"git (config|rev-parse|branch|tag|remote|symbolic-ref|show-ref|for-each-ref|merge-base|version)\b"
_USES_THE_NETWORK = ("git ls-remote", "git remote show")
_PAGERS = r"core\.pager|pager\..*"
_ON_FILES = (
    r"core\.(fsmonitor|alternaterefscommand)|diff\.external|diff\..*\.(command|textconv)|filter\..*\.(clean|smudge|process)"
    r"|merge\..*\.driver|gpg\.(.*\.)?program|man\..*|lfs\.(extension|customtransfer)\..*|hook\..*"
)
_ON_THE_NETWORK = (
    r"core\.(sshcommand|askpass|gitproxy)|credential\.(.*\.)?helper|remote\..*\.(uploadpack|vcs)|protocol\..*"
)
_NO_PROGRAM = frozenset({"", "true", "false", "yes", "no", "on", "off", "0", "1", "cat", "less", "never"})


async def check_repositories(verdict: Verdict, machine: Prober, context: Context) -> Verdict:
    reads = {part: part.effect for part in verdict.parts if part.effect and _is_git_read(part, part.effect)}
    if not reads:
        return verdict
    folders = list(dict.fromkeys(folder for effect in reads.values() for folder in effect.folders))[:_MAX_FOLDERS]
    settings: dict[str, list[tuple[str, str]]] = {}
    if folders:
        done = await machine.script(script(__file__, "git_config"), context.folder or "", *folders)
        waiting, pairs = iter(folders), list[tuple[str, str]]()
        for record in to_text(done.stdout).split("\0")[:-1]:
            if record == "#":
                settings[next(waiting)], pairs = pairs, []
            else:
                key, _, value = record.partition("\n")
                pairs.append((key, value))

    def judged(part: Part) -> Part:
        reason = _why_not_a_read(reads[part], settings) if part in reads else None
        return replace(part, risk=Risk.CHANGE, reason=reason, bounded=False) if reason else part

    parts = tuple(map(judged, verdict.parts))
    return replace(verdict, parts=parts, may_detach=verdict.may_detach or parts != verdict.parts)


def _is_git_read(part: Part, effect: Effect) -> bool:
    return part.risk is Risk.READ and not part.away and effect.kind.startswith("git ")


def _why_not_a_read(effect: Effect, settings: dict[str, list[tuple[str, str]]]) -> str | None:
    if not effect.folders or any(folder not in settings for folder in effect.folders):
        return f"{effect.kind} runs in a repository whose configuration cannot be checked beforehand"
    pairs = [pair for folder in effect.folders for pair in settings[folder]]
    keys = [_PAGERS] if re.match(_LOOKS_AT_NO_FILE, effect.kind) else [_PAGERS, _ON_FILES]
    # A partial clone fetches what it lacks, in the middle of any read.
    if effect.kind in _USES_THE_NETWORK or any(key.endswith((".promisor", ".partialclone")) for key, _ in pairs):
        keys.append(_ON_THE_NETWORK)
    for key, value in pairs:
        if re.fullmatch("|".join(keys), key, re.DOTALL) and value.strip().lower() not in _NO_PROGRAM:
            return f"{effect.kind} may start a program that the repository's configuration names: {key} = {value[:200]}"
    return None
