"""The sandbox's seccomp filter: it closes the ways out that mounts and namespaces leave open. Pure.

A read-only mount still lets a process connect to a socket file, and one can appear anywhere at any time.
So a sandboxed process gets a Unix socket only where the keeper makes its connections, and otherwise only pairs.
"""

import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    ioctl: int
    keyring: tuple[int, ...]
    connect: int
    listen: int
    seccomp: int


PROCESSORS = {
    "x86_64": _Calls(0xC000003E, 41, 53, 16, (248, 249, 250), 42, 50, 317),
    "aarch64": _Calls(0xC00000B7, 198, 199, 29, (217, 218, 219), 203, 201, 277),
}

# Linux's numbers: the server itself may run on another system.
_IO_URING_SETUP = 425  # its queues open sockets without a system call
_X32_CALLS = 0x40000000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_SOCK_STREAM, _SOCK_SEQPACKET, _SOCK_TYPE_BITS = 1, 5, 0xF  # a datagram can be sent anywhere, with no connect
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C  # these type into a terminal
_NEW_LISTENER = 8  # should the keeper die, a filter with this flag could answer in its place
_ALLOW, _ASK_KEEPER, _EPERM, _ENOSYS = 0x7FFF0000, 0x7FC00000, 0x00050001, 0x00050026
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24


def keepers_filter(processor: str) -> bytes:
    """It works together with `seccomp_filter`, which refuses the calls of other architectures."""
    calls = PROCESSORS[processor]
    return _step(_LOAD, _NUMBER) + _choose((calls.connect, calls.listen), _ASK_KEEPER) + _step(_RETURN, _ALLOW)


def seccomp_filter(processor: str, *, has_keeper: bool) -> bytes:
    """A classic BPF program for a processor in PROCESSORS."""
    calls = PROCESSORS[processor]
    pairs = _step(_AND, _SOCK_TYPE_BITS) + _choose((_SOCK_STREAM, _SOCK_SEQPACKET), _ALLOW) + _step(_RETURN, _EPERM)
    unix = _when(_IF_EQUAL, _AF_UNIX, _step(_LOAD, _SECOND_ARGUMENT) + pairs) if has_keeper else b""
    families = unix + _choose((_AF_INET, _AF_INET6, _AF_NETLINK), _ALLOW) + _step(_RETURN, _EPERM)
    flags = _when(_IF_ANY_BIT, _NEW_LISTENER, _step(_RETURN, _EPERM)) + _step(_RETURN, _ALLOW)
    requests = _choose((_TIOCSTI, _TIOCLINUX), _EPERM) + _step(_RETURN, _ALLOW)
    native = (
        _step(_LOAD, _NUMBER)
        + _when(_IF_AT_LEAST, _X32_CALLS, _step(_RETURN, _ENOSYS))
        + _choose((_IO_URING_SETUP, *calls.keyring), _ENOSYS)
        + _when(_IF_EQUAL, calls.socket, _step(_LOAD, _FIRST_ARGUMENT) + families)
        + _when(_IF_EQUAL, calls.socketpair, _step(_LOAD, _SECOND_ARGUMENT) + pairs)
        + _when(_IF_EQUAL, calls.ioctl, _step(_LOAD, _SECOND_ARGUMENT) + requests)
        + _when(_IF_EQUAL, calls.seccomp, _step(_LOAD, _SECOND_ARGUMENT) + flags)
        + _step(_RETURN, _ALLOW)
    )
    return _step(_LOAD, _ARCHITECTURE) + _when(_IF_EQUAL, calls.architecture, native) + _step(_RETURN, _ENOSYS)


def _step(operation: int, value: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("<HBBI", operation, 0, skip_if_false, value)


def _when(test: int, value: int, steps: bytes) -> bytes:
    return _step(test, value, len(steps) // 8) + steps


def _choose(values: tuple[int, ...], answer: int) -> bytes:
    return b"".join(_when(_IF_EQUAL, value, _step(_RETURN, answer)) for value in values)
