"""Into a sandbox, in which only a workspace is writable."""

from dataclasses import dataclass, replace

from shellkeep.engine.host import Host
from shellkeep.engine.place import Place
from shellkeep.engine.route import Hop
from shellkeep.settings import config_path
from shellkeep.shell.machine import Machine


@dataclass(frozen=True)
class Sandbox(Hop):
    workspace: str | None = None
    """By default the stacks folder, if that is narrow enough."""
    owner: str | None = None
    """Whose alone it is. The owner closes it, with `Host.close_behind`."""

    @property
    def traits(self) -> dict[str, str]:
        return {"Sandbox": "yes"}

    async def wrap(self, host: Host, outer: Place) -> Machine:
        from shellkeep.targets.sandbox.outside import refuses
        from shellkeep.targets.sandbox.target import SandboxTarget

        target, workspace = outer.machine.target, self.workspace
        if workspace is None and not await refuses(target, outer.folder):
            workspace = outer.folder
        sandbox = await SandboxTarget.open(
            target,
            workspace=workspace,
            network=host.settings.sandbox_network,
            hosts=host.settings.sandbox_hosts,
            hidden=[await outer.machine.data_folder(), *([str(config_path())] if host.is_local else [])],
            find_credentials=host.credentials.find_expression(),
            is_credential=lambda path: host.credentials.why(path) is not None,
        )
        return Machine(sandbox, outside=outer.machine)

    async def arrive(self, machine: Machine, outer: Place) -> Place:
        from shellkeep.targets.sandbox.target import SandboxTarget

        assert isinstance(machine.target, SandboxTarget)
        return replace(outer, machine=machine, folder=self.workspace or outer.folder, sandbox=machine.target)
