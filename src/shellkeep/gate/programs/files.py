"""Programs that copy, search, pack and fetch files."""

import itertools
import posixpath
import re

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.options import Options
from shellkeep.gate.analysis.scope import join_path
from shellkeep.gate.analysis.unknown import is_losing_statement
from shellkeep.gate.analysis.values import (
    HOLE,
    Glob,
    Trust,
    Unknown,
    after,
    escape_glob,
    joined,
    may_be_option,
    may_be_several,
    shape_of,
)
from shellkeep.gate.credentials import ENV_FILE
from shellkeep.gate.verdict import How, Risk, Source, Touch, Use

_DELETING_PATH = r"(?i)[^/]/_?(delete|destroy|purge|truncate|flushall)(_\w{1,40})?/?($|\?)"
_TWIN = "may overwrite one environment file with another"


def copy(call: Invocation) -> None:
    """cp, mv, ln and install: sources, then a destination."""
    options = call.options
    sources, destinations = options.operands, options.values("-t", "--target-directory")
    if call.name == "install" and options.has("-d", "--directory"):
        for path in sources:
            call.use(path, Use.ALTER, parents=True)
            call.use(path, Use.ALTER, how=How.CREATED, parents=True)
        return
    into_folder = bool(destinations) or len(sources) > 2
    if not destinations and len(sources) > 1:
        sources, destinations = sources[:-1], sources[-1:]
    elif not destinations and call.name == "ln":
        destinations = ["."]
    call.exact &= (
        bool(destinations) and not any(map(may_be_several, destinations)) and not options.has("-S", "--suffix")
    )
    credentials = call.scope.context.credentials
    if _is_spare_copy(call, sources, destinations):
        call.rate(
            Risk.CHANGE if destinations[0].startswith(sources[0]) or not call.scope.away else Risk.DESTRUCTIVE, _TWIN
        )
        call.use(sources[0], Use.TWIN)
        call.use(destinations[0], Use.TWIN)
        call.paths.touches += [Touch(use.path, How.WRITTEN) for use in call.paths.uses[-1:] if not call.scope.away]
        call.exact &= len(call.scope.folders) == 1
        return
    if sources == ["/dev/null"] and call.name == "cp":
        call.rate(Risk.DESTRUCTIVE, "empties a file")
    for source in sources:
        call.use(source, Use.MOVE if call.name in ("mv", "git mv") else Use.COPY)
    for destination in destinations:
        is_template = len(sources) == 1 and re.search(r"example|sample|template|dist|tmpl|default", sources[0])
        creates = call.name == "cp" and is_template and credentials.may_create(shape_of(destination))
        if creates and options.has("-n", "--no-clobber"):
            call.exact = False
        else:
            call.use(destination, Use.CREATE if creates else Use.WRITE, **_arrival(call, sources))
        if into_folder or destination.endswith("/") or credentials.why_folder(shape_of(destination)):
            told = len(call.paths.touches)
            for source in sources[:64]:
                if type(source) is str:
                    call.use(joined([destination.rstrip("/"), posixpath.basename(source)], "/"), Use.WRITE)
            del call.paths.touches[told:]  # the destination's own touch covers them
    call.walker.writes_files |= any(source.startswith(("/dev/stdin", "/dev/fd/")) for source in sources)


def _is_spare_copy(call: Invocation, sources: list[str], destinations: list[str]) -> bool:
    """Whether it copies an environment file to a name beside it that is just as protected."""
    paths, scope = [*sources, *destinations], call.scope
    is_simple = call.name == "cp" and call.options.flags.keys() <= {"-p", "-a", "-v", "-n", "-i", "-f", "--preserve"}
    if (
        not is_simple
        or len(paths) != 2
        or any(type(path) is not str for path in paths)
        or HOLE in "".join(scope.folders)
    ):
        return False
    full = [scope.absolute(join_path(scope.folders[0], path)) for path in paths]
    beside = len({posixpath.dirname(path.removeprefix("./")) for path in paths}) == 1
    return beside and all(scope.context.credentials.why(path) == ENV_FILE for path in full)


