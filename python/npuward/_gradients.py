"""Tells whether gradients are still waiting for an optimizer step at a loop boundary."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.optim import Optimizer

from npuward._parts import parameters_of


def first_trained(parameters: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """The first parameter, if any, that gets gradients. It usually gets them last."""
    return [p for p in parameters if p.requires_grad and p.is_leaf][:1]


class Gradients:
    """Follows one parameter of each module and optimizer."""

    def __init__(self, things: Iterable[Any] = ()) -> None:
        things = [thing for thing in things if isinstance(thing, (nn.Module, Optimizer))]
        optimizers = [thing for thing in things if isinstance(thing, Optimizer)]
        self.has_optimizer = bool(optimizers)
        self.watched = {p for thing in things for p in first_trained(parameters_of(thing))}
        self._optimized = self.watched & {p for thing in optimizers for p in parameters_of(thing)}
        self._owned: WeakKeyDictionary[Optimizer, set[torch.Tensor]] = WeakKeyDictionary()
        self._ended_on_backward = False
        self._unapplied: set[torch.Tensor] = set()
        self._applied: set[torch.Tensor] = set()

    def on_backward(self, parameter: torch.Tensor) -> None:
        self._ended_on_backward = True
        if parameter in self._optimized:
            self._unapplied.add(parameter)

    def on_update(self, optimizer: Optimizer) -> None:
        self._ended_on_backward = False
        if optimizer not in self._owned:
            self._owned[optimizer] = self.watched.intersection(parameters_of(optimizer))
        self._applied |= self._owned[optimizer]

    def end_iteration(self) -> bool:
        """Returns whether any are waiting.

        What reaches a module after its own step and before another's, as in a GAN, is not kept.
        """
        self._unapplied = {p for p in self._unapplied - self._applied if p.grad is not None}
        self._applied = set()
        return self._ended_on_backward or bool(self._unapplied)

    def on_commit(self) -> None:
        self._ended_on_backward = False
