"""plain.py, written with the trainer library."""

from __future__ import annotations

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import npuward
import workload


def main() -> None:
    model, optimizer = workload.build()
    state = npuward.State(model=model, optimizer=optimizer)

    @npuward.recoverable(
        state, backend="gloo", checkpoint_dir="checkpoints", checkpoint_every=workload.CHECKPOINT_EVERY
    )
    def train() -> None:
        ddp = DistributedDataParallel(model)
        log = workload.StepLog(dist.get_rank())
        for step in state.steps(10**9):
            workload.take_step(ddp, optimizer, step, dist.get_rank())
            log.finished(step)

    train()


if __name__ == "__main__":
    main()
