"""Runs a command as Linux 4.19 would: with no later system call, such as pidfd_open, and no cgroup v2."""

import ctypes
import errno
import os
import struct
import subprocess
import sys

PIDFD_SEND_SIGNAL = 424  # The first of the later calls, on every architecture.
LOAD_CALL_NUMBER, JUMP_IF_AT_LEAST, RETURN = 0x20, 0x35, 0x06
REFUSE, ALLOW = 0x50000 | errno.ENOSYS, 0x7FFF0000
CLONE_NEWNS, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 0x20000, 22, 2

libc = ctypes.CDLL(None, use_errno=True)


def call(function, *arguments):
    if function(*arguments) != 0:
        sys.exit(f"{function.__name__}: {os.strerror(ctypes.get_errno())}")


call(libc.unshare, CLONE_NEWNS)
subprocess.run(["mount", "--make-rprivate", "/"], check=True)
subprocess.run(["umount", "--all", "--lazy", "--types", "cgroup2"], check=True)

steps = [
    (LOAD_CALL_NUMBER, 0, 0, 0),
    (JUMP_IF_AT_LEAST, 0, 1, PIDFD_SEND_SIGNAL),
    (RETURN, 0, 0, REFUSE),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
call(libc.prctl, PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program)
os.execvp(sys.argv[1], sys.argv[1:])
