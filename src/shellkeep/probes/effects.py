"""Tells what a command would delete, move or discard, by looking at the target. It runs no part of the command."""

import asyncio
import posixpath
import re
from collections.abc import Coroutine, Iterator, Sequence

from shellkeep.errors import ShellkeepError
from shellkeep.gate.context import Context
from shellkeep.gate.rules.options import Options
from shellkeep.gate.rules.table import rule_for
from shellkeep.gate.verdict import Effect, Part, PathUse, Risk, Use, Verdict
from shellkeep.probes.probing import LATE, PRELUDE, absolute, request
from shellkeep.quoting import to_text
from shellkeep.shell.machine import Machine

_WHOLE_SECS = 0.95
_COUNT_SECS = "0.5"
_MAX_LINES = 8
_MAX_PATHS = 1000
_NAMES = 5
_VERBS = {Use.DELETE: "delete", Use.MOVE: "move", Use.ALTER: "change", Use.WRITE: "overwrite"}
_CHANGES = (*_VERBS, Use.EDIT, Use.CREATE)

# Prints a few names, then the numbers of files, folders and bytes.
_COUNT = (
    PRELUDE
    + r"""
seconds=$1 mode=$2; shift 2
unset TIME_STYLE QUOTING_STYLE BLOCK_SIZE LS_BLOCK_SIZE BLOCKSIZE
emit() { printf '%s\000' "$1"; }
named() {
  for wanted do
    case $wanted in
      p*) absolute "${wanted#?}"; if [ -e "$path" ] || [ -L "$path" ]; then emit "$path"; fi;;
      g*) each_match emit "${wanted#?}";;
    esac
  done
}
keep() { count=$((count + 1)); eval "path_$count=\$1"; all="$all \"\$path_$count\""; }
[ "$mode" != find ] || { absolute "$1"; shift; cd "$path" || exit; }
ls -dq / >/dev/null 2>&1 && list='ls -ldnq' || list='ls -ldn'
{ case $mode in
  find) limited "$seconds" find "$@";;
  tree) count=0 all=; emit() { keep "$1"; }; named "$@"; eval "set -- $all"
        [ "$#" = 0 ] || limited "$seconds" find "$@" -print0;;
  *) named "$@";;
esac || echo "$late" >&2; } |
  LC_ALL=C.UTF-8 xargs -0 -n 2000 sh -c '[ "$#" = 0 ] || $0 -- "$@" || echo "$late" >&2' "$list" | awk '
  !/^[-dlbcps][-r][-w]/ { next }
  /^d/ { folders++; next }
  { files++; if (/^-/) bytes += $5 }
  files <= 5 { link = /^l/; for (n = /^[bc]/ ? 9 : 8; n--;) sub(/^[^ ]+ +/, ""); if (link) sub(/ -> .*/, ""); print }
  END { printf "%d %d %.0f\n", files, folders, bytes }'
"""
)
# A filter is the one program left that `git status` could start, so each is switched off by name.
_GIT = (
    PRELUDE
    + r"""
absolute "$1"; shift; cd "$path" || exit
filters=$(safe_git config --name-only --get-regexp '^filter\.')
while IFS= read -r key; do
  case $key in *=*) exit 1;; *.required) set -- -c "$key=false" "$@";; ?*) set -- -c "$key=" "$@";; esac
done <<END
$filters
END
safe_git -c core.quotePath=false "$@"
"""
)


async def describe_effects(verdict: Verdict, machine: Machine, context: Context) -> list[str]:
    """Lines for a preview, within a second. What cannot be learnt in that time is left out, or said to be."""
    probe = _Probe(machine, context)
    lookups: list[Coroutine[None, None, str | None]] = []
    for part in verdict.parts:
        if part.risk is Risk.DESTRUCTIVE and not part.away and len(lookups) < _MAX_LINES:
            lookups += probe.lookups(part)

    async def in_time(lookup: Coroutine[None, None, str | None]) -> str | None:
        try:
            async with asyncio.timeout(_WHOLE_SECS):
                return await lookup
        except (TimeoutError, ShellkeepError):
            return "Some effects could not be counted within a second."

    lines = list(dict.fromkeys(filter(None, await asyncio.gather(*map(in_time, lookups)))))
    return [*lines, "Later parts of the command were not counted."] if probe.left_out(verdict) else lines


