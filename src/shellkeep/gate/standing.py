"""What a person has ordered in advance, as data for the policy: grants and pauses."""

from typing import NamedTuple

from shellkeep.gate.verdict import Risk

EVERY_HOST = "*"


class Grant(NamedTuple):
    id: str
    host: str
    """A host's name or `@group`."""
    risk: Risk
    """The worst that it covers."""
    command: str | None
    """If given, it covers only what starts with these words."""
    root: bool
    expires: float


class Standing(NamedTuple):
    paused: frozenset[str] = frozenset()
    """Hosts and groups in lower case, or EVERY_HOST."""
    grants: tuple[Grant, ...] = ()


NO_ORDERS = Standing()
