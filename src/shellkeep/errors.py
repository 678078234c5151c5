"""Failures that a caller can act on. Each message gives the cause and the next step."""

NOT_ON_WINDOWS = "Native Windows is not supported. Install and start Shellkeep inside WSL (wsl --install)."


class ShellkeepError(Exception):
    """The call was refused or could not be carried out."""


class InvalidRequest(ShellkeepError):
    """An argument is wrong, and nothing ran."""


class Refused(ShellkeepError):
    """A rule forbids the call, and nothing ran."""


class SettingsError(ShellkeepError):
    """The settings file or a SHELLKEEP_ variable is wrong."""


class TargetError(ShellkeepError):
    """A host, container, sandbox or sudo could not start a process."""


class Overdue(TargetError):
    """One of our own scripts did not finish in its time."""


class LinkLost(TargetError):
    """The target went away while a command ran, so its outcome is unknown."""


class ConfirmationRequired(ShellkeepError):
    """The call waits for a yes, and nothing ran. Only a tool whose result has no room for a preview raises it."""

    def __init__(self, risk: str, preview: str, request_id: str | None = None, undo: str | None = None) -> None:
        super().__init__(preview)
        self.risk = risk
        self.preview = preview
        self.request_id = request_id
        self.undo = undo
