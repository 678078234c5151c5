"""Credential files that git tracks. Hiding one would break git, and hide nothing that git does not show.

git is asked inside the sandbox, with every file still hidden. So a file is left open only if the sandbox can already
tell its content, and a repository's settings never run outside.
"""

import secrets
from collections.abc import Callable

from shellkeep.quoting import to_text
from shellkeep.scripts import script
from shellkeep.targets.base import Target
from shellkeep.targets.sandbox.outside import ask, output_of

Confine = Callable[[list[str]], list[str]]


class Tracked:
    def __init__(self, inner: Target, folder: str) -> None:
        self.open: set[str] = set()
        """Those that hold just what git has."""
        self._inner = inner
        self._folder = f"{folder}/tracked"
        self._on_disk: dict[str, str] = {}
        self._copies: dict[str, str] = {}

    async def sort(self, files: list[str], confine: Confine) -> set[str]:
        """Those of the files that need no cover: they are open, or git's version stands in for them."""
        text = script(__file__, "digests")
        on_disk = dict(zip(files, await ask(self._inner, text, "disk", *files) if files else (), strict=True))
        changed = [path for path in files if on_disk[path] != self._on_disk.get(path)]
        still = on_disk.keys() - changed
        self.open &= still
        self._copies = {path: copy for path, copy in self._copies.items() if path in still}
        if changed:
            in_git = await output_of(self._inner, confine(["/bin/sh", "-c", text, "sh", "git", *changed]))
            for path, digest in zip(changed, to_text(in_git).split("\0"), strict=False):
                if digest and digest == on_disk[path]:
                    self.open.add(path)
                elif digest:
                    self._copies[path] = await self._copy(path, confine)
        self._on_disk = on_disk
        return self.open | self._copies.keys()

    def stand_ins(self) -> list[str]:
        """For bwrap."""
        return [word for path, copy in self._copies.items() for word in ("--ro-bind", copy, path)]

    async def _copy(self, path: str, confine: Confine) -> str:
        folder, _, name = path.rpartition("/")
        copy = f"{self._folder}/{secrets.token_hex(8)}"
        showing = confine(["git", "-C", folder, "cat-file", "blob", f":./{name}"])
        await ask(self._inner, script(__file__, "stand_in"), copy, path, *showing)
        return copy
