"""Notes in ./events who claims the checkpoint directory and who commits, and lets a test hold a rank.

A rank waits at a gate while the file ./hold-GATE or ./hold-GATE-NODE exists.
"""

import contextlib
import json
import os
import time

from npuward._directory import Directory

NODE = os.environ["NPUWARD_NODE"]


def note(event, **facts):
    who = {"rank": int(os.environ["RANK"]), "pid": os.getpid(), "node": NODE}
    with open("events", "a") as events:
        events.write(json.dumps({"event": event, **who, **facts}) + "\n")


def is_held(gate):
    return os.path.exists(f"hold-{gate}") or os.path.exists(f"hold-{gate}-{NODE}")


def pass_gate(gate, **facts):
    if is_held(gate):
        note("held", gate=gate, **facts)
    while is_held(gate):
        time.sleep(0.02)


def watch_checkpoints():
    claim, create, commit = Directory.__init__, Directory.create, Directory.commit

    def noted_claim(directory, root, job, generation):
        claim(directory, root, job, generation)
        note("claimed", generation=generation)

    @contextlib.contextmanager
    def gated_create(directory, step, name):
        with create(directory, step, name) as file:
            pass_gate("write", step=step)
            yield file

    def noted_commit(directory, step, facts):
        pass_gate("commit", step=step)
        which = {"generation": directory._generation, "step": step}
        note("committing", **which)
        try:
            commit(directory, step, facts)
        except Exception as error:
            note("refused", why=str(error), **which)
            raise
        note("committed", **which)

    Directory.__init__, Directory.create, Directory.commit = noted_claim, gated_create, noted_commit
