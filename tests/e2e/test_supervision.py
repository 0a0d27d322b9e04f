"""Crashes, budgets and clean-up on a cluster, and the loss of our own processes."""

import json
import os
import pwd
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import (
    BUILD,
    Sandbox,
    ascend_job,
    closed_incidents,
    descendants,
    events,
    is_alive,
    kill_tree,
    pod_nodes,
    wait_for,
)
from marks import RANK, await_ranks, marks

RETRIES = {"fault-retry-times": "2"}
ESCAPE = "(setsid sh -c 'echo $$ > escaped.new; mv escaped.new escaped; exec sleep 1000' &)"


def escaped_pid(directory):
    wait_for((directory / "escaped").exists)
    return int((directory / "escaped").read_text())


@pytest.mark.parametrize("ending", ["finishes", "is cancelled", "loses its launcher", "loses its keeper"])
def test_a_setsid_grandchild_does_not_outlive_its_replica(sandbox, tmp_path, ending):
    cluster = sandbox()
    cluster.submit(ascend_job("leaky", ["bash", "-c", f"{ESCAPE}; python {RANK}"]))
    [(_, rank)] = await_ranks(tmp_path, 1)
    escaped = escaped_pid(tmp_path)
    keeper = int(next(cluster.root.glob("node-1/**/instances/*/pid")).read_text().split()[0])
    if ending == "finishes":
        (tmp_path / "finish").touch()
    elif ending == "is cancelled":
        cluster.cli("cancel", "leaky")
    else:
        os.kill(keeper if ending == "loses its keeper" else descendants(keeper)[0], signal.SIGKILL)
    job = cluster.until_ended("leaky")

    assert job["state"] == {"finishes": "Succeeded", "is cancelled": "Cancelled"}.get(ending, "Failed")
    if ending == "loses its keeper":
        wait_for(lambda: not is_alive(escaped) and not is_alive(rank))
    assert not is_alive(escaped) and not is_alive(rank)
    wait_for(lambda: not is_alive(keeper) and cluster.nodes()["node-1"]["allocated"] == 0)


CRASH = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 1:
    print("attempt", file=open("attempts", "a"))
    raise ValueError("the culprit's own words")
