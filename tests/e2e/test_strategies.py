"""Each strategy on real PyTorch: which processes and nodes change, what is lost, and the final state.

Every fault strikes the replica with rank 0, which also hosts the rendezvous store.
"""

import os
import signal

import pytest

from harness import (
    Run,
    ascend_job,
    closed_incidents,
    events,
    is_alive,
    kill_tree,
    pod_nodes,
    rank_pids,
    wait_for,
)
from trainers.outcomes import SCRIPT, entry_steps, finals, happenings

HOT, BROKEN, HBM_ERROR = "80E20207", "80818C00", "80E01801"
# Training waits at this step, which is past the checkpoint of step 10, until the test opens the gate.
GATE = 15


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with Run(folder, "--nproc-per-node", 2, "--preload", "", SCRIPT, "out") as job:
        assert job.wait() == 0
    return finals(folder / "out")


class Trial:
    """Two replicas of one rank each."""

    def __init__(
        self, cluster, strategy="exit", labels=(), annotations=(), arguments=("--gate", GATE), script=SCRIPT
    ):
        self.cluster = cluster
        self.out = cluster.directory / "out"
        command = ["npuward", "run", str(script), "out", *map(str, arguments)]
        labels = {"fault-retry-times": "3", **dict(labels)}
        annotations = {"recover-strategy": strategy, **dict(annotations)}
        cluster.submit(ascend_job("job", command, replicas=2, labels=labels, annotations=annotations))

    def reach(self, step=GATE):
        job = self.cluster.until("job", lambda job: (job["step"] or 0) >= step and len(rank_pids(job)) == 2)
        wait_for(
            lambda: len({line["rank"] for line in happenings(self.out, "step") if line["step"] >= step}) == 2
        )
        return rank_pids(job)

    def recovered(self, count=1):
        job = self.cluster.until("job", lambda job: len(closed_incidents(job)) == count)
        incident = job["incidents"][-1]
        assert incident["outcome"] == "recovered"
        return job, (incident["strategy"], incident["stepsLost"], incident["stateSource"])

    def finish(self):
        (self.out / "open").touch()
        assert self.cluster.until_ended("job")["state"] == "Succeeded"
        return finals(self.out)


def test_retry_repairs_a_rank_from_its_peer_and_no_process_exits(sandbox, undisturbed):
    # The fault also corrupts the rank's weights.
    trial = Trial(sandbox(nodes=3), "retry,recover-in-place", arguments=["--fault", "0:13:forward:uce"])
    job, recovery = trial.recovered()
    assert recovery == ("retry", 0, "memory")
    assert trial.finish() == undisturbed
    assert len({line["pid"] for line in happenings(trial.out, "step")}) == 2
    assert entry_steps(trial.out) == [0, 13]
    assert (pod_nodes(job), job["retriesUsed"]) == (["node-1", "node-2"], 0)


def test_retry_answers_the_chips_own_memory_error(sandbox, undisturbed):
    trial = Trial(sandbox(nodes=3), "retry,recover")
    before = trial.reach()
    trial.cluster.fault("node-1", HBM_ERROR)
    job, recovery = trial.recovered()
    trial.cluster.clear("node-1")
    assert (recovery, rank_pids(job)) == (("retry", 0, "memory"), before)
    assert trial.finish() == undisturbed


def test_recover_in_place_replaces_only_the_failed_rank(sandbox, undisturbed):
    trial = Trial(sandbox(nodes=3), "recover-in-place,recover")
    before = trial.reach()
    os.kill(before[0], signal.SIGKILL)
    job, recovery = trial.recovered()
    assert recovery == ("recover-in-place", 0, "memory")
    assert rank_pids(job)[0] != before[0] and rank_pids(job)[1] == before[1]
    assert (pod_nodes(job), job["retriesUsed"]) == (["node-1", "node-2"], 1)
    assert trial.finish() == undisturbed


@pytest.mark.parametrize("fault", ["chip", "node"])
def test_recover_moves_the_replica_and_takes_its_state_from_a_survivor(sandbox, undisturbed, fault):
    trial = Trial(
        sandbox(nodes=3), "recover", annotations={"npuward.io/standby-replicas": str(int(fault == "node"))}
    )
    before = trial.reach()
    if fault == "chip":
        trial.cluster.fault("node-1", BROKEN)
    else:
        [standby] = trial.cluster.until("job", lambda job: any(pod["warm"] for pod in job["standbys"]))[
            "standbys"
        ]
        kill_tree(trial.cluster.pid("node-1"))
    job, recovery = trial.recovered()
    assert recovery == ("recover", 0, "memory")
    assert (pod_nodes(job), job["retriesUsed"]) == (["node-3", "node-2"], 0)
    assert rank_pids(job)[1] == before[1] and not is_alive(before[0])
    assert fault == "chip" or job["pods"][0]["instance"] == standby["instance"]
    assert trial.finish() == undisturbed


