"""The .deb, installed under real systemd."""

import os
import signal
from pathlib import Path

import pytest

from harness import ascend_job, closed_incidents, is_alive, pod_nodes, rank_pids, wait_for
from hosts import needs_namespaces
from machines import Cluster, needs_systemd
from marks import await_ranks, marks

pytestmark = [needs_namespaces, needs_systemd, pytest.mark.timeout(600)]

HOT = "80E20207"
AGENT, CONTROLLER = "npuward-agent", "npuward-controller"
TRAIN = ["sh", "-c", "torchrun --nnodes $NPUWARD_REPLICAS rank.py | cat"]
POLICY = {"subHealthyStrategy": "graceExit", "fault-retry-times": "3"}


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


def start(cluster, machines):
    cluster.boot(machines)
    cluster.install()
    cluster.enrol(chips=1)
    return cluster.machines


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def trip_watchdog(machine):
    machine.write(
        f"/etc/systemd/system/{AGENT}.service.d/test.conf", "[Service]\nWatchdogSec=5\nLimitCORE=0\n"
    )
    machine.run(f"systemctl daemon-reload; systemctl restart {AGENT}")
    fed = machine.show(AGENT, "WatchdogTimestampMonotonic")
    wait_for(lambda: machine.show(AGENT, "WatchdogTimestampMonotonic") != fed, "the watchdog to be fed")
    frozen = machine.show(AGENT, "MainPID")
    machine.run(f"kill -STOP {frozen}")
    wait_for(lambda: machine.show(AGENT, "MainPID") not in (frozen, "0"), "the watchdog to fire")
    assert machine.journal("UNIT_RESULT=watchdog")


def test_a_job_outlives_restarts_the_watchdog_and_an_upgrade_and_a_drill_moves_it(cluster):
    first, second, spare = start(cluster, 3)
    units = [f"{AGENT}.service", f"{CONTROLLER}.service", "npuward.slice"]
    complaints = first.execute("systemd-analyze", "verify", "--man=no", *units)
    assert complaints.stdout + complaints.stderr == ""
    assert first.run(f"ps -o user= {first.show(CONTROLLER, 'MainPID')}") == "npuward"
    wait_for(lambda: "listening" in first.run(f"journalctl -u {AGENT} --grep libdcmi", check=False))

    cluster.submit(ascend_job("lasting", TRAIN, replicas=2, labels=POLICY))
    await_ranks(cluster.directory, 2)
    before = cluster.until("lasting", lambda job: len(rank_pids(job)) == 2)
    assert pod_nodes(before) == ["node-1", "node-2"]
    processes = first.replica_pids() | second.replica_pids()
    for pid in processes:
        status = status_of(pid)
        assert (status["Uid"].split()[0], status["NoNewPrivs"]) == ("65534", "0")
        assert status.get("Seccomp_filters") == status_of(os.getpid()).get("Seccomp_filters")
    assert first.show(first.replica_units()[0], "OOMPolicy") == "continue"

    def upgrade():
        services = [first.show(unit, "MainPID") for unit in (AGENT, CONTROLLER)]
        cluster.install(release=2)
        assert not set(services) & {first.show(unit, "MainPID") for unit in (AGENT, CONTROLLER)}
        assert any(os.readlink(f"/proc/{pid}/exe").endswith("(deleted)") for pid in processes)

    for disturb in (
        lambda: first.run(f"systemctl restart {AGENT} {CONTROLLER}"),
        lambda: first.run(f"systemctl reload {AGENT} {CONTROLLER}"),
        lambda: second.run(f"systemctl stop {AGENT}; systemctl start {AGENT}"),
        lambda: trip_watchdog(second),
        upgrade,
    ):
        disturb()
        cluster.await_healthy()
        job = cluster.until("lasting", lambda job: job["state"] == "Running" and len(rank_pids(job)) == 2)
        assert (job["generation"], job["incidents"], rank_pids(job)) == (1, [], rank_pids(before))
        assert all(map(is_alive, processes))

    # The launcher that stays is the old package's, and starts its next ranks with the new one's files.
    [staying] = second.replica_units()
    cluster.cli("drill", "inject", "node-1", "--chip", 0, "--code", HOT, "--for", "10m", "--yes")
    await_ranks(cluster.directory, 2, generation=2)
    job = cluster.until("lasting", closed_incidents)
    assert (pod_nodes(job), second.replica_units()) == (["node-3", "node-2"], [staying])
    assert len(marks(cluster.directory, "saved", 1)) == 2
    assert first.journal("NPUWARD_JOB=lasting", "NPUWARD_REASON=Detected")
    assert first.journal("NPUWARD_NODE=node-1", "NPUWARD_STATE=SubHealthy", "PRIORITY=4")
    assert spare.show(AGENT, "StatusText").startswith("Healthy")

    (cluster.directory / "finish").touch()
    assert cluster.until_ended("lasting")["state"] == "Succeeded"
    wait_for(lambda: not any(machine.replica_units() for machine in cluster.machines), "the units to go")


@pytest.mark.full
def test_nothing_is_left_when_keeper_and_launcher_are_killed_together_while_the_agent_is_down(cluster):
    [machine] = start(cluster, 1)
    cluster.submit(ascend_job("strays", ["sh", "-c", "setsid sleep 1000 & python3 rank.py"], labels=POLICY))
    await_ranks(cluster.directory, 1)
    processes = machine.replica_pids()
    machine.run(f"systemctl stop {AGENT}")
    ours = [pid for pid in processes if status_of(pid)["Name"].startswith("npuward-launch")]
    assert len(ours) == 2
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in ours:
            if is_alive(pid):
                os.kill(pid, number)
    wait_for(lambda: not any(map(is_alive, processes)), "every process to go")
    machine.run(f"systemctl start {AGENT}")
    await_ranks(cluster.directory, 1, generation=2)


@pytest.mark.full
def test_stopping_a_replica_as_a_shutdown_does_lets_its_ranks_save(cluster):
    [machine] = start(cluster, 1)
    cluster.submit(ascend_job("saver", ["sh", "-c", "python3 rank.py --save-seconds 2 | cat"]))
    await_ranks(cluster.directory, 1)
    cluster.until("saver", rank_pids)
    [unit] = machine.replica_units()
    machine.run(f"systemctl stop {unit}")
    assert len(marks(cluster.directory, "saved", 1)) == 1
    assert not machine.journal("UNIT_RESULT=timeout")
    job = cluster.until("saver", closed_incidents)
    assert (job["state"], job["generation"], job["retriesUsed"]) == ("Running", 2, 0)
    assert [stop["outcome"] for stop in job["incidents"][0]["stops"]] == ["saved"]


@pytest.mark.full
def test_a_second_agent_is_refused_and_removing_the_package_leaves_no_program(cluster):
    [machine] = start(cluster, 1)
    assert "another npuward process" in machine.execute("npuward", "agent", check=False).stderr
    machine.run("python3 -m compileall -q /usr/lib/npuward/share/npuward/python; dpkg --remove npuward")
    assert machine.run(f"systemctl is-active {AGENT} {CONTROLLER}", check=False).split() == ["inactive"] * 2
    machine.run("test ! -e /usr/lib/npuward; test -e /etc/npuward/controller.key")
