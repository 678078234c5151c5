"""Programs that run other programs: shells, interpreters, xargs and the like."""

import re
from collections.abc import Sequence
from itertools import islice

from shellkeep.gate.analysis import unknown, widening
from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.paths import PIPE
from shellkeep.gate.analysis.scope import ShellScope
from shellkeep.gate.analysis.values import HOLE, Trust, Unknown, joined, may_be_option, shape_of, trust_of
from shellkeep.gate.analysis.walk import Input
from shellkeep.gate.programs import inline, zsh
from shellkeep.gate.verdict import Part, Risk, Use

_STDIN = ("-", "/dev/stdin", "/dev/fd/0")
_DELETES = (
    r"\b(rmtree|os\.(remove|unlink|rmdir|kill)|unlink(Sync)?|rm(dir)?Sync|FileUtils\.(rm|remove)\w*|File\.delete"
    r"|os\.(removedirs|truncate|killpg)|(fs|promises|Deno)\.(rm|rmdir|remove(Sync)?|emptyDir\w*)|process\.kill|remove_tree)\b"
    r"|\.rmdir\(|\)\.rm\("
    r"|['\"`](sudo|rm) "
    r"|\b(rimraf|truncateSync|rm_rf|rm_r|flushall|flushdb|dropDatabase|deleteMany|send2trash)\b|(?<![\w.])rm\(['\"]"
    r"|\.(delete|destroy|terminate|purge)_[a-z]|\.drop_(all|table|database|collection)|(\.|::|->)(delete|truncate)\(\)"
    r"|\b(requests|httpx|axios|session|client)\.delete\(|method['\"]?\s*[:=]\s*['\"]DELETE|\bempty (the )?trash\b"
    r"|(?i:\b(execute\w*|exec|query|sql|run|text|prepare)\(\s*f?['\"`]+\s*(drop|truncate|delete\s+from)\s)"
)


def shell(call: Invocation) -> None:
    words, index, letters = call.arguments[1:], 0, ""
    while index < len(words) and words[index][:1] in ("-", "+"):
        word = words[index]
        index += 1
        if word in ("-", "--"):
            break
        letters += word[1:] if re.fullmatch(r"-\w+", word) else ""
        setting = words[index] if re.fullmatch(r"[-+]\w*[oO]\w*|--(rcfile|init-file)", word) and words[index:] else None
        index += setting is not None
        is_harmless = re.fullmatch(r"-[ceuxvnlsEo]+|\+[euxv]+|--(norc|noprofile|posix|login)", word)
        if not is_harmless or setting not in (None, "pipefail", "errexit", "nounset", "xtrace"):
            call.rate(Risk.CHANGE, f"with {word[:80]} is not a known read")
    rest = words[index:]
    if "n" in letters and call.risk is Risk.READ and "+" not in "".join(word[:1] for word in words[:index]):
        for path in rest[:1] if "c" not in letters else ():
            call.use(path, Use.READ)
        return
    scope = ShellScope(call.scope.context, call.scope)
    is_zsh_text = call.name == "zsh" and "c" in letters and len(rest) == 1 and type(rest[0]) is str
    if call.name not in ("sh", "bash", "dash", "ash") and (not is_zsh_text or zsh.differs(rest[0])):
        call.rate(Risk.CHANGE, "has a syntax of its own, which can hide commands")
    start = len(call.walker.parts)
    if "c" in letters and rest:
        scope.assign("@", [tuple(rest[2:])] if all(type(word) is str for word in rest[1:2]) else [Unknown("$@")])
        scope.assign("0", rest[1:2] or [call.name])
        if isinstance(rest[0], Unknown) and rest[0].shape == HOLE and rest[0].trust is Trust.NAME:
            call.hide("runs text that is only known when it runs")
        if call.name not in ("bash", "zsh") and re.search(r"(?<!\$)\{[^\s{},.]*+(,|\.)", rest[0]):
            call.walker.estimated = str(rest[0])  # dash and BusyBox leave braces as they are
        call.run_code(rest[0], scope)
        if is_zsh_text and (
            name := zsh.own_builtin(part for part in call.walker.parts[start:] if _is_builtin(call, part))
        ):
            call.rate(Risk.CHANGE, f"has a {name} of its own, which can hide commands")
    elif rest and "s" not in letters and rest[0] not in _STDIN:
        _script(call, rest)
    else:
        run_input(call, scope)


def _is_builtin(call: Invocation, part: Part) -> bool:
    rule = call.walker.rules.find(part.words[0]) if part.words else None
    return rule is not None and "builtin" in rule.details.traits


