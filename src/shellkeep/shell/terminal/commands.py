"""Groups typed lines into the commands that a shell makes of them."""

import re
from collections.abc import Sequence

from shellkeep.quoting import to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.shell.terminal.line import Line

_MAY_CONTINUE = r"""['"`\\({\[]|<<|[|&]\s*(?:#|$)|\b(?:if|for|while|until|case|select|function|coproc)\b"""
_HERE_DOCUMENT = r"""<<(?:-? *(['"]?)(\w+)\1(?=[\s;|&>)]|$))?"""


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
    done = await machine.script(script(__file__, "unfinished"), shell, stdin=to_bytes("".join(flagged)))
    return [mark == "+" for mark in to_name(done.stdout).ljust(len(lines))]
