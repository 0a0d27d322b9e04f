"""Makes calls that can block for ever give way to an order."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

from npuward._errors import Interrupted

T = TypeVar("T")

_HOPE_SECONDS = 0.2


class Interruption:
    """Set once, from any thread, when a generation is to be abandoned."""

    def __init__(self) -> None:
        self.is_set = False
        self.changed = threading.Condition()
        # Where no order will come, tells the creating thread that its wait cannot end.
        self.is_hopeless: Callable[[], bool] = lambda: False
        self._creator = threading.current_thread()

    def set(self) -> None:
        with self.changed:
            self.is_set = True
            self.changed.notify_all()

    def wait_for(self, ready: Callable[[], object]) -> None:
        """`ready` is tried whenever `changed` is notified."""
        with self.changed:
            while not self.changed.wait_for(lambda: self.is_set or ready(), _HOPE_SECONDS):
                if threading.current_thread() is self._creator and self.is_hopeless():
                    raise Interrupted("a peer closed its connection")
            if not ready():
                raise Interrupted

    def call(self, function: Callable[[], T]) -> T:
        """Runs `function` on a thread that is left behind if the interruption comes first."""
        results: list[T] = []
        errors: list[BaseException] = []

        def work() -> None:
            try:
                results.append(function())
            except BaseException as error:
                errors.append(error)
            with self.changed:
                self.changed.notify_all()

        if self.is_set:
            raise Interrupted
        thread = threading.Thread(target=work, name="npuward-call", daemon=True)
        thread.start()
        try:
            self.wait_for(lambda: results or errors)
        except BaseException:
            # Should its native call ever return, it must not go on to touch the next generation.
            if thread.is_alive() and not (results or errors):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
                )
            raise
        if errors:
            raise errors.pop()
        return results.pop()
