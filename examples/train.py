"""An ordinary DDP script that knows nothing of npuward. It saves on SIGTERM, and resumes from there."""

from __future__ import annotations

import argparse
import hashlib
import os
import signal
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def batch(step: int, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(32, 16, generator=torch.Generator().manual_seed(1000 * step + rank))
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def save(path: Path, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    if dist.get_rank() == 0:
        draft = path.with_suffix(".new")
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, draft)
        draft.replace(path)
        print(f"saved step {step}")
    dist.barrier()


def load(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    if not path.exists():
        return 0
    checkpoint = torch.load(path, weights_only=True)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    return int(checkpoint["step"])


def any_rank(flag: bool) -> bool:
    votes = torch.tensor(int(flag))
    dist.all_reduce(votes)
    return bool(votes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--step-seconds", type=float, default=0.02, help="stands in for a larger model")
    options = parser.parse_args()

    asked_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    first_step = load(options.checkpoint, model, optimizer)
    # This keeps DDP's gradient buckets fixed, so that a resumed run adds up in the same order.
    ddp = DistributedDataParallel(model, find_unused_parameters=True)
    print(f"rank {rank} (pid {os.getpid()}) starts at step {first_step}")

    for step in range(first_step, options.steps):
        # Signals reach the ranks at different moments, and all must stop at the same step.
        if any_rank(asked_to_stop.is_set()):
            save(options.checkpoint, step, model, optimizer)
            break
        inputs, targets = batch(step, rank)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(ddp(inputs), targets)
        torch.autograd.backward(loss)
        optimizer.step()
        time.sleep(options.step_seconds)
        if rank == 0 and step % 20 == 0:
            print(f"step {step} loss {loss.item():.4f}")
        if step % 100 == 99:
            save(options.checkpoint, step + 1, model, optimizer)
    else:
        weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
        print(f"rank {rank} final weights {hashlib.sha256(weights).hexdigest()[:16]}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
