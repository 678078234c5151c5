from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from shellkeep.engine.actions.files import FileWrite, KeysRead
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import perform
from shellkeep.errors import InvalidRequest
from shellkeep.output.redact import MASK
from shellkeep.results import FileResult
from shellkeep.tools.arguments import AsRoot, Confirm, Host
from shellkeep.tools.files import Container
from shellkeep.tools.sites import sites

if TYPE_CHECKING:
    from shellkeep.files.service import Files, PlannedWrite


async def server_env(
    call: Call,
    path: Annotated[str, Field(min_length=1, description="A dotenv file, such as .env")],
    action: Annotated[Literal["list", "set", "unset"], Field(description="Default list")] = "list",
    key: Annotated[str | None, Field(description="For set and unset")] = None,
    value: Annotated[str | None, Field(description="For set: plain text, unquoted")] = None,
    generate: Annotated[bool, Field(description="Set a random value (default false)")] = False,
    host: Host = None,
    container: Container = None,
    as_root: AsRoot = False,
    confirm: Confirm = False,
) -> FileResult:
    """List a dotenv file's keys, or set, generate or unset one value, with no secret shown. Changes preview first."""
    from shellkeep.files import env

    key = key and key.strip()
    _check(action, key, value, generate)
    site = await sites(call, None, host, container, as_root)
    if isinstance(site, list):
        raise InvalidRequest("server_env works on one host at a time. Name one.")
    if action == "list":
        return await perform(call, KeysRead(path=path, **site))
    assert key
    new = env.generate() if generate else value

    def hide(values: Iterable[str]) -> None:
        site["route"].host.hide([*values, *([new] if new and env.could_be_secret_of(key, new) else ())])

    def plan(files: "Files") -> Awaitable["PlannedWrite"]:
        return env.plan_change(files, path, key, new, hide, generated=generate)

    done = await perform(call, FileWrite(what=f"{action} {key} in {path}", plan=plan, keys_only=True, **site))
    done.backup_id = None  # no tool writes a whole .env, so change_undo is the way back
    return done


def _check(action: str, key: str | None, value: str | None, generate: bool) -> None:
    from shellkeep.content.dotenv import KEY, check_value

    if action != "set" and (value is not None or generate):
        raise InvalidRequest('value and generate go with action="set". Add that, or leave them out.')
    if action == "set" and (value is not None) == generate:
        raise InvalidRequest("Give either value or generate=true.")
    if action != "list" and not KEY.fullmatch(key or ""):
        raise InvalidRequest("key is a name of letters, digits and _, such as DB_PASSWORD. Give the value apart.")
    if value and MASK.search(value):
        raise InvalidRequest("The value holds a [REDACTED:...] mask, which would be written in place of a real value.")
    if value is not None:
        check_value(value)
