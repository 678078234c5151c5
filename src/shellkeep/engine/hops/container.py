"""Into a container, by the host's own Docker program. On a pod, into another of its containers."""

import contextlib
from dataclasses import dataclass

from shellkeep.engine.host import Host, secret_values
from shellkeep.engine.place import Place
from shellkeep.engine.route import Hop, Route
from shellkeep.errors import InvalidRequest, TargetError
from shellkeep.shell.machine import Machine
from shellkeep.targets.docker import DockerTarget
from shellkeep.targets.kubernetes import PodTarget
from shellkeep.targets.sudo import SudoTarget


@dataclass(frozen=True)
class Container(Hop):
    name: str
    user: str | None = None
    as_root: bool = False

    @property
    def traits(self) -> dict[str, str]:
        return {"Container": self.name} | ({"User": self.user} if self.user else {})

    async def wrap(self, host: Host, outer: Place) -> Machine:
        if isinstance(pod := outer.machine.target, PodTarget):
            if self.user:
                raise InvalidRequest("kubectl cannot choose the user in a pod. Leave user out.")
            inside = pod.within(self.name)
            return Machine(SudoTarget(inside, host.sudo_password) if self.as_root else inside)
        user = "0" if self.as_root else self.user
        return Machine(DockerTarget(outer.machine.target, self.name, program=host.docker, user=user))

    async def arrive(self, machine: Machine, outer: Place) -> Place:
        facts = await machine.facts(anew=True)  # it may have been replaced by another of the same name
        redactor = outer.redactor.including(secret_values(facts.environment))
        return Place(machine, facts, facts.login_folder, redactor, has_init=False)


async def end_inside(host: Host, container: str, tag: str) -> None:
    """End what a `docker exec` on the host started, which killing that program leaves running."""
    with contextlib.suppress(TargetError, TimeoutError):  # a container that is gone took the process along
        place = await Route(host, (Container(container, as_root=True),)).reach()
        await place.machine.end_processes(tag)
