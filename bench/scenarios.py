"""Each scenario starts a job of four ranks in `directory`, and yields one recovery after another."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Generator, Iterator, Mapping
from functools import partial
from pathlib import Path

from harness import Json, Run, Sandbox, ascend_job, kill_tree, pod_nodes
from steps import RANKS, Recovery, Steps

PLAIN = Path(__file__).parent / "plain.py"
WITH_LIBRARY = Path(__file__).parent / "with_library.py"
HANG_TIMEOUT = 2.0

Trials = Generator[Recovery, None, None]


def strike(steps: Steps, number: signal.Signals) -> Recovery:
    """Signals a random rank at a random moment of a step."""
    steps.await_more(random.randint(10, 20))
    pid = steps.pid(random.randrange(RANKS))
    time.sleep(random.uniform(0, steps.step_seconds()))
    return steps.time(lambda: os.kill(pid, number))


@contextlib.contextmanager
def torchrun(directory: Path, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    # Without this variable, restarted ranks read the last attempt's addresses and never recover.
    environment = {**os.environ, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "OMP_NUM_THREADS": "1"}
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--max-restarts=1000",
        "--monitor-interval=0.01",
    ]
    with (directory / "torchrun.log").open("ab") as log:
        process = subprocess.Popen(
            [*command, *flags, PLAIN], cwd=directory, env=environment, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()


def rendezvous(port: int, keep_alive_attempts: int, is_host: bool) -> list[str]:
    tuning = f"last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt={keep_alive_attempts}"
    return [
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint=127.0.0.1:{port}",
        "--local-addr=127.0.0.1",
        f"--rdzv-conf={tuning},is_host={int(is_host)}",
    ]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def torchrun_rank_killed(directory: Path) -> Trials:
    steps = Steps(directory)
    with torchrun(directory, f"--nproc-per-node={RANKS}", *rendezvous(free_port(), 2, True)):
        while True:
            yield strike(steps, signal.SIGKILL)


def torchrun_node_killed(directory: Path) -> Trials:
    """The node that dies is never the store's host, which torchrun could not survive."""
    two_nodes = ["--nnodes=2", "--nproc-per-node=2"]
    steps = Steps(directory)
    while True:
        port = free_port()
        with contextlib.ExitStack() as nodes:
            nodes.enter_context(torchrun(directory, *two_nodes, *rendezvous(port, 4, True)))
            victim = nodes.enter_context(torchrun(directory, *two_nodes, *rendezvous(port, 4, False)))
            steps.await_more(10)
            nodes.enter_context(torchrun(directory, *two_nodes, *rendezvous(port, 4, False)))
            # Long enough for the spare to import PyTorch and put itself on the waiting list.
            steps.await_more(100)
            yield steps.time(partial(kill_tree, victim.pid))


def is_warm(job: Json) -> bool:
    pods = job["pods"] + job["standbys"]
    return job["state"] == "Running" and all(pod["warm"] for pod in pods)


def run_trials(directory: Path, script: Path, number: signal.Signals, *flags: object) -> Trials:
    steps = Steps(directory)
    with Run(directory, "--nproc-per-node", RANKS, "--max-restarts", 1000, *flags, script) as job:
        while True:
            steps.await_more(1)
            job.until(is_warm)
            yield strike(steps, number)


def plain_rank_killed(directory: Path) -> Trials:
    return run_trials(directory, PLAIN, signal.SIGKILL)


def library_rank_killed(directory: Path) -> Trials:
    return run_trials(directory, WITH_LIBRARY, signal.SIGKILL)


def library_rank_hung(directory: Path) -> Trials:
    """Timed from the moment the timeout passes."""
    with contextlib.closing(
        run_trials(directory, WITH_LIBRARY, signal.SIGSTOP, "--hang-timeout", HANG_TIMEOUT)
    ) as hangs:
        for hang in hangs:
            late = hang.since_last_step - HANG_TIMEOUT
            yield Recovery(late, late, hang.steps_lost)


@contextlib.contextmanager
def cluster_job(directory: Path, annotations: Mapping[str, str] = {}) -> Iterator[Sandbox]:
    with Sandbox(directory, nodes=3, chips=2) as cluster:
        labels = {"subHealthyStrategy": "hotSwitch", "fault-retry-times": "1000"}
        annotations = {
            "recover-strategy": "recover-in-place,recover",
            "npuward.io/standby-replicas": "1",
            **annotations,
        }
        cluster.submit(
            ascend_job("bench", ["npuward", "run", str(WITH_LIBRARY)], 2, 2, 60, labels, annotations)
        )
        yield cluster


def settled_nodes(cluster: Sandbox, steps: Steps) -> list[str]:
    steps.await_more(1)
    job = cluster.until("bench", lambda job: job["standbys"] and is_warm(job))
    steps.await_more(random.randint(30, 40))
    return pod_nodes(job)


def library_node_killed(directory: Path) -> Trials:
    """Each replica in turn, so also rank 0 with the store."""
    steps = Steps(directory)
    with cluster_job(directory) as cluster:
        for replica in itertools.cycle([1, 0]):
            agent = cluster.pid(settled_nodes(cluster, steps)[replica])
            yield steps.time(partial(kill_tree, agent))
            cluster.revive()


def library_node_dropped(directory: Path) -> Trials:
    """A frozen node closes no connection and answers nothing, as when its packets are dropped."""
    steps = Steps(directory)
    with cluster_job(directory, {"npuward.io/hang-timeout": str(HANG_TIMEOUT)}) as cluster:
        for replica in itertools.cycle([1, 0]):
            agent = cluster.pid(settled_nodes(cluster, steps)[replica])
            try:
                yield steps.time(partial(kill_tree, agent, [signal.SIGSTOP]))
            finally:
                kill_tree(agent)
            cluster.revive()


def library_hot_switch(directory: Path) -> Trials:
    """In step times: from the last step before the switch to the first after it, less that step."""
    steps = Steps(directory)
    with cluster_job(directory) as cluster:
        for replica in itertools.cycle([1, 0]):
            node = settled_nodes(cluster, steps)[replica]
            step_seconds = steps.step_seconds()
            switch = steps.time(partial(cluster.fault, node, "80E20207"))
            paused = switch.since_last_step / step_seconds - 1
            yield Recovery(paused, paused, switch.steps_lost)
            cluster.clear(node)