def touched_paths(verdict: Verdict, context: Context) -> list[str] | None:
    """The absolute paths, or globs, that the command writes or deletes. None if it may touch others too."""
    paths: list[str] = []
    for part in verdict.parts:
        if part.risk is not Risk.READ and (part.away or not part.bounded):
            return None
        for use in part.paths:
            if use.use in _CHANGES:
                places = [absolute(path, context, glob=use.glob) for path in (use.path, *use.elsewhere)]
                if not use.known or not all(places):
                    return None
                paths += map(posixpath.normpath, filter(None, places))
    return list(dict.fromkeys(paths))


class _Probe:
    def __init__(self, machine: Machine, context: Context) -> None:
        self._machine = machine
        self._folder = context.folder or ""
        self._seen: set[Part] = set()

    def left_out(self, verdict: Verdict) -> bool:
        countable = (part for part in verdict.parts if part.risk is Risk.DESTRUCTIVE and part.paths and not part.away)
        return not self._seen.issuperset(countable)

    def lookups(self, part: Part) -> Iterator[Coroutine[None, None, str | None]]:
        self._seen.add(part)
        effect, program = part.effect, posixpath.basename(part.words[0]) if part.words else "The redirection"
        if effect and effect.kind == "find":
            yield self._find(effect)
        elif effect and effect.kind in ("git reset", "git checkout", "git restore", "git switch", "git clean"):
            yield self._git(effect)
        elif "{}" not in part.words:  # find's own line covers what it runs
            for use, verb in _VERBS.items():
                if uses := [path for path in part.paths if path.use is use]:
                    yield self._paths(f"{program} would {verb}", uses)

    async def _paths(self, subject: str, uses: list[PathUse]) -> str | None:
        known = [use for use in uses if use.known]
        overwrites = uses[0].use is Use.WRITE
        if not known:
            return None if overwrites else f"{subject} paths that are only known when it runs."
        mode = "tree" if uses[0].recursive and not overwrites else "named"
        is_partial = len(known) < len(uses) or len(known) > _MAX_PATHS
        counted = await self._count(mode, [request(use) for use in known[:_MAX_PATHS]], is_partial, not overwrites)
        if counted is None:
            return None if overwrites else f"{subject} nothing that exists now."
        return f"{subject} {counted}"

    async def _find(self, effect: Effect) -> str:
        if effect.arguments is None or not effect.folders:
            return "What find would delete is only known when it runs."
        counted = await self._count("find", [effect.folders[0], *effect.arguments], False, True)
        return f"find would delete {counted or 'nothing that exists now.'}"

    async def _count(self, mode: str, arguments: Sequence[str], is_partial: bool, with_folders: bool) -> str | None:
        done = await self._machine.script(_COUNT, self._folder, _COUNT_SECS, mode, *arguments)
        *names, totals = to_text(done.stdout).split("\n")[:-1] or [""]
        if not re.fullmatch(r"\d+ \d+ \d+", totals):
            raise ShellkeepError("The target could not count files.")
        files, folders, size = map(int, totals.split())
        folders *= with_folders
        is_partial |= LATE in to_text(done.stderr)
        if not (files or folders or is_partial):
            return None
        names = [name.removeprefix(self._folder + "/").removeprefix("./") for name in names]
        amounts = f"{_plural(files, 'file')} ({_size(size)})" + (f" and {_plural(folders, 'folder')}" * bool(folders))
        return f"{'at least ' * is_partial}{amounts}{_examples(names, files)}"

    async def _git(self, effect: Effect) -> str | None:
        git = rule_for("git")
        if effect.arguments is None or not effect.folders or git is None:
            return f"What {effect.kind} would discard is only known when it runs."
        subcommand = effect.kind.removeprefix("git ")
        options = Options(git.children[subcommand], effect.arguments)

        async def ask(*arguments: str) -> str | None:
            done = await self._machine.script(_GIT, self._folder, effect.folders[0], *arguments)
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
        if subcommand == "reset" and options.operands and not options.operands[0].startswith("-"):
            count = int(await ask("rev-list", "--count", f"{options.operands[0]}..HEAD", "--") or 0)
            lines[:0] = [f"take {_plural(count, 'commit')} off the branch{'.' * (not lines)}"] * bool(count)
        return f"{effect.kind} would {', and '.join(lines)}" if lines else None


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}, {size} bytes"
    return _plural(size, "byte")


def _examples(names: list[str], total: int) -> str:
    shown = [name if name.isprintable() else repr(name) for name in (name[:200] for name in names[:_NAMES])]
    more = f" and {total - len(shown)} more" if total > len(shown) else ""
    return f": {', '.join(shown)}{more}" if shown else "."
