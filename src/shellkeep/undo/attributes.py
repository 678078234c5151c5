"""Modes and owners: reading them from a listing, and gathering the paths that one chmod or chown can serve. Pure."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@cache
def mode_of(permissions: str) -> int:
    """From the ten letters that `ls -l` shows."""
    mode = sum(0o400 >> at for at, letter in enumerate(permissions[1:10]) if letter not in "-ST")
    return mode + sum(0o4000 >> at for at, letter in enumerate(permissions[3:10:3]) if letter in "sStT")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
