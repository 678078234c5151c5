"""Serving on standard input and output."""

import asyncio
import contextlib
import os
import signal
import stat
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.server.stdio import stdio_server

from shellkeep.library import Shellkeep
from shellkeep.server.app import serving
from shellkeep.targets.local import Descriptor

_MAX_MESSAGE_BYTES = 128 << 20


class _Wire:
    """The SDK's own files hop to a thread and back for every read, write and flush. These stay on the event loop."""

    def __init__(self) -> None:
        self._input, self._output = Descriptor(os.dup(0)), Descriptor(os.dup(1))
        # A stray print or child must not reach the protocol stream.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    async def __aiter__(self) -> AsyncIterator[str]:
        line = bytearray()
        while chunk := await self._input.read():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line += end
                if line.strip():
                    yield line.decode(errors="replace")
                line.clear()
            if len(line) < _MAX_MESSAGE_BYTES:  # what is cut short fails to parse, and gets the SDK's error
                line += rest

    async def write(self, text: str) -> None:
        await self._output.write(text.encode(errors="replace"))

    async def flush(self) -> None:
        pass


async def serve(keep: Shellkeep) -> None:
    pollable = all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in (os.fstat(0).st_mode, os.fstat(1).st_mode))
    wire: Any = _Wire() if pollable else None
    async with serving(keep) as server:
        with anyio.CancelScope() as scope:
            for name in ("SIGTERM", "SIGINT", "SIGHUP") if pollable else ():
                asyncio.get_running_loop().add_signal_handler(getattr(signal, name), scope.cancel)
            with contextlib.suppress(BrokenPipeError):
                async with stdio_server(wire, wire) as (reading, writing):
                    await server.run(reading, writing, server.create_initialization_options())
