"""How fast a libdcmi event stops the ranks, and what an idle agent costs, on a node of eight chips."""

from __future__ import annotations

import math
import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import Sandbox, ascend_job, descendants, wait_for
from nodes import RECOVERED, Node

# Sub-healthy, and under no frequency rule. One node alone never trips the breaker.
HOT = "80E20207"
RANKS = 2
RANK = """
import os, signal, time
signal.signal(signal.SIGTERM, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
marks = os.open("marks", os.O_WRONLY | os.O_APPEND)
os.write(marks, b"ready\\n")
signal.sigwait([signal.SIGTERM])
os.write(marks, b"%f\\n" % time.monotonic())
time.sleep(0.03)  # So that one rank's exit does not take the processor from another's signal.
os._exit(0)
"""


@dataclass
class IdleCost:
    agent_rss_mb: float
    listener_rss_mb: float
    percent_of_a_core: float


def event_to_sigterm(directory: Path, events: int = 200) -> list[float]:
    """Seconds from the library's being told of an event until the last rank has SIGTERM."""
    marks = directory / "marks"
    (directory / "rank.py").write_text(RANK)
    latencies = []

    def await_marks(count: int) -> list[str]:
        wait_for(lambda: len(marks.read_text().split()) >= count, "the ranks", interval=0.02)
        return marks.read_text().split()

    with Sandbox(directory, 1, 8) as cluster:
        node = Node(cluster)
        node.configure(trends={"enabled": False}, network={"hccnTool": ""})
        node.listen_for_events()
        for number in range(events):
            marks.write_text("")
            name = f"job-{number}"
            command = ["npuward", "run", "rank.py"]
            cluster.submit(ascend_job(name, command, npus=RANKS, labels={"subHealthyStrategy": "graceExit"}))
            await_marks(RANKS)
            chip = cluster.until(name, lambda job: job["state"] == "Running")["pods"][0]["chips"][0]
            sent = time.monotonic()
            node.send_event(HOT, chip=chip)
            latencies.append(max(map(float, await_marks(2 * RANKS)[RANKS:])) - sent)
            cluster.cli("cancel", name)
            cluster.until_ended(name)
            node.send_event(HOT, RECOVERED, chip)
    return latencies


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def processor_seconds(pid: int) -> float:
    return (
        sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def rss_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def idle_cost(directory: Path, seconds: float = 120) -> IdleCost:
    """With every source on, at its default interval. The tools' own time is not counted."""
    with Sandbox(directory, 1, 8) as cluster:
        node = Node(cluster)
        os.mkfifo(node.folder / "kmsg")
        node.configure(
            probe={"interval": "5s"},
            events={"library": "./libdcmi.so"},
            host={"kernelLog": "./kmsg", "disks": ["state"]},
        )
        node.restart()
        wait_for(lambda: node.view()["state"] == "Healthy")
        # Past the first round of every source.
        time.sleep(7)
        agent = cluster.pid(node.name)
        [listener] = [pid for pid in descendants(agent) if is_listener(pid)]
        before = processor_seconds(agent) + processor_seconds(listener)
        time.sleep(seconds)
        used = processor_seconds(agent) + processor_seconds(listener) - before
        return IdleCost(rss_mb(agent), rss_mb(listener), 100 * used / seconds)


def is_listener(pid: int) -> bool:
    try:
        return b"\0events\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


def report_events() -> bool:
    with tempfile.TemporaryDirectory() as directory:
        times = event_to_sigterm(Path(directory))
    median, p99 = 1000 * statistics.median(times), 1000 * percentile(times, 99)
    print(f"libdcmi event to SIGTERM ({len(times)}): median {median:.1f} ms, p99 {p99:.1f} ms, target 20 ms")
    return p99 <= 20


def report_idle_cost() -> bool:
    with tempfile.TemporaryDirectory() as directory:
        cost = idle_cost(Path(directory))
    print(
        f"Idle agent: {cost.agent_rss_mb:.1f} MB and {cost.listener_rss_mb:.1f} MB for its libdcmi listener, "
        f"{cost.percent_of_a_core:.3f}% of a core in all, targets 20 MB and 0.1%"
    )
    return cost.agent_rss_mb + cost.listener_rss_mb <= 20 and cost.percent_of_a_core <= 0.1
