"""sed and awk, whose little programs can write files and run commands."""

import re

from shellkeep.gate.analysis.invocation import Invocation
from shellkeep.gate.analysis.values import HOLE, Glob, Trust, Unknown, joined, shape_of
from shellkeep.gate.verdict import How, Risk, Use

_BRACKETS = r"\[\^?\]?(?>\[:\w+:\]|[^\]\n]){0,256}+\]"
_SED_ADDRESS = re.compile(r"[\s;{}!,]+|\d+(?:~\d+)?|[+~]\d+|\$")
_SED_SIMPLE = re.compile(r"[=dDgGhHnNpPxzF]|[lqQ] *\d*|[:btT] *[\w.-]*|#[^\n]*")
_AWK_TOKEN = re.compile(r"""[ \t]+|\\\n|#[^\n]*|"(?>[^"\\\n]|\\.)*+"|[\w.]+|\|\||\+\+|--|>=|.""", re.DOTALL)
_AWK_REGEX = re.compile(rf"(?>{_BRACKETS}|\\.|[^/\[\\\n])*+/")


def sed(call: Invocation) -> None:
    options = call.options
    scripts, files = options.values("-e", "--expression"), options.operands
    in_place = options.has("-i", "-I", "--in-place")
    if in_place and files[:1] == [""]:
        files = files[1:]  # the empty suffix that macOS wants
    if not scripts and not options.has("-f", "--file"):
        scripts, files = files[:1], files[1:]
    call.bounded = not options.has("-f", "--file")
    script = joined(scripts, "\n")
    if isinstance(script, Unknown) and script.trust > Trust.INHERITED:
        call.rate(Risk.CHANGE, "has a script that is only known when it runs")
    if shape_of(script) == HOLE or not _sed_script(call, shape_of(script).replace(HOLE, "1")):
        call.rate(Risk.CHANGE, "has a script that is not a known read")
        call.bounded = False
    call.walker.writes_files |= in_place
    call.exact &= not any(isinstance(each, Glob) for each in scripts)
    for path in files:
        call.use(path, Use.EDIT if in_place else Use.READ, how=How.REPLACED)
        for suffix in filter(None, options.values("-i", "--in-place")):
            if type(path) is str and not re.search(r"[*/]", suffix):
                call.use(path + suffix, Use.WRITE, how=How.REPLACED)
            else:
                call.exact = False


def _sed_script(call: Invocation, script: str) -> bool:
    position = 0
    while position < len(script):
        if found := _SED_ADDRESS.match(script, position) or _SED_SIMPLE.match(script, position):
            position = found.end()
            continue
        command = script[position]
        if command in "/\\sy":
            position += command != "/"
            delimiter = script[position : position + 1]
            position = _past(script, position + 1, delimiter, brackets=command != "y")
            if command in "sy" and position:
                position = _past(script, position, delimiter, brackets=False)
            if not position:
                return False
            # The flags `w` and `e` are left for the next turn, where they read as the commands that they act like.
            flags = "gpiImM0123456789" if command == "s" else "IM"
            while position < len(script) and script[position] in flags:
                position += 1
            continue
        line = re.compile(r"(?>[^\n\\]+|\\.?)*+" if command in "aic" else r"[^\n]*", re.DOTALL).match(script, position)
        if line is None or command not in "aicrRwWe":
            return False
        argument, position = line[0][1:].strip(), line.end()
        if command == "e":
            call.hide("runs commands from its script or its input")
            call.bounded = False
        elif command in "rRwW":
            call.walker.writes_files |= command in "wW"
            call.use(argument, Use.WRITE if command in "wW" else Use.READ)
    return True


def _past(script: str, position: int, delimiter: str, *, brackets: bool) -> int:
    """The position after the closing delimiter, or 0 if there is none. Inside brackets, a delimiter is plain text."""
    if delimiter in "\\\n[":
        return 0
    end = re.escape(delimiter)
    body = rf"{_BRACKETS}|\\.|[^\\\[{end}]" if brackets else rf"\\.|[^\\{end}]"
    found = re.compile(rf"(?>{body})*+{end}", re.DOTALL).match(script, position)
    return found.end() if found else 0


