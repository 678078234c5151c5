"""The calls to Linux that Python does not offer, or not in every build."""

from __future__ import annotations

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_PIDFD_OPEN, _OPENAT2, _PIDFD_GETFD = 434, 437, 438  # the same on every processor
_RESOLVE_IN_ROOT = 0x10
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32


def call(function: str, *arguments: object) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def install_filter(seccomp: int, program: bytes) -> int:
    """Filter this process and all that it starts. Returns the descriptor on which their calls wait for an answer."""
    steps = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    try:  # a call that a signal interrupts would be made twice
        return call("syscall", seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, described)
    except OSError:  # before Linux 5.19
        return call("syscall", seccomp, _SET_MODE_FILTER, _NEW_LISTENER, described)


def read_memory(thread: int, address: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    ours, theirs = struct.pack("PN", ctypes.addressof(buffer), size), struct.pack("PN", address, size)
    read = call("process_vm_readv", thread, ours, 1, theirs, 1, 0)
    return buffer.raw[:read]


def copy_descriptor(thread: int, descriptor: int) -> int:
    process = call("syscall", _PIDFD_OPEN, int(field(f"/proc/{thread}/status", b"Tgid")), 0)
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def open_as(thread: int, path: bytes) -> int:
    """A handle on what `path` means to that thread, among its own mounts."""
    path = os.path.join(os.readlink(b"/proc/%d/cwd" % thread), path)
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    root = os.open(f"/proc/{thread}/root", os.O_PATH)
    try:
        return call("syscall", _OPENAT2, root, path, how, len(how))
    finally:
        os.close(root)


def field(path: str, name: bytes) -> bytes:
    with open(path, "rb") as lines:
        return next(line.split()[1] for line in lines if line.startswith(name + b":"))
