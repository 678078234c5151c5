"""Serving on standard input and output."""

import asyncio
import contextlib
import json
import os
import signal
import stat
from collections import deque
from typing import Self

import anyio
from mcp import types
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from shellkeep.library import Shellkeep
from shellkeep.server.app import serving
from shellkeep.targets.local import Descriptor

_MAX_MESSAGE_BYTES = 128 << 20


class _Wire:
    """Both streams of a transport. The SDK's own pass each message through a thread, a task and a queue."""

    def __init__(self) -> None:
        self._input, self._output = Descriptor(os.dup(0)), Descriptor(os.dup(1))
        self._lines: deque[str] = deque()
        self._unfinished = bytearray()
        # A stray print or child must not reach the protocol stream.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    async def receive(self) -> SessionMessage:
        while True:
            line, code = await self._next_line(), types.INVALID_REQUEST
            try:
                message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                # A request whose id is not valid passes for a notification.
                if not isinstance(message, types.JSONRPCNotification) or message.method.startswith("notifications/"):
                    return SessionMessage(message)
            except ValidationError as error:
                code = types.PARSE_ERROR if error.errors()[0]["type"] == "json_invalid" else code
            if rejection := _rejection(line, code):
                await self.send(SessionMessage(rejection))

    async def send(self, item: SessionMessage) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        with anyio.CancelScope(shield=True):  # half a line would spoil the next one too
            await self._output.write(line.encode())

    async def opens_with_handshake(self) -> bool:
        try:
            self._lines.appendleft(first := await self._next_line())
            return types.JSONRPCRequest.model_validate_json(first).method == "initialize"
        except (anyio.EndOfStream, ValidationError):
            return False

    def hang_up(self) -> None:
        """It also ends a write to a client that has stopped reading."""
        self._output.close()

    async def _next_line(self) -> str:
        while not self._lines:
            if not (chunk := await self._input.read()):
                raise anyio.EndOfStream
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                self._unfinished += end
                self._lines.append(self._unfinished.decode(errors="replace"))
                self._unfinished.clear()
            if len(self._unfinished) < _MAX_MESSAGE_BYTES:  # what is cut short fails to parse
                self._unfinished += rest
        return self._lines.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def aclose(self) -> None:
        pass


def _rejection(line: str, code: int) -> types.JSONRPCError | None:
    """The answer to a request that is not valid, so that its sender does not wait. Anything else gets none."""
    try:
        sent = json.loads(line)  # unlike pydantic, it takes a lone surrogate
    except json.JSONDecodeError:
        return None
    except (ValueError, RecursionError):
        sent = {"id": None, "method": None}
    if not (isinstance(sent, dict) and sent.keys() >= {"id", "method"}):
        return None
    id = sent["id"] if type(sent["id"]) is int or (type(sent["id"]) is str and sent["id"].isprintable()) else None
    advice = "Not a valid request. Send JSON-RPC 2.0 in valid Unicode, nested no deeper than it needs."
    return types.JSONRPCError(jsonrpc="2.0", id=id, error=types.ErrorData(code=code, message=advice))


async def serve(keep: Shellkeep) -> None:
    pollable = all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in (os.fstat(0).st_mode, os.fstat(1).st_mode))
    wire = _Wire() if pollable else None
    async with serving(keep) as server:
        options = server.create_initialization_options()
        if not wire:
            with contextlib.suppress(BrokenPipeError):
                async with stdio_server() as (reading, writing):
                    await server.run(reading, writing, options)
            return
        with anyio.CancelScope() as scope:

            def stop() -> None:
                scope.cancel()
                wire.hang_up()

            for name in ("SIGTERM", "SIGINT", "SIGHUP"):
                asyncio.get_running_loop().add_signal_handler(getattr(signal, name), stop)
            if await wire.opens_with_handshake():  # `run` finds that out too, but then relays each message
                await serve_loop(server, wire, wire, lifespan_state={}, init_options=options)
            else:
                await server.run(wire, wire, options)
