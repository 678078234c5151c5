"""Where a shell's own state makes a command do other than the gate takes it to."""

import posixpath
import re
from collections.abc import Iterator

from shellkeep.gate.footprint import Gap
from shellkeep.gate.verdict import Verdict
from shellkeep.shell.session import ShellSession

_TRAPS_IN_PASSING = ("DEBUG", "ERR", "RETURN")
_PLAIN = r"""\$[\w?]|\$\{\w+\}|[\w .,:!?/-]"""
_ONLY_TELLS = re.compile(
    rf"""(?> *(?:echo|exit)(?: (?>{_PLAIN}|'[^']*'|"(?>{_PLAIN}|[^"$`\\])*+"|>&2)*+)?(?:;|\Z))++"""
)
_IS_REFERENCE = re.compile(r"declare -\w*n")
_ALTERS_ITS_VALUE = re.compile(r"declare -\w*[cilnru]|.*; readonly \w+\Z", re.DOTALL)


def gaps_in(text: str, verdict: Verdict, shell_path: str, shell: ShellSession | None) -> Iterator[Gap]:
    options = shell.state.options if shell else ()
    if verdict.braced and ("bash" not in posixpath.basename(shell_path) or "set +o braceexpand" in options):
        yield Gap(verdict.braced, "this session's shell may leave braces as they are")
    if not shell:
        return
    if "set -o noglob" in options and any(use.glob for part in verdict.parts for use in part.paths):
        yield Gap(text, "this session has turned globs off")
    sources = (source for part in verdict.parts for touch in part.touches for source in touch.sources)
    words = (posixpath.basename(word) for part in verdict.parts for word in part.words)
    links = "ln" in verdict.programs or "ln" in words  # cp and mv fail when one word is left
    if "shopt -s nullglob" in options and links and any(source.glob for source in sources):
        yield Gap(text, "in this session a glob may vanish, and another word become the destination")
    if "shopt -s lastpipe" in options and not verdict.ordered:
        yield Gap(text, "in this session the end of a pipeline can change the folder and variables")
    if "shopt -s cdable_vars" in options and verdict.programs & {"cd", "pushd"}:
        yield Gap(text, "in this session cd takes the name of a variable")
    if "POSIXLY_CORRECT" in shell.state.values and re.search(r"\s-", text):
        yield Gap(text, "in this session an option after a file's name is another name")
    for name in _TRAPS_IN_PASSING:
        if (action := shell.traps.get(name)) and not _ONLY_TELLS.fullmatch(action):
            yield Gap(action, f"it is this session's {name} trap")
    for name in sorted(shell.changed_variables):
        variable = shell.state.variables.get(name)
        if variable and _ALTERS_ITS_VALUE.match(variable.statement) and re.search(rf"\$\{{?{name}\b", text):
            may_assign = re.search(rf"(?<![\w$])(?<!\$\{{){name}\b|\{{{name}:?=", text)
            if may_assign or _IS_REFERENCE.match(variable.statement):
                yield Gap(text, f"in this session {name} may not hold what is assigned to it")
