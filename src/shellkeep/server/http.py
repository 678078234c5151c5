"""Serving streamable HTTP, always behind a bearer token."""

import hmac
import secrets
import socket
import sys

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from shellkeep.errors import SettingsError, ShellkeepError
from shellkeep.library import Shellkeep
from shellkeep.server.app import serving

_LEAST_TOKEN_LENGTH = 8
_MAX_BODY_BYTES = 32 << 20
_SHUTDOWN_SECS = 2


def require_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        known = scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())
        refusal = PlainTextResponse("Send Authorization: Bearer TOKEN.\n", 401, {"WWW-Authenticate": "Bearer"})
        await (app if known or scope["type"] == "lifespan" else refusal)(scope, receive, send)

    return guarded


async def serve(keep: Shellkeep, address: str, port: int) -> None:
    settings = keep.settings
    token = settings.http_token.get_secret_value() if settings.http_token else secrets.token_urlsafe(32)
    if len(token) < _LEAST_TOKEN_LENGTH:
        raise SettingsError(f"http_token is too short. Use {_LEAST_TOKEN_LENGTH} characters or more, better 32.")
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise ShellkeepError(f"Cannot listen on {address}:{port}: {error.strerror}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    own = f"[{address}]" if ":" in address else address
    names = ["127.0.0.1", "localhost", "[::1]", own, *settings.http_allowed_hosts]
    hosts = [spelling for name in names for spelling in (name, f"{name}:*")]
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    with listener:
        async with serving(keep) as server:
            keep.hide(token)
            app = server.streamable_http_app(
                transport_security=TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins),
                max_request_body_size=_MAX_BODY_BYTES,
            )
            print(f"shellkeep: serving http://{own}:{listener.getsockname()[1]}/mcp", file=sys.stderr)
            if not settings.http_token:
                print(f"shellkeep: bearer token for this run: {token}", file=sys.stderr)
            config = uvicorn.Config(
                require_token(app, token),
                log_level="warning",
                access_log=False,
                ws="none",
                timeout_graceful_shutdown=_SHUTDOWN_SECS,
            )
            await uvicorn.Server(config).serve([listener])
