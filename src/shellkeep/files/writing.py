"""Put new bytes in a file, all or nothing, by a script that finishes or undoes its work without us.

An existing file is rewritten in place. Renaming another over it would cut its hard links, drop its owner and ACLs,
and leave a container that mounts it with the old content.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator
from typing import NamedTuple

import anyio

from shellkeep.errors import LinkLost, ShellkeepError
from shellkeep.files.locating import Location, cause
from shellkeep.quoting import to_bytes
from shellkeep.targets.base import Process, Target, drain

_STEP_SECS = 120
_WIND_UP_SECS = 10

_WRITE = r"""
path=$1 first_missing=$2 old_sum=$3 old_mode=$4 old_size=$5 sum=$6 mode=$7 size=$8 key=$9 on_trial=${10}
folder=${path%/*}/ work= lock= made=
trap '' HUP INT TERM PIPE XFSZ

end() {
  [ -z "$work" ] || rm -rf "$work"
  [ -z "$lock" ] || rm -f "$lock"
  at=${path%/*}
  while [ -n "$made" ] && [ "${#at}" -ge "${#first_missing}" ]; do rmdir "$at" 2>/dev/null; at=${at%/*}; done
  echo "$1"
  exit
}
holds() {
  if command -v sha256sum >/dev/null; then found=$(sha256sum <"$1"); else found=$(shasum -a 256 <"$1"); fi
  [ "${found%% *}" = "$2" ]
}
has_mode() { [ "$((0$(stat -c %a "$path" 2>/dev/null || stat -f %Mp%Lp "$path")))" = "$((0$1))" ]; }
is_real() { (cd -P "$1" && [ "${PWD%/}" = "${1%/}" ]) 2>/dev/null; }
in_place() { is_real "$folder" && [ ! -L "$path" ] && { [ -f "$path" ] || [ ! -e "$path" ]; }; }
flush() { dd if=/dev/null of="$1" conv=notrunc,fsync 2>/dev/null; }
# The file is cut to size only at the end, so the blocks that the old content needs are never given up.
put() {
  { has_mode "$3" || { chmod "$3" "$path" && chmod u+w "$path"; }; } &&
    cat "$1" 1<>"$path" &&
    dd if=/dev/null of="$path" bs=1 seek="$2" 2>/dev/null &&
    { flush "$path"; has_mode "$3" || chmod "$3" "$path"; }
}
put_back() {
  if [ -n "$first_missing" ]; then rm -f "$path" && end "$1"; end torn; fi
  [ -w "$path" ] || chmod u+w "$path"
  put "$work/old" "$old_size" "$old_mode" || holds "$path" "$old_sum" && end "$1"
  kept=$work/old work=
  end "torn $kept"
}
take_lock() {
  if command -v flock >/dev/null; then flock -n 9 || [ $? -ne 1 ]; return; fi
  [ -d /tmp ] && [ -w /tmp ] || return 0
  claim=/tmp/.shellkeep-lock.$key
  if ln -s "$$" "$claim" 2>/dev/null; then lock=$claim; return; fi
  # On a read-only /tmp there is no claim to wait for, unless its holder has just let go.
  [ -L "$claim" ] || { if ln -s "$$" "$claim" 2>/dev/null; then lock=$claim; else [ ! -L "$claim" ]; fi; return; }
  holder=$(readlink "$claim") && [ ! -d "/proc/$holder" ] && ! kill -0 "$holder" 2>/dev/null &&
    [ "$(readlink "$claim")" = "$holder" ] && rm -f "$claim"
  return 1
}
wait_for_lock() {
  tries=0
  until take_lock; do
    sleep 0.05 2>/dev/null || { sleep 1; tries=$((tries + 19)); }
    [ "$((tries += 1))" -lt 200 ] || end locked
  done
}
# Unlike cat, BusyBox's head does not say that the disk is full.
receive() {
  if [ "$size" -gt 0 ]; then head -c "$size"; fi | cat >"$work/new" || end failed
  holds "$work/new" "$sum" || { echo 'The new content did not arrive whole' >&2; end failed; }
}

if [ -n "$first_missing" ]; then
  is_real "${first_missing%/*}/" && [ ! -L "$first_missing" ] || end changed
  [ -d "$folder" ] || { made=yes; mkdir -p "$folder" || end failed; }
  in_place || end changed
  work=$(mktemp -d "$folder.shellkeep.XXXXXX") || end failed
  receive
  flush "$work/new"
  exec 9<"$work/new"
  wait_for_lock
  [ -z "$mode" ] || chmod "$mode" "$work/new" || end failed
  [ ! -e "$path" ] || end changed
  # Unlike mv, ln never replaces a file that appeared meanwhile. Some file systems have no links.
  ln "$work/new" "$path" 2>/dev/null || {
    [ ! -e "$path" ] && [ ! -L "$path" ] || end changed
    mv "$work/new" "$path" || end failed
  }
  rm -rf "$work"
else
  for base in "${TMPDIR:-/tmp}" /dev/shm "$folder"; do
    work=$(mktemp -d "$base/.shellkeep.XXXXXX" 2>/dev/null) && break
  done
  [ -n "$work" ] || { echo 'No temporary folder has room or can be written' >&2; end failed; }
  receive
  in_place && [ -r "$path" ] || end changed
  exec 9<"$path"
  wait_for_lock
  cat "$path" >"$work/old" || end failed
  holds "$work/old" "$old_sum" && has_mode "$old_mode" && in_place || end changed
  true 1<>"$path" || end failed
  put "$work/new" "$size" "$mode" || put_back failed
fi

if [ -n "$on_trial" ]; then
  echo trial
  read -r verdict
  case $verdict in
    keep) ;;
    undo) in_place || end overtaken; put_back undone ;;
    *) in_place && { [ ! -r "$path" ] || holds "$path" "$sum"; } || end overtaken; put_back undone ;;
  esac
fi
made=
end written
"""


class FileChanged(ShellkeepError):
    """The file is no longer what the change was planned for, and nothing was written."""


class CheckFailed(ShellkeepError):
    """The check rejected the new content, and the old state is back."""


class NotWritten(ShellkeepError):
    """The write failed, and the file is as it was."""


class Content(NamedTuple):
    data: bytes
    mode: int | None
    """None leaves a new file's mode to the umask."""


class Write:
    """A running write script."""

    def __init__(self, process: Process, place: Location) -> None:
        self._process = process
        self._place = place
        self._heard = b""

    async def tell(self, data: bytes, *, expect: str) -> None:
        """Send content or a verdict, and raise unless the script then reports `expect`."""
        word = ""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STEP_SECS):
                await self._process.write(data)
                while b"\n" not in self._heard and (chunk := await self._process.stdout.read()):
                    self._heard += chunk
                line, _, self._heard = self._heard.partition(b"\n")
                word = line.decode(errors="replace")
                if word == expect:
                    return
                self._process.close_stdin()
                raise self._failure(word, await drain(self._process.stderr))
        raise self._failure(word, b"")

    def _failure(self, word: str, stderr: bytes) -> ShellkeepError:
        name = self._place.shown
        match word.partition(" "):
            case "changed", _, _:
                return FileChanged(f"{name} changed in the meantime, so nothing was written. Read it again and retry.")
            case "locked", _, _:
                return NotWritten(f"{name} is locked by another write or program, so nothing was written. Retry later.")
            case "failed", _, _:
                return NotWritten(f"Could not write {name}: {cause(stderr)}. It is as it was: mend that and retry.")
            case "overtaken", _, _:
                return ShellkeepError(f"{name} failed its check, and was replaced meanwhile. Read it again.")
            case "torn", _, copy:
                where = f" The old content is in {copy}." if copy else ""
                return ShellkeepError(f"{name} could not be put back as it was: {cause(stderr)}.{where}")
        reason = f" ({cause(stderr)})" if stderr else ""
        return LinkLost(f"The target stopped answering while {name} was written{reason}. Read it to see what it holds.")


@contextlib.asynccontextmanager
async def writing(
    target: Target, place: Location, old: Content | None, new: Content, *, on_trial: bool
) -> AsyncIterator[Write]:
    """Write `new` if the file still holds `old`. On trial, it stays only if the block tells the script `keep`."""
    key = digest(to_bytes(place.path))[:24]
    facts = [*_facts(old or Content(b"", None)), *_facts(new), key, "yes" * on_trial]
    process = await target.spawn(["sh", "-c", _WRITE, "sh", place.path, place.first_missing, *facts])
    try:
        write = Write(process, place)
        await write.tell(new.data, expect="trial" if on_trial else "written")
        yield write
    finally:
        with anyio.CancelScope(shield=True):
            try:
                process.close_stdin()
                with anyio.move_on_after(_WIND_UP_SECS):
                    await process.wait()
            finally:
                await process.close()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _facts(content: Content) -> tuple[str, str, str]:
    return digest(content.data), "" if content.mode is None else f"{content.mode:o}", str(len(content.data))