def awk(call: Invocation) -> None:
    options = call.options
    programs, files = options.values("-e", "--source"), options.operands
    if not programs and not options.has("-f", "--file"):
        programs, files = files[:1], files[1:]
    for program in programs:
        if shape_of(program) == HOLE or (isinstance(program, Unknown) and program.trust > Trust.INHERITED):
            call.rate(Risk.CHANGE, "has a program that is only known when it runs")
        _awk_program(call, shape_of(program).replace(HOLE, "1"))
    in_place = "inplace" in options.values("-i", "--include")
    call.walker.writes_files |= in_place
    for path in files:
        if not re.match(r"\w+=", path):
            call.use(path, Use.EDIT if in_place else Use.READ)


def _awk_tokens(program: str) -> list[str] | None:
    tokens, position = ["\n"], 0
    heads: list[bool] = []  # for each open bracket, whether it follows `if` or the like
    after_head = False
    can_act = re.search(r"system|getline|[|>]", program)
    while found := _AWK_TOKEN.match(program, position):
        token, position, last = found[0], found.end(), tokens[-1]
        if token[0] in " \t#" or token == "\\\n":
            continue
        ends_value = (last[-1].isalnum() or last[-1] in '_.")]' or last in ("++", "--")) and not after_head
        if token == "/" and (not ends_value or last in ("print", "printf", "return", "case", "else", "do", "in")):
            if not (regex := _AWK_REGEX.match(program, position)):
                return None
            if "/" in re.sub(r"\\.", "", regex[0][:-1]) and can_act:
                return None  # versions of awk disagree on whether a slash in brackets ends the pattern
            token, position = '"regex"', regex.end()
        elif token == '"':
            return None
        elif token == "(":
            heads.append(last in ("if", "while", "for"))
        after_head = token == ")" and bool(heads) and heads.pop()
        tokens.append(token)
    return [*tokens, "\n", "\n", "\n"]


def _awk_program(call: Invocation, program: str) -> None:
    tokens = _awk_tokens(program)
    if tokens is None:
        call.rate(Risk.CHANGE, "has a program that is not a known read")
        return
    printing, level = False, 0
    for index, token in enumerate(tokens[:-3]):
        following = tokens[index + 1 : index + 4]
        level += (token in "([") - (token in ")]")
        if token in ("print", "printf"):
            printing, level = True, 0
        elif token in ";}" or (token == "\n" and tokens[index - 1] not in (",", "&", "||", "?", ":", "\n")):
            printing = False
        elif token == "system":
            _awk_command(call, following[1] if following[0] + following[2] == "()" else "")
        elif token == "|":
            alone = tokens[index - 2] in "\n;{(" if following[0] == "getline" else following[1] in "\n;}"
            _awk_command(call, "" if not alone else tokens[index - 1] if following[0] == "getline" else following[0])
        elif token == ">" and printing and level <= 0 and following[0] != ">":
            is_named = following[0].startswith('"') and following[1] in "\n;}"
            call.use(following[0][1:-1] if is_named else Unknown("a file"), Use.WRITE)
            call.walker.writes_files |= call.risk is not Risk.READ
        elif token == "getline" and "<" in following:
            name = tokens[index + 2 + following.index("<")]
            call.use(name[1:-1] if name.startswith('"') else Unknown("a file"), Use.READ)
            call.rate(Risk.CHANGE, "opens files or connections from its program")
        elif token in ("@", "ARGV", "ARGC", "SYMTAB"):
            call.rate(Risk.CHANGE, "has a program that is not a known read")


def _awk_command(call: Invocation, token: str) -> None:
    call.rate(Risk.CHANGE, "runs a command from its program")
    if token.startswith('"') and "\\" not in token:
        stdin = call.walker.stdin
        call.walker.stdin = stdin._replace(kind="pipe", value=Unknown(""))
        call.run_code(token[1:-1])
        call.walker.stdin = stdin
    else:
        call.hide("runs a command that its program puts together")
