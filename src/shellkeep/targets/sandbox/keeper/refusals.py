"""A short list of what the sandbox has refused, from which the server explains a failure."""

from __future__ import annotations

import contextlib
import os
import re
import time

_MOST_BYTES = 1 << 16


class Refusals:
    def __init__(self, folder: str) -> None:
        self._path = f"{folder}/refused"

    def add(self, kind: str, what: str) -> None:
        line = f"{time.clock_gettime(time.CLOCK_BOOTTIME):.6f} {kind} {re.sub('[^!-~]', '?', what[:200])}\n"
        with contextlib.suppress(OSError), open(self._path, "a") as listing:
            if os.path.getsize(self._path) > _MOST_BYTES:
                listing.truncate(0)
            listing.write(line)

    def add_if_outside(self, name: str, port: int) -> None:
        """Nothing listens on this port of the sandbox's loopback. That is our doing if something does on the host's."""
        for table in ("tcp", "tcp6"):
            with contextlib.suppress(OSError), open(f"/proc/net/{table}") as rows:
                if re.search(rf"^ *\d+: \w+:{port:04X} \S+ 0A ", rows.read(), re.MULTILINE):
                    self.add("port", endpoint(name, port))


def endpoint(name: str, port: int) -> str:
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
