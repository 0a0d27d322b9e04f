"""subHealthyStrategy and fault-scheduling, from what npu-smi prints to what the ranks get."""

import re

import pytest

from harness import REPOSITORY, ascend_job, closed_incidents, events, is_alive, pod_nodes, wait_for
from marks import RANK, await_ranks, marks

HOT = "80E20207"
BROKEN = "80818C00"
GRACE_EXIT = {"subHealthyStrategy": "graceExit"}


def test_grace_exit_resumes_ddp_at_the_step_it_stopped_at(sandbox):
    cluster = sandbox(nodes=3, chips=1)
    train = ["npuward", "run", str(REPOSITORY / "examples/train.py"), "--steps", "250"]
    cluster.submit(ascend_job("moved", train, replicas=2, labels=GRACE_EXIT))
    wait_for(lambda: "step 20 " in cluster.logs("moved"))
    cluster.fault("node-1", HOT)
    job = cluster.until_ended("moved")

    assert (job["state"], job["generation"], pod_nodes(job)) == ("Succeeded", 2, ["node-3", "node-2"])
    [incident] = job["incidents"]
    assert (incident["strategy"], incident["outcome"], incident["charged"]) == (
        "graceExit",
        "recovered",
        False,
    )
    assert HOT in incident["cause"]
    assert [stop["outcome"] for stop in incident["stops"]] == ["saved", "saved"]
    log = cluster.logs("moved")
    first_instance = log.split("==>")[1]
    stopped_at = re.findall(r"saved step (\d+)", first_instance)[-1]
    assert int(stopped_at) > 20
    assert sorted(re.findall(r"starts at step (\d+)", log)) == ["0", "0", stopped_at, stopped_at]
    assert "rank 1 " not in cluster.cli("logs", "moved", "--rank", "0").stdout

    calm = [*train, "--checkpoint", "calm.pt", "--step-seconds", "0"]
    cluster.submit(ascend_job("calm", calm, replicas=2, labels=GRACE_EXIT))
    cluster.until_ended("calm")
    weights = re.findall(r"final weights (\w+)", log + cluster.logs("calm"))
    assert len(weights) == 4 and len(set(weights)) == 1


TORCHRUN = "python -m torch.distributed.run --standalone --nproc-per-node 2"
START_SCRIPTS = {
    "torchrun": TORCHRUN + " {rank} {flags} 2>&1 | tee -a log",
    "torchrun, rank 1 quitting": (TORCHRUN + " {rank} {flags} --rank-1-quits 2>&1 | tee -a log"),
    "background": "for i in 0 1; do RANK=$i LOCAL_RANK=$i python {rank} {flags} | tee -a log & done; wait",
    "background without variables": "for i in 0 1; do python {rank} {flags} --rank $i >> log & done; wait",
    "handed over": "npuward run {rank} {flags} | tee -a log",
}


def test_a_45_second_save_completes_however_the_ranks_were_started(sandbox, tmp_path):
    """All at once, since each takes longer than the 30 s that torchrun would allow."""
    cluster = sandbox(nodes=1, chips=2 * len(START_SCRIPTS))
    folders = {}
    for number, (name, line) in enumerate(START_SCRIPTS.items()):
        folder = folders[name] = tmp_path / f"job-{number}"
        folder.mkdir()
        line = line.format(rank=RANK, flags="--save-seconds 45")
        (folder / "train.sh").write_text(f"cd {folder}\n{line}\necho the shell lived on >> log\n")
        cluster.submit(ascend_job(folder.name, ["bash", f"{folder}/train.sh"], npus=2, labels=GRACE_EXIT))
    started = {name: await_ranks(folder, 2) for name, folder in folders.items()}
    for number in range(len(folders)):
        cluster.fault("node-1", HOT, chip=2 * number)

    for name, folder in folders.items():
        job = cluster.until(folder.name, lambda job: events(job, "Waiting"))
        savers = started[name][: 1 if "quitting" in name else 2]
        assert marks(folder, "sigterm") == started[name], name
        assert marks(folder, "saved") == savers, name
        assert marks(folder, "loader-sigterm") == [], name
        log = (folder / "log").read_text()
        assert "rank 0 has saved" in log and "the shell lived on" in log, name
        stops = {stop["pid"]: stop for stop in job["incidents"][0]["stops"]}
        for _, pid in savers:
            assert stops[pid]["outcome"] == "saved" and stops[pid]["signalToExit"] >= 45, name


def test_a_rank_that_ignores_sigterm_dies_at_the_deadline(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("deaf", ["python", RANK, "--on-sigterm", "ignore"], grace=2, labels=GRACE_EXIT))
    [(_, pid)] = await_ranks(tmp_path, 1)
    cluster.fault("node-1", HOT)
    job = cluster.until("deaf", closed_incidents)

    assert not is_alive(pid)
    assert marks(tmp_path, "sigterm") == [(0, pid)]
    [stop] = job["incidents"][0]["stops"]
    assert (stop["outcome"], stop["exit"]) == ("killed", "SIGKILL")
    assert stop["signalToExit"] > 1.5
    assert events(job, "GracePeriodTight")