def _arrival(call: Invocation, sources: list[str]) -> dict[str, object]:
    """How the destination of a copy, move or link is touched."""
    options, folder = call.options, call.scope.folders[0]
    named = [
        Source(join_path(escape_glob(folder), source.pattern), True)
        if isinstance(source, Glob)
        else Source(join_path(folder, "./." if source == "." else source))
        for source in sources
        if not isinstance(source, Unknown)
    ]
    is_link = call.name in ("ln", "link")
    return {
        "how": How.WRITTEN if call.name == "cp" else How.REPLACED,
        "sources": () if options.has("-T", "--no-target-directory") else tuple(named),
        "recursive": call.recursive and not is_link,
        "parents": options.has("-D"),
        "keeps_link": is_link and options.has("-n", "-h", "--no-dereference"),
        "may_link": call.recursive or options.has("-P", "-d", "--no-dereference"),
    }


def cat(call: Invocation) -> None:
    if call.name == "cat" and len(call.arguments) == 1 and call.walker.stdin.kind == "text":
        call.output = call.walker.stdin.value


def tee(call: Invocation) -> None:
    call.appends = call.options.has("-a", "--append")
    for path in call.options.operands:
        call.use(path, Use.WRITE)
    if call.name == "tee" and not call.appends:
        call.walker.emptied += call.paths.touches


def permissions(call: Invocation) -> None:
    """chmod and chown: a mode or an owner, then paths."""
    operands = call.options.operands
    mode_is_option = call.name == "chmod" and call.options.has("-r", "-w", "-x")
    for path in operands if mode_is_option or call.options.has("--reference") else operands[1:]:
        call.use(path, Use.ALTER)


def pdftotext(call: Invocation) -> None:
    if len(call.options.operands) == 1:
        call.rate(Risk.CHANGE, "writes a text file beside the document")


def dd(call: Invocation) -> None:
    call.exact &= not any(map(may_be_several, call.options.operands))
    for operand in call.options.operands:
        if operand.startswith(("if=", "of=")):
            call.use(after(operand, 3), Use.READ if operand[0] == "i" else Use.WRITE)


def compress(call: Invocation) -> None:
    for path in call.options.operands:
        call.use(path, Use.EDIT if call.risk is not Risk.READ else Use.SEARCH if call.recursive else Use.READ)


def tar(call: Invocation) -> None:
    words, rule = list(call.arguments[1:]), call.options.rule
    if words and re.fullmatch(r"[A-Za-z]+", words[0]):
        # In the old style the letters come first, and their values follow in the same order.
        letters, rest, words = words[0], words[1:], []
        for letter in letters[:64]:
            takes_value = rule.details.flags.get(f"-{letter}") and rest
            words += [f"-{letter}", rest.pop(0)] if takes_value else [f"-{letter}"]
        options = Options(rule, [*words, *rest])
        for role, value in options.roles:
            call.give_role(value, role)
    else:
        options = call.options
    archives = options.values("-f", "--file")
    packs = options.has("-c", "--create", "-r", "--append", "-u", "--update", "-A")
    to_output = options.has("-O", "--to-stdout")
    if options.unlisted:
        call.rate(Risk.CHANGE, f"with {options.unlisted[:80]} is not a known read")
    if options.has("--remove-files", "--delete", "--recursive-unlink"):
        call.rate(Risk.DESTRUCTIVE, "deletes files")
    if any(":" in archive or may_be_option(archive) for archive in archives):
        call.rate(Risk.CHANGE, "may reach an archive on another host")
    for archive in archives:
        call.use(archive, Use.WRITE if packs else Use.READ)
    if packs:
        call.rate(Risk.CHANGE, "makes an archive")
        call.recursive = True
        call.scope.enter()
        for folder in options.values("-C", "--directory"):
            call.scope.change_folder(folder)
        shows = not archives or archives[0] in ("-", "/dev/stdout")
        for path in options.operands:
            call.use(path, Use.SEARCH if shows else Use.COPY)
        call.scope.leave(subshell=True)
        call.bounded = not options.unlisted
        call.exact &= not options.has("-I", "--use-compress-program")
    elif to_output or not options.has("-t", "--list", "-d", "--diff", "--compare") or options.has("-x", "--extract"):
        for member in options.operands:
            call.paths.add(member, Use.READ, away=True)
        if to_output:
            call.use(".", Use.SEARCH)
        else:
            call.rate(Risk.CHANGE, "unpacks files")