dist.all_reduce(torch.zeros(1))
"""


def test_a_crashing_script_fails_after_exactly_its_budget(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    (tmp_path / "crash.py").write_text(CRASH)
    cluster.submit(ascend_job("crash", ["npuward", "run", "crash.py"], replicas=2, labels=RETRIES))
    waited = cluster.cli("wait", "crash", "--timeout", 120, check=False)
    job = cluster.describe("crash")

    assert waited.returncode == 1
    assert "ValueError: the culprit's own words" in waited.stdout and 'crash.py", line 6' in waited.stdout
    assert len((tmp_path / "attempts").read_text().split()) == 3
    assert (job["state"], job["retriesUsed"]) == ("Failed", 2)
    assert [(incident["rank"], incident["node"]) for incident in job["incidents"]] == [(1, "node-2")] * 3


FORGER = """
import os, socket, sys, time
from npuward import _link
job, instance = sys.argv[1:]
failure = {"type": "failed", "kind": "fatal", "text": "forged", "job": job, "instance": instance, "rank": 7}
_link.send(socket.socket(fileno=int(os.environ["NPUWARD_RANK_FD"])), failure)
time.sleep(1000)
"""


def test_a_rank_can_report_only_about_its_own_job(sandbox, tmp_path):
    cluster = sandbox(chips=2)
    cluster.submit(ascend_job("calm", ["sh", "-c", f"echo $NPUWARD_LAUNCHER > address; npuward run {RANK}"]))
    [(_, pid)] = await_ranks(tmp_path, 1)
    calm = cluster.describe("calm")

    (tmp_path / "forger.py").write_text(FORGER)
    cluster.submit(
        ascend_job(
            "forger", ["npuward", "run", "forger.py", calm["uuid"], calm["pods"][0]["instance"]], grace=0
        )
    )
    assert cluster.until_ended("forger")["reason"] == "node-1: rank 0 failed: forged"

    cluster.submit(
        ascend_job("intruder", ["sh", "-c", f"NPUWARD_LAUNCHER=$(cat address) npuward run {RANK}"])
    )
    assert cluster.until_ended("intruder")["state"] == "Failed"
    assert "a replica that this process is no part of" in cluster.logs("intruder")

    (tmp_path / "finish").touch()
    calm = cluster.until_ended("calm")
    assert (calm["state"], calm["incidents"], marks(tmp_path, "finished")) == ("Succeeded", [], [(0, pid)])


def test_a_crash_from_a_broken_chip_spends_no_retry(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    # The rank itself breaks the chip and dies, so the crash is seen before any regular probe.
    breaks = f"npuward sandbox fault {cluster.root} node-1 --chip 0 --code 80818C00; exit 1"
    cluster.submit(ascend_job("unlucky", ["bash", "-c", f"if [ $NPUWARD_NODE = node-1 ]; then {breaks}; fi"]))
    job = cluster.until_ended("unlucky")
    assert (job["state"], job["retriesUsed"], pod_nodes(job)) == ("Succeeded", 0, ["node-2"])
    [incident] = job["incidents"]
    assert "80818C00" in incident["cause"]


def test_a_command_that_cannot_start_says_why(sandbox):
    cluster = sandbox()
    cluster.submit(ascend_job("typo", ["pyhton", "train.py"]))
    assert "pyhton: it is not on the PATH" in cluster.until_ended("typo")["reason"]


def test_a_gang_waits_until_it_fits_whole(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("first", ["python", RANK]))
    cluster.submit(ascend_job("gang", ["true"], replicas=2))
    job = cluster.describe("gang")
    assert job["state"] == "Pending" and "1 of 2 fit" in job["reason"]
    assert cluster.nodes()["node-2"]["allocated"] == 0
    (tmp_path / "finish").touch()
    assert cluster.until_ended("gang")["state"] == "Succeeded"


def test_one_command_can_run_twice_with_a_fresh_store(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    (tmp_path / "phase.py").write_text(
        "import sys, torch.distributed as dist\ndist.init_process_group('gloo')\ndist.barrier()\n"
        "print('done', sys.argv[1])\ndist.destroy_process_group()\n"
    )
    cluster.submit(
        ascend_job("twice", ["bash", "-ec", "npuward run phase.py a; npuward run phase.py b"], replicas=2)
    )
    assert cluster.until_ended("twice")["state"] == "Succeeded"
    assert cluster.logs("twice").count("done b") == 2


def test_handed_over_ranks_inherit_the_callers_setting(sandbox, tmp_path):
    cluster = sandbox(chips=2)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/show.py").write_text(
        "import json, os, resource\n"
        "print(json.dumps([os.getcwd(), os.environ['MINE'], os.environ['WORLD_SIZE'], os.umask(0),"
        " resource.getrlimit(resource.RLIMIT_NOFILE)[0]]))\n"
    )
    line = "cd sub; ulimit -Sn 777; umask 027; MINE=yes npuward run show.py > shown"
    cluster.submit(ascend_job("setting", ["bash", "-c", line], npus=2))
    assert cluster.until_ended("setting")["state"] == "Succeeded"
    shown = [json.loads(line) for line in (tmp_path / "sub/shown").read_text().splitlines()]
    assert shown == [[str(tmp_path / "sub"), "yes", "2", 0o027, 777]] * 2


def test_losing_the_controller_and_the_agents_touches_no_rank(sandbox, tmp_path):
    cluster = sandbox(nodes=3)
    cluster.submit(
        ascend_job("steady", ["npuward", "run", RANK], replicas=2, labels={"subHealthyStrategy": "graceExit"})
    )
    started = await_ranks(tmp_path, 2)
    for services in (["controller"], ["node-1"], ["node-1", "controller", "node-2"]):
        for service in services:
            cluster.kill(service)
        cluster.revive()
        job = cluster.until("steady", lambda job: all(pod["ranks"] for pod in job["pods"]))
        assert (job["state"], job["generation"]) == ("Running", 1)
    assert all(is_alive(pid) for _, pid in started)

    cluster.fault("node-1", "80E20207")
    await_ranks(tmp_path, 2, generation=2)
    assert marks(tmp_path, "saved") == started


def test_a_lost_node_is_replaced_only_after_its_peers_fail_and_a_grace_period(sandbox, tmp_path):
    cluster = sandbox(nodes=3)
    cluster.submit(ascend_job("cut", ["npuward", "run", RANK], replicas=2, grace=2))
    (_, survivor), _ = await_ranks(tmp_path, 2)
    kill_tree(cluster.pid("node-2"))
    job = cluster.until("cut", lambda job: events(job, "NodeSilent"))
    assert job["state"] == "Running" and is_alive(survivor)

    os.kill(survivor, signal.SIGKILL)
    job = cluster.until("cut", closed_incidents)
    assert (pod_nodes(job), job["retriesUsed"]) == (["node-1", "node-3"], 0)
    assert "node-2 is lost" in job["incidents"][0]["cause"]
    assert job["incidents"][0]["stages"][0]["seconds"] >= 2


@pytest.mark.skipif(os.geteuid() != 0, reason="switching accounts needs root")
def test_a_job_runs_as_its_owners_account(monkeypatch):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        # The checkout may be in a folder that other users cannot enter.
        shutil.copytree(BUILD / "bin", folder / "bin")
        monkeypatch.setattr("harness.NPUWARD", folder / "bin/npuward")
        with Sandbox(folder, nodes=1, chips=1) as cluster:
            settings = next((cluster.root / "controller").glob("*.yaml"))
            settings.write_text(
                settings.read_text().replace("root\n", "nobody\n").replace('"root"\n', "nobody\n")
            )
            cluster.kill("controller")
            cluster.revive()
            cluster.submit(ascend_job("who", ["id", "-u"]))
            assert cluster.until_ended("who")["state"] == "Succeeded"
            assert cluster.logs("who").split() == [str(pwd.getpwnam("nobody").pw_uid)]
