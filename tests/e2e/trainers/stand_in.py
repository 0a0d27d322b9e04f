"""A rank without PyTorch that speaks the rank protocol. Its state is a count of steps, until ./finish exists.

Its collectives go through files, and its checkpoints through the library's own directory. With --plain it
says nothing to its launcher, and only saves on SIGTERM.
"""

import contextlib
import json
import os
import select
import signal
import socket
import sys
from pathlib import Path

from witness import is_held, note, pass_gate, watch_checkpoints

from npuward import _link
from npuward._directory import Directory
from npuward._errors import GroupError

STEP_SECONDS = 0.05
CHECKPOINT_EVERY = 5
IS_PLAIN = "--plain" in sys.argv
link = socket.socket(fileno=int(os.environ["NPUWARD_RANK_FD"]))
link.setblocking(True)


class Ordered(Exception):
    """An order that ends the group."""


class Rank:
    step = None
    pause = None
    is_terminating = False
    is_in_group = False

    def tell(self, kind, /, **fields):
        if not IS_PLAIN:
            _link.send(link, {"type": kind, **fields})

    def nap(self, seconds):
        if not select.select([link], [], [], seconds)[0]:
            return
        order = _link.receive(link)
        if order["type"] == "inspect":
            self.tell("stack", text="a stand-in\n", waiting=True)
        elif order["type"] == "pause" and self.is_in_group:
            self.pause = order
        else:
            raise Ordered(order)

    def gather(self, value):
        """Every member's value."""
        self.round += 1
        os.symlink(json.dumps(value), self.slot(self.round, self.rank))
        values = [self.await_value(member) for member in self.members]
        self.slot(self.round - 1, self.rank).unlink(missing_ok=True)
        return values

    def slot(self, round, member):
        return Path(f"exchange/{self.generation}-{round}-{member}")

    def await_value(self, member):
        while True:
            is_gone = member in self.pids and not os.path.exists(f"/proc/{self.pids[member]}")
            with contextlib.suppress(FileNotFoundError):
                return json.loads(os.readlink(self.slot(self.round, member)))
            if is_gone:
                raise GroupError(f"rank {member} has gone")
            self.nap(0.02)

    def meet(self, generation, members):
        """Returns the furthest step that any member holds."""
        self.generation, self.members, self.round, self.pids = generation, members, 0, {}
        self.saved = self.pause = None
        self.directory = Directory(Path("ckpt").absolute(), os.environ["NPUWARD_JOB_ID"], generation)
        pids, steps = zip(*self.gather([os.getpid(), self.step]))
        self.pids = dict(zip(members, pids))
        return max((step for step in steps if step is not None), default=None)

    def save(self):
        if self.rank == self.members[0] and self.saved != self.step:
            self.directory.commit(self.step, {})
            self.directory.keep_only(self.step)
        self.gather(None)
        self.saved = self.step
        self.tell("saved", step=self.step)

    def join(self, order):
        self.rank = order["rank"]
        os.environ["RANK"] = str(self.rank)
        self.step, source = self.meet(order["generation"], range(order["worldSize"])), "memory"
        if self.step is None:
            steps = [manifest["step"] for manifest in self.directory.checkpoints().values()]
            self.step, source = max(steps, default=0), "checkpoint" if steps else "fresh"
            assert self.step >= int(order["committedStep"] or 0)
        self.is_in_group = True
        self.tell("joined", generation=self.generation, step=self.step, source=source)
        note("enter", generation=self.generation, at=self.step)

    def train(self):
        while True:
            self.nap(STEP_SECONDS)
            wishes = [is_held("step"), self.is_terminating, self.pause is not None, os.path.exists("finish")]
            held, terminating, pausing, finished = zip(*self.gather(wishes))
            if any(held):
                continue
            self.step += 1
            self.tell("progress", step=self.step)
            if any(terminating) or self.step % CHECKPOINT_EVERY == 0:
                self.save()
            if any(terminating):
                sys.exit(143)
            if all(pausing):
                raise Ordered(self.pause)
            if any(finished):
                note("finished", step=self.step)
                self.tell("detached")
                sys.exit(0)

    def obey(self, order):
        self.is_in_group = False
        if order.get("refresh"):
            self.step = None
        self.tell("left", generation=order["generation"], step=self.step or 0, valid=self.step is not None)
        if order["type"] == "join":
            self.join(order)
            self.train()
        elif order["type"] == "dump":
            self.step = self.meet(order["generation"], order["survivors"])
            self.save()

    def on_sigterm(self, *_):
        self.is_terminating = True
        if not self.is_in_group:
            sys.exit(143)

    def run(self):
        self.tell("attached", recoverable=True)
        order = None
        while not self.is_terminating:
            try:
                if order:
                    self.obey(order)
                order = None
                self.nap(None)
            except Ordered as ordered:
                [order] = ordered.args
            except GroupError as error:
                self.tell("failed", generation=self.generation, kind="collective", text=str(error))
                order = {"type": "leave", "generation": self.generation}
        sys.exit(143)


Path("exchange").mkdir(exist_ok=True)
watch_checkpoints()
pass_gate("start")
rank = Rank()
signal.signal(signal.SIGTERM, rank.on_sigterm)
if IS_PLAIN:
    names = {"generation": "NPUWARD_GENERATION", "rank": "RANK", "worldSize": "WORLD_SIZE"}
    rank.join({"committedStep": None, **{key: int(os.environ[name]) for key, name in names.items()}})
    rank.train()
rank.run()
