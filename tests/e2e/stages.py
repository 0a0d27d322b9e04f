"""Walks a job through a recovery, and holds it in each stage for as long as a test likes.

A stage that waits for nobody cannot be held, such as "regroup" where no node is needed.
"""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field

from chaos import BROKEN, HBM_ERROR, HOT, freeze
from harness import events, wait_for
from trainers.outcomes import happenings


class Round:
    """One recovery of a job of two replicas."""

    def __init__(self, cluster, strategy):
        self.cluster, self.strategy = cluster, strategy
        self.before = cluster.describe("job")
        self.faulty = self.before["pods"][strategy.faulty_replica]
        self.survivor = self.before["pods"][1 - strategy.faulty_replica]
        self.spares = sorted(set(cluster.services[1:]) - {self.faulty["node"], self.survivor["node"]})

    def strike(self):
        if self.strategy.code:
            self.cluster.fault(self.faulty["node"], self.strategy.code)
        else:
            os.kill(self.faulty["ranks"][0]["pid"], signal.SIGKILL)

    def incidents(self, job):
        return job["incidents"][len(self.before["incidents"]) :]

    def is_in(self, stage, job):
        incidents, order = self.incidents(job), list(self.strategy.stages)
        return (
            bool(incidents)
            and incidents[0]["outcome"] == "open"
            and [done["name"] for done in incidents[0]["stages"]] == order[: order.index(stage)]
        )

    def walk(self, hurt, mend, stages):
        """Calls `hurt` in each of those stages, lets the stage go on, and calls `mend`.

        In "detect", `hurt` comes before the fault and `mend` after it.
        """
        holds = [(stage, hold) for stage, hold in self.strategy.stages.items() if hold]
        while holds and holds[-1][0] not in stages:
            holds.pop()
        steps = [("detect", None), *holds]
        release = self.strike
        for (stage, _), following in zip(steps, [*holds, None]):
            if stage != "detect":
                self.cluster.until("job", lambda job, stage=stage: self.is_in(stage, job))
            release_following = following[1](self) if following else None
            if stage in stages:
                hurt()
            release()
            if stage in stages:
                mend()
            release = release_following

    def kill_controller_in_every_stage(self):
        cluster = self.cluster
        self.walk(
            lambda: cluster.kill("controller"),
            lambda: cluster.restart("controller"),
            self.strategy.held_stages,
        )

    def kill_agent_in(self, stage, node):
        def hurt():
            self.cluster.kill(node)
            self.cluster.await_state(node, "Unknown")

        self.walk(hurt, lambda: self.cluster.restart(node), [stage])

    def conclude(self):
        """Returns the job, whole and training again with the fault cleared."""
        self.cluster.until(
            "job", lambda job: self.incidents(job) and job["incidents"][-1]["outcome"] != "open"
        )
        self.cluster.clear(self.faulty["node"])
        self.cluster.await_state(self.faulty["node"], "Healthy")
        return self.cluster.progresses()


class Regrowth(Round):
    """Elastic training takes its node back, which is no incident."""

    def strike(self):
        self.cluster.clear(self.faulty["node"])

    def walk(self, hurt, mend, stages):
        super().strike()
        self.shrunk = self.cluster.progresses(replicas=1)
        self.held_before = len(happenings(self.cluster.directory, "held"))
        super().walk(hurt, mend, stages)

    def is_in(self, stage, job):
        if stage == "warm the backup":
            return len(happenings(self.cluster.directory, "held")) > self.held_before
        if stage == "pause":
            return len(events(job, "Pausing")) > len(events(self.shrunk, "Pausing"))
        return job["generation"] > self.shrunk["generation"]


def a_step(round):
    return round.cluster.hold("step")


def new_ranks(round):
    return round.cluster.hold("start")


def survivors_launcher(round):
    return freeze(round.cluster.launcher(round.survivor))


def faulty_launcher(round):
    return freeze(round.cluster.launcher(round.faulty))


def both_launchers(round):
    return freeze(*map(round.cluster.launcher, [round.faulty, round.survivor]))


def backups_launcher(round):
    [backup] = wait_for(lambda: round.cluster.describe("job")["standbys"])
    return freeze(round.cluster.launcher(backup))


def spare_agents(round):
    return freeze(*map(round.cluster.pid, round.spares))


@dataclass
class Strategy:
    name: str
    code: str  # The chip's fault. With none, the rank is killed.
    stages: dict[str, Callable]  # In order, each with what has to be held for it to last.
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    nodes: int = 3
    faulty_replica: int = 0
    round: type = Round

    @property
    def keeps_survivors(self):
        return "restore" in self.stages

    @property
    def held_stages(self):
        return ["detect", *(stage for stage, hold in self.stages.items() if hold)]


def when_sub_healthy(name, stages):
    return Strategy(name, HOT, stages, labels={"subHealthyStrategy": name})


def rung(name, code, stages, **options):
    return Strategy(name, code, stages, annotations={"recover-strategy": name}, **options)


_MOVE = {"place": spare_agents, "start": new_ranks}
_SWITCH = {"warm the backup": new_ranks, "pause": a_step, "regroup": None, "restore": backups_launcher}
STRATEGIES = {
    "graceExit": when_sub_healthy("graceExit", {"stop": a_step, **_MOVE}),
    "forceExit": when_sub_healthy("forceExit", {"stop": survivors_launcher, **_MOVE}),
    "hotSwitch": when_sub_healthy("hotSwitch", _SWITCH),
    "retry": rung("retry", HBM_ERROR, {"regroup": None, "restore": survivors_launcher}),
    "recover-in-place": rung("recover-in-place", "", {"regroup": None, "restore": new_ranks}),
    "recover": rung("recover", BROKEN, {"regroup": spare_agents, "restore": new_ranks}),
    "elastic-training": rung(
        "elastic-training", BROKEN, {"regroup": None, "restore": survivors_launcher}, nodes=2
    ),
    "growing back": rung("elastic-training", BROKEN, _SWITCH, nodes=2, round=Regrowth),
    # Either launcher could report a regular checkpoint, which would do for the dump.
    # Replica 0 hosts the dump's store, so it is the one that survives.
    "dump": rung(
        "dump", BROKEN, {"dump": both_launchers, "stop": faulty_launcher, **_MOVE}, faulty_replica=1
    ),
    "exit": rung("exit", BROKEN, {"stop": a_step, **_MOVE}),
}
# Without the library, a replica has started as soon as its command has.
PLAIN_GRACE_EXIT = when_sub_healthy("graceExit", {"stop": a_step, **_MOVE, "start": None})
