"""Shell that runs on targets. It lives in .sh files beside its callers, where shellcheck reads it."""

import os
import re
from functools import cache

_SOURCED = re.compile(r"^\. (\.\.?/[\w./-]+\.sh)$", re.MULTILINE)
_UNSENT = re.compile(r"^[ \t]*+(?:#(?:[ !].*)?\n)?", re.MULTILINE)


@cache
def script(caller: str, name: str) -> str:
    """The text of `name`.sh beside the file `caller`, as it is sent to a target.

    A line such as `. ./other.sh` stands for that file's text. Indentation and lines of comment are left out, also
    inside quotes and here-documents.
    """
    folder = os.path.dirname(caller)  # pathlib is slow to load, and a hook comes here for each read
    with open(os.path.join(folder, f"{name}.sh"), encoding="utf-8") as file:
        text = _UNSENT.sub("", file.read())

    def sourced(line: re.Match[str]) -> str:
        return script(os.path.join(folder, line[1]), os.path.basename(line[1]).removesuffix(".sh"))

    return _SOURCED.sub(sourced, text).strip("\n")
