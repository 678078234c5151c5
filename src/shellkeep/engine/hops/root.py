"""To root, by sudo."""

from dataclasses import dataclass

from shellkeep.engine.host import Host, secret_values
from shellkeep.engine.place import Place
from shellkeep.engine.route import Hop
from shellkeep.shell.machine import Machine
from shellkeep.targets.sudo import SudoTarget


@dataclass(frozen=True)
class Root(Hop):
    as_root = True

    async def wrap(self, host: Host, outer: Place) -> Machine:
        return Machine(SudoTarget(outer.machine.target, host.sudo_password))

    async def arrive(self, machine: Machine, outer: Place) -> Place:
        facts = await machine.facts()
        redactor = outer.redactor.including(secret_values(facts.environment))
        return Place(machine, facts, outer.folder, redactor, has_init=outer.has_init)
