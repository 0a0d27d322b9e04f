"""What a command's status means, and who gets SIGTERM, however its script starts things."""

import os
import signal

import pytest

from harness import ascend_job, closed_incidents
from marks import RANK, await_ranks, marks

SCRIPTS = {
    "quick.py": "import time\ntime.sleep(0.7)\nopen('trained', 'a')\n",
    "crash.py": "import time\ntime.sleep(0.7)\nraise ValueError('hidden by tee')\n",
    "monitor.py": "import time\ntime.sleep(1000)\n",
    "killed.py": "import os, time\nif os.fork(): time.sleep(0.7); os.kill(os.getpid(), 9)\ntime.sleep(2)\n",
    "leaves.py": "import subprocess\nsubprocess.Popen(['python', 'monitor.py'])\nimport quick\n",
}


def ending_of(sandbox, tmp_path, line):
    for name, text in SCRIPTS.items():
        (tmp_path / name).write_text(text)
    cluster = sandbox()
    cluster.submit(ascend_job("job", ["bash", "-c", line]))
    return cluster.until_ended("job", timeout=60)


@pytest.mark.parametrize(
    ("line", "evidence"),
    [
        ("python -m torch.distributed.run --standalone crash.py 2>&1 | tee log", "hidden by tee"),
        ("python crash.py 2>&1 | tee log", "hidden by tee"),
        ("npuward run crash.py | tee log", "hidden by tee"),
        ("python monitor.py & python crash.py 2>&1 | tee log", "hidden by tee"),
        ("for i in 0 1; do RANK=$i python crash.py & done; wait", "hidden by tee"),
        ("python missing.py 2>&1 | tee log", "missing.py"),
        ("python killed.py | tee log", ""),
    ],
)
def test_a_wrappers_0_does_not_hide_a_failed_rank(sandbox, tmp_path, line, evidence):
    job = ending_of(sandbox, tmp_path, line)
    assert job["state"] == "Failed"
    assert evidence in job["incidents"][0]["evidence"]


@pytest.mark.parametrize(
    "line",
    [
        "python crash.py || true; python -c 'import time; time.sleep(2); import quick'",
        "python monitor.py & python quick.py",
        "export LOCAL_RANK=0; python monitor.py & python quick.py",
        "python monitor.py & python quick.py; kill -9 $!",
        "npuward run leaves.py; sleep 0.2",
        "for i in 0 1; do RANK=$i python leaves.py & done; wait",
        "nohup python quick.py > log 2>&1 &",
        "nohup npuward run quick.py > log 2>&1 &",
        "yes | npuward run quick.py",
    ],
)
def test_a_job_succeeds_when_its_training_has_whatever_its_helpers_do(sandbox, tmp_path, line):
    assert ending_of(sandbox, tmp_path, line)["state"] == "Succeeded"
    assert (tmp_path / "trained").exists()


def test_sigterm_reaches_a_rank_behind_a_wrapper_of_its_own(run, tmp_path):
    job = run("--no-python", "bash", "-c", f"python {RANK} --save-seconds 0.5 | tee log")
    started = await_ranks(tmp_path, 1)
    job.process.terminate()
    assert job.wait() == 143
    assert marks(tmp_path, "saved") == started and "has saved" in (tmp_path / "log").read_text()


def test_a_user_signal_stops_a_run_that_was_told_to_handle_it(run, tmp_path):
    job = run("--signals-to-handle", "SIGTERM,SIGUSR1", RANK)
    started = await_ranks(tmp_path, 1)
    job.process.send_signal(signal.SIGUSR1)
    assert job.wait() == 128 + signal.SIGUSR1
    assert marks(tmp_path, "saved") == started


def test_a_nodes_shutdown_is_no_success_and_spends_no_retry(sandbox, tmp_path):
    """The leader exits 0 once the worker has been signalled, as ranks that stop together do."""
    cluster = sandbox(nodes=2)
    leader = "until grep -qs saved marks; do sleep 0.05; done"
    job = ascend_job(
        "job",
        ["bash", "-c", f"if [ $RANK$NPUWARD_GENERATION = 01 ]; then {leader}; else python {RANK}; fi"],
        2,
    )
    del job["spec"]["successPolicy"]
    cluster.submit(job)
    await_ranks(tmp_path, 1)
    keeper = int(next(cluster.root.glob("node-2/**/instances/*/pid")).read_text().split()[0])
    cluster.kill("node-2")
    os.kill(keeper, signal.SIGTERM)
    cluster.until("job", lambda job: "node-2 to tell" in job["reason"])
    cluster.revive()
    job = cluster.until("job", closed_incidents)
    assert (job["state"], job["generation"], job["retriesUsed"]) == ("Running", 2, 0)
