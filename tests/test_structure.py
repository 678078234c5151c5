"""What the architecture page says of the source, checked against the source."""

import ast
from collections import defaultdict
from pathlib import Path

import shellkeep

SOURCE = Path(shellkeep.__file__).parent
TREES = {str(path.relative_to(SOURCE)): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
# How the layers below run a caller's text or write a caller's bytes.
RAW = (
    "run_once",
    "shell.run",
    "Terminal.start",
    "terminal.send",
    "files.apply",
    "transfer.stage",
    "transfer.place",
    "workspace.restore",
    ").start",
)


def nodes(kind, under=""):
    return [
        (name, node)
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if name.startswith(under) and isinstance(node, kind)
    ]


def test_only_the_pipeline_makes_a_permit():
    assert [name for name, call in nodes(ast.Call) if ast.unparse(call.func) == "Permit"] == ["engine/pipeline.py"]


def test_a_callers_text_and_bytes_are_used_only_under_a_permit():
    functions = [function for _, function in nodes(ast.FunctionDef | ast.AsyncFunctionDef, ("engine/", "tools/"))]
    holders = [function for function in functions if "permit" in [each.arg for each in function.args.args]]
    permitted = {node for function in holders for node in ast.walk(function)}
    raw = [
        (name, call) for name, call in nodes(ast.Call, ("engine/", "tools/")) if ast.unparse(call.func).endswith(RAW)
    ]
    assert all(any(ast.unparse(call.func).endswith(way) for _, call in raw) for way in RAW)
    assert [f"{name}:{call.lineno}" for name, call in raw if call not in permitted] == []


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for name, found in nodes(ast.ClassDef):
        homes[found.name].append(name)
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