def test_exit_0_after_our_sigterm_is_not_success(sandbox, tmp_path):
    cluster = sandbox(nodes=1)
    cluster.submit(ascend_job("polite", ["npuward", "run", RANK], labels=GRACE_EXIT))
    await_ranks(tmp_path, 1)
    cluster.fault("node-1", HOT)
    job = cluster.until("polite", lambda job: events(job, "Waiting"))
    assert job["incidents"][0]["stops"][0]["exit"] == "exit status 0"
    assert job["state"] == "Recovering"
    assert "SubHealthy" in job["reason"]

    cluster.clear("node-1")
    await_ranks(tmp_path, 1, generation=2)
    (tmp_path / "finish").touch()
    assert cluster.cli("wait", "polite", "--timeout", 60).returncode == 0


def test_ranks_without_a_handler_are_warned_of_and_recorded_as_not_saved(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("bare", ["npuward", "run", RANK, "--on-sigterm", "die"], labels=GRACE_EXIT))
    job = cluster.until("bare", lambda job: events(job, "NoSigtermHandler"))
    assert "--exit-signal-handler" in events(job, "NoSigtermHandler")[0]
    cluster.fault("node-1", HOT)
    [stop] = cluster.until("bare", closed_incidents)["incidents"][0]["stops"]
    assert (stop["outcome"], stop["exit"]) == ("not saved", "SIGTERM")


@pytest.mark.parametrize(
    ("labels", "code", "strategy"),
    [
        ({"subHealthyStrategy": "forceExit"}, HOT, "forceExit"),
        ({"fault-scheduling": "force"}, BROKEN, "exit"),
    ],
)
def test_forcing_sends_no_sigterm(sandbox, tmp_path, labels, code, strategy):
    cluster = sandbox(nodes=3)
    cluster.submit(ascend_job("forced", ["npuward", "run", RANK], replicas=2, labels=labels))
    before = await_ranks(tmp_path, 2)
    cluster.fault("node-2", code)
    await_ranks(tmp_path, 2, generation=2)
    job = cluster.until("forced", closed_incidents)

    assert marks(tmp_path, "sigterm") == []
    assert not any(is_alive(pid) for _, pid in before)
    assert (job["incidents"][0]["strategy"], pod_nodes(job)) == (strategy, ["node-1", "node-3"])
    assert job["retriesUsed"] == 0


@pytest.mark.parametrize(
    ("labels", "code"), [({"subHealthyStrategy": "ignore"}, HOT), ({"fault-scheduling": "off"}, BROKEN)]
)
def test_an_ignored_fault_and_another_jobs_chip_touch_nothing(sandbox, tmp_path, labels, code):
    cluster = sandbox(nodes=2, chips=2)
    for name, policy in [("owner", labels), ("neighbour", GRACE_EXIT)]:
        cluster.submit(ascend_job(name, ["npuward", "run", RANK], labels=policy))
    started = await_ranks(tmp_path, 2)
    assert pod_nodes(cluster.describe("neighbour")) == ["node-1"]
    cluster.fault("node-1", code, chip=0)
    cluster.until("owner", lambda job: events(job, "FaultIgnored"))

    (tmp_path / "finish").touch()
    for name in ("owner", "neighbour"):
        job = cluster.until_ended(name)
        assert (job["state"], job["generation"], job["incidents"]) == ("Succeeded", 1, [])
    assert marks(tmp_path, "finished") == started
    assert marks(tmp_path, "sigterm") == []


def test_a_drill_is_marked_and_expires(sandbox, tmp_path):
    cluster = sandbox(nodes=1)
    cluster.submit(ascend_job("drilled", ["npuward", "run", RANK], labels=GRACE_EXIT))
    await_ranks(tmp_path, 1)
    cluster.cli("drill", "inject", "node-1", "--chip", 0, "--code", HOT, "--for", "2s")
    [incident] = cluster.until("drilled", closed_incidents)["incidents"]
    assert incident["drill"] and incident["outcome"] == "recovered"
    assert cluster.nodes()["node-1"]["state"] == "Healthy"


def test_backoff_limit_caps_reschedules_of_any_cause(sandbox, tmp_path):
    cluster = sandbox(nodes=3)
    cluster.submit(ascend_job("capped", ["npuward", "run", RANK], labels=GRACE_EXIT, backoff_limit=1))
    for generation, node in enumerate(["node-1", "node-2"], start=1):
        await_ranks(tmp_path, 1, generation)
        cluster.fault(node, HOT)
    job = cluster.until_ended("capped")
    assert job["state"] == "Failed" and "backoffLimit" in job["reason"]
    assert len(marks(tmp_path, "saved")) == 2


def test_run_waits_for_its_chips_and_resumes(sandbox, run, tmp_path):
    cluster = sandbox(nodes=1, chips=2)
    smi = cluster.root / "node-1/npu-smi"
    job = run("--npu-smi", smi, "--probe-interval", "0.1", "--sub-healthy-strategy", "graceExit", RANK)
    started = await_ranks(tmp_path, 1)
    cluster.fault("node-1", HOT, chip=1)
    wait_for(lambda: "this node is SubHealthy" in job.output())
    assert job.describe()["incidents"] == []

    cluster.fault("node-1", HOT, chip=0)
    job.until(lambda job: events(job, "Waiting"))
    assert marks(tmp_path, "saved") == started
    cluster.clear("node-1")
    await_ranks(tmp_path, 1, generation=2)
    (tmp_path / "finish").touch()
    assert job.wait() == 0
