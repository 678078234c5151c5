"""Whether a delete only clears what a project makes again by itself, such as caches and installed packages."""

import re

from shellkeep.gate.verdict import Touch
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

_NAMES = re.compile(
    r"__pycache__|\.py[c\[]|_cache|node_modules|\.(?:next|nuxt|svelte-kit|parcel-cache|turbo|[tn]ox|egg-info)|target|venv"
)


def names_rebuildable(touch: Touch) -> bool:
    """Whether its pattern is aimed at such things, whatever it matches now."""
    return any(map(_NAMES.search, touch.find or [touch.path]))


async def is_rebuildable(touch: Touch, machine: Machine, folder: str, workspace: str) -> bool:
    wanted = ("g" if touch.glob else "p") + touch.path
    return not (await machine.script(script(__file__, "rebuildable"), folder, workspace, wanted, *touch.find)).exit_code
