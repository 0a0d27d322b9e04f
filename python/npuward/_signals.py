"""SIGTERM, and the job's own stop signal, as a request for a last checkpoint."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_sigterm(handle: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can take signals; elsewhere this does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pid = os.getpid()

    def handler(number: int, _: object) -> None:
        if os.getpid() == pid:
            handle()
        else:
            # A forked worker inherits the handler, but is meant to die.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    numbers = {signal.SIGTERM, int(os.environ.get("NPUWARD_STOP_SIGNAL", signal.SIGTERM))}
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, before or signal.SIG_DFL)
