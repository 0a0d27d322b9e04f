"""Tells the time that a rank computes from the time that it waits for its peers."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from npuward import _patch

_STACK_CHARACTERS_MAX = 256 * 1024
# A thread that sleeps with its innermost frame in one of these is blocked on its peers.
_WAITING_MODULES = (
    "torch.distributed.",
    "torch.nn.parallel.",
    "torch.autograd",
    "npuward._interruption",
    __name__,
)


class WaitMeter(contextlib.ExitStack):
    """Until closed, times the waits in Work.wait(), in DDP's forward and after a backward."""

    def __init__(self, synchronize: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._synchronize = synchronize
        self._began = time.perf_counter()
        self._waited = 0.0
        self._backward_ended: float | None = None
        self.enter_context(_patch.wrapped(dist.Work, "wait", self._timed))
        self.enter_context(_patch.wrapped(dist, "_broadcast_coalesced", self._timed))

    def watch(
        self, parameters: Iterable[torch.Tensor], on_gradient: Callable[[torch.Tensor], None] = lambda _: None
    ) -> None:
        """`on_gradient` runs when one of `parameters` has its gradient, before that can be sent."""

        def hook(parameter: torch.Tensor) -> None:
            _after_backward(self._backward_computed)
            if parameter.grad is not None:
                on_gradient(parameter)

        for parameter in parameters:
            self.callback(parameter.register_post_accumulate_grad_hook(hook).remove)

    def restart(self) -> None:
        self._began, self._waited, self._backward_ended = time.perf_counter(), 0.0, None

    def compute_seconds(self) -> float:
        return max(time.perf_counter() - self._began - self._waited, 0.0)

    def _timed(self, wait: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        try:
            return wait(*args, **kwargs)
        finally:
            if self._backward_ended is None:
                self._waited += time.perf_counter() - began

    def _backward_computed(self) -> None:
        # DDP waits for the gradients in a callback that is queued after this one.
        if self._backward_ended is None:
            self._synchronize()
            self._backward_ended = time.perf_counter()
            _after_backward(self._gradients_arrived)

    def _gradients_arrived(self) -> None:
        assert self._backward_ended is not None
        self._synchronize()
        self._waited += time.perf_counter() - self._backward_ended
        self._backward_ended = None


def _after_backward(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def describe_threads(trainer: threading.Thread) -> dict[str, Any]:
    """The `stack` message."""
    frames = sys._current_frames()
    others = [t for t in threading.enumerate() if t is not trainer and "npuward-" not in t.name]
    text = "\n".join(
        f"Thread {thread.name}:\n{''.join(traceback.format_stack(frames[thread.ident]))}"
        for thread in [trainer, *others]
        if thread.ident in frames
    )
    return {"text": text[:_STACK_CHARACTERS_MAX], "waiting": _is_waiting(trainer)}


def _is_waiting(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    while frame and frame.f_globals.get("__name__") == "threading":
        frame = frame.f_back
    if not frame or not frame.f_globals.get("__name__", "").startswith(_WAITING_MODULES):
        return False
    # A long backward pass has the same frames as one that waits for gradients, but it runs.
    status = Path(f"/proc/self/task/{thread.native_id}/stat").read_text()
    return status.rpartition(")")[2].split()[0] == "S"
