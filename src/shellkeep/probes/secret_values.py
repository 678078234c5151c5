"""Finds the values in the credential files that a read might show without naming them."""

import asyncio
import re
import secrets
from collections.abc import Iterator

from shellkeep.gate.context import Context
from shellkeep.output.secrets.names import is_secret_name
from shellkeep.probes.probing import LATE
from shellkeep.quoting import to_name, to_text
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine

_SEARCH, _READ = script(__file__, "find_secrets"), script(__file__, "read_secrets")
SEARCH_SECS = 2
_GRACE_SECS = 4
_MAX_ROOTS = 200
_MAX_FILES = 200
_MAX_FILE_BYTES = 65_536
_MAX_VALUES = 5_000
_ORDINARY = frozenset({"127.0.0.1", "0.0.0.0", "staging"})


async def look_up_secrets(
    machine: Machine, context: Context, roots: list[str], repositories: list[str]
) -> tuple[list[str], str | None]:
    """The values to mask, and a note if some may be missing. `roots` are as `probing.request` makes them."""
    credentials, folder = context.credentials, context.folder or ""
    wanted = [*roots, *("r" + path for path in dict.fromkeys(repositories))]
    values: dict[str, None] = {}
    try:
        async with asyncio.timeout(SEARCH_SECS + _GRACE_SECS):
            hints = "\n".join(credentials.name_hints())
            found = await machine.script(_SEARCH, folder, str(SEARCH_SECS), hints, *wanted[:_MAX_ROOTS])
            names = dict.fromkeys(to_name(found.stdout + b"\n" + found.stderr).split("\n"))
            paths = [name.replace("\1", "\n") for name in names if name.startswith("/") and credentials.why(name)]
            paths = [path for path in paths if not credentials.is_own(path) or path.endswith((".toml", "token"))]
            paths.sort(key=lambda path: path.count("/"))
            if paths:
                mark, committed = secrets.token_hex(16), "20" if repositories else "0"
                read = await machine.script(_READ, folder, mark, str(_MAX_FILE_BYTES), committed, *paths[:_MAX_FILES])
                values = await asyncio.to_thread(_all_values, to_text(read.stdout).split(mark))
            is_whole = LATE not in names and len(wanted) <= _MAX_ROOTS and len(paths) <= _MAX_FILES
    except TimeoutError:
        is_whole = False
    note = (
        "The search for credential files under this folder was cut short, so their values may not all be masked. "
        "Name a smaller folder to be sure."
    )
    return list(values)[:_MAX_VALUES], None if is_whole and len(values) <= _MAX_VALUES else note


def _all_values(texts: list[str]) -> dict[str, None]:
    return dict.fromkeys(value for text in texts for value in values_in(text) if value.lower() not in _ORDINARY)


def values_in(text: str) -> Iterator[str]:
    """The values in a credential file of any usual format, without the names that they go by."""
    for line in re.split(r"[\r\n\0]+", text):
        line = line.strip()
        if line.startswith("-----") or "\ufffd" in line or re.fullmatch(r"[\[\]{},]*|\[.*\]", line):
            continue
        yield from re.findall(r"://[^\s:/@]{0,256}:([^\s@/]+)@", line)
        pairs = re.findall(r'"([^"\\]{1,256})"\s*:\s*"((?>[^"\\]|\\.)*+)"', line) if line[0] in '{["' else []
        setting = re.fullmatch(r"(?:#\s*|-\s+|export\s+)?([\w./:@-]{1,256}?)\s*(?:=(?!=*$)|:\s)\s*(.*)", line)
        if pairs or setting:
            for name, value in pairs or [setting.groups() if setting else ()]:
                yield from _forms(value)
                if 0 < len(value) < 8 and not pairs and is_secret_name(name):
                    yield line  # too short to mask wherever it appears
        elif words := re.findall(r"\b(?:password|account)\s+(\S+)", line):
            yield from words
        elif not re.fullmatch(r"#.*|[\w.\"-]+:\s*[\[{]?|[\w.-]{1,24}=|(machine|login) \S+", line):
            yield line
            yield from (field for field in re.split(r"[\s:]+", line) if len(field) >= 16)
            yield line.rpartition(":")[2].strip("\"'")


def _forms(value: str) -> Iterator[str]:
    if quoted := re.match(r"""(["'])((?>\\.|(?!\1).)*+)""", value):
        value = quoted[2]
    else:
        yield re.split(r"\s#", value, maxsplit=1)[0].rstrip()
    yield value
    yield from (line for line in value.split("\\n") if not line.startswith("-----"))