def test_elastic_training_shrinks_and_grows_back(sandbox, tmp_path):
    """With the same batch on every rank, the number of ranks makes no difference to the weights."""
    script = SCRIPT.with_name("same_batch.py")
    with Run(tmp_path, "--nproc-per-node", 2, "--preload", "", script, "calm") as calm:
        assert calm.wait() == 0
    trial = Trial(sandbox(nodes=2), "recover,elastic-training", arguments=["5", "10", "15"], script=script)
    before = trial.reach(5)
    trial.cluster.fault("node-1", BROKEN)
    job, recovery = trial.recovered()
    assert recovery == ("elastic-training", 0, "memory")
    assert (pod_nodes(job), rank_pids(job)) == (["node-2"], {0: before[1]})

    (trial.out / "open-5").touch()
    trial.cluster.until("job", lambda job: job["step"] == 10)
    trial.cluster.clear("node-1")
    trial.cluster.until("job", lambda job: events(job, "Pausing"))
    (trial.out / "open-10").touch()
    job = trial.cluster.until("job", lambda job: len(events(job, "Resumed")) == 2)
    assert pod_nodes(job) == ["node-1", "node-2"] and rank_pids(job)[1] == before[1]

    (trial.out / "open-15").touch()
    assert trial.finish() == finals(tmp_path / "calm")
    sizes = {line["step"]: line["world"] for line in happenings(trial.out, "step")}
    assert (sizes[4], sizes[7], sizes[19]) == (2, 1, 2)


def test_dump_saves_the_current_step_and_reschedules_from_it(sandbox, undisturbed):
    trial = Trial(sandbox(nodes=3), "dump")
    before = trial.reach()
    trial.cluster.fault("node-1", BROKEN)
    job, recovery = trial.recovered()
    assert recovery == ("dump", 0, "checkpoint")
    assert not any(map(is_alive, before.values()))
    assert pod_nodes(job) == ["node-3", "node-2"]
    assert trial.finish() == undisturbed
    assert entry_steps(trial.out) == [0, GATE]


def test_exit_returns_to_the_checkpoint_once_process_recovery_is_paused(sandbox, undisturbed):
    trial = Trial(sandbox(nodes=3), "recover-in-place")
    before = trial.reach()
    trial.cluster.cli("set", "job", "job", "--process-recover-enable", "pause")
    os.kill(before[0], signal.SIGKILL)
    job, recovery = trial.recovered()
    assert recovery == ("exit", GATE - 10, "checkpoint")
    assert not any(map(is_alive, before.values()))
    assert pod_nodes(job) == ["node-1", "node-2"]
    assert trial.finish() == undisturbed


def test_pod_level_exit_keeps_the_healthy_replicas_place(sandbox, undisturbed):
    trial = Trial(sandbox(nodes=2), labels={"pod-rescheduling": "on", "fault-scheduling": "force"})
    before = trial.reach()
    healthy = trial.cluster.describe("job")["pods"][1]["instance"]
    trial.cluster.fault("node-1", BROKEN)
    trial.cluster.until("job", lambda job: events(job, "Waiting"))
    assert trial.cluster.nodes()["node-2"]["jobs"] == ["job"]
    trial.cluster.clear("node-1")
    job, recovery = trial.recovered()
    assert recovery == ("exit", GATE - 10, "checkpoint")
    assert job["pods"][1]["instance"] == healthy and not any(map(is_alive, before.values()))
    assert trial.finish() == undisturbed


@pytest.mark.parametrize(
    ("strategy", "announced", "source"),
    [("hotSwitch", "Pausing", "memory"), ("graceExit", "Stopping", "checkpoint")],
)
def test_a_sub_healthy_node_is_left_at_one_agreed_step(sandbox, tmp_path, strategy, announced, source):
    script = SCRIPT.with_name("same_batch.py")
    with Run(tmp_path, "--nproc-per-node", 2, "--preload", "", script, "calm") as calm:
        assert calm.wait() == 0
    trial = Trial(
        sandbox(nodes=3), labels={"subHealthyStrategy": strategy}, arguments=["5", "15"], script=script
    )
    before = trial.reach(5)
    trial.cluster.fault("node-1", HOT)
    job = trial.cluster.until("job", lambda job: events(job, announced))
    assert all(map(is_alive, before.values()))
    (trial.out / "open-5").touch()

    job, recovery = trial.recovered()
    assert recovery == (strategy, 0, source)
    assert pod_nodes(job) == ["node-3", "node-2"]
    wait_for(lambda: not is_alive(before[0]))
    assert is_alive(before[1]) == (strategy == "hotSwitch")
    assert [stop["outcome"] for stop in job["incidents"][0]["stops"]] == ["saved"] * (
        2 if strategy == "graceExit" else 0
    )
    (trial.out / "open-15").touch()
    assert trial.finish() == finals(tmp_path / "calm")
    for rank in (0, 1):
        assert [line["step"] for line in happenings(trial.out, "step") if line["rank"] == rank] == list(
            range(20)
        )


