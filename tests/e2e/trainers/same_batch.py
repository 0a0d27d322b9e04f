"""Every rank has the same batch, so one rank ends exactly as two do. It leaves what variants.py leaves."""

import argparse
import hashlib
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import npuward

parser = argparse.ArgumentParser()
parser.add_argument("out", type=Path)
parser.add_argument("gates", type=int, nargs="*", help="steps that do not begin until OUT/open-STEP exists")
parser.add_argument("--slow", metavar="NODE", help="train for ever, and slowly on this node")
parser.add_argument("--evaluate", action="store_true", help="rank 0 computes at step 5 until OUT/open exists")
args = parser.parse_args()
args.out.mkdir(exist_ok=True)

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
state = npuward.State(model=model, optimizer=optimizer)


def wait_at_gate(step):
    is_open = torch.tensor(step not in args.gates).int()
    while not is_open:
        time.sleep(0.01)
        is_open.fill_((args.out / f"open-{step}").exists())
        dist.all_reduce(is_open, dist.ReduceOp.MIN)


@npuward.recoverable(state, backend="gloo", checkpoint_dir=args.out / "ckpt")
def train():
    ddp = DistributedDataParallel(model)
    for step in state.steps(10**9 if args.slow else 20):
        line = {"event": "step", "step": step, "rank": dist.get_rank(), "world": dist.get_world_size()}
        with (args.out / "events").open("a") as events:
            events.write(json.dumps(line) + "\n")
        wait_at_gate(step)
        while args.evaluate and (step, dist.get_rank()) == (5, 0) and not (args.out / "open").exists():
            sum(range(100_000))
        if args.slow:
            time.sleep(0.15 if os.environ["NPUWARD_NODE"] == args.slow else 0.01)
        optimizer.zero_grad()
        ddp(torch.randn(4, 8, generator=torch.Generator().manual_seed(step))).square().mean().backward()
        optimizer.step()
    weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
    (args.out / f"final-{dist.get_rank()}").write_text(hashlib.sha256(weights).hexdigest())


train()
