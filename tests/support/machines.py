"""Stand-ins for other people's machines: this one, with other programs on its PATH.

TEST_SHELLS lists more builds of bash, parted by colons. Each becomes a place where it is both `bash` and `sh`, as on
macOS. TEST_BSD=1 adds the place "bsd", which otherwise only a few tests use.
"""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tests.support.services import Unavailable, find_program

BSD = "bsd"
SHELLS = {Path(path).name: path for path in os.environ.get("TEST_SHELLS", "").split(":") if path}
EXTRA = (*SHELLS, *([BSD] if os.environ.get("TEST_BSD") else []))
SETSID = "$(command -v setsid || echo 'perl -MPOSIX -esetsid;exec@ARGV')"

_NOT_ON_MACOS = ("flock", "nproc", "realpath", "setsid", "sha1sum", "sha256sum", "tac", "timeout")
_REFUSING = 'for word do case $word in {0}) echo "{1}" >&2; exit 1;; esac; done\n'
# Where no package offers the BSD program, GNU's loses what that lacks. REAL is GNU's, and KEPT the hidden /proc.
_WITH_PROC = """exec /usr/bin/unshare -m /bin/sh -c '/bin/mount --bind KEPT /proc; exec REAL "$@"' sh "$@\""""
_WRAPPERS = {
    "dd": _REFUSING.format("conv=*fsync* | status=* | ?flag=*", "dd: unknown conversion") + 'exec REAL "$@"',
    "xargs": 'case "$1 $2 " in "-r "* | *" -r " | "-0r "*) echo "xargs: illegal option -- r" >&2; exit 1;; esac\n'
    'exec REAL -r "$@"',
    "wc": """REAL "$@" | sed 's/^/      /'""",
    "ps": _REFUSING.format("-E | -*E* | --*", "ps: illegal option") + _WITH_PROC,
    "netstat": _WITH_PROC,
    # Only /dev/fd, which BSD has too, still works.
    "sh": """[ -e /proc/self/stat ] || exec REAL "$@"
exec /usr/bin/unshare -m /bin/sh -c '/bin/mount --rbind /proc KEPT && /bin/mount -t tmpfs none /proc &&
  mkdir /proc/self && ln -s KEPT/self/fd /proc/self/fd && exec REAL "$@"' sh "$@\"""",
}


@cache
def path_of(kind, parent):
    folder = parent / f"programs-{kind}"
    folder.mkdir(exist_ok=True)
    if kind == BSD:
        _furnish_as_bsd(folder)
        return str(folder)
    for name in ("bash", "sh"):
        (folder / name).symlink_to(SHELLS[kind])
    return f"{folder}:{os.environ['PATH']}"


def _furnish_as_bsd(folder):
    """No /proc, FreeBSD's tar, the awk that BSD and macOS have, and a find without GNU's additions."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        raise Unavailable("only root on Linux can hide /proc")
    programs = {path.name: path for parent in ("/bin", "/usr/bin") for path in Path(parent).iterdir()}
    programs["tar"] = find_program("bsdtar", "libarchive-tools")
    programs["awk"] = find_program("original-awk", "original-awk")
    programs["find"] = find_program("busybox", "busybox-static")
    programs["netstat"] = find_program("netstat", "net-tools")
    (folder / ".proc").mkdir()
    for name, program in programs.items():
        if text := _WRAPPERS.get(name):
            text = text.replace("REAL", str(program)).replace("KEPT", f"{folder}/.proc")
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        elif name not in _NOT_ON_MACOS:
            (folder / name).symlink_to(program)
