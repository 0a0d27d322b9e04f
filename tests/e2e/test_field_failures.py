"""Ways in which other supervisors of training have failed, each with what has to hold here instead."""

import ctypes
import json
import os
import shutil
import signal
import subprocess

import pytest

from chaos import HOT, PYTORCH, STAND_IN, Cluster, freeze, needs_chaos
from harness import ascend_job, closed_incidents, events, is_alive, pod_nodes, rank_pids, wait_for
from marks import RANK, await_ranks, marks
from stages import STRATEGIES, Round
from trainers.outcomes import SCRIPT, entry_steps, happenings

pytestmark = needs_chaos


def await_held(directory, gate):
    return wait_for(lambda: [line for line in happenings(directory, "held") if line["gate"] == gate])[-1]


@pytest.mark.parametrize(
    "line",
    [
        "npuward run {rank} | tee log",
        "for i in 0 1; do RANK=$i python {rank} | tee -a log & done; wait",
    ],
)
def test_a_stop_signal_of_the_jobs_choice_reaches_each_rank_once_and_no_data_loader(sandbox, tmp_path, line):
    cluster = sandbox(chips=2)
    command = ["bash", "-c", line.format(rank=f"{RANK} --signal SIGUSR1")]
    policy = {
        "labels": {"subHealthyStrategy": "graceExit"},
        "annotations": {"npuward.io/stop-signal": "USR1"},
    }
    cluster.submit(ascend_job("job", command, npus=2, **policy))
    started = await_ranks(tmp_path, 2)
    cluster.fault("node-1", HOT)
    job = cluster.until("job", lambda job: events(job, "Waiting"))
    assert marks(tmp_path, "sigterm") == marks(tmp_path, "saved") == started
    assert marks(tmp_path, "loader-sigterm") == []
    assert [stop["outcome"] for stop in job["incidents"][0]["stops"]] == ["saved", "saved"]


def test_the_library_saves_on_a_stop_signal_of_the_jobs_choice(run, tmp_path):
    job = run(
        "--stop-signal",
        "SIGUSR2",
        "--signals-to-handle",
        "SIGUSR1",
        "--preload",
        "",
        SCRIPT,
        "out",
        "--steps",
        10**9,
        "--every",
        10**9,
    )
    job.until(lambda job: job["step"])
    job.process.send_signal(signal.SIGUSR1)
    assert job.wait() == 128 + signal.SIGUSR1
    [checkpoint] = tmp_path.glob("out/ckpt/step-*/manifest.json")
    assert json.loads(checkpoint.read_text())["step"] == happenings(tmp_path / "out", "step")[-1]["step"] + 1


def test_a_rank_killed_in_mid_write_leaves_the_previous_checkpoint_and_the_step_is_saved_again(tmp_path):
    with Cluster(tmp_path, nodes=2) as cluster:
        cluster.train(PYTORCH, labels={"fault-scheduling": "force"})
        release = cluster.hold("write-node-2")
        writer = await_held(tmp_path, "write")
        previous = happenings(tmp_path, "committed")[-1]["step"]
        assert list(tmp_path.glob(f"ckpt/.writers/*/*/step-{writer['step']:08}.*/rank-1.record"))
        os.kill(writer["pid"], signal.SIGKILL)
        release()

        cluster.until("job", closed_incidents)
        cluster.progresses()
        assert entry_steps(tmp_path) == [0, previous]
        commits = happenings(tmp_path, "committed")
        assert [line["generation"] for line in commits if line["step"] == writer["step"]] == [2]


# Each start of the rank first notes which of its forerunners' daemons still run.
LEAKY = """
for pid in $(cat daemons-$RANK 2>/dev/null); do [ -s /proc/$pid/exe ] && echo $pid >> outlived; done
(setsid sh -c 'echo $$ >> daemons-$RANK; exec sleep 1000' &)
exec "$@"
"""


@pytest.mark.parametrize("strategy", ["exit", "recover-in-place"])
def test_a_ranks_daemons_are_gone_before_it_starts_again_and_bystanders_stay(tmp_path, strategy):
    run, rank = STAND_IN[:3], STAND_IN[3:]
    (tmp_path / "leaky.sh").write_text(LEAKY)
    (tmp_path / "train.sh").write_text('sleep 1000 &\necho $! >> monitors\n"$@"\n')
    with Cluster(tmp_path, nodes=2) as cluster:
        stranger = subprocess.Popen([*cluster.hosts.on(1), "sleep", "1000"])
        command = ["sh", "train.sh", *run, "sh", "leaky.sh", *rank]
        before = cluster.train(command, annotations={"recover-strategy": strategy})
        [daemon], [peers], monitors = (
            list(map(int, (tmp_path / name).read_text().split()))
            for name in ("daemons-0", "daemons-1", "monitors")
        )
        os.kill(rank_pids(before)[0], signal.SIGKILL)
        [incident] = cluster.until("job", closed_incidents)["incidents"]
        cluster.progresses()

        assert incident["strategy"] == strategy
        assert not is_alive(daemon) and not (tmp_path / "outlived").exists()
        assert [is_alive(pid) for pid in (peers, *monitors)] == [strategy == "recover-in-place"] * 3
        assert stranger.poll() is None
        stranger.kill()
        stranger.wait()


