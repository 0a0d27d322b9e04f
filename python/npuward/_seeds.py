"""Random generators that depend only on the rank's initial seeds and the step.

A rank that dies after sending its gradients never saved its generators for the next step,
so their state is made something that needs no saving.
"""

from __future__ import annotations

import random
import sys
from functools import partial
from typing import Any

import torch

from npuward._parts import Part
from npuward._piece import short_hash

# Odd, so that no two steps share the low 32 bits, which are all that some generators use.
_STRIDE = 0x9E3779B97F4A7C15


def _scramble(*values: object) -> int:
    return int(short_hash(repr(values).encode())[:16], 16)


class Seeds:
    def __init__(self) -> None:
        self._bases: dict[str, int] = {}
        self.part = Part("/seeds", lambda: self._bases, self._set, lambda: self._bases)
        self._rewinds = [partial(torch.set_rng_state, torch.get_rng_state())]
        self._rewinds.append(partial(random.setstate, random.getstate()))
        if numpy := sys.modules.get("numpy"):
            self._rewinds.append(partial(numpy.random.set_state, numpy.random.get_state()))

    def rewind(self) -> None:
        """Lets the code before the loop draw the numbers that it drew the first time."""
        for rewind in self._rewinds:
            rewind()

    def draw(self, accelerator: Any) -> None:
        """Takes the seeds that the script has set, or the random ones that it has left."""
        numpy = sys.modules.get("numpy")
        seeds = {
            "torch": torch.initial_seed(),
            "accelerator": accelerator.initial_seed() if accelerator else 0,
            "python": random.getrandbits(64),
            "numpy": int(numpy.random.randint(2**31)) if numpy else 0,
        }
        self._set({name: _scramble(seed) for name, seed in seeds.items()})

    def branch(self, rank: int, step: int) -> None:
        """Gives a new rank seeds of its own in place of those that it has borrowed."""
        self._set({name: _scramble(base, rank, step) for name, base in self._bases.items()})

    def apply(self, step: int, accelerator: Any) -> None:
        bases, offset = self._bases, step * _STRIDE
        # torch.manual_seed() visits every kind of device, which takes far longer.
        torch.default_generator.manual_seed((bases["torch"] + offset) % 2**63)
        if accelerator:
            accelerator.manual_seed((bases["accelerator"] + offset) % 2**63)
        random.seed(bases["python"] + offset)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed((bases["numpy"] + offset) % 2**32)

    def _set(self, bases: dict[str, int]) -> None:
        self._bases = bases
