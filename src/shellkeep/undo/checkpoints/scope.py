"""Which paths a checkpoint covers, as far as their names decide it."""

import posixpath
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property

from shellkeep.errors import InvalidRequest
from shellkeep.gate.credentials import Credentials
from shellkeep.paths import parent
from shellkeep.quoting import to_bytes
from shellkeep.undo.checkpoints.ignore import Patterns
from shellkeep.undo.checkpoints.manifest import ROOT, PathKind

STAGE_PREFIX = ".shellkeep-restore-"
IGNORE_FILE = "/.gitignore"
_LONGEST_FOLDER = 3700  # leaves room for a name within Linux's PATH_MAX

IgnoreFiles = Mapping[str, Patterns]
"""The .gitignore files, by their folder."""


def inside(path: str, argument: str) -> str:
    """A caller's relative path, as a manifest spells it."""
    normal = posixpath.normpath(path)
    if not path or not _is_text(path) or normal.startswith("/") or normal.split("/")[0] == "..":
        raise InvalidRequest(
            f"{argument}: {path[:200]!r} is not a path inside the workspace. Give one relative to it, like 'src'."
        )
    return normal if normal == ROOT else "./" + normal


def _is_text(text: str) -> bool:
    return not any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in text)


class Coverage:
    def __init__(self, root: str, paths: Iterable[str], ignores: Iterable[str], credentials: Credentials) -> None:
        self.root = root
        self.paths = sorted({inside(path, "paths") for path in paths}) or [ROOT]
        self.ignores = list(ignores)
        self.credentials = credentials
        self.data_folder = ""
        if not all(map(_is_text, self.ignores)):
            raise InvalidRequest("checkpoint_ignores: a pattern holds a NUL or is not valid Unicode. Remove it.")
        self._prefixes = tuple(path + "/" for path in self.paths)
        self._on_the_way = {path[:end] for path in self.paths for end, letter in enumerate(path) if letter == "/"}

    @property
    def terms(self) -> Hashable:
        return tuple(self.paths), tuple(self.ignores), self.credentials.terms

    def exclusion(self, path: str, is_folder: bool) -> PathKind | None:
        """Why this session never touches the path, given that it may enter the folder above."""
        if path == ROOT:
            return None
        absolute = self.root.rstrip("/") + path[1:]
        name = path[path.rfind("/") + 1 :]
        if name == ".git":
            return PathKind.GIT
        if not ((path + "/").startswith(self._prefixes) or (is_folder and path in self._on_the_way)):
            return PathKind.OUTSIDE
        if absolute == self.data_folder or name.startswith(STAGE_PREFIX):
            return PathKind.OWN
        if is_folder and self.credentials.is_own(absolute):
            return PathKind.OWN
        if not is_folder and self.credentials.why(absolute):
            return PathKind.CREDENTIAL
        if is_folder and len(to_bytes(absolute)) > _LONGEST_FOLDER:
            return PathKind.DEEP
        if self.ignores and self._patterns.verdict(to_bytes(path[2:]), is_folder):
            return PathKind.IGNORED
        return None

    def surely_covered(self, files: Collection[str]) -> Collection[str]:
        """Quickly, most of the files for which `exclusion` finds nothing, given that some checkpoint covers them."""
        if self.paths != [ROOT] or self.ignores:
            return ()
        root, lowered = self.root.rstrip("/").lower(), {path: path[1:].lower() for path in files}
        text = root + f"\n{root}".join(lowered.values())
        hints = [hint for hint in self.credentials.name_hints() if hint in text]
        doubted = {path for hint in hints for path, name in lowered.items() if hint in root + name}
        return lowered.keys() - doubted

    @cached_property
    def _patterns(self) -> Patterns:
        return Patterns(to_bytes("\n".join(self.ignores)))


def is_ignored(path: str, is_folder: bool, ignore_files: IgnoreFiles) -> bool:
    """Whether the nearest .gitignore with a word on the path ignores it, given that the folder above is not ignored."""
    folder = path
    while ignore_files and (folder := parent(folder)):
        if patterns := ignore_files.get(folder):
            verdict = patterns.verdict(to_bytes(path[len(folder) + 1 :]), is_folder)
            if verdict is not None:
                return verdict
    return False
