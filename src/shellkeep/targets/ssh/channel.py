"""One SSH channel as a Process."""

import asyncio
from collections import deque
from collections.abc import Callable

import asyncssh

WINDOW = 1 << 20
_CHUNK = 65536
_PAUSE_AT = 4 * _CHUNK  # unread bytes in one stream. The channel's window bounds what is still on its way.
_UNKNOWN_SIGNAL = 255


class _Stream:
    def __init__(self, on_read: Callable[[], None]) -> None:
        self._on_read = on_read
        self._chunks: deque[bytes] = deque()
        self._ready = asyncio.Event()
        self.ended = False
        self.size = 0

    def feed(self, data: bytes) -> None:
        self._chunks.append(data)
        self.size += len(data)
        self._ready.set()

    def end(self) -> None:
        self.ended = True
        self._ready.set()

    def discard(self) -> None:
        self._chunks.clear()
        self.size = 0

    async def read(self) -> bytes:
        if self._chunks:
            await asyncio.sleep(0)  # a flood must not starve other tasks
        while not self._chunks:
            if self.ended:
                return b""
            self._ready.clear()
            await self._ready.wait()
        data = bytearray()
        while self._chunks and len(data) < _CHUNK:
            data += self._chunks.popleft()
        if len(data) > _CHUNK:
            self._chunks.appendleft(bytes(data[_CHUNK:]))
            del data[_CHUNK:]
        self.size -= len(data)
        self._on_read()
        return bytes(data)


class ChannelProcess(asyncssh.SSHClientSession[bytes]):
    """`on_end` is called once, when either side closes the channel."""

    _channel: asyncssh.SSHClientChannel[bytes]

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.stdout = _Stream(self._resume_if_drained)
        self.stderr = _Stream(self._resume_if_drained)
        self._on_end = on_end
        self._paused = False
        self._ended = False
        self._input_open = True
        self._writable = asyncio.Event()
        self._writable.set()
        self._writing = asyncio.Lock()
        self._exited = asyncio.Event()
        self._exit_code: int | None = None

    async def write(self, data: bytes) -> None:
        async with self._writing:
            for start in range(0, len(data), _CHUNK):
                if start:
                    await asyncio.sleep(0)
                await self._writable.wait()
                if not self._input_open:
                    return
                try:
                    self._channel.write(data[start : start + _CHUNK])
                except BrokenPipeError:
                    return
            await self._writable.wait()

    def close_stdin(self) -> None:
        if self._input_open:
            self._input_open = False
            self._channel.write_eof()

    async def wait(self) -> int | None:
        await self._exited.wait()
        return self._exit_code

    async def close(self) -> None:
        self.abandon()

    def abandon(self) -> None:
        # sshd confirms a close only once the program has ended, so there is nothing to wait for.
        self.stdout.discard()
        self.stderr.discard()
        if not self._ended:
            self._channel.abort()
            self._end()

    def _end(self) -> None:
        self._input_open = False
        self.stdout.end()
        self.stderr.end()
        self._writable.set()
        self._exited.set()
        if not self._ended:
            self._ended = True
            self._on_end()

    def _resume_if_drained(self) -> None:
        if self._paused and not self._ended and not self._is_full():
            # asyncssh opens the whole window again as soon as it hands over one packet of its backlog. Pausing
            # before that backlog is empty would let it grow without bound, so _paused stays set meanwhile.
            self._channel.resume_reading()
            self._paused = False
            self._pause_if_full()

    def _pause_if_full(self) -> None:
        if not self._paused and self._is_full():
            self._paused = True
            self._channel.pause_reading()

    def _is_full(self) -> bool:
        return max(self.stdout.size, self.stderr.size) >= _PAUSE_AT

    # The rest is called by asyncssh.

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        chan.set_write_buffer_limits(0)  # a finished write has left, so that closing cannot drop it

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        stream = self.stdout if datatype is None else self.stderr
        stream.feed(data)
        self._pause_if_full()

    def eof_received(self) -> bool:
        self.stdout.end()
        self.stderr.end()
        return True  # the program may still be reading

    def exit_status_received(self, status: int) -> None:
        self._exit(status)

    def exit_signal_received(self, signal: str, core_dumped: bool, msg: str, lang: str) -> None:
        self._exit(min(128 - (self._channel.get_returncode() or 0), _UNKNOWN_SIGNAL))

    def _exit(self, code: int) -> None:
        self._exit_code = code
        self._exited.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._paused and not self._ended:
            self._channel.resume_reading()  # take what has arrived
        if exc and not self.stdout.ended:
            self._exit_code = None  # the status overtakes the output, and must not vouch for a part of it
        self._end()
