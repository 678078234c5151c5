from typing import Annotated

from pydantic import Field

from shellkeep.engine.actions.copy import CopyIn, CopyOut
from shellkeep.engine.call import Call
from shellkeep.engine.group import perform_all
from shellkeep.engine.hops import route_to
from shellkeep.engine.host import Host
from shellkeep.engine.pipeline import examine, perform
from shellkeep.errors import InvalidRequest, Refused
from shellkeep.gate.policy import Refuse
from shellkeep.results import FileResult
from shellkeep.tools.arguments import AsRoot, Batch, Confirm
from shellkeep.tools.groups import fold_files, hosts_named


async def server_copy(
    call: Call,
    path: Annotated[str, Field(description="File or folder")],
    to_path: Annotated[str, Field(description="The copy's own name; replaces what is there")],
    host: Annotated[str | None, Field(description="Source (default as in server_run)")] = None,
    container: Annotated[str | None, Field(description="Source container")] = None,
    to_host: Annotated[str | None, Field(description="Name, `a,b` or `@group` (default: host)")] = None,
    to_container: Annotated[str | None, Field(description="Target container")] = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
    batch: Batch = None,
) -> FileResult:
    """Copy a file or folder between hosts (also `local`) and containers, whole or not at all, with modes and links.
    Credential files are left out."""
    origin = await hosts_named(call, host)
    if not isinstance(origin, Host):
        raise InvalidRequest("A copy has one source. Give one host; to_host may be a group.")
    named = await hosts_named(call, to_host) if to_host else origin
    targets = [named] if isinstance(named, Host) else named
    if to_path.endswith("/") and not path.endswith("/"):
        name = path.rpartition("/")[2]
        raise InvalidRequest(f"to_path is the copy's own name. Give {to_path}{name}, or leave out the last slash.")
    to_label = named.name if isinstance(named, Host) else (to_host or "").strip()
    what = f"copy {_end(origin.name, container, path)} to {_end(to_label, to_container, to_path)}"
    # Between this machine and another place, it is the other that needs root.
    from_here, to_here = origin.is_local and not container, all(each.is_local for each in targets) and not to_container
    route = route_to(origin, container or None, as_root=as_root and (to_here or not from_here))
    source = CopyOut(what=what, path=path, route=route, rules=origin.rules)
    if isinstance(decision := (await examine(call.fork(), source)).decision, Refuse):
        raise Refused(decision.reason)

    def to(server: Host) -> CopyIn:
        there = route_to(server, to_container or None, as_root=as_root and (from_here or not to_here))
        return CopyIn(source=source, to_path=to_path, route=there, rules=server.rules.by_default("changes"))

    if isinstance(named, Host):
        return await perform(call, to(named))
    return await perform_all(call, [*map(to, named)], fold_files, batch)


def _end(host: str, container: str | None, path: str) -> str:
    return f"{host}{f'/{container}' if container else ''}:{path}"
