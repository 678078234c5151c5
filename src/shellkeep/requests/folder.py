"""Small private files in the state folder, which can still be written when its disk is full."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from shellkeep.errors import ShellkeepError
from shellkeep.reserve import Reserve

T = TypeVar("T")
DRAFT = ".draft"


class Folder:
    def __init__(self, state_dir: Path, name: str) -> None:
        self.path = state_dir / name

    def names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except FileNotFoundError:  # though another process may have made it since
            return []
        except OSError as error:
            if os.path.isdir(self.path):  # it may hold a pause or a no
                raise self._failure("What people have answered and ordered cannot be read", error) from None
            return []

    def create(self, name: str, data: bytes, what: str) -> None:
        """Readers see all of it or nothing."""
        draft = self.path / (os.urandom(8).hex() + DRAFT)

        def write() -> None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(data)
            draft.replace(self.path / name)

        try:
            self.writing(write, what)
        finally:
            with suppress(OSError):
                draft.unlink()

    def remove(self, name: str, what: str) -> bool:
        """Of several callers at once, only one gets True."""
        try:
            (self.path / name).unlink()
        except FileNotFoundError:
            return False
        except OSError as error:
            raise self._failure(f"{what} cannot be removed", error) from None
        return True

    def writing(self, write: Callable[[], T], what: str) -> T:
        reserve = Reserve(self.path.parent)
        while True:
            try:
                written = write()
            except OSError as error:
                if not reserve.release(error):
                    raise self._failure(f"{what} cannot be recorded", error) from None
            else:
                reserve.refill()
                return written

    def _failure(self, what: str, error: OSError) -> ShellkeepError:
        return ShellkeepError(
            f"{what} in {self.path}: {error.strerror}. Nothing was done. Free some space there, or set "
            "state_dir (SHELLKEEP_STATE_DIR) to a folder that you can write."
        )
