"""This rank's connection to the npuward launcher, if one started it."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable
from typing import Any

from npuward import _link
from npuward._waiting import describe_threads

_TEXT_CHARACTERS_MAX = 64 * 1024


class Launcher:
    def __init__(self, link: socket.socket) -> None:
        self.job = os.environ.get("NPUWARD_JOB_ID", "")
        self.generation = int(os.environ.get("NPUWARD_GENERATION", "0"))
        self.stash_fd = _inherited("NPUWARD_STASH_FD", stat.S_ISREG)
        self.has_attached = False
        self._link = link
        self._sending = threading.Lock()
        self._pid = os.getpid()

    def attach(self, on_order: Callable[[dict[str, Any]], None] | None) -> None:
        """`on_order` runs on another thread. Without it the rank is not recoverable."""
        self.send("attached", recoverable=on_order is not None)
        if not self.has_attached:
            self.has_attached = True
            arguments = on_order, threading.current_thread()
            threading.Thread(target=self._listen, args=arguments, name="npuward-orders", daemon=True).start()

    def send(self, kind: str, /, **fields: Any) -> None:
        # A forked child shares the socket, but is not the rank.
        if os.getpid() == self._pid:
            with self._sending, contextlib.suppress(OSError):
                _link.send(self._link, {"type": kind, **fields})

    def report_failure(self, generation: int, kind: str, text: str) -> None:
        self.send("failed", generation=generation, kind=kind, text=text[-_TEXT_CHARACTERS_MAX:])

    def _listen(self, on_order: Callable[[dict[str, Any]], None] | None, trainer: threading.Thread) -> None:
        while (order := _link.receive(self._link)) is not None:
            if order.get("type") == "inspect":
                self.send("stack", **describe_threads(trainer))
            elif on_order:
                on_order(order)


@functools.cache
def find_launcher() -> Launcher | None:
    fd = _inherited("NPUWARD_RANK_FD", stat.S_ISSOCK)
    if fd is None:
        return None
    link = socket.socket(fileno=os.dup(fd))
    if link.family != socket.AF_UNIX:
        link.close()
        return None
    link.setblocking(True)
    return Launcher(link)


def _inherited(variable: str, has_right_type: Callable[[int], bool]) -> int | None:
    """The descriptor that `variable` names, unless this process only inherited the variable.

    In a rank's child, the number may belong to a file that the child has opened itself. Python
    opens everything as non-inheritable, whereas a descriptor that came through exec is not.
    Only the standby interpreter has changed that flag, and it runs in no child.
    """
    try:
        fd = int(os.environ[variable])
        is_ours = "npuward._boot" in sys.modules or os.get_inheritable(fd)
        if not is_ours or not has_right_type(os.fstat(fd).st_mode):
            return None
    except (KeyError, ValueError, OSError):
        return None
    os.set_inheritable(fd, False)
    return fd
