"""Room kept back on the state folder's disk, so that a clean-up can still be approved and recorded once it is full.

It is in pieces: servers need no lock to delete one, each frees an inode too, and whatever fills the disk can snatch
only the piece that was just given up.
"""

import errno
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

_PIECES = 16
_PIECE_BYTES = 32 << 10


class Reserve:
    def __init__(self, state_dir: Path) -> None:
        self._pieces = [state_dir / "reserve" / str(number) for number in range(_PIECES)]

    def release(self, error: OSError) -> bool:
        """Give up a piece, if `error` is for lack of room. True means that the write is worth another try."""
        for piece in reversed(self._pieces) if error.errno in (errno.ENOSPC, errno.EDQUOT) else ():
            with suppress(OSError):
                piece.unlink()
                return True
        return False

    def refill(self) -> None:
        """Make the missing pieces, from a quarter of the free room at most. With none missing, it is one look."""
        if os.access(self._pieces[-1], os.F_OK):
            return
        with suppress(OSError):
            self._pieces[0].parent.mkdir(mode=0o700, exist_ok=True)
            disk = os.statvfs(self._pieces[0].parent)
            for piece in self._pieces[: disk.f_bavail * disk.f_frsize // (4 * _PIECE_BYTES)]:
                with suppress(FileExistsError), open(piece, "xb", opener=partial(os.open, mode=0o600)) as file:
                    file.write(os.urandom(_PIECE_BYTES))  # zeros take no room on a disk that compresses
