"""Silent nodes, the fence command and `npuward node fence`. A frozen node stands for one gone dark."""

import contextlib
import json
import os
import signal

import pytest

from harness import (
    ascend_job,
    closed_incidents,
    descendants,
    events,
    is_alive,
    kill_tree,
    pod_nodes,
    wait_for,
)
from marks import RANK, await_ranks

# It stands for a power switch: the test lists a node's processes in a file of the node's name.
POWER_OFF = """
echo "$NPUWARD_NODE $NPUWARD_NODE_ADDRESS" >> calls
if [ -e unreachable ]; then echo "no route to the BMC" >&2; exit 7; fi
# One of them may be a probe that has ended since.
kill -KILL $(cat "$NPUWARD_NODE.pids") || true
"""


def add_fence_command(cluster):
    with (cluster.root / "controller/config.yaml").open("a") as settings:
        settings.write(f"fence: {json.dumps({'command': POWER_OFF})}\n")
    cluster.kill("controller")
    cluster.revive()


def calls(cluster):
    file = cluster.root / "controller/calls"
    return file.read_text().splitlines() if file.exists() else []


@contextlib.contextmanager
def frozen(cluster, node):
    agent = cluster.pid(node)
    family = [agent, *descendants(agent)]
    (cluster.root / f"controller/{node}.pids").write_text(" ".join(map(str, family)))
    kill_tree(agent, [signal.SIGSTOP])
    try:
        yield
    finally:
        kill_tree(agent, [signal.SIGCONT])


def await_silence(cluster, node):
    wait_for(lambda: cluster.nodes()[node]["state"] == "Unknown")


def start(cluster, replicas):
    labels = {"fault-retry-times": "1"}
    cluster.submit(ascend_job("job", ["npuward", "run", RANK], replicas, grace=3600, labels=labels))
    return [pid for _, pid in await_ranks(cluster.directory, replicas)]


def test_an_operators_word_moves_a_silent_job_and_its_leftovers_end_when_the_node_returns(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    [leftover] = start(cluster, 1)
    assert "answers" in cluster.cli("node", "fence", "node-1", "--force", check=False).stderr
    with frozen(cluster, "node-1"):
        await_silence(cluster, "node-1")
        unforced = cluster.cli("node", "fence", "node-1", check=False)
        assert unforced.returncode == 64 and "(job)" in unforced.stderr and "--force" in unforced.stderr
        assert (
            "fence.command"
            in cluster.cli("node", "fence", "node-1", "--run-command", "--force", check=False).stderr
        )
        assert cluster.describe("job")["generation"] == 1

        cluster.cli("node", "fence", "node-1", "--force", "--reason", "its plug is pulled")
        job = cluster.until("job", closed_incidents)
        assert pod_nodes(job) == ["node-2"] and job["retriesUsed"] == 0
        assert "its plug is pulled" in job["incidents"][0]["cause"]
        cluster.kill("controller")
    cluster.revive()
    wait_for(lambda: cluster.nodes()["node-1"]["state"] == "Healthy")
    assert not is_alive(leftover) and not cluster.nodes()["node-1"].get("fence")


def test_the_command_runs_once_peers_have_failed_is_retried_and_spares_the_grace_period(sandbox):
    cluster = sandbox(nodes=3)
    add_fence_command(cluster)
    survivor, lost = start(cluster, 2)
    (cluster.root / "controller/unreachable").touch()
    with frozen(cluster, "node-2"):
        cluster.until("job", lambda job: events(job, "NodeSilent"))
        assert not calls(cluster)
        os.kill(survivor, signal.SIGKILL)
        job = cluster.until(
            "job", lambda job: any("no route to the BMC" in said for said in events(job, "Fencing"))
        )
        assert job["generation"] == 1 and is_alive(lost)
        (cluster.root / "controller/unreachable").unlink()
        job = cluster.until("job", closed_incidents)
    assert pod_nodes(job) == ["node-1", "node-3"] and job["retriesUsed"] == 0 and not is_alive(lost)
    assert len(calls(cluster)) >= 2 and set(calls(cluster)) == {"node-2 127.0.0.1"}
    assert cluster.nodes()["node-2"]["fence"]["by"] == "controller"


def test_an_operator_runs_the_command_and_learns_how_it_ended(sandbox):
    cluster = sandbox(nodes=2)
    add_fence_command(cluster)
    [rank] = start(cluster, 1)
    fence = ("node", "fence", "node-1", "--run-command", "--force")
    with frozen(cluster, "node-1"):
        await_silence(cluster, "node-1")
        (cluster.root / "controller/unreachable").touch()
        failed = cluster.cli(*fence, check=False)
        assert failed.returncode == 1 and "exit status 7: no route to the BMC" in " ".join(
            failed.stderr.split()
        )
        (cluster.root / "controller/unreachable").unlink()
        assert "node-1 is fenced" in cluster.cli(*fence).stdout
        assert pod_nodes(cluster.until("job", closed_incidents)) == ["node-2"] and not is_alive(rank)


@pytest.mark.full
def test_a_dark_node_is_fenced_with_no_witness_but_one_whose_agent_died_is_not(sandbox, tmp_path):
    cluster = sandbox(nodes=5)
    add_fence_command(cluster)
    [bystander] = start(cluster, 1)
    cluster.submit(ascend_job("dark", ["npuward", "run", RANK]))
    await_ranks(tmp_path, 2)
    cluster.kill("node-1")
    with frozen(cluster, "node-2"):
        assert pod_nodes(cluster.until("dark", closed_incidents)) == ["node-3"]
    assert calls(cluster) == ["node-2 127.0.0.1"] and is_alive(bystander)
    cluster.revive()