def run_input(call: Invocation, scope: ShellScope) -> None:
    """Judge a shell that takes its commands from its input."""
    stdin = call.walker.stdin
    if stdin.kind == "pipe":
        call.hide("runs whatever is piped into it")
    if stdin.kind == "text" or (stdin.kind == "pipe" and type(stdin.value) is str):
        call.walker.stdin = Input("pipe")
        call.run_code(stdin.value, scope)
        call.walker.stdin = stdin
    else:
        call.rate(Risk.CHANGE, "runs the commands that it is sent")


def _script(call: Invocation, words: Sequence[str]) -> None:
    if words[0] == PIPE or may_be_option(words[0]):
        call.hide("runs text that is only known when it runs")
    call.rate(Risk.CHANGE, f"runs the script {words[0][:200]}")
    call.guess(words)
    call.judge_by_words(words[1:])
    call.judge_by_name(words[0].rpartition("/")[2], words[1:])


def interpreter(call: Invocation) -> None:
    """Python, Node and the like. Their rules give the options that hold code the role `text`."""
    options, stdin = call.options, call.walker.stdin
    if call.name.startswith(("python", "pypy")) and (found := _python_module(call.arguments)):
        # `-m` looks in the current folder first, but so does nearly every tool that is run this way.
        call.risk, call.reason = Risk.READ, f"{call.name} runs the module {found[0][:80]}"
        module = found[0].removesuffix(".__main__").removesuffix(".cli")
        known = module in ("pip", "json.tool", "venv", "shellkeep") and call.arguments[1] == "-m"
        if not known:
            call.rate(Risk.CHANGE, f"runs the module {module[:80]}")
        if known or module in ("pip", "shellkeep", "base64", "gzip"):
            call.run([module, *found[1:]])
        else:
            call.guess(found)
            call.suspect([{"django": "django-admin", "awscli": "aws"}.get(module, module), *found[1:]])
        return
    if call.risk is Risk.READ:
        return
    code = options.values("-c", "-e", "-E", "--eval", "-p", "--print", "-r" if call.name == "php" else "")
    from_input = not code and (not options.operands or options.operands[0] in _STDIN)
    if from_input and stdin.kind == "text":
        code = [stdin.value]
    if (from_input and stdin.kind == "pipe") or options.operands[:1] == [PIPE]:
        call.hide("runs whatever is piped into it")
    for text in code:
        _inline(call, text)
    if options.has("-i") and call.name in ("perl", "ruby"):
        call.walker.writes_files = True
        for path in options.operands:
            call.use(path, Use.EDIT)
    elif (
        not code
        and options.operands
        and options.operands[0].endswith(("manage.py", "artisan", "bin/console", "bin/rails"))
    ):
        call.run(["./" + options.operands[0].rpartition("/")[2], *options.operands[1:]])
    else:
        call.guess(options.operands)
        call.judge_by_words(options.operands[1:])
        for script in options.operands[:1] if not code else ():
            call.judge_by_name(script.rpartition("/")[2], options.operands[1:])


def evaluates(call: Invocation) -> None:
    for text in call.options.operands[:1]:
        _inline(call, text)


def console(call: Invocation) -> None:
    """A framework's console, or an editor: any argument, or its input, may be code."""
    stdin = call.walker.stdin
    for text in [*call.arguments[1:12], *([stdin.value] if stdin.kind in ("text", "pipe") else [])]:
        if escape := re.match(r"\+?:?(?:silent )?!(.+)", text):
            call.suspect(escape[1])
        elif not call.options.rule.details.operands and re.search(r"[ (.]", text):
            _inline(call, text)
    if not call.options.rule.details.operands:
        call.guess(call.options.operands, call.options.own)


def tasks(call: Invocation) -> None:
    for name in call.options.operands[:4] if call.risk is Risk.CHANGE else ():
        if "=" not in name and "/" not in name:
            call.judge_by_name(name, call.options.own)
    if call.risk is not Risk.READ:
        call.guess(call.options.operands, call.options.own)


def _inline(call: Invocation, text: str) -> None:
    call.walker.writes_files |= bool(re.search(r"write|open\b|>", text))
    if shape_of(text).strip() == HOLE:
        call.hide("runs text that is only known when it runs")
    elif widening.in_code(text):
        call.rate(Risk.BLOCKED, widening.REASON)
    elif re.search(_DELETES, text):
        call.rate(Risk.DESTRUCTIVE, "runs code that deletes or stops things")
    for command in inline.commands_in(text, call.name):
        call.suspect(command)


def _python_module(arguments: Sequence[str]) -> Sequence[str]:
    for index, word in enumerate(arguments[1:], 1):
        if found := re.fullmatch(r"-[BEIOPSbqsuv]*m(.*)", word):
            return [*filter(None, [found[1]]), *arguments[index + 1 :]]
        if word == "-c" or not (word.startswith("-") or arguments[index - 1] in ("-W", "-X")):
            break
    return ()


