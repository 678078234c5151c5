from typing import Annotated

from pydantic import Field

from shellkeep.engine.actions.copy import CopyIn, CopyOut
from shellkeep.engine.call import Call
from shellkeep.engine.group import perform_all
from shellkeep.engine.pipeline import examine, perform
from shellkeep.errors import InvalidRequest, Refused
from shellkeep.gate.policy import Refuse
from shellkeep.results import FileResult
from shellkeep.tools.arguments import AsRoot, Batch, Confirm
from shellkeep.tools.groups import fold_files
from shellkeep.tools.sites import Site, sites


async def server_copy(
    call: Call,
    path: Annotated[str, Field(description="File or folder")],
    to_path: Annotated[str, Field(description="The copy's own name; replaces what is there")],
    host: Annotated[str | None, Field(description="Source (default as in file tools)")] = None,
    container: Annotated[str | None, Field(description="Source container")] = None,
    to_host: Annotated[str | None, Field(description="Name, `a,b` or `@group` (default: host)")] = None,
    to_container: Annotated[str | None, Field(description="Target container")] = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
    batch: Batch = None,
) -> FileResult:
    """Copy a file or folder between hosts (also `local`) and containers, whole or not at all, with modes and links.
    Credential files are left out."""
    if to_path.endswith("/") and not path.endswith("/"):
        name = path.rpartition("/")[2]
        raise InvalidRequest(f"to_path is the copy's own name. Give {to_path}{name}, or leave out the last slash.")

    async def ends(root_from: bool, root_to: bool) -> tuple[Site, Site | list[Site]]:
        origin = await sites(call, None, host, container, root_from)
        if isinstance(origin, list):
            raise InvalidRequest("A copy has one source. Give one host; to_host may be a group.")
        return origin, await sites(call, None, to_host or host, to_container, root_to)

    origin, named = await ends(as_root, as_root)
    if as_root and _is_here(origin) != _is_here(named):
        # Between this machine and another place, it is the other that needs root.
        origin, named = await ends(not _is_here(origin), not _is_here(named))
    to_label = (to_host or "").strip() if isinstance(named, list) else named["route"].host.name
    what = f"copy {_end(origin['route'].host.name, container, path)} to {_end(to_label, to_container, to_path)}"
    source = CopyOut(what=what, path=path, **origin)
    if isinstance(decision := (await examine(call.fork(), source)).decision, Refuse):
        raise Refused(decision.reason)

    def to(site: Site) -> CopyIn:
        return CopyIn(source=source, to_path=to_path, **site)

    if isinstance(named, list):
        return await perform_all(call, [*map(to, named)], fold_files, batch)
    return await perform(call, to(named))


def _is_here(end: Site | list[Site]) -> bool:
    routes = [each["route"] for each in (end if isinstance(end, list) else [end])]
    return all(route.host.is_local and not route.container for route in routes)


def _end(host: str, container: str | None, path: str) -> str:
    return f"{host}{f'/{container}' if container else ''}:{path}"
