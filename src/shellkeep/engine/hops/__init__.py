"""The kinds of hop, one to a file, and the routes that a tool's arguments stand for."""

from collections.abc import Mapping
from typing import Any

from shellkeep.engine.hops.container import Container
from shellkeep.engine.hops.root import Root
from shellkeep.engine.hops.sandbox import Sandbox
from shellkeep.engine.host import Host
from shellkeep.engine.hosts import Hosts
from shellkeep.engine.route import Route


def route_to(host: Host, container: str | None = None, *, user: str | None = None, as_root: bool = False) -> Route:
    if container is None and not as_root:
        return Route(host, (Sandbox(),) if host.sandbox_forced else ())
    host.refuse_if_sandboxed("as_root" if container is None else "Docker")
    return Route(host, (Root() if container is None else Container(container, user, as_root),))


async def stored_route(hosts: Hosts, stored: Mapping[str, Any]) -> Route:
    """The way to what was kept on a target, which lies outside any sandbox."""
    host = await hosts.one(stored["host"])
    if stored.get("container") or stored.get("as_root"):
        return route_to(host, stored["container"], user=stored["user"], as_root=stored["as_root"])
    return Route(host)
