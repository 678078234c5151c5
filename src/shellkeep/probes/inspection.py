"""Completes a verdict with what only the target knows. No part of the command runs, and names travel as data.

A hook runs `check` with no event loop, before each read: keep its imports light, and let it await only `machine`.
"""

import posixpath
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from shellkeep.errors import Overdue
from shellkeep.gate.analysis.paths import blocked_part, is_wipe, refusal
from shellkeep.gate.context import Context
from shellkeep.gate.credentials import ENV_FILE, FOLDERS, Credentials
from shellkeep.gate.verdict import USUAL_WAYS, Part, PathUse, Risk, Use, Verdict
from shellkeep.paths import in_batches
from shellkeep.probes.git_config import check_repositories
from shellkeep.probes.probing import SAME_IN_ANY_SHELL, Globbing, Prober, absolute, requests_for
from shellkeep.quoting import to_name, to_text
from shellkeep.scripts import script

if TYPE_CHECKING:
    from shellkeep.shell.machine import Machine

_RESOLVE = script(__file__, "resolve")
_RESOLVE_SECS = 10
_BATCH_CHARS = 60_000
_SHOWS = (Use.READ, Use.SEARCH, Use.COPY)
_MAX_PRESUMED = 50
_USUAL_PLACES = ("~/.ssh", "~/.aws", "~/.kube/config", "~/.docker/config.json", "~/.netrc", "~/.git-credentials")


@dataclass(frozen=True)
class Inspection:
    verdict: Verdict
    secrets: list[str] = field(default_factory=list)
    """Exact values to mask in this command's output."""
    note: str | None = None
    guard: Sequence[str] = ()
    """If given, the paths are not checked yet. This program must pass just before the command, or else `check` must."""


class _Step(NamedTuple):
    kind: str
    """m: as named or matched. l: a symlink. f: a file. d: a folder. n: nothing. h: matched only with `dotglob`."""
    path: str


async def inspect(
    verdict: Verdict,
    machine: "Machine",
    context: Context,
    *,
    check_git_config: bool,
    may_presume: bool = False,
    shopts: Sequence[str] = (),
) -> Inspection:
    """Call it for a blocked verdict too: writing a `.env` that does not exist yet is lowered to a change.

    `shopts` are the statements that set the options under which its globs may expand.
    """
    from shellkeep.probes.secret_values import look_up_secrets

    uses = _local_uses(verdict)
    if may_presume and verdict.risk is Risk.READ and (guard := _guard(uses, context)):
        if check_git_config:
            verdict, check_git_config = await check_repositories(verdict, machine, context), False
        if verdict.risk is Risk.READ:
            roots = [name for use in uses if use.use is Use.SEARCH for name in requests_for(use)]
            inside = [
                absolute(name[1:], context) or ""
                for use in uses
                if use.use is Use.REPOSITORY
                for name in requests_for(use)
            ]
            secrets = await look_up_secrets(machine, context, roots, inside) if roots or inside else ([], None)
            return Inspection(verdict, *secrets, guard)
    verdict, found = await check(verdict, machine, context, check_git_config=check_git_config, shopts=shopts)
    if found is None:
        return Inspection(verdict)
    roots = _unnamed_reads(verdict, uses, found, context.credentials)
    repositories = [
        step.path for use in uses if use.use is Use.REPOSITORY for step in _steps(use, found) if step.kind == "d"
    ]
    if not roots and not repositories:
        return Inspection(verdict)
    return Inspection(verdict, *await look_up_secrets(machine, context, roots, repositories))


async def check(
    verdict: Verdict, machine: Prober, context: Context, *, check_git_config: bool, shopts: Sequence[str] = ()
) -> tuple[Verdict, dict[str, list[_Step]] | None]:
    """The whole verdict, and where its paths lead, unless it is blocked or that could not be told."""
    if not all(_may_be_lifted(part, context) for part in verdict.parts if part.risk is Risk.BLOCKED):
        return verdict, None
    uses = (use for use in _local_uses(verdict) if use.known and use.use is not Use.LIST)
    found: dict[str, list[_Step]] = {}
    if wanted := {name: None for use in uses for name in requests_for(use)}:
        try:
            found = await _resolve(machine, context, list(wanted), _RESOLVE)
            await _add_matches_of_bash(found, machine, context, shopts)
        except Overdue:
            late = Part("", Risk.DESTRUCTIVE, f"its paths could not be checked in {_RESOLVE_SECS} s", plain=False)
            return replace(verdict, parts=(*verdict.parts, late)), None
        parts = (judged for part in verdict.parts for judged in _judge_again(part, found, context))
        verdict = replace(verdict, parts=tuple(parts))
    if verdict.risk is Risk.BLOCKED:
        return verdict, None
    return await check_repositories(verdict, machine, context) if check_git_config else verdict, found


