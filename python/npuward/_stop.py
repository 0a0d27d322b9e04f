"""Lets all ranks agree on one step boundary to stop at, with no collective in ordinary steps.

Once any rank asks, a thread on each rank names the first boundary that its loop has not
passed, and holds the loop there until all have answered. The latest of them is the stop.
"""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from npuward._channel import Channel
from npuward._errors import GroupError, Interrupted
from npuward._interruption import Interruption
from npuward._quiet import without_native_warnings

# Only a rank that was not asked itself depends on polling. The store's load stays bounded.
_POLL_SECONDS_MIN = 0.25
_POLLS_PER_SECOND_MAX = 1000
_CLOSE_SECONDS = 1.0


@dataclass
class Stop:
    step: int
    # The pause order, or None if the ranks are to save and exit.
    pause: dict[str, Any] | None


class StopAgreement:
    def __init__(self, interruption: Interruption) -> None:
        self._interruption = interruption
        # Unlike a lock, it may be used from a signal handler.
        self._requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._next_boundary = 0
        self._holding = False
        self._outcome: Stop | GroupError | None = None
        self._thread: threading.Thread | None = None

    def start(self, connect: Callable[[], dist.Store], rank: int, world: int) -> None:
        self._thread = threading.Thread(
            target=self._serve, args=(connect, rank, world), name="npuward-stop", daemon=True
        )
        self._thread.start()

    def request_pause(self, order: dict[str, Any]) -> None:
        self._request({"pause": order})

    def request_exit(self) -> None:
        self._request({"exit": True})

    def reach(self, step: int) -> Stop | None:
        """Called at every boundary. Returns the stop once `step` is at or past it."""
        with self._interruption.changed:
            if self._holding:
                self._interruption.wait_for(lambda: self._outcome)
            self._next_boundary = step + 1
        if isinstance(self._outcome, GroupError):
            raise self._outcome
        return self._outcome if self._outcome and step >= self._outcome.step else None

    def close(self, wait: bool) -> None:
        self._requests.put(None)
        if wait and self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _request(self, wish: dict[str, Any]) -> None:
        self._holding = True
        self._requests.put(wish)

    def _serve(self, connect: Callable[[], dist.Store], rank: int, world: int) -> None:
        outcome: Stop | GroupError
        store = functools.cache(connect)
        try:
            wish = self._await_wish(store, world)
            if wish is None:
                return
            with self._interruption.changed:
                self._holding = True
                wish["step"] = self._next_boundary
            channel = Channel(store(), rank, range(world), self._interruption)
            channel.put({"asked": b"1"})
            outcome = Stop(**channel.decide(wish, lambda wishes: [_merge(wishes)] * world))
        except Interrupted:
            return
        except RuntimeError as error:
            outcome = GroupError(f"the ranks could not agree on a step to stop at: {error}")
        with self._interruption.changed:
            self._outcome = outcome
            self._interruption.changed.notify_all()

    def _await_wish(self, store: Callable[[], dist.Store], world: int) -> dict[str, Any] | None:
        """This rank's request, an empty one if another rank has made one, or None once closed."""
        interval = max(_POLL_SECONDS_MIN, world / _POLLS_PER_SECOND_MAX) if world > 1 else None
        while True:
            with contextlib.suppress(queue.Empty):
                return self._requests.get(timeout=interval)
            try:
                # PyTorch 2.1 has no Store.check, so the key is read as a counter.
                with without_native_warnings():
                    if store().add("asked", 0):
                        return {}
            except RuntimeError:
                # Training does not need the store, so losing it must not stop training.
                interval = None


def _merge(wishes: list[dict[str, Any]]) -> Stop:
    pauses = [wish["pause"] for wish in wishes if "pause" in wish]
    exiting = any("exit" in wish for wish in wishes)
    return Stop(max(wish["step"] for wish in wishes), None if exiting else pauses[0])
