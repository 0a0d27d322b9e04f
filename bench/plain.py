"""An unmodified script: it runs the same under torchrun and `npuward run`."""

from __future__ import annotations

import itertools
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import workload


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    model, optimizer = workload.build()
    first_step = 0
    if os.path.exists("checkpoint.pt"):
        checkpoint = torch.load("checkpoint.pt")
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first_step = checkpoint["step"]
    ddp = DistributedDataParallel(model)
    log = workload.StepLog(rank)
    for step in itertools.count(first_step):
        workload.take_step(ddp, optimizer, step, rank)
        log.finished(step)
        if rank == 0 and (step + 1) % workload.CHECKPOINT_EVERY == 0:
            torch.save(
                {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1},
                "draft.pt",
            )
            os.replace("draft.pt", "checkpoint.pt")


if __name__ == "__main__":
    main()
