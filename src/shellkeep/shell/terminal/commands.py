"""Groups typed lines into the commands that a shell makes of them."""

import re
from collections.abc import Sequence

from shellkeep.quoting import to_bytes, to_name
from shellkeep.shell.machine import Machine
from shellkeep.shell.terminal.line import Line

_MAY_CONTINUE = r"""['"`\\({\[]|<<|[|&]\s*(?:#|$)|\b(?:if|for|while|until|case|select|function|coproc)\b"""
_HERE_DOCUMENT = r"""<<(?:-? *(['"]?)(\w+)\1(?=[\s;|&>)]|$))?"""

# Only the shell's own parser can say that it will wait for more: a wrong guess would let a command run unjudged.
# An open here-document or a last backslash is no error by itself, but swallows a closing brace.
# Each line comes after three flags. = was checked before, and - follows Ctrl-C. The other two save a parse:
# s is a whole command if it stands alone, and b cannot end a here-document.
_UNFINISHED = r"""
parser=$(command -v "$1" || command -v bash || echo sh) text= in_document= line_end='
'
# BusyBox gives line numbers only for a named file.
parse() { printf '%s\n' "$@" | BASH_ENV= LC_ALL=C "$parser" -n /dev/stdin 2>&1; }
waits() {
  case ${before:+held}/$in_document/$line in //?s*) return 1;; held/yes/??b*) return 0;; esac
  in_document=
  if complaint=$(parse "$text"); then
    parse '{ :' "$text" '}' >/dev/null && return 1
    case $line in *\\) ;; *) in_document=yes;; esac
    return 0
  fi
  # bash quotes a line that it rejects. Otherwise, an error that lies at the end of the text moves with that end.
  case $complaint in *': `'*) return 1;; *'unexpected EOF while looking'*) return 0;; esac
  [ "$complaint" != "$(parse "$text" '')" ]
}
while IFS= read -r line; do
  case $line in -*) text= in_document=;; esac
  before=$text text=$text${line#???}
  case $line in =*) text=$text$line_end; continue;; esac
  if waits; then printf +; text=$text$line_end; else printf .; text=; fi
done
"""


async def unfinished(machine: Machine, shell: str, held: Sequence[str], lines: Sequence[Line]) -> list[bool]:
    """For each line, whether the shell asks for another before it runs anything. `held` came before the first."""
    if not lines or not (held or any(re.search(_MAY_CONTINUE, line.text) for line in lines)):
        return [False] * len(lines)
    texts = [*held, *(line.text for line in lines)]
    # An empty delimiter stands for one that is too odd to work out.
    delimiters = {word for text in texts for _, word in re.findall(_HERE_DOCUMENT, text)}
    flagged = [f"=..{text}\n" for text in held]
    for line, previous in zip(lines, ["", *texts][len(held) :], strict=False):
        simple = not re.search(_MAY_CONTINUE, line.text)
        body = delimiters and delimiters.isdisjoint(("", line.text.strip() or None)) and not previous.endswith("\\")
        flagged.append(f"{'+' if line.continues else '-'}{'s' if simple else '.'}{'b' if body else '.'}{line.text}\n")
    # Typed lines may hold secrets, so they stay out of the arguments.
    answer = to_name((await machine.script(_UNFINISHED, shell, stdin=to_bytes("".join(flagged)))).stdout)
    return [mark == "+" for mark in answer.ljust(len(lines))]
