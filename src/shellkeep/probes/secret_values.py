"""Finds the values in the credential files that a read might show without naming them."""

import asyncio
import secrets

from shellkeep.gate.context import Context
from shellkeep.output.secrets.credential_files import decode, secrets_in, values_in
from shellkeep.output.secrets.values import looks_generated
from shellkeep.probes.probing import LATE
from shellkeep.quoting import to_bytes, to_name
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

_SEARCH, _READ = script(__file__, "find_secrets"), script(__file__, "read_secrets")
SEARCH_SECS = 2
_GRACE_SECS = 4
_MAX_ROOTS = 200
_MAX_FILES = 200
_MAX_FILE_BYTES = 65_536
_MAX_VALUES = 5_000
_GENERATED_CHARS = 12


async def look_up_secrets(
    machine: Machine, context: Context, roots: list[str], repositories: list[str]
) -> tuple[list[str], str | None]:
    """The values to mask, and a note if some may be missing. `roots` are as `probing.request` makes them."""
    credentials, folder = context.credentials, context.folder or ""
    wanted = [*roots, *("r" + path for path in dict.fromkeys(repositories))]
    values: dict[str, None] = {}
    try:
        async with asyncio.timeout(SEARCH_SECS + _GRACE_SECS):
            hints, mark, limit = "\n".join(credentials.name_hints()), secrets.token_hex(16), str(_MAX_FILE_BYTES)
            showing = (credentials.likely_pattern(), mark, limit, "1" if repositories else "")
            found = await machine.script(_SEARCH, folder, str(SEARCH_SECS), hints, *showing, *wanted[:_MAX_ROOTS])
            names = dict.fromkeys(to_name(found.stdout.partition(mark.encode())[0] + b"\n" + found.stderr).split("\n"))
            paths = [name.replace("\1", "\n") for name in names if name.startswith("/") and credentials.why(name)]
            paths = [path for path in paths if not credentials.is_own(path) or path.endswith((".toml", "token"))]
            paths.sort(key=lambda path: path.count("/"))
            files = _shown(found.stdout, mark)
            if unread := ["p" + path for path in paths[:_MAX_FILES] if path not in files]:
                read = await machine.script(_READ, folder, mark, limit, "20" if repositories else "0", *unread)
                files |= _shown(read.stdout, mark)
            if paths:
                values = await asyncio.to_thread(_all_values, [data for path in paths for data in files.get(path, ())])
            is_whole = LATE not in names and len(wanted) <= _MAX_ROOTS and len(paths) <= _MAX_FILES
    except TimeoutError:
        is_whole = False
    note = (
        "The search for credential files under this folder was cut short, so their values may not all be masked. "
        "Name a smaller folder to be sure."
    )
    return list(values)[:_MAX_VALUES], None if is_whole and len(values) <= _MAX_VALUES else note


async def loaded_secrets(machine: Machine, context: Context, files: list[str], *, surely: bool = True) -> list[str]:
    """The secrets in files that a command loads, or may load. `files` are as `probing.request` makes them."""
    mark, folder = secrets.token_hex(16), context.folder or ""
    read = await machine.script(_READ, folder, mark, str(_MAX_FILE_BYTES), "0", *files[:_MAX_FILES])
    found: dict[str, None] = {}
    for path, (data, *_) in _shown(read.stdout, mark).items():
        is_credential_file = surely and bool(context.credentials.why(path))
        found |= dict.fromkeys(secrets_in(decode(data), is_credential_file=is_credential_file))
    # A development password is often the project's name, which a guess is no reason to mask everywhere.
    return [value for value in found if surely or looks_generated(to_bytes(value), _GENERATED_CHARS)][:_MAX_VALUES]


def _shown(output: bytes, mark: str) -> dict[str, list[bytes]]:
    """The versions of each file, from what show.sh printed."""
    files: dict[str, list[bytes]] = {}
    for record in output.split(mark.encode())[1:]:
        path, _, data = record.partition(b"\0")
        files.setdefault(to_name(path), []).append(data)
    return files


def _all_values(files: list[bytes]) -> dict[str, None]:
    return dict.fromkeys(value for data in files for value in values_in(decode(data)))
