"""Shell that runs on targets. It lives in .sh files beside its callers, where shellcheck reads it."""

import re
from functools import cache
from pathlib import Path

_SOURCED = re.compile(r"^\. (\.\.?/[\w./-]+\.sh)$", re.MULTILINE)
_UNSENT = re.compile(r"^[ \t]*+(?:#(?:[ !].*)?\n)?", re.MULTILINE)


@cache
def script(caller: str, name: str) -> str:
    """The text of `name`.sh beside the file `caller`, as it is sent to a target.

    A line such as `. ./other.sh` stands for that file's text. Indentation and lines of comment are left out, also
    inside quotes and here-documents.
    """
    path = Path(caller).with_name(f"{name}.sh")
    text = _UNSENT.sub("", path.read_text(encoding="utf-8"))
    return _SOURCED.sub(lambda line: script(str(path.parent / line[1]), Path(line[1]).stem), text).strip("\n")