def curl(call: Invocation) -> None:
    options = call.options
    bodies = ("-d", "--data", "--data-binary", "--data-ascii", "--data-urlencode", "--json", "-F", "--form")
    for value in options.values(*bodies, "-H", "--header", "-w", "--write-out"):
        if found := re.match(r"(?:[\w\[\].-]*=?)[@<]([^;]*)", value):
            call.use(after(value, found.start(1)) if found.end() == len(value) else found[1], Use.COPY)
    if options.has(*bodies, "--data-raw") and not options.has("-G", "--get"):
        call.rate(Risk.CHANGE, "sends data")
    if any(map(is_losing_statement, options.values(*bodies, "--data-raw"))):
        call.rate(Risk.DESTRUCTIVE, "sends a statement that deletes data")
    if any(
        re.match(r"(?i)x-(http-)?method(-override)?:\s*delete", value) for value in options.values("-H", "--header")
    ):
        call.rate(Risk.DESTRUCTIVE, "sends a DELETE request")
    for method in options.values("-X", "--request"):
        if method.upper() not in ("GET", "HEAD", "OPTIONS"):
            call.rate(
                Risk.DESTRUCTIVE if method.upper() in ("DELETE", "PURGE") else Risk.CHANGE,
                f"sends a {method[:20]} request",
            )
    if any("%output" in value or value.startswith("@") for value in options.values("-w", "--write-out")):
        call.rate(Risk.CHANGE, "may write a file")
    for url in [*options.operands, *options.values("--url")]:
        if call.risk is Risk.CHANGE and re.search(_DELETING_PATH, url):
            call.rate(Risk.DESTRUCTIVE, "sends a request whose address says that it deletes")
        scheme, separator, _ = url.lower().partition(":/")
        if scheme == "file":
            from urllib.parse import unquote  # slow to load, and the hook comes here for `cat`

            path = re.sub(r"(?i)^file:(//[^/]*)?", "", url)
            call.use(
                Unknown(path) if isinstance(url, Unknown) or re.search(r"[\[{]", path) else unquote(path), Use.READ
            )
        elif separator and scheme not in ("http", "https") and not isinstance(url, Unknown | Glob):
            call.rate(Risk.CHANGE, f"speaks {scheme[:20]}, which is not a known read")


def wget(call: Invocation) -> None:
    options = call.options
    if not options.has("--spider", "-O", "--output-document"):
        call.rate(Risk.CHANGE, "saves files")


def jq(call: Invocation) -> None:
    """Its options `--arg` and `--rawfile` take two values."""
    words, operands = iter(call.arguments[1:]), []
    for word in words:
        if word in ("--arg", "--argjson", "--slurpfile", "--rawfile"):
            _, value = next(words, ""), next(words, "")
            if word.endswith("file"):
                call.use(value, Use.READ)
        elif word in ("--indent", "-L"):
            next(words, "")
        elif not word.startswith("-"):
            operands.append(word)
    if call.name == "yq" and operands[:1] in (["e"], ["eval"], ["ea"], ["eval-all"]):
        del operands[0]
    for path in operands if call.options.has("-f", "--from-file") else operands[1:]:
        call.use(path, Use.READ)


def grep(call: Invocation) -> None:
    options = call.options
    if options.has("-l", "-L", "--files", "--files-with-matches"):
        call.output = Unknown("", Trust.NAME)
    elif options.has("-c") and len(options.operands) < 3 and not call.recursive:
        call.output = Unknown("", Trust.NAME if any(map(may_be_several, options.operands)) else Trust.NUMBER)
    if options.has("--files"):
        call.recursive = False  # it lists names, and shows no contents


def zip_(call: Invocation) -> None:
    """What follows `-x` is left out, so it may be a credential file."""
    words = list(itertools.takewhile(lambda word: word not in ("-x", "--exclude"), call.arguments[1:]))
    for index, path in enumerate(word for word in words if word == "-" or not word.startswith("-")):
        call.use(path, Use.COPY if index else Use.WRITE)
