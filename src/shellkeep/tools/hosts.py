import asyncio

from shellkeep.engine.actions.command import Command
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.host import Host
from shellkeep.errors import ShellkeepError
from shellkeep.results import HostEntry, HostList, RunResult
from shellkeep.settings import LOCAL, HostSettings
from shellkeep.tools.arguments import AsRoot, Background, Batch, Confirm, Hosts, OutputBudget, ShellCommand, Timeout
from shellkeep.tools.groups import run_on_hosts

_PROBE_SECS = 12


async def server_hosts(call: Call) -> HostList:
    """List the configured hosts, or this machine if there are none, with whether each answers and has Docker.
    Changes nothing. This machine is always host `local`."""
    core = call.core
    call.looks("probe hosts")
    notes: list[str] = []

    async def probe(name: str, table: HostSettings) -> HostEntry:
        entry = HostEntry(name=name, reachable=False, docker=False, address=table.ssh, groups=table.groups or None)
        try:
            host = await core.hosts.one(name)
            entry.read_only = host.rules.read_only or None
            async with host.afresh() as fresh, asyncio.timeout(_PROBE_SECS):
                await fresh.login()
                entry.reachable = True
                notes.extend(fresh.take_notices())
                entry.docker = (await fresh.probe_docker()).exit_code == 0
        except (ShellkeepError, TimeoutError) as error:
            entry.error = call.redact(str(error) or f"No answer within {_PROBE_SECS} s.")
        return entry

    tables = core.settings.hosts or {LOCAL: HostSettings()}
    entries = await asyncio.gather(*(probe(name, table) for name, table in tables.items()))
    return HostList(hosts=entries, note=" ".join(notes) or None)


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
        return Command(text=command, route=route, rules=rules, timeout=timeout, budget=budget, background=background)

    return await run_on_hosts(call, host, on, batch)