def test_hot_switch_without_the_library_warms_the_backup_then_saves_and_resumes(sandbox):
    cluster = sandbox(nodes=3)
    train = ["npuward", "run", str(SCRIPT.parents[3] / "examples/train.py"), "--steps", "100000"]
    cluster.submit(ascend_job("plain", train, replicas=2, labels={"subHealthyStrategy": "hotSwitch"}))
    wait_for(lambda: "step 20 " in cluster.logs("plain"))
    cluster.fault("node-1", HOT)
    job = cluster.until("plain", closed_incidents)
    [incident] = job["incidents"]
    assert (incident["strategy"], pod_nodes(job)) == ("hotSwitch", ["node-3", "node-2"])
    assert [stage["name"] for stage in incident["stages"]][:2] == ["warm the backup", "stop"]
    assert [stop["outcome"] for stop in incident["stops"]] == ["saved", "saved"]
    assert events(job, "SaveAndResume")
    stopped_at = cluster.logs("plain").split("==>")[1].rsplit("saved step ", 1)[1].split()[0]
    wait_for(lambda: cluster.logs("plain").count(f"starts at step {stopped_at}\n") == 2)


def test_a_hang_is_blamed_on_the_rank_that_the_others_wait_for(sandbox, undisturbed):
    hang = {"npuward.io/hang-timeout": "5s"}
    trial = Trial(
        sandbox(nodes=2), "recover-in-place", annotations=hang, arguments=["--fault", "0:13:forward:hang"]
    )
    job, recovery = trial.recovered()
    [incident] = job["incidents"]
    assert recovery == ("recover-in-place", 0, "memory")
    assert incident["rank"] == 0 and "the others wait for rank 0" in incident["cause"]
    culprit, peer = incident["evidence"].split("rank 1:")
    assert "in passing" in culprit and "backward" in peer
    assert trial.finish() == undisturbed
    assert len({line["pid"] for line in happenings(trial.out, "step") if line["rank"] == 1}) == 1


def test_a_survivor_that_does_not_leave_is_replaced_too(run, tmp_path):
    job = run("--nproc-per-node", 3, SCRIPT, "out", "--gate", GATE)
    before = rank_pids(job.until(lambda job: job["step"] == GATE))
    os.kill(before[2], signal.SIGSTOP)
    os.kill(before[0], signal.SIGKILL)
    recovered = job.until(closed_incidents)
    assert events(recovered, "SurvivorStuck") and recovered["retriesUsed"] == 1
    assert [rank_pids(recovered)[rank] == before[rank] for rank in range(3)] == [False, True, False]
    (tmp_path / "out/open").touch()
    assert job.wait() == 0


def test_a_straggler_is_reported_and_can_make_its_node_sub_healthy(sandbox):
    annotations = {"npuward.io/straggler-is-sub-healthy": "on"}
    script = SCRIPT.with_name("same_batch.py")
    labels = {"subHealthyStrategy": "hotSwitch"}
    trial = Trial(
        sandbox(nodes=3),
        labels=labels,
        annotations=annotations,
        arguments=["--slow", "node-1"],
        script=script,
    )
    job, recovery = trial.recovered()
    [finding] = events(job, "Straggler")
    assert finding.startswith("node-1: rank 0 takes")
    assert (recovery, pod_nodes(job)) == (("hotSwitch", 0, "memory"), ["node-3", "node-2"])
    assert trial.cluster.nodes()["node-1"]["state"] == "SubHealthy"


@pytest.mark.full
def test_the_learned_timeout_spares_a_long_evaluation_and_catches_a_real_hang(sandbox, undisturbed, tmp_path):
    trial = Trial(sandbox(nodes=2), "recover-in-place", arguments=["--fault", "0:13:forward:hang"])
    (tmp_path / "busy").mkdir()
    script = SCRIPT.with_name("same_batch.py")
    with Run(tmp_path / "busy", "--nproc-per-node", 2, script, "out", "--evaluate") as busy:
        assert (
            "rank 0 is still working"
            in events(busy.until(lambda job: events(job, "SlowStep")), "SlowStep")[0]
        )
        (tmp_path / "busy/out/open").touch()
        assert busy.wait() == 0 and busy.describe()["incidents"] == []
    assert trial.recovered()[1] == ("recover-in-place", 0, "memory")
    assert trial.finish() == undisturbed
