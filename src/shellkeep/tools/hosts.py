import asyncio
from typing import Annotated

from pydantic import Field

from shellkeep.engine.actions.command import Command
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.host import Host
from shellkeep.errors import ShellkeepError
from shellkeep.results import HostEntry, HostList, RunResult
from shellkeep.settings import LOCAL, HostSettings
from shellkeep.targets.inventory import ListedHost
from shellkeep.tools.arguments import AsRoot, Background, Batch, Confirm, Hosts, OutputBudget, ShellCommand, Timeout
from shellkeep.tools.groups import run_on_hosts

_PROBE_SECS = 12
_MOST_LISTED_TRIED = 100


async def server_hosts(
    call: Call, host: Annotated[str | None, Field(description="Only these: name, `a,b` or `@group`")] = None
) -> HostList:
    """List the configured hosts and pods, or this machine if there are none, with whether a new login works and
    Docker answers. Changes nothing. This machine is always host `local`."""
    hosts = call.core.hosts
    call.looks("probe hosts")
    roster = await hosts.roster()
    names = await hosts.names(host) if host else list(roster.tables) or [LOCAL]
    entries = [_entry(name, roster.tables.get(name, HostSettings())) for name in names]
    notes: list[str] = []
    listed = [name for name in names if name not in roster.written]
    spared = set(listed) if len(listed) > _MOST_LISTED_TRIED and not host else set()
    slots = asyncio.Semaphore(call.core.settings.max_parallel_hosts)
    call.lift_limit()
    last_start = asyncio.get_running_loop().time() + max(call.time_left - _PROBE_SECS, 1)

    async def try_login(entry: HostEntry) -> None:
        try:
            async with asyncio.timeout(_PROBE_SECS):
                found = await hosts.several(entry.name)
                entry.read_only = found[0].rules.read_only or None
                entry.pods = [str(each.pod) for each in found if each.pod] or None
                async with found[0].afresh() as fresh:
                    await fresh.login()
                    entry.reachable = True
                    notes.extend(fresh.take_notices())
                    entry.docker = (await fresh.probe_docker()).exit_code == 0
        except (ShellkeepError, TimeoutError) as error:
            entry.error = call.redact(str(error) or f"No answer within {_PROBE_SECS} s.")

    async def probe(entry: HostEntry) -> None:
        async with slots:
            if entry.name in spared or asyncio.get_running_loop().time() > last_start:
                entry.tried = False
            else:
                await try_login(entry)

    await asyncio.gather(*map(probe, entries))
    if untried := sum(entry.tried is False for entry in entries):
        notes.append(f"{untried} hosts were not tried, as there are so many. Pass host to try some.")
    return HostList(hosts=entries, note=" ".join(notes) or None)


def _entry(name: str, table: HostSettings) -> HostEntry:
    address = table.ssh or table.selector or table.pod
    if isinstance(table, ListedHost) and table.ssh:
        address = "".join([f"{table.user}@" if table.user else "", table.ssh, f":{table.port}" if table.port else ""])
    return HostEntry(name=name, reachable=False, docker=False, address=address, groups=table.groups or None)


async def server_run(
    call: Call,
    command: ShellCommand,
    host: Hosts = None,
    as_root: AsRoot = False,
    timeout: Timeout = None,
    background: Background = False,
    budget: OutputBudget = None,
    confirm: Confirm = False,
    batch: Batch = None,
) -> RunResult:
    """Run a shell command on one or many hosts, in the stacks folder, keeping no state. Reads run at once; anything
    else returns a preview first. To keep folder and variables use session_exec; for files, server_file_*."""
    check_text(command)
    if budget:
        budget.check()

    def on(server: Host) -> Command:
        route, rules = route_to(server, as_root=as_root), server.rules.by_default("changes")
        return Command(
            text=command,
            stands_alone=True,
            route=route,
            rules=rules,
            timeout=timeout,
            budget=budget,
            background=background,
        )

    return await run_on_hosts(call, host, on, batch)
