"""A dotenv file as an agent may know it: its keys, and no value that could be a secret."""

import re
import secrets
import string
from collections.abc import Callable, Iterable

from shellkeep.content.dotenv import Dotenv
from shellkeep.errors import InvalidRequest
from shellkeep.files.locating import Location
from shellkeep.files.service import Files, PlannedWrite
from shellkeep.output.secrets.credential_files import secrets_in
from shellkeep.output.secrets.names import is_secret_name, split_name, words
from shellkeep.output.secrets.values import looks_generated
from shellkeep.undo.backups import Content

Hide = Callable[[Iterable[str]], None]

_GENERATED_CHARS = 48
_NEW_FILE_MODE = 0o600
_MOST_BYTES = 1 << 20
_MOST_UNCLEAR = 10
_PLAIN_WORDS = words(
    "true false yes no on off 0 1 debug info warn warning error production development staging test localhost"
)
_COUNTED = words(
    "port timeout ttl interval seconds secs ms minutes hours days size count max min limit workers threads "
    "concurrency replicas retries uid gid puid pgid"
)


def generate() -> str:
    """Letters and digits, which need no escape in a URL or a shell."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(_GENERATED_CHARS))


def is_plain(key: str, value: str) -> bool:
    """Whether the value is plainly no secret."""
    if is_secret_name(key):
        return False
    name = split_name(key)
    is_counted = not _COUNTED.isdisjoint(name) or key.upper() == "PGPORT"
    return value.lower() in _PLAIN_WORDS or (is_counted and bool(re.fullmatch("[0-9]{1,5}", value)))


def could_be_secret_of(key: str, value: str) -> bool:
    """Whether to mask it in all output, where a host name or a word would be missed."""
    return is_secret_name(key) or looks_generated(value.encode(), 16)


async def list_keys(files: Files, path: str, hide: Hide) -> str:
    place, content = await files.open(path, dotenv=True)
    place.require_file()
    dotenv = _parse(place, content, hide)
    lines = [_state(key, value) for key, value in dotenv.values.items()] or [f"{place.shown} has no keys."]
    return "\n".join([*lines, *_remarks(dotenv)])


async def plan_change(
    files: Files, path: str, key: str, value: str | None, hide: Hide, *, generated: bool
) -> PlannedWrite:
    """A `value` of None removes the key."""
    place, old = await files.open(path, dotenv=True, to_write=True)
    if value is None:
        place.require_file()
    elif old is None and place.first_missing != place.path:
        raise InvalidRequest(f"The folder of {place.shown} does not exist. Make it first.")
    if generated and not files.is_protected(place) and not is_secret_name(key):
        raise InvalidRequest(
            f"{place.shown} is no credential file, and {key} no secret's name, so any read would show the new value. "
            "Use a file such as .env, or a name such as APP_SECRET."
        )
    dotenv = _parse(place, old, hide)
    lines = [f"-{_state(key, entry.value)}" for entry in dotenv.entries if entry.key == key]
    if value is None:
        data = dotenv.without(key)
        summary = f"Removed {key} from {place.shown}." if lines else f"{key} is not in {place.shown}."
    else:
        data, summary = dotenv.with_value(key, value), f"{'Generated' if generated else 'Set'} {key} in {place.shown}."
        unseen = f"{key} gets {'a generated' if generated else 'the given'} value"
        lines.append("+" + (unseen if value and not is_plain(key, value) else _state(key, value)))
    diff = "\n".join([*lines, *_remarks(dotenv)]) or "[The content stays the same.]"
    summary = " ".join([summary, *_remarks(dotenv)])
    return PlannedWrite(place, old, Content(data, old.mode if old else _NEW_FILE_MODE), diff, summary)


def _parse(place: Location, content: Content | None, hide: Hide) -> Dotenv:
    data = content.data if content else b""
    if len(data) > _MOST_BYTES:
        raise InvalidRequest(f"{place.shown} is over 1 MB, which no dotenv file is. Name the right file.")
    dotenv = Dotenv(data)
    if dotenv.text.is_binary:
        raise InvalidRequest(f"{place.shown} is binary, or UTF-16 without a byte-order mark. Have it saved as UTF-8.")
    hide(secrets_in(dotenv.text.raw, is_credential_file=False))
    return dotenv


def _state(key: str, value: str) -> str:
    return f"{key}={value}" if is_plain(key, value) else f"{key} is {'set' if value else 'empty'}"


def _remarks(dotenv: Dotenv) -> list[str]:
    if not dotenv.unclear:
        return []
    numbers = ", ".join(map(str, dotenv.unclear[:_MOST_UNCLEAR])) + (" ..." if dotenv.unclear[_MOST_UNCLEAR:] else "")
    return [f"[Not KEY=value, or with an unclosed quote: line {numbers}.]"]
