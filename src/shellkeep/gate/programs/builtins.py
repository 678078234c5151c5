"""The shell's own commands."""

import re

from shellkeep.gate.analysis.expansion import Expander
from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.paths import PIPE
from shellkeep.gate.analysis.values import Glob, Trust, Unknown, after, joined, may_be_option, shape_of, trust_of
from shellkeep.gate.syntax.nodes import Chars
from shellkeep.gate.syntax.scanner import decode_escapes
from shellkeep.gate.verdict import Risk, Use

_HARMLESS_SETTINGS = frozenset({"errexit", "nounset", "pipefail", "xtrace", "verbose", "noclobber", "errtrace"})


def cd(call: Invocation) -> None:
    scope, operands = call.scope, call.options.operands
    home = scope.values("HOME")[0]
    to = operands[0] if operands else home if call.name == "cd" and isinstance(home, str) else "-"
    if call.name == "popd" or to == "-" or to.startswith("+") or "CDPATH" in scope.context.changed_variables:
        to = Unknown(to)
    call.use(to, Use.LIST)
    scope.folders_if_cd_failed = scope.folders
    scope.change_folder(to)


def echo(call: Invocation) -> None:
    words = call.arguments[1:]
    output = joined(words)
    if "\\" not in output and not output.startswith(("-n", "-e", "-E")):  # shells differ on these
        call.output = output


def printf(call: Invocation) -> None:
    words = call.arguments[1:]
    if words and (words[0].startswith("-v") or may_be_option(words[0])):
        call.rate(Risk.CHANGE, "-v sets a variable, and can run the commands in its subscript")
        _set_unknown(call, after(words[0], 2) if len(words[0]) > 2 else words[1] if words[1:] else "")
    elif words and re.search(r"%[^a-zA-Z%]{0,20}n", words[0]):
        call.rate(Risk.CHANGE, "%n sets a variable")
    elif len(words) == 1 and type(words[0]) is str and "%" not in words[0]:
        call.output = decode_escapes(words[0]).replace("\0", "\n")
    elif words and words[0] in ("%s", "%s\\n", "%s\\0"):
        call.output = joined(words[1:], "" if words[0] == "%s" else "\n")


def test(call: Invocation) -> None:
    words = call.arguments[1:]
    for previous, word in zip(("", *words), words, strict=False):
        if previous in ("-v", "-R") or (may_be_option(previous) and "[" in word):
            Expander(call.walker).check_name(call.text, word)


def let(call: Invocation) -> None:
    for word in call.arguments[1:]:
        Expander(call.walker).arithmetic(call.text, [Chars(word, True)])


def declare(call: Invocation) -> None:
    options = call.options
    if options.has("-l", "-u"):
        call.walker.estimated = call.text  # later values change their case
    for word in options.operands:
        name = shape_of(word).partition("=")[0]
        if not re.fullmatch(r"\w+", name):
            call.rate(Risk.CHANGE, "sets a variable in a way that is not known")
            _set_unknown(call, name.removesuffix("+") if type(word) is str else word)
        elif "=" in word:
            value = after(word, len(name) + 1)
            if value.startswith("(") and re.search("[$`]", value):
                call.hide("may run the commands in an array's value")
            if options.has("-i", "-n"):
                Expander(call.walker).check_name(call.text, value)
            is_plain = not options.flags.keys() - {"-x", "-g", "-r"} and not value.startswith("(")
            call.walker.set_variable(call.text, name, [value if is_plain else Unknown(f"${name}")])
        elif call.name != "export" and not options.has("-p", "-f", "-F", "-x"):
            call.walker.set_variable(call.text, name, ["", *call.scope.values(name)])


def unset(call: Invocation) -> None:
    for name in call.options.operands:
        call.scope.certain_functions.discard(name)
        if type(name) is not str or "[" in name:
            call.scope.certain_functions.clear()
            _set_unknown(call, name)
        elif name == "PATH":
            call.rate(Risk.CHANGE, "changes where programs are found")
        elif not call.options.has("-f"):
            call.scope.assign(name, [""])


