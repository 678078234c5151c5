"""Running a process to its end, for the tests of targets."""

import asyncio
from typing import NamedTuple

from shellkeep.targets.base import drain


class Outcome(NamedTuple):
    code: int | None
    stdout: bytes
    stderr: bytes


async def read_until(reader, wanted):
    seen = b""
    while wanted not in seen:
        chunk = await reader.read()
        assert chunk, f"the stream ended without {wanted!r}: {seen!r}"
        seen += chunk
    return seen


async def finish(process, stdin=b""):
    async def send():
        await process.write(stdin)
        process.close_stdin()

    try:
        stdout, stderr, _ = await asyncio.gather(drain(process.stdout), drain(process.stderr), send())
        return Outcome(await process.wait(), stdout, stderr)
    finally:
        await process.close()


async def run(target, *argv, stdin=b""):
    return await finish(await target.spawn(argv), stdin)


async def sh(target, script, *arguments, stdin=b""):
    return await run(target, "sh", "-c", script, "sh", *arguments, stdin=stdin)


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)


AWKWARD_WORDS = [
    *(
        "",
        " ",
        "two words",
        " padded\t",
        "\n",
        "a\nb\n\n",
        "\r\n",
        "'",
        '"',
        "'\"'",
        "\\",
        "\\\\",
        "\\'",
        "a\\\nb",
        "\\n",
    ),
    *("!", "!!", "$HOME", "$1", "$(id)", "`id`", "*", "~", "{a,b}", "(a)", ";", "#", "%s", "-n", "--", "a=b"),
    *("é漢🙂", "\udcff\udcfe", "\udcf0", "\udcc3'", "\x01\x7f", "\x03\x04\x10\x11\x13\x15\x1a\x1e"),
    bytes(range(1, 256)).decode("utf-8", "surrogateescape"),
]
