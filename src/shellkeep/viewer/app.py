"""The viewer's answers: the page's files, and the audit log as server-sent events."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from shellkeep.audit.reader import Position, Tail, before_last
from shellkeep.viewer.access import Access

POLL_SECS = 0.04
HISTORY_CALLS = 20_000
HISTORY_BYTES = 48 << 20

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_POSITION = re.compile(r"([0-9]{1,18}):([0-9]{1,18})")


class App:
    def __init__(self, audit_folder: Path, access: Access) -> None:
        self.closing = False
        self._folder = audit_folder
        self._access = access
        self._files = {
            file.name: (file.read_bytes(), media_type)
            for file in files(__package__).joinpath("page").iterdir()
            if (media_type := _TYPES.get(Path(file.name).suffix))
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = self._answer(Request(scope))
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    def _answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("The viewer is read-only.\n", 405, {"Allow": "GET, HEAD"})
        token, slash, name = request.scope["path"][1:].partition("/")
        if not self._access.admits(token, request.headers):
            return PlainTextResponse("Open the whole address that `shellkeep watch` printed.\n", 403)
        if not slash:
            return RedirectResponse(f"/{token}/")
        if name == "events":
            events = self._events(request.headers.get("last-event-id"), "all" in request.query_params)
            return StreamingResponse(events if request.method == "GET" else (), media_type="text/event-stream")
        if file := self._files.get(name or "index.html"):
            return Response(file[0], media_type=file[1])
        return PlainTextResponse("The viewer has no such page.\n", 404)

    async def _events(self, resume: str | None, everything: bool) -> AsyncIterator[bytes]:
        """The log's lines go out unparsed, so a viewer costs the server that hosts it next to nothing."""
        yield b"retry: 500\n\n"
        try:
            position: Position = {int(number): int(at) for number, at in _POSITION.findall(resume or "")}
            if not resume and not everything:
                position = await asyncio.to_thread(before_last, self._folder, HISTORY_CALLS, HISTORY_BYTES)
                if any(position.values()):
                    yield _message("earlier", True)
            tail = Tail(self._folder, position)
            told = None
            while not self.closing:
                lines, alive = await asyncio.to_thread(tail.poll)
                if lines:
                    mark = ",".join(f"{number}:{at}" for number, at in tail.position.items())
                    data = lines[:-1].replace(b"\r", b"").replace(b"\n", b"\ndata:")
                    yield b"id:%b\ndata:%b\n\n" % (mark.encode(), data)
                    told = None
                    continue
                if alive != told:
                    told = alive
                    yield _message("alive", sorted(alive))
                await asyncio.sleep(POLL_SECS)
        except OSError as error:
            yield _message("trouble", f"Cannot read the audit log in {self._folder}: {error.strerror}.")


def _message(name: str, value: object) -> bytes:
    return f"event:{name}\ndata:{json.dumps(value)}\n\n".encode()
