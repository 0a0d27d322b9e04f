"""Finds Gloo's connections among this process's descriptors.

Gloo has no working abort, and does not say whether a group has failed. Its sockets do both.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import stat
from collections.abc import Iterator

_TIMEVAL_BYTES = 16


def _inode(fd: int) -> int | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_ino if stat.S_ISSOCK(status.st_mode) else None


def open_sockets() -> set[tuple[int, int]]:
    """As (descriptor, inode), since a closed descriptor's number is soon used again."""
    found = ((int(name), _inode(int(name))) for name in os.listdir("/proc/self/fd"))
    return {(fd, inode) for fd, inode in found if inode is not None}


class Connections:
    """Those that Gloo has opened since `before`."""

    def __init__(self, before: set[tuple[int, int]]) -> None:
        self._sockets = open_sockets() - before
        self._sockets = {identity for identity, link in self._borrow() if _is_gloo(link)}
        self._poll = select.poll()
        for fd, _ in self._sockets:
            self._poll.register(fd, select.POLLRDHUP)

    def any_closed(self) -> bool:
        return bool(self._poll.poll(0)) or any(_inode(fd) != inode for fd, inode in self._sockets)

    def shut_down(self) -> None:
        for _, link in self._borrow():
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _borrow(self) -> Iterator[tuple[tuple[int, int], socket.socket]]:
        for fd, inode in self._sockets:
            try:
                duplicate = os.dup(fd)
            except OSError:
                continue
            if _inode(duplicate) != inode:
                os.close(duplicate)
                continue
            # The flag stops Python from changing the blocking mode, which duplicates share.
            kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
            with socket.socket(type=kind, fileno=duplicate) as link:
                yield (fd, inode), link


def _is_gloo(link: socket.socket) -> bool:
    """Gloo sets a send timeout, unlike Python's sockets that another thread may just have made."""
    return (
        link.family in (socket.AF_INET, socket.AF_INET6)
        and not link.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        and any(link.getsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _TIMEVAL_BYTES))
    )
