"""What the trainer library adds to a step, under `npuward run`. Prints microseconds."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import npuward

STEPS = 1000


def cost_of_a_step(model: nn.Module, optimizer: torch.optim.Optimizer, steps: Iterable[int]) -> float:
    """In processor time of all threads: work in the background counts, and waiting for peers does not."""
    ddp = DistributedDataParallel(model)
    inputs = torch.randn(8, 8)
    marks = []
    for step in steps:
        if step % 50 == 0:
            marks.append(time.process_time())
        optimizer.zero_grad()
        torch.autograd.backward(ddp(inputs).sum())
        optimizer.step()
    return statistics.median(later - earlier for earlier, later in zip(marks, marks[1:])) / 50


def main() -> None:
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout())
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    dist.init_process_group("gloo")
    without = cost_of_a_step(model, optimizer, range(STEPS))
    dist.destroy_process_group()
    state = npuward.State(model=model, optimizer=optimizer)

    @npuward.recoverable(state, backend="gloo", checkpoint_dir="checkpoints", checkpoint_every=10 * STEPS)
    def train() -> None:
        print(f"overhead {(cost_of_a_step(model, optimizer, state.steps(STEPS)) - without) * 1e6}")

    train()


if __name__ == "__main__":
    main()
