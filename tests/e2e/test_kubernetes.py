"""Jobs that others own, after `helm install` on real kubelets."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY, wait_for
from kube_cluster import Cluster, needs_cluster, needs_tools, tools_path
from kube_release import CHART, NAMESPACE, Release, training_pod

pytestmark = pytest.mark.timeout(900)

HOT = "80E20207"
RANK = Path(__file__).parent / "scripts/counting_rank.py"
TWO_RANKS = [
    "bash",
    "-c",
    f"for r in 0 1; do RANK=$r python {RANK} | tee -a log & done; wait; touch finished",
]
GRACE_EXIT = {"fault-scheduling": "grace", "subHealthyStrategy": "graceExit"}


@pytest.fixture(scope="module")
def installed():
    with Cluster(nodes=2) as cluster:
        release = Release(cluster)
        try:
            release.install()
        except Exception:
            cluster.print_state()
            raise
        yield release


@pytest.fixture
def release(installed):
    cluster = installed.cluster
    yield installed
    cluster.print_state()
    # Or the pods would get their whole grace period.
    cluster.kubectl("delete", "deployments,replicasets,poddisruptionbudgets", "--all", "--cascade=orphan")
    cluster.kubectl("delete", "pods", "--all", "--grace-period=1")
    for node in cluster.nodes:
        cluster.set_link(node, up=True)
        installed.set_faults(node)
    installed.until_healthy()


def deploy(release, name, directory, command=TWO_RANKS, labels=GRACE_EXIT, **options):
    template = training_pod(name, directory, command, **options)
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    metadata = {"name": name, "labels": labels}
    release.cluster.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})


def story(directory, what):
    """The (node, rank, step) of each such mark."""
    file = directory / "story"
    rows = [line.split() for line in file.read_text().splitlines()] if file.exists() else []
    return [(node, int(rank), int(step)) for kind, node, rank, step in rows if kind == what]


def until_story(directory, what, count):
    wait_for(lambda: len(story(directory, what)) >= count, f"{count} ranks to have {what}", timeout=240)
    return story(directory, what)


def assert_moved(release, directory, old_node):
    saved = until_story(directory, "saved", 2)
    (new_node,) = set(release.cluster.nodes) - {old_node}
    resumed = until_story(directory, "started", 4)[2:]
    assert sorted(resumed) == sorted((new_node, rank, step) for _, rank, step in saved)
    assert len(story(directory, "sigterm")) == 2
    assert not (directory / "finished").exists(), "an exit that we asked for is not success"


@needs_tools
def test_the_chart_passes_helm_lint(tmp_path):
    environment = {"PATH": tools_path(), "HOME": str(tmp_path)}
    subprocess.run(["helm", "lint", "--strict", CHART], env=environment, check=True)
    version = re.search(r"project\(npuward VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())[1]
    assert f"appVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


@needs_cluster
def test_a_sub_healthy_chip_taints_the_node_and_training_saves_and_resumes_elsewhere(release, tmp_path):
    deploy(release, "train", tmp_path, chip=1)
    node = until_story(tmp_path, "started", 2)[0][0]
    release.cluster.kubectl("taint", "node", node, "theirs=x:PreferNoSchedule")

    release.set_faults(node, {0: HOT})
    release.until_marked(node, "SubHealthy", "SubHealthy:NoSchedule")
    assert not story(tmp_path, "sigterm"), "the fault is on a chip that it does not have"

    release.set_faults(node, {1: HOT})
    assert_moved(release, tmp_path, node)
    assert f"graceExit for {node} chip 1: {HOT}" in release.until_event("train", "Evicted")
    assert release.events("train")["Saved"].startswith("2 ranks saved")
    assert "Evicted" in release.cli("events")
    assert {"NPUSubHealthy", "Tainted"} <= set(release.events(node))

    release.set_faults(node)
    release.until_marked(node, "Healthy", None)
    assert release.taints(node) == {"theirs": "x:PreferNoSchedule"}
    release.cluster.kubectl("taint", "node", node, "theirs-")


@pytest.mark.full
@needs_cluster
def test_a_save_outlives_the_leading_controller_and_the_agent(release, tmp_path):
    cluster = release.cluster
    (tmp_path / "hold").touch()
    deploy(release, "takeover", tmp_path, grace=600)
    node = until_story(tmp_path, "started", 2)[0][0]
    release.cli("drill", "inject", node, "--chip", 0, "--code", HOT, "--for", "1h", "--yes")
    until_story(tmp_path, "sigterm", 2)

    first = release.leader()
    (agent,) = (pod["metadata"]["name"] for pod in release.pods("agent") if pod["spec"]["nodeName"] == node)
    cluster.kubectl("delete", "pod", "-n", NAMESPACE, first, agent)
    cluster.until(lambda: release.leader() not in (None, "", first), "another leader")
    cluster.until(lambda: "(drill)" in release.cli("nodes", check=False), "the drill, from the records")
    (tmp_path / "hold").unlink()

    assert_moved(release, tmp_path, node)
    assert "(drill)" in release.until_event("takeover", "Evicted")
    reasons = [
        each["reason"] for each in cluster.list("events", "--field-selector=involvedObject.name=takeover")
    ]
    assert reasons.count("Detected") == 1
    release.cli("fault", "clear", node)


@pytest.mark.full
@needs_cluster
def test_a_leader_that_is_cut_off_stops_and_the_other_takes_over_with_its_records(release):
    cluster = release.cluster
    homes = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in release.pods("controller")}
    first = release.leader()
    (second,) = set(homes) - {first}

    def listens(name):
        return ":7420" in cluster.run("ss", "-Htln", node=homes[name])

    assert listens(first) and not listens(second)
    release.cli("node", "cordon", homes[second])
    cluster.set_link(homes[first], up=False)
    cluster.until(lambda: release.leader() == second, "the takeover")
    assert not listens(first)
    cluster.set_link(homes[first], up=True)
    cluster.until(
        lambda: release.cli("node", "release", homes[second], check=False).endswith("released\n"), "the hold"
    )
    assert "could not renew the Lease" in cluster.until(
        lambda: cluster.kubectl("logs", "-n", NAMESPACE, first, "--previous", check=False), "its log"
    )


def owned_by_an_ascend_job(cluster, name, labels):
    """An AscendJob and no operator: the test makes the pods. Gives their owner reference."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "mindxdl.gitee.com",
        "scope": "Namespaced",
        "names": {"kind": "AscendJob", "plural": "ascendjobs"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": definition}
    cluster.apply({**crd, "metadata": {"name": "ascendjobs.mindxdl.gitee.com"}})
    cluster.kubectl("wait", "--for=condition=Established", "crd/ascendjobs.mindxdl.gitee.com")
    kind = {"apiVersion": "mindxdl.gitee.com/v1", "kind": "AscendJob"}
    cluster.apply({**kind, "metadata": {"name": name, "labels": labels}})
    return {
        **kind,
        "name": name,
        "uid": cluster.get("ascendjob", name)["metadata"]["uid"],
        "controller": True,
    }


@pytest.mark.full
@needs_cluster
def test_beside_mindcluster_it_observes_and_alone_it_evicts_the_whole_job(release, tmp_path):
    cluster = release.cluster
    owner = owned_by_an_ascend_job(cluster, "gang", {**GRACE_EXIT, "subHealthyStrategy": "forceExit"})
    for node in cluster.nodes:
        pod = training_pod("gang", tmp_path, TWO_RANKS)
        pod["metadata"].update(name=f"gang-{node}", ownerReferences=[owner])
        pod["spec"]["nodeName"] = node
        cluster.apply({"apiVersion": "v1", "kind": "Pod", **pod})
    until_story(tmp_path, "started", 4)
    cluster.kubectl("create", "namespace", "volcano-system")
    cluster.kubectl("create", "configmap", "-n", "volcano-system", "vcjob-fault-npu-cm")
    cluster.until(lambda: json.loads(release.cli("nodes", "-o", "json"))[0]["observed"], "observe mode")

    release.set_faults("node1", {0: HOT})
    assert "forceExit would apply" in release.until_event("gang", "Observed")
    release.until_marked("node1", "SubHealthy", None)
    assert len(cluster.list("pods", "-l", "app=gang")) == 2

    cluster.kubectl("delete", "configmap", "-n", "volcano-system", "vcjob-fault-npu-cm")
    assert "2 pods evicted" in release.until_event("gang", "Evicted")
    assert not cluster.list("pods", "-l", "app=gang")
    assert not story(tmp_path, "sigterm")


@pytest.mark.full
@needs_cluster
def test_after_an_upgrade_a_disruption_budget_holds_only_until_grace_over_time(release, tmp_path):
    deploy(release, "guarded", tmp_path)
    node = until_story(tmp_path, "started", 2)[0][0]
    release.cluster.kubectl(
        "create", "poddisruptionbudget", "all", "--selector=app=guarded", "--min-available=1"
    )
    release.install("--set", "graceOverTime=20s")
    try:
        release.set_faults(node, {0: HOT})
        assert "disruption budget" in release.until_event("guarded", "EvictionRefused")
        assert_moved(release, tmp_path, node)
        assert "deleted by force" in release.until_event("guarded", "Forced")
    finally:
        release.set_faults(node)
        release.install()


@pytest.mark.full
@needs_cluster
def test_pytorch_under_torchrun_saves_and_resumes_elsewhere(release, tmp_path):
    script = f"""export GLOO_SOCKET_IFNAME=lo USER=trainer
        torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port 29511 \\
        {REPOSITORY}/examples/train.py --steps 1000000 | tee -a $NODE.log"""
    deploy(release, "torch", tmp_path, ["bash", "-c", script])

    def steps_on(node):
        log = tmp_path / f"{node}.log"
        return [int(step) for step in re.findall(r"step (\d+)", log.read_text())] if log.exists() else []

    node = wait_for(
        lambda: next((each for each in release.cluster.nodes if steps_on(each)), None), timeout=400
    )
    release.set_faults(node, {0: HOT})
    assert release.until_event("torch", "Saved").startswith("2 ranks saved")
    (other,) = set(release.cluster.nodes) - {node}
    assert wait_for(lambda: steps_on(other), timeout=400)[0] >= steps_on(node)[-1]


@pytest.mark.full
@needs_cluster
def test_the_agents_have_no_token_and_the_controller_cannot_change_pods_or_read_others_secrets(release):
    for pod in release.pods("agent"):
        assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    account = f"--as=system:serviceaccount:{NAMESPACE}:npuward"
    for request in ("get secrets", "patch pods", "create pods", "list configmaps", "delete nodes"):
        assert release.cluster.kubectl("auth", "can-i", *request.split(), account, check=False) == "no\n"
