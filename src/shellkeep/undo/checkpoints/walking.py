"""The shell text that lists paths, and how a walk is shared between two processes. Pure."""

import string
from collections import Counter
from collections.abc import Collection, Iterable

from shellkeep.paths import in_batches, parent
from shellkeep.quoting import join, quote

CROWDED = 1000
"""A folder with more names than this is itself shared."""
_CHARACTERS_AT_ONCE = 25_000  # up to four bytes each, and a command line may hold only 128 kB
_SAMPLE = 200


def describing(paths: Iterable[str], depth: int, test: str = "") -> str:
    """Prints a record for each path (depth 0), or for everything directly in them (depth 1)."""
    batches = in_batches(paths, _CHARACTERS_AT_ONCE)
    return "".join(f"describe {join(batch)} -mindepth {depth} -maxdepth {depth} {test}\n" for batch in batches)


def halves(folders: Collection[str], paths: Collection[str]) -> tuple[str, str]:
    """Two texts that together list the folders. `paths` are what these held lately."""
    sizes = Counter(map(parent, paths)) if len(paths) > CROWDED else Counter[str]()
    crowded = sorted(folder for folder in folders if sizes[folder] > CROWDED)
    others = sorted(set(folders).difference(crowded))
    one, two = describing(others[::2], 1), describing(others[1::2], 1)
    if crowded:
        wanted = set(crowded)
        pattern = quote(_halving([path for path in paths if parent(path) in wanted]))
        one += describing(crowded, 1, f"-name {pattern}")
        two += describing(crowded, 1, f"! -name {pattern}")
    return one, two


def _halving(paths: list[str]) -> str:
    """A glob that about half of the names match, by one letter near their end."""
    names = [path.rpartition("/")[2] for path in paths[:: len(paths) // _SAMPLE]]
    choices = []
    for place in range(1, 13):
        letters, missing = "0", len(names) // 2
        for letter, count in sorted(Counter(name[-place] for name in names if len(name) >= place).items()):
            if letter in string.ascii_letters + string.digits and (letter == "0" or count <= missing):
                letters, missing = letters + letter, missing - count
        choices.append((abs(missing), f"*[{letters}]{'?' * (place - 1)}"))
    return min(choices)[1]
