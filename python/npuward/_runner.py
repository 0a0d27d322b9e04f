"""Runs the user's function: once under other launchers, once per generation under npuward's."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
import traceback
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import torch.distributed as dist

from npuward import _faults, _sockets
from npuward._backends import backend_named
from npuward._errors import TERMINATED_STATUS, FatalError, GroupError, Interrupted
from npuward._evidence import UnprovenError
from npuward._generation import Generation, Settings
from npuward._launcher import Launcher, find_launcher
from npuward._loop import Loop, Stopped
from npuward._memory import Memory
from npuward._rendezvous import Venue, ordered_venue, venue_from_environment
from npuward._signals import on_sigterm
from npuward._state import State

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_REAP_SECONDS = 2.0


def recoverable(
    state: State,
    *,
    checkpoint_dir: str | os.PathLike[str],
    backend: str | None = None,
    checkpoint_every: int = 1000,
    timeout: timedelta | None = None,
) -> Callable[[F], F]:
    """Has the function run with the process group up and `state` restored, again after a fault.

    `backend` is "gloo" or "hccl"; by default "hccl" if torch_npu has been imported. `timeout`
    is that of the process group. The call returns once the function has on every rank.
    """
    if not isinstance(state, State):
        raise TypeError(f"recoverable() takes an npuward.State, not {type(state).__name__}")
    if not isinstance(checkpoint_every, int) or checkpoint_every < 1:
        raise ValueError(f"checkpoint_every must be 1 or more steps, not {checkpoint_every!r}")
    settings = Settings(
        backend_named(backend), Path(checkpoint_dir).expanduser().absolute(), checkpoint_every, timeout
    )

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            if dist.is_initialized():
                raise RuntimeError(
                    "a recoverable function forms the process group itself; remove the call of "
                    "init_process_group(), and move what needs the group into the function"
                )
            call = functools.partial(function, *args, **kwargs)
            launcher = find_launcher()
            # A replacement starts in the script's first call, so it could not join a later one.
            if launcher and not launcher.has_attached:
                return _Supervised(state, settings, call, launcher).run()
            return _Unsupervised(state, settings, call).run()

        return cast("F", run)

    return decorate


class _Runner(Generic[T]):
    def __init__(
        self, state: State, settings: Settings, function: Callable[[], T], stash_fd: int | None
    ) -> None:
        self._state = state
        self._settings = settings
        self._function = function
        self._memory = Memory(state._objects, stash_fd)
        self._generation: Generation | None = None
        self._loop: Loop | None = None
        self._reaper: threading.Thread | None = None
        # Whether SIGTERM should wait for a checkpoint, and whether it has come.
        self._can_save = False
        self._terminating = False

    def run(self) -> T:
        try:
            with on_sigterm(self._on_sigterm):
                result = self._run()
        finally:
            self._leave(finished=False)
            _sockets.close_abandoned()
            # A thread that returns from native code while Python shuts down aborts the process.
            if self._reaper:
                self._reaper.join(_REAP_SECONDS)
        if self._terminating:
            raise SystemExit(TERMINATED_STATUS)
        return result

    def _run(self) -> T:
        raise NotImplementedError

    def _train(self, generation: Generation) -> T:
        self._can_save = True
        with Loop(self._state, generation) as self._loop:
            result = self._function()
            self._loop.check_undisturbed()
        generation.finish()
        return result

    def _on_sigterm(self) -> None:
        self._terminating = True
        if not (self._can_save and self._generation):
            raise SystemExit(TERMINATED_STATUS)
        self._generation.expect_no_order()
        self._generation.stop.request_exit()

    def _leave(self, finished: bool) -> None:
        self._can_save = False
        if self._generation:
            self._generation.settled.set()
        generation, loop = self._take_generation(), self._loop
        if generation is None:
            return
        if not finished:
            generation.interrupt()
        if loop:
            self._loop = None
            loop.end(finished)
        self._reaper = generation.release()

    def _take_generation(self) -> Generation | None:
        generation, self._generation = self._generation, None
        return generation


class _Unsupervised(_Runner[T]):
    """Only checkpoints and resumes."""

    def __init__(self, state: State, settings: Settings, function: Callable[[], T]) -> None:
        super().__init__(state, settings, function, stash_fd=None)

    def _run(self) -> T:
        venue = venue_from_environment()
        if launcher := find_launcher():
            venue.job, venue.generation = launcher.job, launcher.generation
        self._generation = Generation(venue, self._settings, self._memory, lambda *_, **__: None)
        self._generation.expect_no_order()
        try:
            self._generation.join(committed_step=None, supervised=False)
            result = self._train(self._generation)
        except Stopped:
            self._leave(finished=True)
            raise SystemExit(TERMINATED_STATUS) from None
        except Interrupted as error:
            raise GroupError(str(error)) from error
        self._leave(finished=True)
        return result


class _Supervised(_Runner[T]):
    """Obeys the launcher's orders until the function has returned on every rank."""

    def __init__(
        self, state: State, settings: Settings, function: Callable[[], T], launcher: Launcher
    ) -> None:
        super().__init__(state, settings, function, launcher.stash_fd)
        self._launcher = launcher
        self._orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        # Ensures that an order interrupts the generation that it was meant to end, and no other.
        self._switching = threading.Lock()
        self._latest_join = 0
        self._rank = int(os.environ.get("RANK", "0"))

    def _run(self) -> T:
        self._launcher.attach(self._on_order)
        while True:
            if self._terminating:
                raise SystemExit(TERMINATED_STATUS)
            order = self._orders.get()
            if order.get("refresh"):
                self._memory.ledger.dirty = True
            self._report_left(order["generation"])
            generation = self._begin(order)
            if generation is None:
                continue
            try:
                if order["type"] == "dump":
                    self._dump(generation, order["survivors"])
                    continue
                result = self._join_and_train(generation, order)
            except Stopped as stopped:
                self._leave(finished=stopped.pause is None)
                if stopped.pause is None:
                    raise SystemExit(TERMINATED_STATUS) from None
                self._report_left(stopped.pause["generation"])
            except (Exception, Interrupted) as error:
                if not self._survive(generation, error):
                    raise
            else:
                self._launcher.send("detached")
                self._leave(finished=True)
                return result

    def _on_order(self, order: dict[str, Any]) -> None:
        kind = order.get("type")
        if kind == "join":
            if order["generation"] <= self._latest_join:
                return
            self._latest_join = order["generation"]
        with self._switching:
            if kind == "pause" and self._generation:
                self._generation.stop.request_pause(order)
            elif kind in ("join", "leave", "pause", "dump"):
                self._orders.put(order)
                if self._generation:
                    self._generation.interrupt()

    def _begin(self, order: dict[str, Any]) -> Generation | None:
        """The generation that `order` asks for, unless a newer order has come."""
        venue: Venue
        if order["type"] == "join":
            self._rank = order["rank"]
            venue = ordered_venue(self._launcher.job, order, self._rank, order["worldSize"])
        elif order["type"] == "dump":
            venue = ordered_venue(self._launcher.job, order, self._rank, len(order["survivors"]))
        else:
            return None
        with self._switching:
            if self._orders.empty():
                self._launcher.generation = venue.generation
                self._generation = Generation(venue, self._settings, self._memory, self._launcher.send)
            return self._generation

    def _take_generation(self) -> Generation | None:
        with self._switching:
            return super()._take_generation()

    def _join_and_train(self, generation: Generation, order: dict[str, Any]) -> T:
        generation.venue.export()
        os.environ["NPUWARD_GENERATION"] = str(order["generation"])
        share = generation.join(order.get("committedStep"), supervised=True)
        self._launcher.send(
            "joined",
            generation=order["generation"],
            step=share.step,
            source=share.source,
            note=share.note,
        )
        return self._train(generation)

    def _dump(self, generation: Generation, survivors: list[int]) -> None:
        self._can_save = True
        try:
            with contextlib.suppress(Interrupted):
                generation.dump(survivors)
        except (UnprovenError, OSError, RuntimeError) as error:
            self._launcher.send("saveFailed", text=str(error))
        self._leave(finished=True)

    def _survive(self, generation: Generation, error: BaseException) -> bool:
        """Reports `error` and leaves the group. False if the process must end instead."""
        number = generation.venue.generation
        text = _faults.runtime_texts(error)
        if _faults.is_memory_fault(text):
            self._memory.ledger.dirty, self._memory.ledger.pristine = True, False
        kind = _classify(generation, error, text)
        if kind in ("exception", "fatal"):
            trace = "".join(traceback.format_exception(type(error), error, error.__traceback__))
            self._launcher.report_failure(number, kind, str(error) if kind == "fatal" else trace)
            return False
        if kind:
            self._launcher.report_failure(number, kind, text or str(error))
        # The frames hold the old wrappers and groups, which must not die on this thread.
        traceback.clear_frames(error.__traceback__)
        self._leave(finished=False)
        if kind:
            self._report_left(number)
        return True

    def _report_left(self, generation: int) -> None:
        valid = self._memory.ledger.is_whole()
        self._launcher.send("left", generation=generation, step=self._memory.step, valid=valid)


def _classify(generation: Generation, error: BaseException, text: str) -> str | None:
    """The `kind` of a failure, or None if an order caused it."""
    if isinstance(error, FatalError):
        return "fatal"
    if _faults.is_device_fault(text):
        return "device"
    if generation.interruption.is_set:
        return None
    backend = generation.backend
    if isinstance(error, (GroupError, Interrupted)) or backend.is_peer_failure(text):
        return "collective"
    return "collective" if text and backend.is_broken() else "exception"
