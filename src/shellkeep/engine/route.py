"""Where an action runs: a host, then hops. The engine knows routes, and not what kinds of hop there are."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from shellkeep.engine.host import Host
from shellkeep.engine.place import Place
from shellkeep.shell.machine import Machine


class Hop(ABC):
    """A frozen dataclass: equal hops from one place share their warm shells."""

    as_root = False

    @property
    def traits(self) -> dict[str, str]:
        """How previews, the log and the job index name it."""
        return {}

    @abstractmethod
    async def wrap(self, host: Host, outer: Place) -> Machine: ...

    @abstractmethod
    async def arrive(self, machine: Machine, outer: Place) -> Place: ...


@dataclass(frozen=True)
class Route:
    host: Host
    hops: tuple[Hop, ...] = ()

    @cached_property
    def as_root(self) -> bool:
        return any(hop.as_root for hop in self.hops)

    @cached_property
    def traits(self) -> dict[str, str]:
        return {name: value for hop in self.hops for name, value in hop.traits.items()}

    @property
    def is_far(self) -> bool:
        """Whether a round trip costs enough to be worth sparing."""
        return not self.host.is_local or bool(self.container)

    @property
    def container(self) -> str | None:
        return self.traits.get("Container")

    @property
    def stored(self) -> dict[str, Any]:
        """What `hops.stored_route` makes this route from again, in a later server. A sandbox does not last."""
        user = self.traits.get("User")
        return {"host": self.host.locator, "container": self.container, "as_root": self.as_root, "user": user}

    async def reach(self) -> Place:
        place = await self.host.login()
        for depth, hop in enumerate(self.hops, 1):
            machine = await self.host.machine_behind(self.hops[:depth], partial(hop.wrap, self.host, place))
            place = await hop.arrive(machine, place)
        return place

    @contextlib.asynccontextmanager
    async def afresh(self) -> AsyncIterator[Place]:
        """The route's end over a login of its own, which ends with the block."""
        async with self.host.afresh() as host:
            yield await Route(host, self.hops).reach()

    def describe(self, place: Place, folder: str | None) -> dict[str, str]:
        """The opening lines of a preview."""
        user = place.facts.user
        return {
            **self.host.traits,
            **self.traits,
            "User": f"{user} (as_root)" if self.as_root else user,
            "Folder": folder or "",
        }
