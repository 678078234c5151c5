"""find, whose arguments are an expression, and fd."""

import re
from collections.abc import Sequence
from dataclasses import replace

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.values import HOLE, Glob, Trust, Unknown, may_be_option, may_be_several
from shellkeep.gate.programs.launchers import filled
from shellkeep.gate.verdict import Effect, How, Risk, Touch, Use

_ALONE = frozenset(
    "( ) ! , -a -and -o -or -not -true -false -print -print0 -ls -prune -quit -empty -readable -writable -executable "  # noqa: SIM905
    "-nouser -nogroup -depth -d -xdev -mount -follow -daystart -noleaf -warn -nowarn -ignore_readdir_race".split()
)
_WITH_VALUE = re.compile(
    r"-(i?(name|path|wholename|regex|lname)|x?type|[acmB](time|min|newer)|newer(\w\w)?|size|perm|user|group|[ug]id"
    r"|m(ax|in)depth|links|inum|samefile|fstype|used|regextype|printf|context)"
)
_WRITERS = {"-fprint": 1, "-fprint0": 1, "-fls": 1, "-fprintf": 2}
_TRUE = ["-name", "*"]  # not every find has -true
_RUNNERS = ("-exec", "-execdir", "-ok", "-okdir")


def find(call: Invocation) -> None:
    words, index = call.arguments[1:], 0
    while index < len(words) and re.fullmatch(r"-[HLPExs]|-O\d|--", words[index]):
        index += 1
    start = index
    while index < len(words) and not words[index].startswith(("-", "(", "!")):
        index += 1
    roots = words[start:index] or ["."]
    for root in roots:
        call.use(root, Use.LIST)
        if may_be_option(root):
            call.rate(Risk.CHANGE, f"with {root[:80]} is not a known read")
        elif isinstance(root, Glob) and root[0] in "*?[":
            call.use(root, Use.WORD)
    call.output = Unknown("", Trust.ANY if "-printf" in words or "-ls" in words else Trust.NAME)
    first_inner = len(call.walker.parts)
    listing = _expression(call, words[index:], roots)
    if listing is not None:
        call.rate(Risk.DESTRUCTIVE, "deletes the files that it finds")
    if call.risk is Risk.DESTRUCTIVE:
        arguments = [*words[:start], *roots, *(listing or ())]
        is_known = listing is not None and all(type(word) is str for word in arguments)
        folders = () if HOLE in call.scope.folders[0] else call.scope.folders[:1]
        inner = (word for part in call.walker.parts[first_inner:] for word in part.words[1:])
        whole = any(re.match(r"-\w*[rR]|--r", word) for word in inner)
        call.effect = Effect("find trees" if whole else "find", folders, tuple(arguments) if is_known else None)
        call.exact = is_known and bool(folders) and not {"-L", "-follow", *_WRITERS} & {*words}
        if call.exact:
            _touch_what_it_finds(call, tuple(arguments), first_inner, whole=whole)


def _touch_what_it_finds(call: Invocation, arguments: tuple[str, ...], first_inner: int, *, whole: bool) -> None:
    """All that it runs is `rm` on its finds, so find's own part speaks for those too."""
    parts = call.walker.parts
    folders = call.scope.folders
    call.exact = call.bounded = not any(HOLE in folder for folder in folders)
    call.paths.touches = [
        Touch(each or ".", How.REMOVED, recursive=whole, find=arguments) for each in folders if HOLE not in each
    ]
    parts[first_inner:] = [replace(part, exact=True, paths=()) if part.words else part for part in parts[first_inner:]]


def _expression(call: Invocation, words: Sequence[str], roots: Sequence[str]) -> list[str] | None:
    """Judge it. If it deletes, give one that prints those files instead and does nothing else, where there is one."""
    listing: list[str] = []
    names: list[str] = []
    deletes, is_exact, index = False, True, 0
    while index < len(words):
        word = words[index]
        index += 1
        if word == "-delete":
            call.rate(Risk.DESTRUCTIVE, "-delete deletes the files that it finds")
            listing += ["-depth", "-print0"]
            deletes = call.bounded = call.recursive = True
            for root in roots:
                call.use(root, Use.DELETE)
        elif word in _RUNNERS:
            end = index
            while end < len(words) and words[end] != ";" and (words[end], words[end - 1]) != ("+", "{}"):
                end += 1
            command, index = words[index:end], end + 1
            _run(call, command, roots, names, in_their_folder=word.endswith("dir"))
            removes = command[:1] == ["rm"] and all(part == "{}" or part.startswith("-") for part in command[1:])
            listing += ["-print0"]
            for root in roots if removes else ():
                call.paths.add(root, Use.DELETE, recursive=True)
            deletes, is_exact = deletes or removes, is_exact and removes
        elif word in _WRITERS:
            call.walker.writes_files = True
            for path in words[index : index + 1]:
                call.use(path, Use.WRITE)
            index += _WRITERS[word]
            listing += _TRUE
        elif word in _ALONE:
            listing += _TRUE if word in ("-print", "-print0", "-ls") else [word]
        elif _WITH_VALUE.fullmatch(word) and index < len(words):
            value = words[index]
            if may_be_several(value) and may_be_option(value):
                call.rate(Risk.CHANGE, f"with {value[:80]} is not a known read")
            if word in ("-name", "-iname") and (index < 2 or words[index - 2] not in ("!", "-not")):
                names.append(value)
            listing += _TRUE if word == "-printf" else [word, str(value) if isinstance(value, Glob) else value]
            index += 1
        else:
            call.rate(Risk.CHANGE, f"with {word[:80]} is not a known read")
            is_exact = False
    return listing if deletes and is_exact else None


def _run(
    call: Invocation, command: Sequence[str], roots: Sequence[str], names: list[str], *, in_their_folder: bool
) -> None:
    if not command:
        return
    call.output = Unknown("")
    if any(may_be_option(word) for word in command):
        call.rate(Risk.CHANGE, "has an argument that may end its -exec and start another action")
    call.scope.enter()
    if in_their_folder:
        call.scope.change_folder(Unknown(""))
    call.run(filled(command, "{}", Unknown("{}", Trust.NAME, splits=command[-1] == "{}")))
    # Searching for a credential file by name is as good as naming it.
    credentials = call.scope.context.credentials
    wanted = [name for name in names[:16] if credentials.why_glob(f"{roots[0]}/{name}")]
    if wanted and "-prune" not in call.arguments:
        call.run(filled(command, "{}", Unknown(wanted[0], Trust.NAME, f"{HOLE}/{wanted[0]}")))
    call.scope.leave(subshell=True)


def fd(call: Invocation) -> None:
    words = call.arguments
    for index, word in enumerate(words):
        if word in ("-x", "-X", "--exec", "--exec-batch") and words[index + 1 :]:
            call.run([*filled(words[index + 1 :], "{}", Unknown("{}", Trust.NAME)), Unknown("...", Trust.NAME)])
            return
