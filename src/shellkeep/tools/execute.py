import os
import re
import shutil
from typing import Annotated

from pydantic import Field

from shellkeep.engine.actions.command import Command
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.pipeline import perform
from shellkeep.errors import InvalidRequest
from shellkeep.quoting import QUOTED, split_words, visible
from shellkeep.results import CommandResult
from shellkeep.tools.arguments import Confirm


async def execute_command(
    call: Call,
    command: Annotated[str, Field(description="Program and arguments, quoted as in a shell")],
    working_directory: Annotated[str | None, Field(description="Folder to run in (default: the server's)")] = None,
    timeout_ms: Annotated[
        int, Field(gt=0, le=300_000, description="Milliseconds until killed (default 30000)")
    ] = 30_000,
    capture_output: Annotated[bool, Field(description="false discards the output (default true)")] = True,
    confirm: Confirm = False,
) -> CommandResult:
    """Run one program on this machine, with no shell, and wait for its end. It may change things; a destructive
    command is previewed first. For pipes, globs, variables or state, use session_exec."""
    check_text(command)
    words = split_words(command, instead="session_exec")
    if not words:
        raise InvalidRequest("The command is empty. Give one to run.")
    route = route_to(call.core.hosts.local)
    place = await route.reach()
    folder = place.login_folder
    if working_directory:
        folder = os.path.realpath(os.path.join(folder, os.path.expanduser(working_directory)))  # noqa: ASYNC240
        if not (os.path.isdir(folder) and os.access(folder, os.X_OK)):  # noqa: ASYNC240
            raise InvalidRequest(
                f"working_directory {_quoted(working_directory)} is not a folder we can enter. Name one that exists."
            )
    if not _is_program(words[0], folder, place.facts.environment.get("PATH", os.defpath)):
        raise InvalidRequest(
            f"The program {_quoted(words[0])} was not found, or is not executable. Check its name and that it is "
            "installed. Shell builtins and VAR=value need session_exec."
        )
    action = Command(
        text=command,
        words=words,
        route=route,
        rules=route.host.rules,
        folder=folder,
        timeout=timeout_ms / 1000,
        keep_output=capture_output,
        blocking=True,
    )
    done = await perform(call, action)
    if re.search(r"[;|<>]|&&", re.sub(QUOTED, "", command, flags=re.DOTALL)):
        no_shell = "There is no shell here, so ; | < > and && were passed as text. session_exec obeys them."
        done.note = f"{done.note or ''} {no_shell}".lstrip()
    shared = {name: value for name, value in done if name in CommandResult.model_fields and name != "truncated"}
    return CommandResult(**shared, output_truncated=bool(done.truncated), execution_time_ms=done.duration_ms or 0)


def _is_program(name: str, folder: str, path: str) -> bool:
    search = os.pathsep.join(os.path.join(folder, entry) for entry in path.split(os.pathsep))
    return not name.startswith("-") and bool(
        shutil.which(os.path.join(folder, name) if "/" in name else name, path=search)
    )


def _quoted(text: str) -> str:
    return "'" + visible(text[:100]) + "'"
