"""Whether a person is there to answer: `approve --follow` or a control page is open."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shellkeep.audit.presence import Presence, live_servers
from shellkeep.requests.folder import Folder

_FOLDER = "listeners"


@contextmanager
def listening(state_dir: Path) -> Iterator[None]:
    folder = Folder(state_dir, _FOLDER)
    presence = Presence(folder.path, os.urandom(8).hex())
    folder.writing(presence.announce, "That you are listening")
    try:
        yield
    finally:
        presence.withdraw()


def anyone_listens(state_dir: Path) -> bool:
    with suppress(OSError):
        return bool(live_servers(state_dir / _FOLDER))
    return False
