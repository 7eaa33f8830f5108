"""The system calls that would get round Landlock."""

import ctypes
import errno
import os
import socket
import struct
from functools import cache

from . import linux

_FILTER_MODE, _CLOSE_ON_EXEC = 2, 1
# They reach state that outlives the box or belongs to others, or do I/O that no filter sees.
_NEVER = (
    *("io_uring_setup", "socketcall", "ipc", "add_key", "request_key", "keyctl", "bpf", "perf_event_open", "syslog"),
    *("shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv", "msgctl"),
    *("mq_open", "mq_unlink", "open_by_handle_at"),
)
# The numbers, the same on every architecture, are of calls that an older libseccomp has no name for.
_METADATA = (
    *("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat", "utime", "utimes", "futimesat"),
    *("utimensat", "setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
    *(452, 463, 466, 469),
)
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)


@cache
def program(no_connecting: bool, no_metadata: bool) -> bytes | None:
    """None if libseccomp or the kernel cannot do it."""
    try:
        linux.prctl(linux.GET_SECCOMP)
        import pyseccomp as seccomp
    except (ImportError, OSError, RuntimeError):
        return None
    rules, denied = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EACCES)
    for call in (*_NEVER, *_METADATA * no_metadata, *["connect"] * no_connecting):
        rules.add_rule(denied, call)
    for request in _SET_FILE_FLAGS * no_metadata:
        rules.add_rule(denied, "ioctl", seccomp.Arg(1, seccomp.MASKED_EQ, 0xFFFFFFFF, request))
    for call in ("socket", "socketpair"):
        rules.add_rule(denied, call, seccomp.Arg(0, seccomp.NE, socket.AF_UNIX))
        # A datagram needs no connection. For Unix sockets, SOCK_RAW means the same.
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            rules.add_rule(denied, call, seccomp.Arg(1, seccomp.MASKED_EQ, 0xF, kind))
    # Lowering another process's limits would kill it.
    rules.add_rule(denied, "prlimit64", seccomp.Arg(0, seccomp.NE, 0), seccomp.Arg(2, seccomp.NE, 0))
    # Python from conda may lack os.memfd_create.
    with os.fdopen(linux.call("memfd_create", b"filter", _CLOSE_ON_EXEC), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def load(instructions: bytes) -> None:
    buffer = ctypes.create_string_buffer(instructions, len(instructions))
    linux.prctl(linux.SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer)))
