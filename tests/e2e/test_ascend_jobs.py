"""AscendJobs whose pods npuward makes, on real kubelets. Every chip fault strikes the replica with rank 0."""

import json
from pathlib import Path

import pytest

from harness import Run, closed_incidents, events, wait_for
from kube_cluster import Cluster, needs_cluster
from kube_release import NAMESPACE, Release, training_pod
from trainers.outcomes import SCRIPT, entry_steps, finals, happenings

pytestmark = [needs_cluster, pytest.mark.full, pytest.mark.timeout(900)]

HOT, BROKEN = "80E20207", "80818C00"
GATE = 15
RANK = Path(__file__).parent / "scripts/rank.py"
LADDER = "retry,recover-in-place,recover,elastic-training,dump"
RUN_JOBS = ("--set", "ascendJobs.run=true")


@pytest.fixture(scope="module")
def installed():
    with Cluster(nodes=2) as cluster:
        release = Release(cluster)
        release.install(*RUN_JOBS)
        yield release


@pytest.fixture
def release(installed):
    cluster = installed.cluster
    yield installed
    cluster.print_state()
    cluster.kubectl("delete", "ascendjobs", "--all")
    cluster.kubectl("delete", "pods", "--all", "--grace-period=1")
    for node in cluster.nodes:
        installed.set_faults(node)
    installed.until_healthy()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with Run(folder, "--nproc-per-node", 2, "--preload", "", SCRIPT, "out") as job:
        assert job.wait() == 0
    return finals(folder / "out")


def ascend_job(directory, script, labels=(), annotations=()):
    """A Master on chip 0 and a Worker on chip 1, of whichever nodes the scheduler picks."""
    # The nodes' host names do not resolve.
    command = ["bash", "-c", f"export USER=trainer GLOO_SOCKET_IFNAME=eth0; {script}"]
    roles = {
        role: {"replicas": 1, "template": training_pod("job", directory, command, chip=chip)}
        for chip, role in enumerate(("Master", "Worker"))
    }
    labels = {"fault-scheduling": "grace", "fault-retry-times": "3", **dict(labels)}
    return {
        "apiVersion": "mindxdl.gitee.com/v1",
        "kind": "AscendJob",
        "metadata": {"name": "job", "labels": labels, "annotations": dict(annotations)},
        "spec": {"schedulerName": "volcano", "successPolicy": "AllWorkers", "replicaSpecs": roles},
    }


def condition(release):
    return release.cluster.get("ascendjob", "job").get("status", {}).get("conditions", [{}])[-1]


def until_condition(release, kind):
    return release.cluster.until(lambda: (now := condition(release)).get("type") == kind and now, kind, 400)


def pods(release):
    """Those that are not on their way out, by role."""
    listed = release.cluster.list("pods", "-l", "job-name=job")
    live = [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]
    return {
        role: [pod for pod in live if pod["metadata"]["labels"]["replica-type"] == role]
        for role in ("master", "worker")
    }


def master_node(release):
    return pods(release)["master"][0]["spec"]["nodeName"]


def until_job(release, holds, what):
    def described():
        job = json.loads(release.cli("describe", "job", "job", "-o", "json", check=False) or "null")
        return job and holds(job) and job

    return release.cluster.until(described, what, 400)


def recovery(release, count):
    job = until_job(
        release,
        lambda job: len(closed_incidents(job)) and closed_incidents(job)[-1]["number"] == count,
        "a recovery",
    )
    incident = job["incidents"][-1]
    assert incident["outcome"] == "recovered"
    return incident["strategy"], incident["stepsLost"], incident["stateSource"]


def train(release, directory, arguments=f"--gate {GATE}", labels=(), trainer=SCRIPT):
    script = f"torchrun --nnodes $WORLD_SIZE --node-rank $RANK {trainer} out {arguments} | tee -a log"
    release.cluster.apply(ascend_job(directory, script, labels, {"recover-strategy": LADDER}))
    wait_for(
        lambda: (
            len({line["rank"] for line in happenings(directory / "out", "step") if line["step"] >= GATE}) == 2
        ),
        timeout=400,
    )


def finish(release, directory):
    (directory / "out/open").touch()
    until_condition(release, "Succeeded")
    return finals(directory / "out")


def test_a_job_gets_its_pods_variables_rank_table_and_status_and_keeps_its_logs(release, tmp_path):
    cluster = release.cluster
    script = 'echo "$RANK/$WORLD_SIZE $MASTER_ADDR $NODE $TOKEN $ASCEND_RT_VISIBLE_DEVICES"'
    script += "; cp /user/serverid/devindex/config/hccl.json table-$RANK"
    job = ascend_job(tmp_path, script, annotations={"npuward.io/rank-table": "on"})
    cluster.kubectl("create", "secret", "generic", "hub", "--from-literal=token=from-a-secret")
    for role in job["spec"]["replicaSpecs"].values():
        secret = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}
        role["template"]["spec"]["containers"][0]["env"].append(secret)
    cluster.apply(job)
    until_condition(release, "Succeeded")
    status = cluster.get("ascendjob", "job")["status"]
    assert (
        status["replicaStatuses"]["Worker"]["succeeded"] == 1
        and status["completionTime"] >= status["startTime"]
    )
    [master], [worker] = pods(release).values()
    assert worker["spec"]["schedulerName"] == "default-scheduler", "Volcano is not there"
    assert cluster.kubectl("logs", worker["metadata"]["name"]).split() == [
        "1/2",
        master["status"]["podIP"],
        worker["spec"]["nodeName"],
        "from-a-secret",
        "0",
    ]
    assert json.loads((tmp_path / "table-1").read_text())["status"] == "completed"
    assert "Succeeded" in cluster.kubectl("get", "acjob") and release.until_event("job", "Started")
    cluster.kubectl("delete", "ascendjob", "job")
    cluster.until(lambda: not cluster.list("pods"), "its pods to go")


