"""Who may see the page: a holder of the token, on this machine's own name, from no other site."""

import hashlib
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from shellkeep.audit.segments import make_private

_REMEMBER_SECS = 7 * 24 * 3600
# Any port, so that the page works through `ssh -L`. A rebinding attack shows in the name.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?", re.IGNORECASE)


class Access:
    def __init__(self, audit_folder: Path) -> None:
        self.token = secrets.token_urlsafe(24)
        self._folder = audit_folder / "viewers"
        self._digests = {_digest(self.token)}

    def share_with_successors(self, port: int) -> None:
        """Let an open page outlive a restart on the same port. Only digests are stored, never a token."""
        with suppress(OSError):
            make_private(self._folder.parent)
            make_private(self._folder)
            for path in self._folder.iterdir():
                if time.time() - path.stat().st_mtime > _REMEMBER_SECS:
                    path.unlink()
                elif path.stem == str(port):
                    self._digests.add(path.suffix[1:])
            (self._folder / f"{port}.{_digest(self.token)}").touch(0o600)

    def admits(self, token: str, headers: Mapping[str, str]) -> bool:
        host = headers.get("host", "")
        own_origin = f"http://{host}"
        return (
            _LOOPBACK.fullmatch(host) is not None
            and headers.get("origin", own_origin) == own_origin
            and _digest(token) in self._digests  # the time that this takes says nothing about the token
        )


def comes_from_the_page(headers: Mapping[str, str]) -> bool:
    """For an action, beyond `admits`: a browser names the origin of every POST, and no form can send JSON."""
    return (
        "origin" in headers
        and headers.get("sec-fetch-site", "same-origin") == "same-origin"
        and headers.get("content-type") == "application/json"
    )


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode("utf-8", "replace")).hexdigest()
