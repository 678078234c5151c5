"""A program: runs `notify_command` once, within a time limit. It outlives a hook or a `shellkeep run` that started it.

It imports nothing of Shellkeep's, so that it starts quickly.
"""

import os
import signal
import subprocess
import sys

VARIABLE = "SHELLKEEP_NOTICE"
LIMIT_SECS = 30


def main(command: str, limit_secs: float) -> int:
    notice = os.fsencode(os.environ.pop(VARIABLE)) + b"\n"
    shell = subprocess.Popen(["/bin/sh", "-c", command], stdin=subprocess.PIPE)
    try:
        shell.communicate(notice, timeout=limit_secs)
    except subprocess.TimeoutExpired:
        os.killpg(os.getpid(), signal.SIGKILL)  # it was started as the leader of a group of its own
    return shell.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], float(sys.argv[2])))
