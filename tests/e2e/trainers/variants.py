"""A small training run in several styles, which can bring faults on itself at exact points.

Appends what happens to OUT/events, and each rank's final state digest to OUT/final-RANK.
"""

import argparse
import contextlib
import hashlib
import json
import os
import random
import signal
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import npuward

parser = argparse.ArgumentParser()
parser.add_argument("out", type=Path)
parser.add_argument("--style", default="ddp")
parser.add_argument("--steps", type=int, default=24)
parser.add_argument("--every", type=int, default=10)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--gate", type=int, help="a step that does not begin until OUT/open exists")
parser.add_argument("--fault", action="append", default=[], metavar="RANK:STEP:POINT:ACTION")
args = parser.parse_args()
args.out.mkdir(exist_ok=True)
styles = set(args.style.split(","))
events_path = args.out / "events"
events = os.open(events_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
torch.set_num_threads(1)


def note(event, **facts):
    line = {"event": event, "rank": dist.get_rank(), "pid": os.getpid(), "time": time.time(), **facts}
    os.write(events, json.dumps(line).encode() + b"\n")


def passing(point):
    for fault in args.fault:
        rank, step, where, action = fault.split(":")
        marker = args.out / f"fault-{fault}"
        if (int(rank), int(step), where) == (dist.get_rank(), state.step, point) and not marker.exists():
            marker.touch()
            note("fault")
            if action == "uce":
                next(model.parameters()).data.view(-1)[1] = 1e6
                raise RuntimeError("UCE ERROR")
            if action == "bug":
                raise KeyError("a bug of the user's")
            if action == "hang":
                threading.Event().wait()
            # It dies only once a peer, which needs nothing more from it, has finished the step.
            while action == "late-kill" and f'"step": {int(step) + 1}}}' not in events_path.read_text():
                time.sleep(0.005)
            os.kill(os.getpid(), signal.SIGTERM if action == "term" else signal.SIGKILL)


def wait_at_gate():
    is_open = torch.zeros(1)
    while not is_open:
        time.sleep(0.01)
        is_open.fill_((args.out / "open").exists())
        dist.all_reduce(is_open, dist.ReduceOp.MIN)


class Stream:
    """Data whose position depends on the rank and on all that was read before."""

    def __init__(self):
        self.position = int(os.environ.get("RANK", 0)) * 1000

    def read(self):
        self.position += random.randint(1, 5)
        generator = torch.Generator().manual_seed(self.position)
        return torch.randn(8, 16, generator=generator), torch.randn(8, 4, generator=generator)

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, saved):
        self.position = saved["position"]


def make_model():
    return nn.Sequential(
        nn.Linear(16, args.width),
        nn.BatchNorm1d(args.width),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(args.width, args.width),
        nn.ReLU(),
        nn.Linear(args.width, 4),
    )


def with_schedule(optimizer):
    return {"optimizer": optimizer, "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.98)}


# Shards start out alike, so that only their history tells them from replicas.
torch.manual_seed(0)
model = make_model()
torch.manual_seed(int(os.environ.get("RANK", 0)))
random.seed(int(os.environ.get("RANK", 0)))
stream = Stream()
if "fsdp" in styles:
    state = npuward.State(stream=stream)
elif "zero" in styles:
    state = npuward.State(model=model, stream=stream)
else:
    state = npuward.State(model=model, stream=stream, **with_schedule(torch.optim.Adam(model.parameters())))


def wrap():
    if "sharded" in styles:
        return model
    if "fsdp" in styles:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        torch.manual_seed(0)
        sharded = fully_shard(make_model(), mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
        state.attach(model=sharded, **with_schedule(torch.optim.Adam(sharded.parameters())))
        return sharded
    if "zero" in styles:
        from torch.distributed.optim import ZeroRedundancyOptimizer

        state.attach(**with_schedule(ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=1e-3)))
    return DistributedDataParallel(model, bucket_cap_mb=0.002, find_unused_parameters="fixed" in styles)


def one_step(network, step):
    inputs, targets = stream.read()
    outputs = network(inputs)
    passing("forward")
    if "sharded" in styles:
        others = outputs.detach().clone()
        dist.all_reduce(others)
        outputs = outputs + others
    loss = (outputs - targets).square().mean()
    with contextlib.suppress(RuntimeError) if "swallow" in styles else contextlib.nullcontext():
        loss.backward()
    passing("backward")
    if "accumulate" in styles and step % 3 != 2:
        return
    state.optimizer.step()
    state.optimizer.zero_grad()
    passing("update")
    if "late-collective" in styles:
        total = loss.detach().clone()
        with contextlib.suppress(RuntimeError) if "swallow" in styles else contextlib.nullcontext():
            dist.all_reduce(total)
        state.optimizer.param_groups[0]["lr"] *= 1 - 1e-3 * total.tanh().item()
    if "late-position" in styles:
        stream.position += dist.get_rank() + 1
    state.scheduler.step()
    if "evaluate" in styles:
        state.model.eval()
        passing("evaluation")
        dist.barrier()
        state.model.train()


def digest():
    optimizer = getattr(state.optimizer, "optim", state.optimizer)
    moments = [value for entry in optimizer.state_dict()["state"].values() for value in entry.values()]
    tensors = [getattr(t, "_local_tensor", t) for t in [*state.model.state_dict().values(), *moments]]
    rest = repr((stream.position, state.scheduler.state_dict(), state.optimizer.param_groups[0]["lr"]))
    return hashlib.sha256(b"".join(t.numpy().tobytes() for t in tensors) + rest.encode()).hexdigest()


@npuward.recoverable(state, backend="gloo", checkpoint_dir=args.out / "ckpt", checkpoint_every=args.every)
def train():
    note("enter", at=state.step, generation=int(os.environ.get("NPUWARD_GENERATION", 0)))
    network = wrap()
    passing("setup")
    for step in state.steps(args.steps):
        note("step", step=step)
        if step == args.gate:
            wait_at_gate()
        one_step(network, step)
    passing("end")
    (args.out / f"final-{dist.get_rank()}").write_text(digest())


train()
assert not dist.is_initialized()
