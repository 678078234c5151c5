"""Whether a delete only clears what a project makes again by itself, such as caches and installed packages."""

from shellkeep.gate.verdict import Touch
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine


async def is_rebuildable(touch: Touch, machine: Machine, folder: str, workspace: str) -> bool:
    wanted = ("g" if touch.glob else "p") + touch.path
    return not (await machine.script(script(__file__, "rebuildable"), folder, workspace, wanted, *touch.find)).exit_code