def _guard(uses: list[PathUse], context: Context) -> list[str]:
    """If a read names its files in full, only a link can change the verdict, and the target can rule that out."""
    checked = [use for use in uses if use.use is not Use.LIST]
    if not all(use.known and not use.glob and use.use in (Use.READ, Use.SEARCH, Use.REPOSITORY) for use in checked):
        return []
    paths = [absolute(path, context) or "" for use in checked for path in (use.path, *use.elsewhere)]
    if not (0 < len(paths) <= _MAX_PRESUMED and all(paths)):
        return []
    hints = "\n".join([*context.credentials.name_hints(), *FOLDERS])
    # What a session exports, such as functions, must not reach the script.
    clean = ["env", "-i", "PATH=/usr/bin:/bin:/run/current-system/sw/bin"]
    return [*clean, "sh", "-c", script(__file__, "as_named"), "sh", context.folder or "/", hints, *paths]


def _local_uses(verdict: Verdict) -> list[PathUse]:
    return [use for part in verdict.parts if not part.away for use in part.paths]


def _steps(use: PathUse, found: dict[str, list[_Step]]) -> list[_Step]:
    return [step for name in requests_for(use) for step in found.get(name, ())] if use.known else []


async def _add_matches_of_bash(
    found: dict[str, list[_Step]], machine: Prober, context: Context, shopts: Sequence[str]
) -> None:
    """What only dotglob would match is not among them, as that is masked rather than blocked."""
    wider = [each for each in shopts if each in ("shopt -s globstar", "shopt -s nocaseglob")]
    if globs := [name for name in found if name[0] == "g" and (wider or not SAME_IN_ANY_SHELL.fullmatch(name))]:
        in_bash = Globbing("bash", wider).applied_to(_RESOLVE, {**context.variables, "GLOBIGNORE": ""})
        text = f"if command -v bash >/dev/null; then {in_bash}; fi\n{_RESOLVE}"
        for name, steps in (await _resolve(machine, context, globs, text)).items():
            found[name] += steps


