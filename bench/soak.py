"""Keeps a sandbox under continuous faults, and fails unless memory and descriptors stay flat.

A restart would hide a leak, so the processes that are measured are never killed: the controller, three of the
five agents, and the launchers of two jobs whose ranks die again and again.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import json
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness import REPOSITORY, Json, Sandbox, ascend_job, is_alive, kill_tree, rank_pids, wait_for
from nodes import Node

HOT, BROKEN, HBM_ERROR = "80E20207", "80818C00", "80E01801"
STAND_IN = f"npuward run --no-python {sys.executable} -S {REPOSITORY}/tests/e2e/trainers/stand_in.py"
NODES = [f"node-{number}" for number in range(1, 6)]
MORTAL_AGENTS = NODES[3:]
# The first two fill the first two nodes, and keep their launchers throughout.
LONG_JOBS = {
    "in-place": ("ignore", "recover-in-place"),
    "restarting": ("ignore", "exit"),
    "switching": ("hotSwitch", "retry,recover,elastic-training"),
    "saving": ("graceExit", "dump"),
}
STAYING = list(LONG_JOBS)[:2]
SHORT_COMMANDS = ["true", "echo a bug; exit 1", "(setsid sleep 1000 &); seq 10000", "sleep 1000"]
FINISHED_JOBS_KEPT = 20
ROUND_SECONDS = 1.0
FAULT_SECONDS = 2.0
# Caches and bounded histories fill during this share of the run.
WARM_UP = 1 / 3
RSS_GROWTH_KB_MAX = 1024
DESCRIPTOR_GROWTH_MAX = 2


class Load:
    def __init__(self, cluster: Sandbox, seed: int) -> None:
        self.cluster = cluster
        self.chance = random.Random(seed)
        self.counts: collections.Counter[str] = collections.Counter()
        self.short_jobs = 0
        # For each node or service that is hurt: until when, and what mends it.
        self._hurts: dict[str, tuple[float, Callable[[], object]]] = {}

    def start_long_jobs(self) -> dict[str, Json]:
        jobs = {}
        for name, (sub_healthy, recover) in LONG_JOBS.items():
            (self.cluster.directory / name).mkdir()
            labels = {"subHealthyStrategy": sub_healthy, "fault-retry-times": "1000000"}
            command = ["sh", "-c", f"cd {name} && {STAND_IN}"]
            self.cluster.submit(ascend_job(name, command, 2, 1, 5, labels, {"recover-strategy": recover}))
            jobs[name] = self.cluster.until(name, lambda job: len(rank_pids(job)) == 2 and job["step"])
        return jobs

    def run_a_short_job(self) -> None:
        name = f"short-{self.short_jobs}"
        command = ["sh", "-c", self.chance.choice(SHORT_COMMANDS)]
        self.cluster.submit(ascend_job(name, command, labels={"fault-retry-times": "1"}))
        # Either may find that the job has ended, or that its node is silent.
        if self.short_jobs >= 3:
            self.cluster.cli("logs", f"short-{self.short_jobs - 3}", check=False)
            self.cluster.cli("cancel", f"short-{self.short_jobs - 3}", check=False)
        self.short_jobs += 1

    def strike(self) -> None:
        faults = [self.kill_a_rank] * 4 + [self.heat_a_chip, self.break_a_chip] * 2
        faults += [self.upset_memory, self.drill, self.drain, self.blind_npu_smi]
        faults += [self.kill_an_agent, self.kill_a_launcher, self.cut_power, self.stall_a_service]
        fault = self.chance.choice(faults)
        self.counts[fault.__name__.replace("_", " ")] += fault()

    def mend(self, until: float) -> None:
        for name, (deadline, mend) in list(self._hurts.items()):
            if deadline <= until:
                del self._hurts[name]
                mend()

    def _hurt(self, node: str, hurt: Callable[[], object], mend: Callable[[], object]) -> bool:
        if node in self._hurts:
            return False
        hurt()
        self._hurts[node] = time.monotonic() + FAULT_SECONDS, mend
        return True

    def _a_rank(self, jobs: list[str]) -> Json:
        """One of the last to have entered training. Describing the job would load all its history."""
        lines = (self.cluster.directory / self.chance.choice(jobs) / "events").read_text().split("\n")[:-1]
        return dict(json.loads(self.chance.choice([line for line in lines if '"enter"' in line][-2:])))

    def _fault(self, node: str, code: str, chip: int) -> bool:
        return self._hurt(
            node, lambda: self.cluster.fault(node, code, chip), lambda: self.cluster.clear(node)
        )

    def _a_chip(self) -> tuple[str, int]:
        return self.chance.choice(NODES[2:]), self.chance.randrange(2)

    def kill_a_rank(self) -> bool:
        pid = self._a_rank(list(LONG_JOBS))["pid"]
        with contextlib.suppress(OSError):
            # A dead rank's pid may be another process's by now.
            if Path(f"/proc/{pid}/cwd").resolve().parent == self.cluster.directory:
                os.kill(pid, signal.SIGKILL)
                return True
        return False

    def heat_a_chip(self) -> bool:
        node, chip = self._a_chip()
        return self._fault(node, HOT, chip)

    def break_a_chip(self) -> bool:
        node, chip = self._a_chip()
        return self._fault(node, BROKEN, chip)

    def upset_memory(self) -> bool:
        node, chip = self._a_chip()
        return self._fault(node, HBM_ERROR, chip)

    def drill(self) -> bool:
        node, chip = self._a_chip()
        command = ["drill", "inject", node, "--chip", chip, "--code", HOT, "--for", FAULT_SECONDS]
        return self.cluster.cli(*command, check=False).returncode == 0

    def drain(self) -> bool:
        node, _ = self._a_chip()
        return self._hurt(
            node,
            lambda: self.cluster.cli("node", "drain", node),
            lambda: self.cluster.cli("node", "release", node),
        )

    def blind_npu_smi(self) -> bool:
        node = Node(self.cluster, self.chance.choice(NODES))
        return self._hurt(
            node.name,
            lambda: node.simulate(None, error="dcmi module initialize failed. ret is -8005"),
            lambda: self.cluster.clear(node.name),
        )

    def _keepers(self, node: str) -> list[int]:
        keepers = []
        for record in (self.cluster.root / node).glob("state/instances/*/pid"):
            with contextlib.suppress(OSError):
                pid = int(record.read_text().split()[0])
                if record.parent.name in Path(f"/proc/{pid}/cmdline").read_text():
                    keepers.append(pid)
        return keepers

    def kill_an_agent(self) -> bool:
        node = self.chance.choice(MORTAL_AGENTS)
        return self._hurt(node, lambda: self.cluster.kill(node), self.cluster.revive)

    def kill_a_launcher(self) -> bool:
        keepers = self._keepers(self._a_chip()[0])
        if keepers:
            kill_tree(self.chance.choice(keepers))
        return bool(keepers)

    def cut_power(self) -> bool:
        node = self.chance.choice(MORTAL_AGENTS)

        def cut() -> None:
            self.cluster.kill(node)
            for keeper in self._keepers(node):
                kill_tree(keeper)

        return self._hurt(node, cut, self.cluster.revive)

    def stall_a_service(self) -> bool:
        pid = self.cluster.pid(self.chance.choice(["controller", *NODES[:3]]))
        os.kill(pid, signal.SIGSTOP)
        time.sleep(FAULT_SECONDS + 0.5)
        os.kill(pid, signal.SIGCONT)
        return True

    def finish(self) -> list[Json]:
        self.mend(until=float("inf"))
        for number in range(max(self.short_jobs - 3, 0), self.short_jobs):
            self.cluster.cli("cancel", f"short-{number}", check=False)
        jobs = []
        for name in LONG_JOBS:
            (self.cluster.directory / name / "finish").touch()
            jobs.append(self.cluster.until_ended(name))
        wait_for(lambda: not any(map(self._keepers, NODES)), "every launcher to end")
        return jobs


@dataclass
class Series:
    minutes: list[float] = field(default_factory=list)
    values: list[int] = field(default_factory=list)

    def trend(self, typical: Callable[[list[int]], float]) -> tuple[float, float, float]:
        """After the warm-up: the typical value of the first and of the last fifth, and the slope."""
        first = int(len(self.values) * WARM_UP)
        minutes, values = self.minutes[first:], self.values[first:]
        fifth = max(len(values) // 5, 1)
        slope = statistics.linear_regression(minutes, values).slope
        return typical(values[:fifth]), typical(values[-fifth:]), slope


@dataclass
class Watched:
    name: str
    pid: int
    rss_kb: Series = field(default_factory=Series)
    descriptors: Series = field(default_factory=Series)

    def sample(self, minute: float) -> None:
        if not is_alive(self.pid):
            raise RuntimeError(f"{self.name} ended after {minute:.1f} minutes")
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        descriptors = len(os.listdir(f"/proc/{self.pid}/fd"))
        for series, value in [
            (self.rss_kb, pages * os.sysconf("SC_PAGESIZE") // 1024),
            (self.descriptors, descriptors),
        ]:
            series.minutes.append(minute)
            series.values.append(value)

    def report(self) -> bool:
        rss = self.rss_kb.trend(statistics.median)
        # They come and go with jobs and probes, whereas a leak raises their floor.
        descriptors = self.descriptors.trend(min)
        is_flat = (
            rss[1] - rss[0] <= RSS_GROWTH_KB_MAX and descriptors[1] - descriptors[0] <= DESCRIPTOR_GROWTH_MAX
        )
        columns = "{:9.0f}{:9.0f}{:+10.1f}{:14.0f}{:6.0f}{:+9.2f}".format(*rss, *descriptors)
        print(f"{self.name:32}{columns}  {'flat' if is_flat else 'GROWS'}")
        return is_flat


def set_up(cluster: Sandbox) -> None:
    cluster.cli("sandbox", "down", cluster.root)
    cluster.expect_frequent_faults()
    cluster.configure("controller", nodeTimeout="30s", history={"jobs": FINISHED_JOBS_KEPT})
    cluster.revive()


def soak(cluster: Sandbox, minutes: float, seed: int) -> bool:
    set_up(cluster)
    load = Load(cluster, seed)
    jobs = load.start_long_jobs()
    watched = [Watched("controller", cluster.pid("controller"))]
    watched += [Watched(f"agent of {node}", cluster.pid(node)) for node in NODES if node not in MORTAL_AGENTS]
    for name in STAYING:
        watched += [
            Watched(f"launcher {pod['index']} of {name}", cluster.launcher(pod)) for pod in jobs[name]["pods"]
        ]

    began = time.monotonic()
    while (now := time.monotonic()) < began + 60 * minutes:
        for process in watched:
            process.sample((now - began) / 60)
        load.mend(until=now)
        load.strike()
        load.run_a_short_job()
        time.sleep(max(now + ROUND_SECONDS - time.monotonic(), 0))
    ended = load.finish()

    faults = ", ".join(f"{name} {count}" for name, count in load.counts.most_common())
    print(f"{minutes:g} minutes, {load.short_jobs} short jobs, {load.counts.total()} faults: {faults}")
    for job in ended:
        print(f"{job['name']}: {job['state']} at step {job['step']} after {job['recoveries']} recoveries")
    stored = sum(file.stat().st_size for file in cluster.root.glob("controller/state/*.db"))
    print(f"The database has {stored // 1024} kB. SQLite's cache grows with it, up to 2,000 kB.")
    print(f"\n{'After the warm-up':23}RSS in kB: start      end  a minute   descriptors   end a minute")
    verdicts = [process.report() for process in watched]
    return all(verdicts) and all(job["state"] == "Succeeded" for job in ended)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.minutes < 0.5:
        parser.error("--minutes must be at least 0.5")
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder).resolve(), len(NODES), 2) as cluster:
        try:
            return 0 if soak(cluster, options.minutes, options.seed) else 1
        except (RuntimeError, TimeoutError):
            print(cluster.cli("events", "--limit", 100, check=False).stdout, file=sys.stderr)
            raise


if __name__ == "__main__":
    sys.exit(main())
