"""What is known about the place where a command would run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shellkeep.gate.credentials import Credentials


@dataclass(frozen=True, slots=True)
class Context:
    credentials: Credentials = field(default_factory=Credentials)
    variables: Mapping[str, str] = field(default_factory=dict)
    """The session's shell variables. One that is missing here is taken for the user's own, or for unset."""
    folder: str | None = None
    home: str | None = None
    docker: str = "docker"
    """The operator's Docker program."""
    changed_variables: frozenset[str] = frozenset()
    """The variables that the session has set since it started."""
    rules: tuple[str, ...] = ()
    """The paths of the user's own rule files."""