async def _resolve(machine: Prober, context: Context, wanted: list[str], text: str) -> dict[str, list[_Step]]:
    results: list[list[_Step]] = []
    wanted = [name for name in wanted if len(name) < _BATCH_CHARS // 4]  # a longer one names no file
    deadline = time.monotonic() + _RESOLVE_SECS
    for batch in in_batches(wanted, _BATCH_CHARS):
        done = await machine.script(text, context.folder or "", *batch, timeout=deadline - time.monotonic())
        for record in to_name(done.stdout).split("\0")[:-1]:
            if record == "#":
                results.append([])
            else:
                results[-1].append(_Step(record[0], record[1:]))
    if len(results) != len(wanted):
        raise Overdue  # the script was cut short, which leaves us as unsure as a timeout does
    return dict(zip(wanted, results, strict=True))


def _may_be_lifted(part: Part, context: Context) -> bool:
    """Whether it is blocked only for a name like `.env`, which may turn out to be no file yet, or a folder."""
    if part.words or part.away or len(part.paths) != 1:
        return False
    use = part.paths[0]
    return use.known and not use.glob and context.credentials.may_create(absolute(use.path, context) or use.path)


def _judge_again(part: Part, found: dict[str, list[_Step]], context: Context) -> Iterator[Part]:
    credentials = context.credentials
    if part.risk is Risk.BLOCKED:
        use = part.paths[0]
        kinds = {step.kind for step in _steps(use, found)} - {"m"}
        is_folder = "d" in kinds and "f" not in kinds and not credentials.why_folder(use.path)
        if not (is_folder or (use.use is Use.WRITE and kinds == {"n"})):
            yield part
        return
    replaced = [_steps(use, found) for use in part.replaces]
    if replaced and not part.away and all(steps and all(step.kind != "f" for step in steps) for steps in replaced):
        part = replace(part, risk=Risk.CHANGE, reason=f"makes {part.replaces[0].path[:200]}", replaces=())
    if not part.away and any(_leads_to_wipe(use, _steps(use, found), context.home) for use in part.paths):
        part = replace(part, wipes=True)
    yield part
    subject = part.words[0] if part.words else "a redirection"
    for use in () if part.away else part.paths:
        if judged := _judge_path(part, subject, use, _steps(use, found), credentials):
            yield judged


def _judge_path(part: Part, subject: str, use: PathUse, steps: list[_Step], credentials: Credentials) -> Part | None:
    for chain in _chains(steps):
        named, last = chain[0].path, chain[-1]
        if use.use is Use.WORD and any(name.startswith("-") for name in named.split("/")[-use.path.count("/") - 1 :]):
            reason = f"{use.path[:80]} matches {to_text(named)}, which {subject} would take for an option"
            return Part(part.text, Risk.CHANGE, reason, plain=False)
        if use.use is Use.OPEN and last.kind == "n":
            return Part(part.text, Risk.CHANGE, f"{subject} would create {to_text(named)}", plain=False)
        if use.use is Use.TWIN:
            return _judge_twin(part, use, chain, credentials)
        if use.use is Use.BRANCH and last.kind != "n":
            reason = f"{use.path[:80]} is a path here, so git checkout may discard its uncommitted changes"
            return replace(part, risk=Risk.DESTRUCTIVE, reason=reason, words=(), paths=(), plain=False)
        for step in chain[:2] if use.use is Use.DELETE else chain:  # deleting a link leaves its file alone
            if credentials.is_exempt(named) and posixpath.basename(step.path) == posixpath.basename(named):
                continue
            if use.use is Use.SOURCE and last.kind == "f" and credentials.why(step.path):
                reason = f"{subject} loads the credentials in {to_text(step.path)} into the shell"
                if not credentials.is_own(step.path):
                    return Part(part.text, Risk.DESTRUCTIVE, reason, plain=False) if step is not chain[0] else None
            if (why := refusal(credentials, step.path, use)) and not _is_excused(use, step.path, last, credentials):
                return blocked_part(part.text, subject, to_text(step.path), why, use, part.remote, away=False)
    return None


def _leads_to_wipe(use: PathUse, steps: list[_Step], home: str | None) -> bool:
    """By way of links, as `rm -r link/*` can. Deleting or moving a link itself leaves what it leads to."""
    for chain in _chains(steps) if use.use in USUAL_WAYS else ():
        own = chain[:2][-1].path
        paths = [own if use.use in (Use.DELETE, Use.MOVE) else chain[-1].path]
        if use.glob:
            paths.append(posixpath.join(posixpath.dirname(own), posixpath.basename(use.path.rstrip("/"))))
        if any(is_wipe(path, use, home) for path in paths):
            return True
    return False


def _judge_twin(part: Part, use: PathUse, chain: list[_Step], credentials: Credentials) -> Part | None:
    """A copy of an environment file must stay one, wherever links lead."""
    last = chain[-1]
    if last.kind == "d" and use is part.paths[0] and len(chain) == 2:
        return None  # a virtual environment
    if last.kind == "d" or credentials.why(last.path) != ENV_FILE:
        reason = f"cp would copy an environment file by way of {to_text(last.path)}, which is not protected like one"
        return Part(part.text, Risk.BLOCKED, reason, plain=False)
    if use is part.paths[-1] and last.kind == "f" and "-n" not in part.words:
        return replace(part, risk=Risk.DESTRUCTIVE, reason=f"cp overwrites the environment file {to_text(last.path)}")
    return None


def _chains(steps: Iterable[_Step]) -> list[list[_Step]]:
    chains: list[list[_Step]] = []
    for step in steps:
        if step.kind == "m":
            chains.append([step])
        elif step.kind != "h":
            chains[-1].append(step)
    return chains


def _is_excused(use: PathUse, path: str, last: _Step, credentials: Credentials) -> bool:
    if credentials.is_own(path):
        return False
    if last.kind == "d":
        return not credentials.why_folder(path) and credentials.may_create(path)
    return last.kind == "n" and (use.use is not Use.WRITE or credentials.may_create(path))


def _unnamed_reads(
    verdict: Verdict, uses: list[PathUse], found: dict[str, list[_Step]], credentials: Credentials
) -> list[str]:
    """The files and folders in which a credential could be shown without being named."""
    roots = []
    for use in uses:
        for step in _steps(use, found) if use.use in _SHOWS else ():
            if (step.kind == "d" and use.use is Use.SEARCH) or (step.kind == "h" and credentials.why(step.path)):
                roots.append("p" + step.path)
    if any(not use.known and use.use in (*_SHOWS, Use.REPOSITORY) for use in uses):
        # The names could come from anywhere in the command, so look wherever it points.
        words = (word for part in verdict.parts if not part.away for word in part.words[1:] if len(word) < 4096)
        roots += ["p" + word for word in words if credentials.why(word) or credentials.why_folder(word)]
        roots += ["p" + place for place in _USUAL_PLACES]
        roots += [name for use in uses if use.use is Use.LIST and use.known for name in requests_for(use)]
        fixed = (use.path.partition("*")[0].rpartition("/")[0] for use in uses if not use.known)
        roots += ["p" + folder for folder in fixed if folder]
        roots.append("p.")
    return list(dict.fromkeys(roots))
