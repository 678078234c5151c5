"""A target's paths, as text. Pure, and light enough for the hook's reads."""

from collections.abc import Iterable, Iterator


def parent(path: str) -> str:
    """Empty for the top folder."""
    return path.rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    while path := parent(path):
        yield path


def is_within(path: str, folder: str) -> bool:
    """Whether it is the folder or lies below it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def in_batches(paths: Iterable[str], characters: int) -> Iterator[list[str]]:
    """Runs of about so many characters, with room for quotes, since a command line holds only so much."""
    batch, size = list[str](), 0
    for path in paths:
        batch.append(path)
        if (size := size + len(path) + 10) > characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
