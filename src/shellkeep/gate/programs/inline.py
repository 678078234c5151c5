"""Finds the literal commands that a program in Python, JavaScript, Ruby, Perl, PHP or AppleScript starts."""

import re
from collections.abc import Iterator
from itertools import islice

from shellkeep.gate.syntax.scanner import decode_escapes

_STRING = r"""[rbfRBF]{0,2}(?:'''(.*?)'''|\"\"\"(.*?)\"\"\"|'((?>[^'\\]+|\\.)*+)'|"((?>[^"\\]+|\\.)*+)"|`([^`]*)`)"""
_STARTS = (
    r"\b(system|[pP]open|run|call|check_call|check_output|get(status)?output|create_subprocess_(shell|exec)|execute|(exec|spawn)[lv]p?e?"
    r"|(exec|execFile|spawn|execa)(Sync)?|execaCommand|shell_exec|passthru|proc_open|capture[23]|do shell script)\b"
    r"[\s(\[]*+((args|cmd)\s*=[\s(\[]*+|shlex\.split\(\s*|os\.P_\w+,\s*)?"
)
_MAX_COMMANDS = 50


def commands_in(code: str, program: str) -> Iterator[str | list[str]]:
    """Each is shell text, or a program and its arguments."""
    string, position = re.compile(_STRING, re.DOTALL), 0
    for _ in range(_MAX_COMMANDS):
        if not (call := re.compile(_STARTS).search(code, position)):
            break
        words, position = [], call.end()
        while found := string.match(code, position):
            words.append(decode_escapes("".join(filter(None, found.groups()))))
            position = found.end()
            if not (comma := re.compile(r"\s*,[\s\[]*").match(code, position)):
                break
            position = comma.end()
        if words[1:2] == words[:1]:  # exec and spawn take the program, and then its name again
            words = words[1:]
        if words:
            yield words[0] if len(words) == 1 or " " in words[0] else words
    if re.search(r"subprocess|child_process|\bos\.(system|popen|exec)", code):  # it may go by way of a variable
        for found in islice(string.finditer(code), _MAX_COMMANDS):
            if re.match(r"[\w./-]+ \S", text := "".join(filter(None, found.groups()))) and not _is_shown(code, found):
                yield decode_escapes(text)
    if program in ("ruby", "perl", "php"):
        for found in list(re.finditer(r"`([^`]+)`|(?:%x|\bqx)[({]([^)}]{1,2000})", code))[:_MAX_COMMANDS]:
            yield found[1] or found[2]


def _is_shown(code: str, found: re.Match[str]) -> bool:
    return code.endswith(("print(", "log(", "error(", "Error(", "write("), 0, found.start())
