"""One entry into the user's function: decides where each step commits, and what follows."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from npuward._ddp import Wrappers
from npuward._errors import Interrupted
from npuward._evidence import UnprovenError
from npuward._generation import Generation
from npuward._gradients import Gradients
from npuward._parts import parameters_of, parts_of
from npuward._state import State
from npuward._stop import Stop
from npuward._waiting import WaitMeter

_log = logging.getLogger("npuward")

_UNCOMMITTED_STEPS_WARNING = 100


class Stopped(BaseException):
    """The loop has reached the boundary that the ranks agreed on, and done what was asked."""

    def __init__(self, stop: Stop) -> None:
        super().__init__()
        self.pause = stop.pause


class Loop(contextlib.ExitStack):
    def __init__(self, state: State, generation: Generation) -> None:
        super().__init__()
        self.objects = dict(state._objects)
        self._state = state
        self._generation = generation
        self._backend = generation.backend
        self._memory = generation.memory
        self._ledger = generation.memory.ledger
        venue = generation.venue
        self._place = venue.rank, venue.world, venue.generation
        # Whether the function has come back to the loop in which the restored step was made.
        self._resumed = False
        self._in_step = False
        self._gradients = Gradients()
        self._warned = False
        self._tuned = False
        # The count of collectives at the first optimizer step since the commit.
        self._collectives_at_update: int | None = None
        self._meter = self.enter_context(WaitMeter(self._backend.synchronize))
        self._wrappers = self.enter_context(Wrappers(self._memory.layouts, self._is_restored))
        self.callback(register_optimizer_step_pre_hook(self._before_update).remove)
        self.callback(setattr, state, "_loop", None)
        state._loop, state._step = self, self._memory.step

    def attach(self, objects: dict[str, Any]) -> None:
        if self._resumed:
            raise RuntimeError("call state.attach() before state.steps()")
        for name, thing in objects.items():
            if name in self.objects:
                raise ValueError(f"this State already has {name!r}")
            self.objects[name] = thing
            parts = parts_of(name, thing)
            self._memory.add(parts)
            if self._ledger.commit:
                names = [part.name for part in parts if not part.loop_only]
                self._ledger.load(names, self._backend.device)

    def steps(self, total: int) -> Iterator[int]:
        state = self._state
        if self._in_step:
            raise RuntimeError(
                "state.steps() cannot follow or nest in a loop that was left in the middle of a "
                "step, since a recovery could not find its way back; end each loop by its total"
            )
        if not self._resumed and total >= state.step:
            self._resume(total)
        while state.step < total:
            self._in_step, self._ledger.pristine = True, False
            self._memory.seeds.apply(state.step, self._backend.accelerator)
            self._meter.restart()
            yield state.step
            self._end_step(state.step + 1, is_last=state.step + 1 == total)
        # The code after this loop draws the same numbers even when a recovery skips the loop.
        self._memory.seeds.apply(-1 - total, self._backend.accelerator)

    def end(self, finished: bool) -> None:
        """Unties the model from the group, and drops what is left of an unfinished step."""
        self._wrappers.unhook(dismantle=not finished)
        if finished:
            return
        for thing in self.objects.values():
            for parameter in parameters_of(thing):
                parameter.grad = None
        self._memory.reset_parts()

    def check_undisturbed(self) -> None:
        if self._generation.is_disturbed():
            raise Interrupted("a peer closed its connection")

    def _is_restored(self, module: nn.Module) -> bool:
        if not self._ledger.commit:
            return False
        roots = [thing for thing in self.objects.values() if isinstance(thing, nn.Module)]
        covered = {child for root in roots for child in root.modules()}
        return all(m in covered for m in module.modules() if m._parameters or m._buffers)

    def _resume(self, total: int) -> None:
        self.check_undisturbed()
        if self._ledger.commit:
            self._ledger.undo_setup(self._backend.device)
        else:
            self._memory.seeds.draw(self._backend.accelerator)
            self._ledger.advance(self._ledger.capture(), self._place, 0, thorough=True)
        self._resumed, self._wrappers.in_setup = True, False
        self._gradients = Gradients(self.objects.values())
        self._meter.watch(self._gradients.watched, self._on_gradient)
        # A fault may have come between the last step and its checkpoint.
        if self._generation.saved_step is None or self._state.step == total:
            self._generation.save()
        self._obey(self._generation.stop.reach(self._state.step))

    def _on_gradient(self, parameter: torch.Tensor) -> None:
        # Peers can finish the step with these gradients even if this rank dies right after.
        if self._in_step:
            self._gradients.on_backward(parameter)
            self._ledger.preview(self._place[2], self._state.step)

    def _before_update(self, optimizer: Optimizer, *_: object) -> None:
        if not self._in_step:
            return
        self._gradients.on_update(optimizer)
        if self._collectives_at_update is None:
            # A failed all-reduce, even one that the user's code caught, has broken the group.
            self.check_undisturbed()
            if not self._ledger.previewed:
                self._ledger.preview(self._place[2], self._state.step)
            self._collectives_at_update = self._backend.collectives_begun()
            self._generation.settled.clear()
            self._ledger.dirty = True

    def _end_step(self, step: int, is_last: bool) -> None:
        generation = self._generation
        compute_seconds = self._meter.compute_seconds()
        commits = self._is_commit_point(is_last)
        due = commits and (is_last or generation.is_checkpoint_due(step))
        if commits:
            self._commit(step, thorough=due)
        else:
            self.check_undisturbed()
        self._state._step, self._in_step = step, False
        generation.report("progress", step=step, computeSeconds=compute_seconds)
        if generation.interruption.is_set:
            raise Interrupted
        if due:
            generation.save()
        elif is_last:
            # The loop ends in the middle of accumulation, so its last commit is what remains.
            with contextlib.suppress(UnprovenError):
                generation.save()
        stop = generation.stop.reach(step)
        if commits:
            self._obey(stop)

    def _is_commit_point(self, is_last: bool) -> bool:
        """Gradients are not saved, so a boundary in the middle of accumulation is none."""
        pending = self._gradients.end_iteration()
        if self._collectives_at_update is not None:
            if pending and (is_last or self._state.step - self._memory.step >= _UNCOMMITTED_STEPS_WARNING):
                self._warn_of_no_commit()
            return not pending
        if self._gradients.has_optimizer:
            return is_last and not pending
        return not pending or self._ledger.has_changed()

    def _warn_of_no_commit(self) -> None:
        if not self._warned:
            self._warned = True
            _log.warning(
                "npuward: no step since step %d could be saved, because each ended with gradients that no "
                "optimizer had applied; end the loop's body with the optimizer steps",
                self._memory.step,
            )

    def _commit(self, step: int, thorough: bool) -> None:
        self._wrappers.settle_buckets()
        held = self._ledger.capture()
        # An update that began with good gradients and needed no peer since then is right,
        # whatever has happened to the peers meanwhile.
        torn = self._backend.aborted and self._backend.abort_drops_work
        if torn or self._collectives_at_update != self._backend.collectives_begun():
            self.check_undisturbed()
        self._ledger.advance(held, self._place, step, thorough)
        self._collectives_at_update = None
        self._gradients.on_commit()
        if not self._tuned:
            self._tuned = True
            self._backend.tune()
        self._generation.settled.set()

    def _obey(self, stop: Stop | None) -> None:
        if stop is None:
            return
        if stop.pause:
            self._generation.hand_over(stop.pause["leaving"])
        else:
            self._generation.save()
            with contextlib.suppress(RuntimeError, Interrupted):
                self._generation.finish()
        raise Stopped(stop)
