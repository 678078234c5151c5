"""Copies of files, kept on their targets, and the ways back to them."""

from shellkeep.errors import ShellkeepError


class NothingChanged(ShellkeepError):
    """The call failed, and has left its files as it found them."""


class Locked(ShellkeepError):
    """A lock stayed busy for as long as the caller would wait. `holder` is in words, as `lock_holder` prints it."""

    def __init__(self, what: str, holder: str) -> None:
        super().__init__(f"The lock on {what} is held by {holder}. Try again, or if that is stuck, resume or end it.")
        self.holder = holder
