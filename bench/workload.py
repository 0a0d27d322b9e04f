"""The model that every benchmark trains, and the record of steps by which it is timed."""

from __future__ import annotations

import os
import time

import torch
from torch import nn

CHECKPOINT_EVERY = 20


def build() -> tuple[nn.Module, torch.optim.Optimizer]:
    """An MLP of 2.1M parameters; with Adam, 25 MB of state."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )
    return model, torch.optim.Adam(model.parameters())


def take_step(model: nn.Module, optimizer: torch.optim.Optimizer, step: int, rank: int) -> None:
    generator = torch.Generator().manual_seed(1000 * step + rank)
    inputs, labels = torch.randn(32, 1024, generator=generator), torch.randint(10, (32,), generator=generator)
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(model(inputs), labels))
    optimizer.step()


class StepLog:
    """One line for each finished step. A new one is made for each process group, and counts as a new life."""

    def __init__(self, rank: int) -> None:
        self._file = os.open("steps.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._prefix = f"{rank} {os.getpid()} {time.monotonic()}"

    def finished(self, step: int) -> None:
        os.write(self._file, f"{self._prefix} {step} {time.monotonic()}\n".encode())
