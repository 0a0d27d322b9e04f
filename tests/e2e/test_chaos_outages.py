"""Restarts, partitions, stalls and full disks, none of which is a reason to touch a rank."""

import contextlib
import errno
import json
import random
import time

import pytest

from chaos import HOT, PYTORCH, STAND_IN, Cluster, freeze, needs_chaos
from harness import ascend_job, closed_incidents, events, pod_nodes, rank_pids, wait_for
from trainers.outcomes import happenings

pytestmark = needs_chaos

# A policy that would act on any excuse.
EAGER = {"labels": {"subHealthyStrategy": "graceExit"}, "annotations": {"recover-strategy": "recover"}}


def assert_untouched(cluster, before):
    job = cluster.progresses()
    assert (rank_pids(job), job["generation"]) == (rank_pids(before), before["generation"])
    assert job["incidents"] == before["incidents"]
    return job


def move_off(cluster, job):
    """Shows that a fault is still answered. Returns the job once it has moved."""
    node = pod_nodes(job)[0]
    cluster.fault(node, HOT)
    cluster.until("job", lambda now: len(closed_incidents(now)) > len(job["incidents"]))
    cluster.clear(node)
    moved = cluster.progresses()
    assert node not in pod_nodes(moved) and moved["incidents"][-1]["stepsLost"] == 0
    return moved


def all_events(cluster):
    return json.loads(cluster.cli("events", "--limit", 1000, "-o", "json").stdout)


def test_fifty_kills_change_no_ranks_pid(tmp_path):
    chance = random.Random(50)
    with Cluster(tmp_path, nodes=3) as cluster:
        before = cluster.train(PYTORCH, **EAGER)
        kills = 0
        while kills < 50:
            victims = chance.sample(cluster.services, min(chance.randint(1, 4), 50 - kills))
            for victim in victims:
                cluster.kill(victim)
            kills += len(victims)
            # Every other time, the next kills fall while these are still starting and reconnecting.
            if chance.random() < 0.5:
                cluster.restart(*victims)
                assert_untouched(cluster, before)
            else:
                for victim in victims:
                    cluster.start(victim)
                time.sleep(chance.uniform(0, 0.2))
        assert_untouched(cluster, before)
        assert len(happenings(tmp_path, "enter")) == 2


def test_all_agents_restart_in_turn(tmp_path):
    with Cluster(tmp_path, nodes=3) as cluster:
        before = cluster.train(STAND_IN, **EAGER)
        for node in cluster.services[1:]:
            cluster.terminate(node)
            cluster.await_state(node, "Unknown")
            cluster.restart(node)
            assert_untouched(cluster, before)
        move_off(cluster, before)


def test_a_job_that_was_accepted_survives_the_controller(tmp_path):
    with Cluster(tmp_path, nodes=1) as cluster:
        for number in range(5):
            file = tmp_path / "job.json"
            file.write_text(json.dumps(ascend_job(f"job-{number}", ["sh", "-c", f"echo {number} >> ran"])))
            cluster.cli("submit", file)
            cluster.kill("controller")
            cluster.restart("controller")
        for number in range(5):
            assert cluster.until_ended(f"job-{number}")["state"] == "Succeeded"
        assert sorted((tmp_path / "ran").read_text().split()) == list("01234")


@pytest.mark.parametrize("cut_off", [["node-1"], ["node-1", "node-2"]], ids=["one node", "every node"])
def test_a_job_that_is_cut_from_the_controller_only_is_left_alone(tmp_path, cut_off):
    with Cluster(tmp_path, nodes=4, node_timeout="3s") as cluster:
        before = cluster.train(STAND_IN, **EAGER, grace=1)
        cluster.cut("controller", *cut_off)
        for node in cut_off:
            cluster.await_state(node, "Unknown")
        cluster.until("job", lambda job: events(job, "NodeSilent"))
        # These take longer than the grace period, after which a lost node would have been replaced.
        commits = len(happenings(tmp_path, "committed"))
        wait_for(lambda: len(happenings(tmp_path, "committed")) >= commits + 8)
        cluster.heal()
        for node in cut_off:
            cluster.await_state(node, "Healthy")
        assert_untouched(cluster, before)


@pytest.mark.parametrize(
    "seconds",
    [
        8,
        pytest.param(60, marks=pytest.mark.full),
    ],
)
def test_a_stopped_controller_does_not_wake_and_declare_everyone_dead(tmp_path, seconds):
    with Cluster(tmp_path, nodes=3, node_timeout="5s") as cluster:
        before = cluster.train(STAND_IN, **EAGER, grace=1)
        last_said = all_events(cluster)[-1]["id"]
        thaw = freeze(cluster.pid("controller"))
        time.sleep(seconds)
        thaw()
        for node in cluster.services[1:]:
            cluster.await_state(node, "Healthy")
        assert_untouched(cluster, before)
        move_off(cluster, before)
        news = {event["reason"] for event in all_events(cluster) if event["id"] > last_said}
        assert "Stopping" in news and not news & {"Unknown", "NodeSilent"}


@contextlib.contextmanager
def filled(disk):
    with (disk / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError) as refusal:
        while True:
            filler.write(bytes(65536))
    assert refusal.value.errno == errno.ENOSPC
    yield
    (disk / "filler").unlink()


def test_a_controller_with_a_full_disk_orders_nothing_that_it_cannot_store(tmp_path):
    with Cluster(tmp_path, nodes=3) as cluster:
        disk = cluster.give_small_disk("controller")
        before = cluster.train(STAND_IN, **EAGER)
        with filled(disk):
            cluster.fault("node-1", HOT)
            wait_for(lambda: cluster.log("controller").count("disk is full") >= 3)
            commits = len(happenings(tmp_path, "committed"))
            wait_for(lambda: len(happenings(tmp_path, "committed")) > commits)
            assert {line["pid"] for line in happenings(tmp_path, "enter")} == set(rank_pids(before).values())
        cluster.until("job", closed_incidents)
        cluster.clear("node-1")
        job = cluster.progresses()
        assert (pod_nodes(job), job["incidents"][0]["stepsLost"]) == (["node-3", "node-2"], 0)
        assert events(job, "Detected")
        cluster.kill("controller")
        cluster.restart("controller")
        move_off(cluster, job)


def test_an_agent_with_a_full_disk_keeps_its_job_and_still_reports_faults(tmp_path):
    with Cluster(tmp_path, nodes=3) as cluster:
        disk = cluster.give_small_disk("node-1")
        before = cluster.train(STAND_IN, **EAGER)
        with filled(disk):
            assert_untouched(cluster, before)
            cluster.kill("node-1")
            cluster.restart("node-1")
            assert_untouched(cluster, before)
            job = move_off(cluster, before)
        cluster.await_state("node-1", "Healthy")
        assert "node-1" in pod_nodes(move_off(cluster, job))


def test_a_job_goes_elsewhere_when_an_agents_disk_is_too_full_to_start_it(tmp_path):
    with Cluster(tmp_path, nodes=3) as cluster, filled(cluster.give_small_disk("node-1")):
        assert sorted(pod_nodes(cluster.train(STAND_IN, **EAGER))) == ["node-2", "node-3"]
