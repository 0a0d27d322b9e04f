"""Trains with the library until ./finish exists, then checks its weights against an undisturbed run's.

Every rank has the same batch, so their number makes no difference.
"""

import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from witness import is_held, note, pass_gate, watch_checkpoints

import npuward


def make_model():
    torch.manual_seed(0)
    model = nn.Linear(8, 1)
    return model, torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)


def learn(network, optimizer, step):
    optimizer.zero_grad()
    inputs = torch.randn(4, 8, generator=torch.Generator().manual_seed(step))
    (network(inputs) - inputs.sin().sum(dim=1, keepdim=True)).square().mean().backward()
    optimizer.step()


def any_rank(flag):
    time.sleep(0.05)
    votes = torch.tensor(int(flag))
    dist.all_reduce(votes)
    return bool(votes)


torch.set_num_threads(1)
watch_checkpoints()
pass_gate("start")
model, optimizer = make_model()
state = npuward.State(model=model, optimizer=optimizer)


@npuward.recoverable(state, backend="gloo", checkpoint_dir="ckpt", checkpoint_every=5)
def train():
    note("enter", generation=int(os.environ["NPUWARD_GENERATION"]), at=state.step)
    ddp = DistributedDataParallel(model)
    for step in state.steps(10**9):
        if any_rank(os.path.exists("finish")):
            return step
        while any_rank(is_held("step")):
            pass
        learn(ddp, optimizer, step)


steps = train()
undisturbed, its_optimizer = make_model()
for step in range(steps):
    learn(undisturbed, its_optimizer, step)
assert all(map(torch.equal, model.parameters(), undisturbed.parameters()))
note("finished", step=steps)
