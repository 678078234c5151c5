"""The viewer's answers: the page's files, the log as server-sent events, looks at hosts, and actions."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from shellkeep.audit.reader import Position, Tail, before_last
from shellkeep.errors import ShellkeepError
from shellkeep.quoting import to_text
from shellkeep.viewer.access import Access, comes_from_the_page
from shellkeep.viewer.control import Control
from shellkeep.viewer.looks import Looks

POLL_SECS = 0.04
STANDING_SECS = 0.2
ACTION_BYTES = 1 << 20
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
    "X-Frame-Options": "DENY",
}
_POSITION = re.compile(r"([0-9]{1,18}):([0-9]{1,18})")


class App:
    def __init__(self, audit_folder: Path, access: Access, looks: Looks, control: Control | None) -> None:
        self.closing = False
        self._folder = audit_folder
        self._access = access
        self._looks = looks
        self._control = control
        self._files = {
            file.name: (file.read_bytes(), media_type)
            for file in files(__package__).joinpath("page").iterdir()
            if (media_type := _TYPES.get(Path(file.name).suffix))
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as until_sent, suppress(ClientDisconnect):
            try:
                response = await self._answer(Request(scope, receive), until_sent)
            except ShellkeepError as error:
                response = _text(str(error), 409)
            response.headers.update(_HEADERS)
            await response(scope, receive, send)

    async def _answer(self, request: Request, until_sent: ExitStack) -> Response:
        methods = ("GET", "HEAD", "POST") if self._control else ("GET", "HEAD")
        if request.method not in methods:
            reason = "Actions are POSTs." if self._control else "The viewer is read-only."
            return PlainTextResponse(reason + "\n", 405, {"Allow": ", ".join(methods)})
        token, slash, name = request.scope["path"][1:].partition("/")
        if not self._access.admits(token, request.headers):
            return _text("Open the whole address that `shellkeep watch` printed.", 403)
        if self._control and request.method == "POST":
            return await _act(self._control, name, request)
        if not slash:
            return RedirectResponse(f"/{token}/")
        if file := self._files.get(name or "index.html"):
            return Response(file[0], media_type=file[1])
        if name != "events":
            return await self._look(name, request.query_params)
        if request.method == "HEAD":
            return StreamingResponse((), media_type="text/event-stream")
        if self._control:
            with suppress(ShellkeepError):  # calls then do not wait, but can still be answered
                until_sent.enter_context(self._control.desk.listening())
        resume = request.headers.get("last-event-id") or request.query_params.get("after")
        return StreamingResponse(self._events(resume, "all" in request.query_params), media_type="text/event-stream")

    async def _look(self, name: str, query: Mapping[str, str]) -> Response:
        match name.split("/"):
            case ["jobs", job]:
                return _json(await self._looks.job(job, query.get("offset")))
            case ["changes"]:
                return _json(await self._looks.changes())
            case ["changes", change]:
                return _json(await self._looks.change(change))
            case ["changes", change, "undo"]:
                return _json(await self._looks.undo(change))
        return _text("The viewer has no such page.", 404)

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
            told, standing, look_at = None, None, 0.0
            while not self.closing:
                lines, alive = await asyncio.to_thread(tail.poll)
                if lines:
                    mark = ",".join(f"{number}:{at}" for number, at in tail.position.items())
                    data = lines[:-1].replace(b"\r", b"").replace(b"\n", b"\ndata:")
                    yield b"id:%b\ndata:%b\n\n" % (mark.encode(), data)
                    told, look_at = None, 0.0
                    continue
                if self._control and time.monotonic() >= look_at:
                    look_at = time.monotonic() + STANDING_SECS
                    if (now := self._control.standing()) != standing:
                        standing = now
                        yield _message("standing", now)
                if alive != told:
                    told = alive
                    yield _message("alive", sorted(alive))
                await asyncio.sleep(POLL_SECS)
        except OSError as error:
            yield _message("trouble", f"Cannot read the audit log in {self._folder}: {error.strerror}.")
        except ShellkeepError as error:
            yield _message("trouble", str(error))


async def _act(control: Control, name: str, request: Request) -> Response:
    if not comes_from_the_page(request.headers):
        return _text("An action must come from the control page itself.", 403)
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > ACTION_BYTES:
            return _text("That is too long for an action.", 413)
    return _json(await control.act(name, body))


def _text(text: str, status: int) -> Response:
    return PlainTextResponse(to_text(text) + "\n", status)


def _json(value: object) -> Response:
    return Response(json.dumps(value), media_type="application/json")


def _message(name: str, value: object) -> bytes:
    return f"event:{name}\ndata:{json.dumps(value)}\n\n".encode()
