"""Tells what a command would delete, move or discard, by looking at the target. It runs no part of the command."""

import asyncio
import contextlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shellkeep.errors import ShellkeepError
from shellkeep.gate.analysis.options import Options
from shellkeep.gate.context import Context
from shellkeep.gate.rules.table import rule_book
from shellkeep.gate.verdict import Effect, Part, Risk, Use, Verdict
from shellkeep.probes.probing import LATE, Globbing, request
from shellkeep.quoting import join, to_text
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

_MAX_LINES = 8
_MAX_PATHS = 1000
_NAMES = 5
_VERBS = {Use.DELETE: "delete", Use.MOVE: "move", Use.ALTER: "change", Use.WRITE: "overwrite"}


class _Count(NamedTuple):
    subject: str
    arguments: Sequence[str]
    """For count.sh: a mode, and what that takes."""
    is_partial: bool = False
    overwrites: bool = False


async def describe_effects(
    verdict: Verdict, machine: Machine, context: Context, *, seconds: float = 1, globbing: Globbing | None = None
) -> list[str]:
    """Lines for a preview. What cannot be learnt within `seconds` is left out, or said to be."""
    parts = [part for part in verdict.parts if part.risk is Risk.DESTRUCTIVE and not part.away]
    lookups = list(dict.fromkeys(lookup for part in parts for lookup in _lookups(part)))
    later = ["Later parts of the command were not counted."] if lookups[_MAX_LINES:] else []
    del lookups[_MAX_LINES:]
    counter = script(__file__, "count")
    if globbing and any(use.glob for part in parts for use in part.paths):
        counter = globbing.applied_to(counter, context.variables)
    answers: dict[_Count | Effect | str, str | None] = {line: line for line in lookups if isinstance(line, str)}
    # One script at a time: a second would have to start a shell, which over SSH or in Docker can use up the time.
    with contextlib.suppress(TimeoutError, ShellkeepError):
        async with asyncio.timeout(seconds * 0.95):
            if counts := [count for count in lookups if isinstance(count, _Count)]:
                answers.update(await _counted(machine, counter, context.folder or "", counts, seconds / 2))
            for effect in (effect for effect in lookups if isinstance(effect, Effect)):
                answers[effect] = await _git(machine, context.folder or "", effect)
    lines = (answers.get(lookup, "Some effects could not be counted within a second.") for lookup in lookups)
    return [*dict.fromkeys(filter(None, lines)), *later]


def _lookups(part: Part) -> Iterator[_Count | Effect | str]:
    effect, program = part.effect, posixpath.basename(part.words[0]) if part.words else "The redirection"
    if effect and effect.kind.startswith("find"):
        if effect.arguments is None or not effect.folders:
            yield "What find would delete is only known when it runs."
        else:
            inside = ("-prune", "-exec", "find", "{}", "-print0", ";") if effect.kind == "find trees" else ("-print0",)
            arguments = (each for word in effect.arguments for each in (inside if word == "-print0" else [word]))
            yield _Count("find would delete", ("find", effect.folders[0], *arguments))
    elif effect and effect.kind in ("git reset", "git checkout", "git restore", "git switch", "git clean"):
        yield effect
    elif "{}" not in part.words:  # find's own line covers what it runs
        for use, verb in _VERBS.items():
            uses = [path for path in part.paths if path.use is use]
            if known := [request(path) for path in uses if path.known][:_MAX_PATHS]:
                mode = "tree" if uses[0].recursive and use is not Use.WRITE else "named"
                yield _Count(f"{program} would {verb}", (mode, *known), len(known) < len(uses), use is Use.WRITE)
            elif uses and use is not Use.WRITE:
                yield f"{program} would {verb} paths that are only known when it runs."


async def _counted(
    machine: Machine, counter: str, folder: str, counts: list[_Count], seconds: float
) -> list[tuple[_Count, str | None]]:
    calls = (join([str(number), f"{seconds:g}", *count.arguments]) for number, count in enumerate(counts))
    done = await machine.script(counter, folder, *calls)
    answers: list[tuple[_Count, str | None]] = []
    for number, count in enumerate(counts):
        *names, totals = re.findall(rf"^{number} (.*)", to_text(done.stdout), re.MULTILINE) or [""]
        if re.fullmatch(r"\d+ \d+ \d+", totals):
            files, folders, size = map(int, totals.split())
            folders = 0 if count.overwrites else folders
            is_partial = count.is_partial or f"{number} {LATE}" in to_text(done.stderr)
            line = f"{count.subject} {'at least ' if is_partial else ''}{_plural(files, 'file')} ({_size(size)})"
            line += f" and {_plural(folders, 'folder')}" if folders else ""
            line += _examples([name.removeprefix(folder + "/").removeprefix("./") for name in names], files)
            nothing = None if count.overwrites else f"{count.subject} nothing that exists now."
            answers.append((count, line if files or folders or is_partial else nothing))
    return answers


async def _git(machine: Machine, folder: str, effect: Effect) -> str | None:
    git = rule_book().find("git")
    if effect.arguments is None or not effect.folders or git is None:
        return f"What {effect.kind} would discard is only known when it runs."
    subcommand = effect.kind.removeprefix("git ")
    options = Options(git.children[subcommand], effect.arguments)

    async def ask(*arguments: str) -> str | None:
        done = await machine.script(script(__file__, "ask_git"), folder, effect.folders[0], *arguments)
        return None if done.exit_code else to_text(done.stdout)

    if subcommand == "clean":
        flags = [flag for flag in ("-d", "-x", "-X") if options.has(flag)]
        flags += [f"--exclude={pattern}" for pattern in options.values("-e", "--exclude")]
        forced = sum(word.count("f") for word in effect.arguments if re.fullmatch(r"-[a-zA-Z]+|--force", word))
        listing = await ask("clean", "--dry-run", *["-f"] * min(forced, 2), *flags, "--", *options.operands)
        names = re.findall(r"^Would remove (.*)", listing or "", re.MULTILINE)
        found = f"{_plural(len(names), 'untracked path')}{_examples(names, len(names))}"
        return None if listing is None else f"git clean would delete {found}"
    is_whole = subcommand in ("reset", "switch") or (options.has("-f", "--force") and options.dashes is None)
    paths = [] if is_whole else options.operands[options.dashes or 0 :]
    from_index = not is_whole and not options.has("-s", "--source", "-S", "--staged")
    from_index &= subcommand == "restore" or len(options.operands) == 1 or options.dashes == 0
    lines = []
    if subcommand != "reset" or options.has("--hard", "--merge"):
        quiet = ("--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=all")
        if (status := await ask("status", *quiet, "--", *paths)) is None:
            return None
        names = [entry[3:] for entry in status.split("\0")[:-1] if not (from_index and entry[1] == " ")]
        lines.append(f"discard uncommitted changes to {_plural(len(names), 'file')}{_examples(names, len(names))}")
    moves = subcommand == "reset" and options.operands and not options.operands[0].startswith("-")
    if moves and (count := int(await ask("rev-list", "--count", f"{options.operands[0]}..HEAD", "--") or 0)):
        lines.insert(0, f"take {_plural(count, 'commit')} off the branch{'' if lines else '.'}")
    return f"{effect.kind} would {', and '.join(lines)}" if lines else None


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}, {size} bytes"
    return _plural(size, "byte")


def _examples(names: list[str], total: int) -> str:
    shown = [name if name.isprintable() else repr(name) for name in (name[:200] for name in names[:_NAMES])]
    more = f" and {total - len(shown)} more" if total > len(shown) else ""
    return f": {', '.join(shown)}{more}" if shown else "."
