"""git: its settings on the command line, the paths that it shows, and the work that it can discard."""

import re

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.values import HOLE, Glob, Trust, Unknown, after
from shellkeep.gate.programs.files import copy
from shellkeep.gate.verdict import Effect, Risk, Use

_HARMLESS_SETTING = (
    r"(?i)(color\.[\w.]+|core\.(quotepath|abbrev)|advice\.\w+|log\.(date|decorate)|diff\.(renames|noprefix|algorithm)"
    r"|status\.\w+|column\.\w+|user\.(name|email)|i18n\.\w+)(=|$)|(core\.pager|pager\.\w+)=(cat|false|)$"
    r"|core\.fsmonitor=(false)?$"
)
_PLACES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}
_PATCHES = ("-p", "-u", "--patch", "-L", "-c", "--cc", "-U", "--unified", "--word-diff", "--patch-with-stat", "-W")
_SUMMARIES = ("--stat", "--name-only", "--name-status", "--numstat", "--shortstat", "--quiet", "-s", "--no-patch")


def git(call: Invocation) -> None:
    options = call.options
    for setting in options.outer_flags.get("-c", ()):
        if not re.match(_HARMLESS_SETTING, setting):
            call.rate(Risk.CHANGE, f"is given the setting {setting.partition('=')[0][:80]}, which can run other code")
            found = re.match(r"(?i)alias\.[^=]+=!|[\w.]+\.(pager|editor|\w*command|fsmonitor|external)=", setting)
            if found:
                call.run_code(after(setting, found.end()))
    folders = call.scope.folders
    moved = options.outer_flags.keys() & {"--git-dir", "--work-tree"} or call.scope.context.changed_variables & _PLACES
    is_known = all(type(word) is str or isinstance(word, Glob) for word in options.own)
    arguments = tuple(map(str, options.own)) if is_known else None
    call.effect = Effect(call.name, () if moved or any(HOLE in folder for folder in folders) else folders, arguments)
    if any("%G" in word or "%(signature" in word for word in options.own) and call.risk is Risk.READ:
        call.rate(Risk.CHANGE, "checks signatures, which starts another program")


def shows(call: Invocation) -> None:
    """Subcommands that can print the contents of files."""
    options, subcommand = call.options, call.name.split()[1]
    operands = options.operands
    if subcommand == "grep":
        operands = operands if options.has("-e", "-f") else operands[1:]
        prints = not options.has("-l", "-L", "--name-only", "--files-with-matches")
    elif subcommand in ("archive", "format-patch"):
        prints = True
    elif subcommand == "status":
        prints = options.has("-v", "--verbose")
    elif re.fullmatch(r"(short|ref)?log|cherry|whatchanged|stash|rev-list|diff-(tree|index|files)", subcommand):
        prints = options.has(*_PATCHES, "--color-words")
    else:
        prints = options.has(*_PATCHES) or not options.has(*_SUMMARIES)
    for operand in [*operands, *(value.rpartition(":")[2] for value in options.values("-L") if ":" in value)]:
        revision, colon, path = operand.rpartition(":")
        if colon and not revision.startswith(":(") and not path.startswith(("!", "^")):
            call.paths.add(after(operand, len(revision) + 1), Use.READ, away=True)
        elif not colon and prints:
            call.use(
                Glob(operand, operand) if "*" in operand and not isinstance(operand, Unknown) else operand, Use.READ
            )
            if options.has("--no-index"):
                call.use(operand, Use.SEARCH)
    if options.has("--name-only") and subcommand == "diff":
        call.output = Unknown("", Trust.NAME)
    if prints:
        call.use(".", Use.REPOSITORY)


def checkout(call: Invocation) -> None:
    """`git checkout NAME` switches branch, unless NAME is a path, whose changes it discards."""
    options = call.options
    operands = options.operands
    if options.has("-b", "-B", "--orphan", "-t", "--track", "--detach"):
        return
    looks_like_path = r"^\.|/$|\*|^(?!(feat|feature|fix|release)/).*\.(?!x$)[A-Za-z]\w{0,9}$|^(Make|Docker)file$"
    has_paths = options.dashes is not None and options.dashes < len(operands)
    if has_paths or len(operands) > 1 or any(re.search(looks_like_path, operand) for operand in operands):
        call.rate(Risk.DESTRUCTIVE, "discards uncommitted changes to the files that it names")
        for path in operands:
            call.use(path, Use.WRITE)
    elif operands and type(operands[0]) is str:
        call.use(operands[0], Use.BRANCH)


def config(call: Invocation) -> None:
    options = call.options
    reads = options.has("--get", "--get-all", "--get-regexp", "--get-urlmatch", "-l", "--list")
    if not reads and (len(options.operands) > 1 or any(type(operand) is not str for operand in options.operands)):
        call.rate(Risk.CHANGE, "changes a setting")


def refs(call: Invocation) -> None:
    """`git branch` and `git tag` list, unless they are given a name to create."""
    options = call.options
    filters = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
    if options.operands and not options.has(*filters):
        call.rate(Risk.CHANGE, "creates a name")


def move(call: Invocation) -> None:
    if call.risk is not Risk.READ:
        copy(call)


def restore(call: Invocation) -> None:
    for path in call.options.operands if call.risk is Risk.DESTRUCTIVE else ():
        call.use(path, Use.WRITE)