def test_a_bad_job_says_why_and_runs_once_it_is_mended(release, tmp_path):
    release.cluster.apply(ascend_job(tmp_path, "true", {"subHealthyStrategy": "hotSwich"}))
    assert "hotSwitch" in until_condition(release, "Failed")["message"]
    release.cluster.apply(
        ascend_job(tmp_path, "exit 3", {"fault-retry-times": "1", "subHealthyStrategy": "hotSwitch"})
    )
    until_job(release, lambda job: job["state"] == "Failed" and job["retriesUsed"] == 1, "it to fail twice")
    assert (
        "exit status 3"
        in release.cluster.until(lambda: (now := condition(release))["reason"] == "Failed" and now, "")[
            "message"
        ]
    )


def test_grace_exit_moves_and_deleting_the_job_lets_it_save(release, tmp_path):
    def marks(what):
        file = tmp_path / "marks"
        return (
            [line for line in file.read_text().splitlines() if line.startswith(what)] if file.exists() else []
        )

    release.cluster.apply(
        ascend_job(tmp_path, f"npuward run {RANK} | tee -a log", {"subHealthyStrategy": "graceExit"})
    )
    wait_for(lambda: len(marks("started")) == 2)
    first = master_node(release)
    release.set_faults(first, {0: HOT})
    assert recovery(release, 1)[0] == "graceExit"
    wait_for(lambda: len(marks("started 2")) == 2)
    assert len(marks("saved 1")) == 2 and master_node(release) != first
    release.cluster.kubectl("delete", "ascendjob", "job")
    release.cluster.until(lambda: not release.cluster.list("pods"), "its pods to go")
    assert len(marks("saved 2")) == 2


def test_the_ladder_works_in_pods(release, tmp_path, undisturbed):
    train(release, tmp_path, f"--gate {GATE} --fault 0:11:forward:uce --fault 1:13:forward:kill")
    job = until_job(release, lambda job: len(closed_incidents(job)) == 2, "two recoveries")
    assert [incident["strategy"] for incident in job["incidents"]] == ["retry", "recover-in-place"]
    first, [worker] = master_node(release), pods(release)["worker"]
    release.set_faults(first, {0: BROKEN})
    assert recovery(release, 3) == ("recover", 0, "memory")
    assert (
        master_node(release) != first
        and pods(release)["worker"][0]["metadata"]["uid"] == worker["metadata"]["uid"]
    )
    assert finish(release, tmp_path) == undisturbed


def test_with_no_node_to_go_to_it_trains_on_with_fewer_and_grows_back(release, tmp_path):
    cluster = release.cluster
    train(release, tmp_path, f"{GATE} {GATE + 3}", trainer=SCRIPT.with_name("same_batch.py"))
    first = master_node(release)
    (other,) = set(cluster.nodes) - {first}
    cluster.kubectl("cordon", "node1", "node2")
    release.set_faults(first, {0: BROKEN})
    assert recovery(release, 1) == ("elastic-training", 0, "memory")
    cluster.kubectl("uncordon", "node1", "node2")
    until_job(release, lambda job: events(job, "Pausing"), "the new pod")
    (tmp_path / f"out/open-{GATE}").touch()
    until_job(
        release,
        lambda job: [pod["node"] for pod in job["pods"] if pod["index"] == 0] == [other],
        "it to grow",
    )
    (tmp_path / f"out/open-{GATE + 3}").touch()
    until_condition(release, "Succeeded")


def test_hot_switch_uses_a_backup_pod_and_outlives_the_leading_controller(release, tmp_path, undisturbed):
    cluster = release.cluster
    train(release, tmp_path, labels={"subHealthyStrategy": "hotSwitch"})
    [old] = pods(release)["master"]
    leader = release.leader()
    release.set_faults(old["spec"]["nodeName"], {0: HOT})
    # The switch waits for a step boundary, which the gate withholds.
    until_job(release, lambda job: events(job, "Pausing"), "the backup")
    assert len(pods(release)["master"]) == 2
    cluster.kubectl("delete", "pod", "-n", NAMESPACE, leader)
    cluster.until(lambda: release.leader() not in (None, "", leader), "another leader")
    assert finish(release, tmp_path) == undisturbed
    assert recovery(release, 1) == ("hotSwitch", 0, "memory")
    [new] = pods(release)["master"]
    assert new["spec"]["nodeName"] != old["spec"]["nodeName"] and len(entry_steps(tmp_path / "out")) == 2


def test_with_volcano_there_the_pods_belong_to_a_pod_group(release, tmp_path):
    cluster = release.cluster
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "scheduling.volcano.sh",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
    }
    name = "podgroups.scheduling.volcano.sh"
    cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": definition,
        }
    )
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{name}")
    release.install(*RUN_JOBS)
    cluster.apply(ascend_job(tmp_path, "true"))
    [master], _ = cluster.until(lambda: all((made := pods(release)).values()) and made.values(), "the pods")
    [group] = cluster.list("podgroups")
    assert (
        group["spec"] == {"minMember": 2, "queue": "default"} and master["spec"]["schedulerName"] == "volcano"
    )
    assert master["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == group["metadata"]["name"]
    assert "fault-scheduling" not in {**group["metadata"]["labels"], **master["metadata"]["labels"]}
    assert "the pod of replica 0" in until_condition(release, "Pending")["message"]