def read(call: Invocation) -> None:
    options = call.options
    names = [*options.operands, *options.values("-a")]
    if call.name == "getopts":
        names = names[1:2]
    # A line that is split or cut can start anywhere, so only a whole one is as tame as its source.
    is_whole = call.name == "read" and len(names) == 1 and not options.has("-a", "-n", "-N", "-u")
    is_whole = is_whole and options.values("-d") in ([], [""])
    trust = trust_of(call.walker.stdin.value) if is_whole else Trust.ANY
    for name in names:
        _set_unknown(call, name, trust)


def _set_unknown(call: Invocation, name: str, trust: Trust = Trust.ANY) -> None:
    if type(name) is not str or "[" in name:
        call.rate(Risk.CHANGE, "names a variable in a way that can run commands")
        Expander(call.walker).check_name(call.text, name)
    name = name.partition("[")[0]
    call.walker.set_variable(call.text, name, [Unknown(f"${name}", trust)])


def set_(call: Invocation) -> None:
    words = call.arguments[1:]
    index = 0
    while index < len(words) and words[index][:1] in ("-", "+") and words[index] not in ("--", "-"):
        word = words[index]
        index += 1
        named = word.endswith("o") and index < len(words)
        if not re.fullmatch(r"[-+][euxvECo]+", word) or (named and words[index] not in _HARMLESS_SETTINGS):
            call.rate(Risk.CHANGE, "changes how the shell reads later commands")
        index += named
    if rest := tuple(words[index:]):
        if may_be_option(rest[0]):
            call.rate(Risk.CHANGE, "may change how the shell reads later commands")
        call.scope.assign("@", [rest[1:] if rest[0] in ("--", "-") else rest])


def shift(call: Invocation) -> None:
    by_one = call.options.operands in ([], ["1"])
    held = call.scope.values("@")
    exact = by_one and all(isinstance(value, tuple) and (not value or type(value[0]) is str) for value in held)
    call.scope.assign("@", [value[1:] for value in held] if exact else [Unknown("$@")])


def eval_(call: Invocation) -> None:
    words = call.arguments[1:]
    code = joined(words[1:] if words and words[0] == "--" else words)
    if isinstance(code, Unknown) and code.trust is not Trust.NUMBER:
        call.hide("runs text that is only known when it runs")
    call.run_code(code, call.scope)


def source(call: Invocation) -> None:
    for path in call.options.operands[:1]:
        credentials = call.scope.context.credentials
        if path in (PIPE, "/dev/stdin", "/dev/fd/0") or shape_of(path) == "\0":
            call.hide("runs text that is only known when it runs")
        elif (credentials.why_glob if isinstance(path, Glob) else credentials.why)(shape_of(path)):
            call.rate(Risk.DESTRUCTIVE, f"loads the credentials in {path[:200]} into the shell")
        call.use(path, Use.SOURCE)


def trap(call: Invocation) -> None:
    operands = call.options.operands
    if len(operands) > 1 and operands[0] not in ("", "-"):
        call.rate(Risk.CHANGE, "keeps a command to run later")
        _judge_for_later(call, operands[0])


def alias(call: Invocation) -> None:
    for word in call.options.operands:
        name, equals, _ = word.partition("=")
        if equals or type(word) is not str:
            call.rate(Risk.CHANGE, f"gives {name[:80]} another meaning")
            value = call.scope.aliases[name] = after(word, len(name) + len(equals))
            _judge_for_later(call, value)


def _judge_for_later(call: Invocation, code: str) -> None:
    call.scope.enter()
    call.run_code(code, call.scope)
    call.scope.leave(subshell=False)


def command(call: Invocation) -> None:
    if call.options.has("-v", "-V"):
        call.output = Unknown("", Trust.NAME)
    else:
        call.run_command()
