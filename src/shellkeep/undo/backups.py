"""Earlier contents of files, by `backup_id`.

That is another name for the write's change, whose record has the content. Where there is no such record, as for a
write that changes no content or on a target with no awk, it is a file of its own: one JSON line, then the bytes.
"""

import hashlib
import json
import re
import secrets
from typing import NamedTuple

from shellkeep.content.text import cause, printable
from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.scripts import script
from shellkeep.shell.machine import Machine
from shellkeep.undo.changes.record import ChangeRecord

VERSION = 1
MAX_COUNT = 500
MAX_KILOBYTES = 256 * 1024
_ID = r"bak-[0-9a-f]{12}"


class Content(NamedTuple):
    data: bytes
    mode: int | None
    """None leaves a new file's mode to the umask."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def backup_of(change_id: str) -> str:
    return change_id.replace("chg-", "bak-")


class Backups:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    async def save(self, path: str, content: Content) -> str:
        """Keep `content`, drop the oldest backups that no longer fit, and return the new one's id."""
        backup_id = f"bak-{secrets.token_hex(6)}"
        header = {"version": VERSION, "path": path, "mode": content.mode, "sha256": digest(content.data)}
        record = json.dumps(header).encode() + b"\n" + content.data
        limits = map(str, (len(record), MAX_COUNT, MAX_KILOBYTES))
        done = await self._machine.script(
            script(__file__, "backup"), await self._folder(), backup_id, *limits, stdin=record, timeout=120
        )
        if done.exit_code:
            raise ShellkeepError(
                f"Could not back up {printable(path)}: {cause(done.stderr)}. "
                "Nothing was written: mend that, or set backup=false."
            )
        return backup_id

    async def load(self, backup_id: str, path: str) -> Content:
        """A backup goes only to the path that it came from, so an id opens no way to any other file."""
        if not re.fullmatch(_ID, backup_id):
            raise InvalidRequest("from_backup is not a backup id. Give the backup_id of an earlier write or edit.")
        record = await ChangeRecord.at(self._machine, backup_id.replace("bak-", "chg-"))
        places = f"{await self._folder()}/{backup_id}", record.folder, path
        done = await self._machine.script(script(__file__, "load_backup"), *places, timeout=120)
        if done.exit_code == 2:
            raise InvalidRequest(f"Backup {backup_id} is of another file, and can only be restored there.")
        if done.exit_code:
            raise InvalidRequest(
                f"There is no backup {backup_id} here. Use the host, container and as_root of the call that made it; "
                "old backups are dropped."
            )
        line, _, data = done.stdout.partition(b"\n")
        if re.fullmatch(rb"[0-7]+", line):
            return Content(data, int(line, 8))
        try:
            header = json.loads(line)
            if header["version"] != VERSION:
                raise ShellkeepError(f"Backup {backup_id} comes from another version of Shellkeep. Use that one.")
            origin, mode, whole = str(header["path"]), int(header["mode"]), header["sha256"] == digest(data)
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            raise ShellkeepError(f"Backup {backup_id} is damaged, so nothing was written. Use another.")
        if origin != path:
            raise InvalidRequest(f"Backup {backup_id} is of {printable(origin)}, and can only be restored there.")
        return Content(data, mode)

    async def discard(self, backup_id: str) -> None:
        await self._machine.script('rm -f "$1/$2"', await self._folder(), backup_id)

    async def _folder(self) -> str:
        return await self._machine.data_folder() + "/backups"
