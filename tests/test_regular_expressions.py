"""Before Python 3.11.5 (Debian 12 has 3.11.2), `(?:...)*+` keeps the text of its last, failed round.

`(?>...)*+` means the same and is right everywhere. See https://github.com/python/cpython/issues/106052.
"""

import ast
import re
from pathlib import Path
from re import _parser

import pytest

import shellkeep

REPEATED_GROUP = re.compile(r"\)(?:[*+?]|\{[\d,]+\})\+")


def literals(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "xy" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from literals(child)


def is_at_risk(node):
    if not isinstance(node, tuple | list | _parser.SubPattern):
        return False
    if node and node[0] is _parser.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) > 1 or body[0][0].name not in ("ATOMIC_GROUP", "LITERAL", "NOT_LITERAL", "IN", "ANY"):
            return True
    return any(map(is_at_risk, node))


@pytest.mark.parametrize(
    ("pattern", "at_risk"), [("(?:ab?c)*+", True), ("x|(?>(a|bc)++)*+", True), ("(?>ab?c)*+[xy]++", False)]
)
def test_the_faulty_form_is_recognised(pattern, at_risk):
    assert is_at_risk(_parser.parse(pattern)) == at_risk


def test_every_group_with_a_possessive_repeat_is_atomic():
    sources = Path(shellkeep.__file__).parent.rglob("*.py")
    texts = (text for source in sources for text in literals(ast.parse(source.read_bytes())))
    patterns = list(filter(REPEATED_GROUP.search, texts))
    assert patterns
    assert [pattern for pattern in patterns if is_at_risk(_parser.parse(pattern))] == []
