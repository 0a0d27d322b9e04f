"""`npuward replay`, on the recordings of real incidents."""

import json
import os
import signal

import pytest

from harness import Sandbox, ascend_job, closed_incidents
from marks import RANK, await_ranks

SECRET = "hunter2-hunter2"


def job_with(strategy):
    job = ascend_job(
        "job",
        ["npuward", "run", RANK],
        replicas=2,
        labels={"subHealthyStrategy": strategy, "fault-retry-times": "1"},
    )
    container = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    container["env"] = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}]
    return job


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Incident 1 is a graceExit, and incident 2 a crash."""
    with Sandbox(tmp_path_factory.mktemp("replay"), nodes=3, chips=1) as cluster:
        cluster.cli("secret", "set", "hub", f"token={SECRET}")
        cluster.submit(job_with("graceExit"))
        await_ranks(cluster.directory, 2)
        cluster.fault("node-1", "80E20207")
        cluster.until("job", closed_incidents)
        os.kill(await_ranks(cluster.directory, 2, generation=2)[1][1], signal.SIGKILL)
        cluster.until("job", lambda job: len(closed_incidents(job)) == 2)
        yield cluster


def replay(cluster, *arguments):
    return json.loads(cluster.cli("replay", *arguments, "-o", "json").stdout)


def policy(cluster, text):
    (cluster.directory / "policy.yaml").write_text(text)
    return "policy.yaml"


def test_the_same_policy_makes_the_same_decisions(cluster):
    first = replay(cluster, "job/1")
    decisions = [decision for moment in first["same"] for decision in moment["decisions"]]
    assert first["difference"] is None and "80E20207" in first["cause"]
    assert decisions[0] == "use graceExit" and "take node-3 for replica 0" in decisions
    assert "close the incident as recovered" in decisions
    latest = replay(cluster, "job", "--config", cluster.root / "cli.yaml")
    assert latest["incident"] == 2 and latest["difference"] is None


@pytest.mark.parametrize(
    ("incident", "text", "replayed"),
    [
        ("job/1", "subHealthyStrategy: forceExit", "order replicas 0-1 to kill"),
        ("job/1", json.dumps(job_with("hotSwitch")), "take node-3 for replica 0"),
        ("job/1", "observe: on", "close the incident as observed"),
    ],
    ids=["labels", "job file", "observe"],
)
def test_another_policy_shows_the_first_decision_that_differs(cluster, incident, text, replayed):
    difference = replay(cluster, incident, "--config", policy(cluster, text))["difference"]
    assert "order replicas 0-1 to stop" in difference["recorded"] and replayed in difference["replayed"]


def test_a_policy_that_does_not_bear_on_the_incident_changes_nothing(cluster):
    assert replay(cluster, "job/1", "--config", policy(cluster, "fault-retry-times: 0"))["difference"] is None
    assert "spend a retry" in replay(cluster, "job/2", "--config", "policy.yaml")["difference"]["recorded"]


def test_a_saved_recording_needs_no_cluster_and_holds_no_secret(cluster):
    fetched = replay(cluster, "job/1", "--save", "incident.json")
    saved = cluster.directory / "incident.json"
    assert SECRET not in saved.read_text()
    cluster.kill("controller")
    assert replay(cluster, saved) == fetched
    cluster.revive()
    assert replay(cluster, "job/1") == fetched

    saved.write_text(saved.read_text().replace("use graceExit", "use something else"))
    altered = cluster.cli("replay", saved, check=False)
    assert altered.returncode == 1 and "The first difference" in altered.stdout


def test_mistakes_are_named(cluster):
    def error(*arguments):
        result = cluster.cli("replay", *arguments, check=False)
        return result.returncode, result.stderr

    assert error("job/9") == (1, "npuward: job job has had 2 incident(s)\n")
    status, text = error("job", "--config", policy(cluster, "subHealthyStrategi: ignore"))
    assert status == 64 and "policy.yaml:1" in text and "subHealthyStrategy" in text
    for content in ("{}", "[1", ""):
        status, text = error(policy(cluster, content))
        assert status == 64 and "policy.yaml" in text
