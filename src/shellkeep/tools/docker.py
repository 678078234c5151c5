import re
import secrets
from typing import Annotated

from pydantic import Field

from shellkeep.engine.action import Permit
from shellkeep.engine.actions.command import Command
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.host import Host as Server
from shellkeep.engine.pipeline import perform
from shellkeep.errors import InvalidRequest
from shellkeep.gate.verdict import Part, Risk
from shellkeep.quoting import display, split_words
from shellkeep.results import ExecResult, RunResult
from shellkeep.shell.protocol import TAG_VARIABLE
from shellkeep.targets.docker import program_words
from shellkeep.tools.arguments import AsRoot, Background, Batch, Confirm, Host, Hosts, Timeout
from shellkeep.tools.groups import run_on_hosts
from shellkeep.tools.replies import as_one_text

_EXEC_OPTION_WITH_VALUE = re.compile(r"-[dit]*[euw]|--(?:env|env-file|user|workdir|detach-keys)")


async def docker_exec(
    call: Call,
    container: Annotated[str, Field(description="Container name or id")],
    command: Annotated[str, Field(description="What to run in it")],
    host: Host = None,
    shell: Annotated[
        bool, Field(description="true allows pipes and variables (default false: split into words)")
    ] = False,
    workdir: Annotated[str | None, Field(description="Folder in the container (default: the image's)")] = None,
    user: Annotated[str | None, Field(description="User in the container (default: the image's)")] = None,
    timeout: Annotated[float | None, Field(gt=0, description="Seconds until it is killed (default 3600)")] = None,
    confirm: Confirm = False,
) -> RunResult:
    """Run one command inside a running container on a host. Reads run at once; anything else returns a preview
    first. To keep state, open a docker session; to manage containers, use docker_cli."""
    check_text(command)
    words = None if shell else split_words(command, instead="shell=true")
    route = route_to(await call.core.hosts.one(host), container, user=user or None)
    call.redactor = route.host.redactor  # for the record, if the container cannot be entered
    place = await route.reach()
    action = Command(
        stands_alone=True,
        text=command,
        words=words,
        also=(Part(f"docker exec {container}", Risk.READ, "enters the container", ("docker", "exec", container)),),
        route=route,
        reached=place,
        rules=route.host.rules.by_default("changes"),
        folder=await place.resolve_folder(workdir) if workdir else place.folder,
        timeout=timeout,
    )
    return as_one_text(await perform(call, action))


async def docker_cli(
    call: Call,
    args: Annotated[str, Field(description="What follows `docker`, such as `compose up -d`; no shell")],
    host: Hosts = None,
    as_root: AsRoot = False,
    timeout: Timeout = None,
    background: Background = False,
    confirm: Confirm = False,
    batch: Batch = None,
) -> RunResult:
    """Run the docker command line, Compose included, on hosts, in the stacks folder. Reads such as ps and logs run
    at once; anything else returns a preview first. For a command inside a container, use docker_exec."""
    check_text(args)
    words = split_words(args, instead="server_run")
    if words[:1] == ["docker"]:
        raise InvalidRequest("args is what follows `docker`. Leave that first word out.")

    def on(server: Server) -> Command:
        server.refuse_if_sandboxed("Docker")
        program = program_words(server.docker)
        action = _DockerCommand(
            text=f"docker {args}",
            words=["docker", *words],
            argv=[*program, *words],
            route=route_to(server, as_root=as_root),
            rules=server.rules.by_default("changes"),
            timeout=timeout,
            background=background,
        )
        if container := _exec_container(words):
            # Killing `docker exec` leaves its process running in the container, so that one gets a tag to be found by.
            tag = secrets.token_hex(8)
            action.argv = [*program, "exec", "-e", f"{TAG_VARIABLE}={tag}", *words[1:]]
            action.inside = container, tag
        return action

    return await run_on_hosts(call, host, on, batch)


class _DockerCommand(Command):
    async def run(self, permit: Permit) -> ExecResult:
        done, server = await super().run(permit), self.route.host
        program = program_words(server.docker)
        if done.exit_code == 127 and not (await self.place.machine.script('command -v "$1"', program[0])).stdout:
            raise InvalidRequest(
                f"{display(program)} is not installed on {server.name}. Install it, or fix the docker setting."
            )
        return done


def _exec_container(words: list[str]) -> str | None:
    rest = iter(words[1:] if words[:1] == ["exec"] else ())
    for word in rest:
        if _EXEC_OPTION_WITH_VALUE.fullmatch(word):
            next(rest, None)
        elif not word.startswith("-"):
            return word
    return None
