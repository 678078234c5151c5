"""Where a file tool works: in a session, on a host, or on each of a group."""

from typing import NotRequired, TypedDict

from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.host import Host
from shellkeep.engine.route import Route
from shellkeep.engine.sessions import Session
from shellkeep.errors import InvalidRequest
from shellkeep.gate.policy import Rules
from shellkeep.tools.default_session import session_for
from shellkeep.tools.groups import hosts_named


class Site(TypedDict):
    """The fields of an action that say where it is done."""

    route: Route
    rules: Rules
    session: NotRequired[Session]


async def sites(
    call: Call, session_id: str | None, host: str | None, container: str | None, as_root: bool
) -> Site | list[Site]:
    elsewhere = host or container or as_root
    if session_id and elsewhere:
        raise InvalidRequest("A session has its own host, container and user. Pass session_id or those, not both.")
    if session_id or (call.core.settings.default_workspace and not elsewhere):
        session = await session_for(call, session_id)
        # Neither the mere setting nor a list of allowed programs may let more be written unasked.
        is_chosen = session_id and session.rules.only_programs is None
        rules = session.rules if is_chosen else session.rules.by_default("changes")
        return Site(route=session.route, rules=rules, session=session)

    def on(server: Host) -> Site:
        return Site(
            route=route_to(server, container or None, as_root=as_root), rules=server.rules.by_default("changes")
        )

    named = await hosts_named(call, host)
    return on(named) if isinstance(named, Host) else [on(each) for each in named]
