"""Whenever a rank dies, training ends exactly as an undisturbed run does."""

import os
import random
import signal
import time

import pytest

from harness import ascend_job, descendants, kill_tree, pod_nodes, wait_for
from trainers.outcomes import SCRIPT, entry_steps, finals, happenings


@pytest.fixture
def start(run):
    def start(out, ranks, *arguments, flags=()):
        return run("--nproc-per-node", ranks, "--max-restarts", 1000, *flags, SCRIPT, out, *arguments)

    return start


@pytest.fixture
def undisturbed(start, tmp_path):
    def undisturbed(ranks, *arguments):
        assert start("undisturbed", ranks, *arguments, flags=["--preload", ""]).wait() == 0
        expected = finals(tmp_path / "undisturbed")
        assert len(set(expected)) == ranks
        return expected

    return undisturbed


@pytest.mark.parametrize(
    "kills", [10, pytest.param(100, marks=[pytest.mark.full, pytest.mark.timeout(1200)])]
)
def test_random_kills_change_nothing(kills, start, undisturbed, tmp_path):
    chance, out = random.Random(kills), tmp_path / "out"
    steps = 6 * kills
    arguments = ["--steps", steps, "--every", 25, "--width", 256]
    expected = undisturbed(4, *arguments)
    job = start("out", 4, *arguments, "--gate", steps - 1)
    dead, last_kill = set(), 0

    def training():
        """Once all ranks are in their second step or at the gate: their pids and a step's length."""
        begun = [line for line in happenings(out, "step") if line["time"] > last_kill]
        pids = {line["rank"]: line["pid"] for line in begun}
        if len(pids) < 4 or not dead.isdisjoint(pids.values()):
            return None
        times = [line["time"] for line in begun if line["pid"] == pids[0]]
        if len(times) > 1 or begun[-1]["step"] == steps - 1:
            return list(pids.values()), times[-1] - times[-2:][0]

    while len(dead) < kills:
        # Every third time, a second rank dies during the recovery.
        count = min(2 if len(dead) % 4 == 2 else 1, kills - len(dead))
        pids, step_seconds = wait_for(training, "training to resume", interval=0.01)
        for pid in chance.sample(pids, count):
            time.sleep(chance.uniform(0, 2 * min(step_seconds, 0.2)))
            if pid in descendants(job.process.pid):
                os.kill(pid, signal.SIGKILL)
                dead.add(pid)
                last_kill = time.time()
    (out / "open").touch()

    assert job.wait() == 0
    assert finals(out) == expected
    sources = [incident["stateSource"] for incident in job.describe()["incidents"]]
    assert len(sources) >= kills // 2
    assert sources.count("checkpoint") <= kills // 10


# For each style: the number of ranks, then each fault with the steps that it may resume from.
WINDOWS = {
    "ddp,evaluate": (3, {"1:0:setup:kill": [0], "0:3:forward:kill": [3], "2:14:forward:uce": [14]}),
    "fixed": (2, {"0:0:update:late-kill": [0], "0:6:update:late-kill": [7], "1:24:end:kill": [24]}),
    "ddp": (1, {"0:4:forward:uce": [0], "0:13:update:kill": [10]}),
    "sharded": (2, {"0:1:forward:kill": [0], "1:13:update:late-kill": [10]}),
    "accumulate": (3, {"0:4:forward:kill": [3], "1:14:update:late-kill": [15]}),
    "late-collective,swallow": (2, {"1:5:forward:kill": [5], "0:13:update:kill": [13, 10]}),
    "late-position": (2, {"1:5:forward:kill": [5], "1:13:update:late-kill": [10]}),
    "evaluate": (2, {"0:13:evaluation:kill": [13, 10]}),
    "zero": (2, {"1:13:forward:kill": [10]}),
    "fsdp": (2, {"1:13:forward:kill": [10]}),
}
QUICK = ("ddp,evaluate", "fixed", "sharded", "accumulate", "late-collective,swallow")


@pytest.mark.parametrize(
    "style", [pytest.param(style, marks=[] if style in QUICK else [pytest.mark.full]) for style in WINDOWS]
)
def test_a_fault_in_each_window_changes_nothing(style, start, undisturbed, tmp_path):
    ranks, faults = WINDOWS[style]
    expected = undisturbed(ranks, "--style", style)

    job = start("out", ranks, "--style", style, *[f"--fault={fault}" for fault in faults])

    assert job.wait() == 0
    assert finals(tmp_path / "out") == expected
    assert "frame #" not in job.output()
    resumed = entry_steps(tmp_path / "out")[1:]
    assert len(resumed) == len(faults)
    assert all(step in allowed for step, allowed in zip(resumed, faults.values())), resumed


def test_a_bug_is_shown_and_a_hung_rank_is_named(start, undisturbed, tmp_path):
    expected = undisturbed(3)

    faults = ["--fault=1:4:forward:bug", "--fault=2:15:forward:hang"]
    job = start("out", 3, *faults, flags=["--hang-timeout", 5])

    assert job.wait() == 0
    assert finals(tmp_path / "out") == expected
    bug, hang = job.describe()["incidents"]
    assert (bug["rank"], bug["charged"]) == (1, True)
    assert 'KeyError: "a bug of the user\'s"' in bug["evidence"]
    assert hang["rank"] == 2
    assert "in passing" in hang["evidence"]
    assert entry_steps(tmp_path / "out") == [0, 4, 15]


def test_each_exception_of_the_users_own_spends_a_retry_until_the_job_fails(run, tmp_path):
    faults = [f"--fault={rank}:{step}:forward:bug" for rank, step in [(1, 4), (0, 14)]]
    job = run("--nproc-per-node", 2, "--max-restarts", 1, "--preload", "", SCRIPT, "out", *faults)

    assert job.wait() == 1
    described = job.describe()
    first, second = described["incidents"]
    assert (first["rank"], first["charged"], first["strategy"]) == (1, True, "recover-in-place")
    assert (second["rank"], second["outcome"], described["retriesUsed"]) == (0, "failed", 1)
    assert "a bug of the user's" in described["reason"] and "1 of 1 retries used" in described["reason"]
    assert entry_steps(tmp_path / "out") == [0, 4]


def test_a_ranks_own_state_outlives_its_node(sandbox, undisturbed, tmp_path):
    expected, out = undisturbed(2), tmp_path / "out"
    cluster = sandbox(nodes=3, chips=1)
    command = ["npuward", "run", str(SCRIPT), "out", "--gate", "15"]
    cluster.submit(
        ascend_job(
            "job",
            command,
            replicas=2,
            labels={"fault-retry-times": "3"},
            annotations={"recover-strategy": "recover"},
        )
    )
    wait_for(lambda: [line["step"] for line in happenings(out, "step")].count(15) == 2)

    node = pod_nodes(cluster.describe("job"))[0]
    rank = next(line["pid"] for line in happenings(out, "step") if line["rank"] == 0)
    agent = cluster.pid(node)
    assert rank in descendants(agent)
    kill_tree(agent)
    wait_for(lambda: len(entry_steps(out)) > 1, "the next generation")
    (out / "open").touch()

    job = cluster.until_ended("job")
    assert job["state"] == "Succeeded"
    assert node not in pod_nodes(job)
    assert entry_steps(out) == [0, 15]
    assert finals(out) == expected
