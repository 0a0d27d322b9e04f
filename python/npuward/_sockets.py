"""Finds Gloo's connections among this process's descriptors.

Gloo has no working abort, and does not say whether a group has failed. Its sockets do both.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import socket
import stat
import sys
import termios
import time
from collections.abc import Iterator

_TIMEVAL_BYTES = 16
# Where struct tcp_info has tcpi_bytes_acked and tcpi_bytes_received.
_BYTE_COUNTERS = slice(120, 136)
_NOTIFICATIONS_BYTES = 1024
_SEND_BUFFER_BYTES = 8 * 1024 * 1024
# How long a connection must be still before it is cut, with nothing queued and with a backlog.
_QUIET_SECONDS = 0.002
_STALLED_SECONDS = 0.03
_PATIENCE_SECONDS = 0.2


_abandoned: list[int] = []


def close_abandoned() -> None:
    """Call once the peers have left the old groups too, or are to learn that this rank has gone."""
    while _abandoned:
        os.close(_abandoned.pop())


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
        self._cut: set[tuple[int, int]] = set()
        self._poll = select.poll()
        for fd, _ in self._sockets:
            self._poll.register(fd, select.POLLRDHUP)

    def any_closed(self) -> bool:
        return bool(self._poll.poll(0)) or any(_inode(fd) != inode for fd, inode in self._sockets)

    def widen(self) -> None:
        """Gloo leaves room for one message, and is stuck if the peer stops with a second under way."""
        for _, link in self._borrow():
            if link.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) < _SEND_BUFFER_BYTES:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)

    def shut_down(self) -> None:
        """Makes this process's Gloo read the end of each, between two messages if possible.

        Gloo never wakes from half a message. So the peers' ends stay open until `close_abandoned`,
        or a reset would cut short what they are sending.
        """
        began = time.monotonic()
        last_seen: dict[tuple[int, int], tuple[bytes, float]] = {}
        while True:
            busy = False
            for identity, link in self._borrow():
                if identity in self._cut:
                    continue
                now = time.monotonic()
                traffic, has_backlog = _traffic(link)
                if last_seen.get(identity, (None,))[0] != traffic:
                    last_seen[identity] = traffic, now
                needed = _STALLED_SECONDS if has_backlog else _QUIET_SECONDS
                if now - last_seen[identity][1] < needed and now - began < _PATIENCE_SECONDS:
                    busy = True
                    continue
                with contextlib.suppress(OSError):
                    _abandoned.append(os.dup(link.fileno()))
                    link.shutdown(socket.SHUT_RD)
                self._cut.add(identity)
            if not busy:
                return
            time.sleep(_QUIET_SECONDS)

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


def _traffic(link: socket.socket) -> tuple[bytes, bool]:
    """The byte counters, and whether anything waits to be read or acknowledged."""
    info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTE_COUNTERS.stop)
    queues = [fcntl.ioctl(link, request, bytes(4)) for request in (termios.FIONREAD, termios.TIOCOUTQ)]
    unread, unsent = (int.from_bytes(queue, sys.byteorder) for queue in queues)
    # A lone notification can wait long for its delayed acknowledgement.
    return info[_BYTE_COUNTERS], unread > 0 or unsent > _NOTIFICATIONS_BYTES


def _is_gloo(link: socket.socket) -> bool:
    """Gloo sets a send timeout, unlike Python's sockets that another thread may just have made."""
    return (
        link.family in (socket.AF_INET, socket.AF_INET6)
        and not link.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        and any(link.getsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _TIMEVAL_BYTES))
    )