def filled(command: Sequence[str], marker: str, item: str) -> list[str]:
    """The command with each `marker` replaced by what xargs or find would put there."""

    def fill(word: str) -> str:
        if marker not in word or word == marker:
            return item if word == marker else word
        trust = max(Trust.NAME, trust_of(item), word.trust if isinstance(word, Unknown) else Trust.NUMBER)
        return Unknown(word, trust, shape_of(word).replace(marker, HOLE))

    return [fill(word) for word in command]


def xargs(call: Invocation) -> None:
    options, stdin = call.options, call.walker.stdin
    command = options.command or ["echo"]
    source = Unknown("") if options.has("-a", "--arg-file") else stdin.value
    trust = trust_of(source) if options.values("-d", "--delimiter") in ([], ["\\n"], ["\n"]) else Trust.ANY
    known = source.split() if type(source) is str and not re.search(r"""['"\\]""", source) else []
    if options.unlisted and may_be_option(options.unlisted):
        call.hide("has an argument that may turn into the command that it runs")
    call.walker.stdin = Input("none")
    if options.has("-I", "-i", "--replace", "-J"):
        marker = next(iter(options.values("-I", "-i", "--replace", "-J")), "") or "{}"
        call.run(filled(command, marker, Unknown(marker, max(trust, Trust.NAME))))
        for item in known[:8]:
            call.run([word.replace(marker, item) if type(word) is str else word for word in command])
    elif known and not options.flags.keys() - {"-r"}:
        call.run([*command, *known])
    else:
        call.run([*command, *known, Unknown("...", trust, splits=True)])
    call.walker.stdin = stdin


def parallel(call: Invocation) -> None:
    command = list(call.options.command)
    end = next((index for index, word in enumerate(command) if word.startswith(":::")), len(command))
    if not end:
        call.hide("runs each of its inputs as a command")
    else:
        call.run_code(joined([*command[:end], Unknown("...", Trust.NAME)]))
        call.guess(command[end:])


def joined_command(call: Invocation) -> None:
    """Its operands together are shell text."""
    call.run_code(joined(call.options.operands))


def flock(call: Invocation) -> None:
    if call.options.operands and not call.options.operands[0].isdigit():
        call.rate(Risk.CHANGE, "may create its lock file")
    call.run_command()


def become(call: Invocation) -> None:
    """sudo and doas."""
    options = call.options
    if options.has("-e", "--edit") or call.name == "sudoedit":
        for path in options.command:
            call.use(path, Use.EDIT)
    elif options.has("-i", "-s", "--login", "--shell") and not options.command:
        run_input(call, ShellScope(call.scope.context, call.scope))
    else:
        call.run_command()


def switch_user(call: Invocation) -> None:
    """su and runuser, whose `-c` has the role `code`."""
    if call.options.has("-u", "--user") and call.options.operands:
        call.run(call.options.operands)
    elif not call.options.has("-c", "--command"):
        run_input(call, ShellScope(call.scope.context, call.scope))


def keeps_for_later(call: Invocation) -> None:
    """tmux, screen and at, whose arguments or input may be commands."""
    if call.walker.stdin.kind in ("text", "pipe"):
        run_input(call, ShellScope(call.scope.context, call.scope))
    operands = call.options.operands
    if len(operands) > 1 and not any(" " in operand for operand in operands):
        call.run(operands)
    else:
        for operand in operands[:1]:
            call.run_code(operand)


def screen(call: Invocation) -> None:
    if call.arguments[1:] in (["-ls"], ["-list"]):
        call.lower("lists terminal sessions")
    elif not call.options.has("-X", "-r", "-x"):
        keeps_for_later(call)


def package_script(call: Invocation) -> None:
    """pnpm, yarn and bun also run a package's program by its bare name."""
    for text in call.options.values("-e", "--eval") if call.name == "bun" else ():
        _inline(call, text)
    rule = call.options.rule
    if rule.parent is None or call.name.endswith((" run", " run-script")):
        for name in call.options.operands[:1]:
            call.judge_by_name(name, call.options.own)
    if (rule.parent is None or not rule.entries) and call.options.operands:
        start = next(index for index, word in enumerate(call.arguments) if word is call.options.operands[0])
        words = call.arguments[start:]
        for command in islice(unknown.commands_among(words, call.walker.rules.find), 2):
            call.suspect(command)


def package_runner(call: Invocation) -> None:
    """uvx, npx and the like: the program may carry a version, as in `tool@1.2`."""
    if command := call.options.command:
        name = re.sub(r"^(npm|jsr):|(?<=\w)(@|==|>=|\[).*", "", command[0]) if type(command[0]) is str else command[0]
        if call.name == "hatch run" and type(name) is str:
            name = name.rpartition(":")[2]  # after its environment
        call.run([name, *command[1:]])
        if call.options.unlisted:
            call.guess(command)
            call.judge_by_words(command, verbs=False)
