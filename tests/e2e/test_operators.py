"""Holds, faults from outside, the breaker and observe mode, through the commands."""

import json

import pytest

from harness import ascend_job, closed_incidents, events, is_alive, pod_nodes, wait_for
from marks import RANK, await_ranks, marks

GRACE_EXIT = {"subHealthyStrategy": "graceExit"}


def public_fault(assertion, code="010001001", influence=({"nodeName": "node-1", "deviceIds": [1]},)):
    fault = {
        "faultId": "link-7",
        "faultType": "Network",
        "faultCode": code,
        "faultTime": 1800000000000,
        "assertion": assertion,
        "description": "switch port drops frames",
        "influence": influence,
    }
    return {
        "id": "message-1",
        "timestamp": 1800000000000,
        "version": "1.0",
        "resource": "x",
        "faults": [fault],
    }


def report(cluster, message, *flags, check=True):
    file = cluster.directory / "fault.json"
    file.write_text(json.dumps(message, indent=1))
    return cluster.cli("fault", "report", "--file", file, *flags, check=check)


def test_a_drain_saves_and_moves_and_the_hold_outlasts_faults_and_restarts(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("job", ["npuward", "run", RANK]))
    started = await_ranks(tmp_path, 1)
    cluster.cli("node", "drain", "node-1", "--reason", "new fans")
    job = cluster.until("job", closed_incidents)
    assert marks(tmp_path, "saved") == started and pod_nodes(job) == ["node-2"]
    assert "new fans" in job["incidents"][0]["cause"]

    cluster.fault("node-1", "80818C00")
    wait_for(lambda: cluster.nodes()["node-1"]["state"] == "Unhealthy")
    cluster.clear("node-1")
    cluster.kill("controller")
    cluster.revive()
    wait_for(lambda: cluster.nodes()["node-1"]["state"] == "Healthy")
    assert cluster.nodes()["node-1"]["allocatable"] == 0
    assert "(new fans)" in cluster.cli("nodes").stdout
    cluster.cli("node", "release", "node-1")
    assert cluster.nodes()["node-1"]["allocatable"] == 1


def test_a_public_fault_evicts_its_chips_job_and_stays_until_it_recovers(sandbox, tmp_path):
    cluster = sandbox(nodes=2, chips=2)
    for name in ("spared", "struck"):
        cluster.submit(ascend_job(name, ["npuward", "run", RANK], labels=GRACE_EXIT))
    await_ranks(tmp_path, 2)
    report(cluster, public_fault("occur"))
    assert "switch port drops frames" in cluster.until("struck", closed_incidents)["incidents"][0]["cause"]
    assert cluster.describe("spared")["incidents"] == []

    cluster.kill("controller")
    cluster.revive()
    assert cluster.nodes()["node-1"]["state"] == "SubHealthy"
    report(cluster, public_fault("recover"))
    assert cluster.nodes()["node-1"]["state"] == "Healthy"


@pytest.mark.parametrize(
    ("message", "status", "complaint"),
    [
        (public_fault("occur", code="999999999"), 64, "--level"),
        (public_fault("ocur"), 64, 'did you mean "occur"'),
        (public_fault("occur", influence=[{"nodeSN": "X1"}]), 64, "nodeSN"),
        (
            public_fault("occur", influence=[{"nodeName": "node-1"}, {"nodeName": "node-9"}]),
            1,
            "no node node-9",
        ),
    ],
)
def test_a_bad_public_fault_is_refused_whole(sandbox, message, status, complaint):
    cluster = sandbox(chips=2)
    result = report(cluster, message, check=False)
    assert result.returncode == status and complaint in result.stderr
    assert cluster.nodes()["node-1"]["state"] == "Healthy"


def test_a_flag_that_a_file_would_ignore_is_refused(sandbox):
    result = report(sandbox(chips=2), public_fault("occur"), "--for", "1m", check=False)
    assert result.returncode == 64 and "only --level" in result.stderr


def test_a_paused_breaker_holds_until_it_is_resumed(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("job", ["npuward", "run", RANK]))
    [(_, pid)] = await_ranks(tmp_path, 1)
    cluster.cli("breaker", "pause")
    cluster.cli("fault", "report", "node-1", "--level", "SeparateNPU", "--message", "power supply")
    cluster.until("job", lambda job: events(job, "HeldByBreaker"))
    assert is_alive(pid) and "breaker resume" in cluster.cli("nodes").stderr
    status = json.loads(cluster.cli("breaker", "status", "-o", "json").stdout)
    assert (status["state"], status["held"]) == ("paused", ["node-1"])

    cluster.cli("breaker", "resume")
    assert pod_nodes(cluster.until("job", closed_incidents)) == ["node-2"]
    assert "1 cleared" in cluster.cli("fault", "clear", "node-1").stdout


@pytest.mark.parametrize("service", ["controller", "node-1"])
def test_observe_mode_records_the_decision_and_does_nothing(sandbox, tmp_path, service):
    cluster = sandbox(nodes=2)
    with (cluster.root / service / "config.yaml").open("a") as settings:
        settings.write("observe: on\n")
    cluster.kill(service)
    cluster.revive()
    wait_for(
        lambda: cluster.nodes()["node-1"]["observed"] and cluster.nodes()["node-1"]["state"] == "Healthy"
    )
    cluster.submit(ascend_job("job", ["npuward", "run", RANK], labels=GRACE_EXIT))
    started = await_ranks(tmp_path, 1)
    cluster.fault("node-1", "80E20207")
    [incident] = cluster.until("job", closed_incidents)["incidents"]
    assert (incident["strategy"], incident["outcome"]) == ("graceExit", "observed")
    (tmp_path / "finish").touch()
    assert cluster.until_ended("job")["generation"] == 1
    assert marks(tmp_path, "finished") == started
