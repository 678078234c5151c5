"""Secrets that a command may print, learnt before it runs so that even its live output is masked."""

import re

from shellkeep.engine.host import secret_values, unlike_settings
from shellkeep.engine.route import Route
from shellkeep.gate.classify import Context
from shellkeep.gate.verdict import Part, PathUse, Risk, Use, Verdict
from shellkeep.probes.inspection import inspect
from shellkeep.quoting import QUOTED, unquote
from shellkeep.shell.machine import Machine

_ASSIGNMENT = re.compile(rf"(?<![\w-])(\w++)=((?>[^\s;&|()'\"\\$`]++|{QUOTED})++)", re.DOTALL)
_DOCKER = {("docker",), ("docker-compose",), ("podman",)}
_SHOWS_ENVIRONMENT = {"config", "exec", "inspect", "logs", "up"}


async def within_reach(text: str, verdict: Verdict, route: Route, machine: Machine, context: Context) -> list[str]:
    """What it assigns to secret-named variables, and what docker could show of its containers' environment."""
    assigned = _ASSIGNMENT.findall(text) if "=" in text else ()
    secrets = secret_values({name: unquote(value) for name, value in assigned})
    words = {word for part in verdict.parts if part.words[:1] in _DOCKER and not part.remote for word in part.words}
    if route.container or words.isdisjoint(_SHOWS_ENVIRONMENT):
        return secrets
    secrets += await route.host.container_secrets(machine)
    if "config" in words:  # Compose fills in values from the .env files here
        filling = Part("compose config", Risk.READ, "", paths=(PathUse(".", Use.SEARCH),))
        found = await inspect(Verdict((filling,)), machine, context, check_git_config=False)
        secrets += unlike_settings(found.secrets)
    return secrets
