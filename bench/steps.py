"""Reads the ranks' own record of their steps, which is the only clock that the benchmarks trust."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import wait_for

RANKS = 4


@dataclass(frozen=True)
class Step:
    rank: int
    pid: int
    life_began: float
    number: int
    finished: float


@dataclass(frozen=True)
class Recovery:
    seconds: float  # From the fault until every rank has finished a step in a new process group.
    since_last_step: float  # The same, from the last step that all had finished before.
    steps_lost: int


class Steps:
    def __init__(self, directory: Path) -> None:
        self._file = directory / "steps.log"
        self._offset = 0
        self._steps: list[Step] = []

    def read(self) -> list[Step]:
        if self._file.exists():
            with self._file.open("rb") as file:
                file.seek(self._offset)
                lines = file.read().rpartition(b"\n")[0]
            self._offset += len(lines) + 1 if lines else 0
            for rank, pid, life, number, finished in map(bytes.split, lines.splitlines()):
                self._steps.append(Step(int(rank), int(pid), float(life), int(number), float(finished)))
        return self._steps

    def pid(self, rank: int) -> int:
        return next(step.pid for step in reversed(self.read()) if step.rank == rank)

    def await_more(self, count: int) -> None:
        goal = len(self.read()) + count * RANKS
        wait_for(lambda: len(self.read()) >= goal, f"{count} more steps", timeout=300)

    def step_seconds(self) -> float:
        times = [step.finished for step in self.read() if step.rank == 0][-10:]
        return statistics.median(later - earlier for earlier, later in zip(times, times[1:]))

    def time(self, fault: Callable[[], object], timeout: float = 120) -> Recovery:
        struck = time.monotonic()
        fault()

        def first_steps() -> list[Step] | None:
            firsts = {step.rank: step for step in reversed(self.read()) if step.life_began > struck}
            return list(firsts.values()) if len(firsts) == RANKS else None

        # The times are in the record, so looking seldom costs no precision, and leaves the cores to the job.
        firsts = wait_for(first_steps, "the job to recover", timeout, interval=0.5)
        lasts = {step.rank: step for step in self.read() if step.life_began <= struck}.values()
        resumed = max(step.finished for step in firsts)
        lost = min(step.number for step in lasts) + 1 - min(step.number for step in firsts)
        return Recovery(resumed - struck, resumed - max(step.finished for step in lasts), max(lost, 0))