@pytest.mark.full
def test_a_rank_that_will_not_go_keeps_its_chip_and_the_job_moves(tmp_path):
    """Nobody can reap a traced process before its tracer has, so this one outlasts SIGKILL."""
    ptrace_seize = 0x4206
    with Cluster(tmp_path, nodes=2) as cluster:
        cluster.submit(ascend_job("job", ["python", RANK], labels={"subHealthyStrategy": "forceExit"}))
        [(_, pid)] = await_ranks(tmp_path, 1)
        if ctypes.CDLL(None).ptrace(ptrace_seize, pid, None, None) != 0:
            pytest.skip("this system does not allow ptrace")
        cluster.fault("node-1", HOT)
        cluster.until("job", lambda job: events(job, "Stopping"))
        cluster.clear("node-1")
        job = cluster.until("job", closed_incidents)
        assert events(job, "Unkillable") and pod_nodes(job) == ["node-2"]

        cluster.submit(ascend_job("next", ["true"]))
        cluster.await_state("node-1", "Healthy")
        assert cluster.describe("next")["state"] == "Pending"
        os.waitpid(pid, 0)
        assert pod_nodes(cluster.until_ended("next")) == ["node-1"]


MEET = """
import json, os, time, torch.distributed as dist
dist.init_process_group("gloo")
views = [None, None]
dist.all_gather_object(views, [os.environ[name] for name in ("TORCHELASTIC_RESTART_COUNT", "MASTER_PORT")])
print(json.dumps({"event": "met", "views": views, "pid": os.getpid()}), file=open("events", "a"), flush=True)
while not os.path.exists("finish"):
    time.sleep(0.05)
os._exit(0)
"""


def test_ranks_agree_after_one_node_is_replaced_and_the_job_restarts_twice(tmp_path):
    (tmp_path / "meet.py").write_text(MEET)
    with Cluster(tmp_path, nodes=2) as cluster:
        command = ["npuward", "run", "--preload", "", "meet.py"]
        cluster.submit(ascend_job("job", command, 2, labels={"fault-retry-times": "1"}))

        def meeting(number):
            wait_for(lambda: len(happenings(tmp_path, "met")) == 2 * number, f"meeting {number}")
            return happenings(tmp_path, "met")[-2:]

        meeting(1)
        cluster.cut_power("node-2")
        shutil.rmtree(cluster.root / "node-2/state")
        cluster.restart("node-2")
        os.kill(meeting(2)[0]["pid"], signal.SIGKILL)
        meeting(3)

        views = [json.dumps(view) for line in happenings(tmp_path, "met") for view in line["views"]]
        assert [len(set(views[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1]
        assert [json.loads(view)[0] for view in views[::4]] == ["0", "1", "2"]


def test_a_hot_switch_takes_exactly_one_spare_however_often_the_controller_dies(tmp_path):
    strategy = STRATEGIES["hotSwitch"]
    with Cluster(tmp_path, nodes=5) as cluster:
        cluster.train(STAND_IN, strategy.labels)
        round = Round(cluster, strategy)
        round.kill_controller_in_every_stage()
        job = round.conclude()
        launched = [logs.parts[-4] for logs in cluster.root.glob("*/state/logs/*")]
        assert sorted(launched) == ["node-1", "node-2", pod_nodes(job)[0]]
        assert job["generation"] == 2


def test_a_rank_that_was_cut_off_and_replaced_cannot_commit(tmp_path):
    annotations = {"recover-strategy": "recover", "npuward.io/hang-timeout": "5s"}
    with Cluster(tmp_path, nodes=3, node_timeout="3s") as cluster:
        old_rank = rank_pids(cluster.train(PYTORCH, annotations=annotations))[0]
        # Every rank has written its files, so the old rank needs nothing more from anyone.
        release = cluster.hold("commit-node-1")
        step = await_held(tmp_path, "commit")["step"]
        cluster.cut("node-1", "controller", "node-2", "node-3")
        job = cluster.until("job", closed_incidents)
        assert pod_nodes(job) == ["node-3", "node-2"] and job["retriesUsed"] == 0
        assert is_alive(old_rank)

        # The checkpoint directory is all that it still reaches.
        release()
        [refusal] = wait_for(lambda: happenings(tmp_path, "refused"))
        assert (refusal["pid"], refusal["step"]) == (old_rank, step) and "has taken over" in refusal["why"]
        before = cluster.progresses()
        cluster.heal()
        wait_for(lambda: not is_alive(old_rank), "the old rank to be ended")
        job = cluster.progresses()
        assert (rank_pids(job), len(job["incidents"])) == (rank_pids(before), 1)


def test_an_order_takes_effect_once_although_the_agent_restarts_while_the_controller_is_busy(tmp_path):
    with Cluster(tmp_path, nodes=3) as cluster:
        command = ["npuward", "run", RANK, "--save-until", "saved"]
        cluster.submit(ascend_job("job", command, 2, labels={"subHealthyStrategy": "graceExit"}))
        started = await_ranks(tmp_path, 2)
        job = cluster.until("job", lambda job: len(rank_pids(job)) == 2)
        # The launcher does not answer the order, so the controller goes on sending it.
        thaw_launcher = freeze(cluster.launcher(job["pods"][1]))
        cluster.fault("node-1", HOT)
        wait_for(lambda: marks(tmp_path, "sigterm"))
        thaw_controller = freeze(cluster.pid("controller"))
        for node in ("node-2", "node-1", "node-2"):
            cluster.kill(node)
            verdicts = cluster.log(node).count("Healthy:")
            cluster.start(node)
            wait_for(lambda node=node, verdicts=verdicts: cluster.log(node).count("Healthy:") > verdicts)
        thaw_launcher()
        thaw_controller()
        wait_for(lambda: len(marks(tmp_path, "sigterm")) >= 2)
        (tmp_path / "saved").touch()

        job = cluster.until("job", closed_incidents)
        await_ranks(tmp_path, 2, generation=2)
        assert marks(tmp_path, "sigterm") == marks(tmp_path, "saved") == started
        assert (len(marks(tmp_path, "started")), job["generation"], len(job["incidents"])) == (4, 2, 1)
