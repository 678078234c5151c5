"""Whether zsh reads a text as bash does, so that the gate's parser can speak for it."""

import re
from collections.abc import Iterable

from shellkeep.gate.verdict import Part

_QUOTED = r"""\\.|'[^']*'|"(?>[^"\\]+|\\.)*+\""""
_DOLLAR = r"\$(?!\((?!\()|[A-Za-z_]\w*+(?![\[:])|\{[A-Za-z_]\w*\}|[?\s\"|)/]|$)"
_UNQUOTED = (
    r"[^\s$<;&|(]\(|\(\(|\(\s*\)|\[\[|\*\*|(^|[\s;&|(])=[^\s=]|[>&]!|&\||<\d*-\d*>|(?<![\w^}])~[\w\[+-]|\{\w+\}[<>]|`"
    r"|(^|[;&|(\n])\s*\d*[<>]"
)
_SPECIAL = r"\b((cd|f|man|module_|mail)?path|\w*NULLCMD|commands|functions|[gs]?aliases|options|ARGV0|STTY|TMPPREFIX)"
_SETS = r"(^|[\s;&|(])(\w+\+?=|(for|read|set)\s)"


def differs(code: str) -> bool:
    """Glob qualifiers, `=(...)`, parameter flags and subscripts can all run commands in zsh alone."""
    pieces = re.findall(_QUOTED, code, re.DOTALL)
    bare = re.sub(_QUOTED, "_", code, flags=re.DOTALL)
    expanding = [re.sub(r"(?s)\\.", "_", piece) for piece in pieces if piece[0] == '"']
    if any(re.search(rf"{_DOLLAR}|\$\(.*\(|`", piece, re.DOTALL) for piece in expanding):
        return True
    if any("$(" in piece and differs(piece[1:-1]) for piece in expanding):
        return True
    # A quote in a comment or a here-document is no quote, so there the text between quotes cannot be skipped.
    if re.search(r"#|<<", bare) and pieces:
        bare = code
    splits = re.search(_SETS, bare) and re.search(r"\$[\w{]", bare)  # zsh does not split a variable's value
    special = rf"{_SPECIAL}\+?=|\b(for|read)\s[^;\n]{{0,80}}{_SPECIAL}\b"
    return bool(splits or re.search(f"{_DOLLAR}|{_UNQUOTED}", bare) or re.search(special, re.sub(r"['\"\\]", "", code)))


def own_builtin(builtins: Iterable[Part]) -> str | None:
    """One that zsh gives more power, such as arithmetic on its arguments."""
    for name, *arguments in (part.words for part in builtins):
        text = " ".join(arguments)
        match name:
            case "echo" | "pwd" | "true" | "false" | ":" | "command" | "type":
                is_same = True
            case "cd":
                is_same = len(arguments) < 2
            case "exit":
                is_same = not text or text.isdecimal()
            case "test" | "[":
                is_same = not re.search(r"-(t|v|eq|ne|[lg][te])\b", text)
            case "printf":
                is_same = not re.search(r"%(?!-?\d*s)|^-|\$", "".join(arguments[:1]))
            case "set" | "export" | "read":
                is_same = bool(re.fullmatch(r"-[eu]+(o pipefail)?|-o pipefail|(-r )?\w+(=.*)?", text))
            case _:
                is_same = False
        if not is_same:
            return name
    return None
