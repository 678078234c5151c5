"""Text of our own making, such as a diff, on the same way to a reply as a command's output."""

import asyncio

from shellkeep.engine.call import Call
from shellkeep.output.capture import Capture, Rendered

_CHUNK_BYTES = 65536


async def fit_reply(call: Call, text: str) -> Rendered:
    capture = Capture(call.core.store, call.redactor)
    data = text.encode(errors="replace")
    for start in range(0, len(data), _CHUNK_BYTES):
        capture.feed("stdout", data[start : start + _CHUNK_BYTES])
        await asyncio.sleep(0)
    return capture.finish()
