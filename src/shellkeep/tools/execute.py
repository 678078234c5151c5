import os
import re
import shutil
from typing import Annotated

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.engine.command import start
from shellkeep.engine.gatekeeper import Command, admit, check_text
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
    host = call.core.hosts.local
    place = await host.place()
    folder = place.folder if place.sandbox else place.facts.login_folder
    if working_directory:
        folder = os.path.realpath(os.path.join(folder, os.path.expanduser(working_directory)))  # noqa: ASYNC240
        if not (os.path.isdir(folder) and os.access(folder, os.X_OK)):  # noqa: ASYNC240
            raise InvalidRequest(
                f"working_directory {_quoted(working_directory)} is not a folder we can enter. Name one that exists."
            )
    request = Command(command, place, host.rules, folder, words)
    if not _is_program(words[0], folder, place.facts.environment.get("PATH", os.defpath)):
        raise InvalidRequest(
            f"The program {_quoted(words[0])} was not found, or is not executable. Check its name and that it is "
            "installed. Shell builtins and VAR=value need session_exec."
        )
    judgement = await admit(call, request)
    execution = start(call, request, judgement, timeout=timeout_ms / 1000, keep_output=capture_output)
    if re.search(r"[;|<>]|&&", re.sub(QUOTED, "", command, flags=re.DOTALL)):
        execution.notes.append(
            "There is no shell here, so ; | < > and && were passed as text. session_exec obeys them."
        )
    await execution.wait(call, blocking=True)
    output = execution.ended()
    assert execution.exit_code is not None
    return CommandResult(
        stdout=output.stdout,
        stderr=output.stderr,
        exit_code=execution.exit_code,
        timed_out=execution.timed_out,
        output_truncated=output.truncated,
        execution_time_ms=execution.duration_ms,
        output_id=output.output_id,
        note=execution.note,
    )


def _is_program(name: str, folder: str, path: str) -> bool:
    search = os.pathsep.join(os.path.join(folder, entry) for entry in path.split(os.pathsep))
    return not name.startswith("-") and bool(
        shutil.which(os.path.join(folder, name) if "/" in name else name, path=search)
    )


def _quoted(text: str) -> str:
    return "'" + visible(text[:100]) + "'"
