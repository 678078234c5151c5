import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shellkeep.paths import parent
from shellkeep.undo.checkpoints.ignore import Patterns
from shellkeep.undo.checkpoints.scope import is_ignored
from tests.undo.checkpoints.helpers import sh, write

FILES = [
    "x",
    "ab",
    "a/a",
    "a/x",
    "a/b/a",
    "a/b/ab",
    "a/b/b/x",
    "b/a/b",
    "b/é",
    "b/-",
    "b/]",
    "b/x ",
    "b/#",
    "b/!",
    "b/*",
]
PIECES = [
    *("a", "b", "x", "é", "/", "/", "*", "*", "?", "/**/", "/**", "**/", "!", "#", " ", "\\", "\r", "[", "]", "-"),
    *("[a-b]", "[!a]", "[^x]", "[]]", "[b-a]", "[a-]", "[\\]]", "[[:alpha:]]", "[[:nope:]]", "[/]"),
]
# gitignore(5) gives ** a meaning only beside a slash or an end, and git's own handling elsewhere varies by version.
line = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
rules = st.lists(line.filter(lambda text: "**" not in text.replace("/**", "").removeprefix("**")), max_size=5)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("ignore")
    write(root, dict.fromkeys(FILES, ""))
    sh(root, "git init -q")
    return root


@settings(max_examples=250)
@given(rules, rules)
@example(["\ufeffx", "a/*", "!a/b/"], ["!x", "/a"])
@example(["*", "!*/", "!ab"], [])
@example(["x\\ ", "\\#", "\\!", "\\*", "b/??"], ["b/**/x\r"])
def test_rules_agree_with_git(repository, outer, inner):
    files = {".": "\n".join(outer) + "\n", "./a": "\n".join(inner)}
    write(repository, {f"{folder}/.gitignore": text for folder, text in files.items()})
    patterns = {folder: Patterns(text.encode()) for folder, text in files.items()}

    def ignored(path, is_folder):
        return path != "." and (ignored(parent(path), True) or is_ignored(path, is_folder, patterns))

    command = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
    kept = subprocess.check_output(command, cwd=repository).decode().split("\0")
    assert {name for name in FILES if not ignored("./" + name, False)} == set(kept) & set(FILES)


def test_a_pattern_that_makes_backtracking_explode_is_harmless():
    assert Patterns(b"*a" * 60 + b"b").verdict(b"a" * 250, False) is None
