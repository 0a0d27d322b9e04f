"""Times recovery under npuward and under torchrun in turn. The method is in docs/performance.md."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import agent
import scenarios
from harness import REPOSITORY, Run
from steps import Recovery


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    trials: Callable[[Path], scenarios.Trials]
    unit: str = "s"
    against: str | None = None  # The measure that it is to be faster than, `target` times over.
    target: float | None = None  # With nothing to be measured against: the most that it may take.
    may_lose_steps: bool = False


def library_overhead(directory: Path) -> scenarios.Trials:
    for trial in itertools.count():
        folder = directory / str(trial)
        folder.mkdir()
        with Run(
            folder, "--nproc-per-node", 2, "--preload", "", Path(__file__).parent / "overhead.py"
        ) as job:
            job.wait()
            milliseconds = max(map(float, re.findall(r"overhead (-?\d+)", job.output()))) / 1000
        yield Recovery(milliseconds, milliseconds, 0)


MEASURES = [
    Measure("torchrun", "Rank killed: torchrun", scenarios.torchrun_rank_killed, may_lose_steps=True),
    Measure(
        "plain", "Rank killed: unmodified script", scenarios.plain_rank_killed, "s", "torchrun", 10, True
    ),
    Measure("library", "Rank killed: trainer library", scenarios.library_rank_killed, "s", "torchrun", 20),
    Measure("torchrun-node", "Node killed: torchrun", scenarios.torchrun_node_killed, may_lose_steps=True),
    Measure("node", "Node killed: trainer library", scenarios.library_node_killed, "s", "torchrun-node", 10),
    Measure("dropped", "Node stops answering: trainer library", scenarios.library_node_dropped),
    Measure("hang", "Rank hung: after the timeout", scenarios.library_rank_hung, target=0.5),
    Measure("switch", "hotSwitch: pause", scenarios.library_hot_switch, "steps", target=5),
    Measure("overhead", "Trainer library: cost of a step", library_overhead, "ms", target=0.5),
]


def report_placement() -> bool:
    subprocess.run(
        ["cmake", "--build", REPOSITORY / "build", "--target", "placement_bench"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return subprocess.run([REPOSITORY / "build/bin/placement_bench"]).returncode == 0


# Each prints its own figures, and tells whether they meet their targets.
REPORTS = {"events": agent.report_events, "idle": agent.report_idle_cost, "placement": report_placement}


def take(measure: Measure, count: int) -> list[Recovery]:
    with (
        tempfile.TemporaryDirectory(prefix="npuward-bench-") as folder,
        contextlib.closing(measure.trials(Path(folder))) as trials,
    ):
        return list(itertools.islice(trials, count))


def judge(measure: Measure, trials: list[Recovery], medians: dict[str, float]) -> tuple[str, bool]:
    median = medians[measure.name]
    kept_steps = measure.may_lose_steps or not any(trial.steps_lost for trial in trials)
    if measure.target is None or (measure.against and measure.against not in medians):
        return "", kept_steps
    if measure.against is None:
        return f"target {measure.target:g} {measure.unit}", kept_steps and median <= measure.target
    speed_up = medians[measure.against] / median
    return f"{speed_up:.1f}x torchrun, target {measure.target:g}x", kept_steps and speed_up >= measure.target


def main() -> None:
    names = [measure.name for measure in MEASURES] + list(REPORTS)
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--trials", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.only) - set(names):
        parser.error(f"there is no measure {', '.join(unknown)}")

    print(f"Four ranks on {os.cpu_count()} cores, {options.trials} trials each.\n")
    print(f"{'':<40}{'median':<14}{'range':<16}steps lost")
    medians: dict[str, float] = {}
    all_met = True
    for measure in MEASURES:
        if options.only and measure.name not in options.only:
            continue
        trials = take(measure, options.trials)
        values = sorted(trial.seconds for trial in trials)
        medians[measure.name] = statistics.median(values)
        verdict, met = judge(measure, trials, medians)
        all_met &= met
        median = f"{medians[measure.name]:.3f} {measure.unit}"
        spread = f"{values[0]:.3f}-{values[-1]:.3f}"
        lost = f"{min(trial.steps_lost for trial in trials)}-{max(trial.steps_lost for trial in trials)}"
        print(
            f"{measure.title:<40}{median:<14}{spread:<16}{lost:<12}{verdict}{'' if met else '  MISSED'}",
            flush=True,
        )
    for name, report in REPORTS.items():
        if name in (options.only or names):
            print(flush=True)
            all_met &= report()
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
