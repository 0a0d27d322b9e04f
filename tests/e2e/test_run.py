"""`npuward run` with no cluster."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from harness import NPUWARD, descendants, is_alive, rank_pids, wait_for
from marks import RANK, await_ranks, marks


def test_ranks_get_torchruns_variables(run, tmp_path):
    (tmp_path / "show.py").write_text(
        "import json, os, sys\njson.dump(dict(os.environ), open(sys.argv[1] + os.environ['RANK'], 'w'))\n"
    )
    flags = ["--nproc_per_node=2", "--max_restarts", "5", "--role", "trainer", "show.py"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *flags, "theirs"], cwd=tmp_path, check=True
    )
    job = run(*flags, "ours")
    assert job.wait() == 0
    assert "only the processes are supervised" in job.output()

    theirs, ours = (json.loads((tmp_path / f"{who}1").read_text()) for who in ("theirs", "ours"))
    own_business = {"MASTER_ADDR", "MASTER_PORT", "COLUMNS", "LINES"}
    own_business |= {f"TORCHELASTIC_{name}" for name in ("RUN_ID", "ERROR_FILE", "SIGNALS_TO_HANDLE")}
    names = {name for name in theirs.keys() - os.environ.keys() if not name.startswith(("KMP_", "__KMP"))}
    assert "LOCAL_WORLD_SIZE" in names
    assert {name: ours.get(name) for name in names - own_business} == {
        name: theirs[name] for name in names - own_business
    }


def test_a_crashing_script_fails_after_exactly_its_budget_and_shows_its_traceback(run, tmp_path):
    (tmp_path / "crash.py").write_text(
        "import os, time\nif os.environ['RANK'] == '0':\n    time.sleep(1000)\n"
        "print('attempt', file=open('attempts', 'a'))\nraise KeyError('first')\n"
    )
    job = run("--nproc-per-node", 2, "crash.py")
    assert job.wait() == 1
    assert len((tmp_path / "attempts").read_text().split()) == 4
    ending = job.output().split("npuward: Failed: ")[1]
    assert "rank 1" in ending and 'crash.py", line 5' in ending and "KeyError: 'first'" in ending
    assert "_boot" not in job.output()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_ranks_once_and_lets_them_save(run, tmp_path, number):
    job = run("--nproc-per-node", 2, RANK, "--save-seconds", 1)
    started = await_ranks(tmp_path, 2)
    family = descendants(job.process.pid)
    # As a terminal does for Ctrl-C: to the whole foreground group.
    os.killpg(job.process.pid, number)
    assert job.wait() == 128 + number
    assert marks(tmp_path, "sigterm") == marks(tmp_path, "saved") == started
    assert not any(map(is_alive, family))


def test_the_grace_period_ends_a_stop(run, tmp_path):
    job = run("--grace-period", 1, RANK, "--on-sigterm", "ignore")
    [(_, pid)] = await_ranks(tmp_path, 1)
    job.process.terminate()
    assert job.wait() == 143
    assert not is_alive(pid) and "Killed: rank 0 not saved" in job.output()


def test_a_second_ctrl_c_does_not_wait(run, tmp_path):
    job = run("--grace-period", 1000, RANK, "--on-sigterm", "ignore")
    await_ranks(tmp_path, 1)
    job.process.send_signal(signal.SIGINT)
    wait_for(lambda: marks(tmp_path, "sigterm"))
    job.process.send_signal(signal.SIGINT)
    assert job.wait() == 130


def test_killing_run_itself_saves_and_leaves_nothing(run, tmp_path):
    job = run(RANK, environment={"TMPDIR": str(tmp_path)})
    started = await_ranks(tmp_path, 1)
    family = descendants(job.process.pid)
    job.process.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    assert marks(tmp_path, "saved") == started


def test_an_unreadable_npu_smi_stops_nothing(run, tmp_path):
    (tmp_path / "finish").touch()
    job = run("--npu-smi", "/bin/false", RANK)
    assert job.wait() == 0
    assert "this node is Unknown" in job.output()


def test_modules_programs_and_rank_logs(run, tmp_path):
    (tmp_path / "greet.py").write_text("import os, sys\nprint(__name__, os.environ['RANK'], sys.argv[1:])\n")
    assert run("--nproc", 2, "--log-dir", "logs", "-m", "greet", "--nproc", "-m").wait() == 0
    assert (tmp_path / "logs/rank-1.log").read_text() == "__main__ 1 ['--nproc', '-m']\n"
    job = run("--no-python", "sh", "-c", "echo rank $RANK of $WORLD_SIZE")
    assert job.wait() == 0 and "rank 0 of 1" in job.output()


def test_a_fixed_master_port_serves_every_generation(run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "fixed.py").write_text(
        "import os, time, torch.distributed as dist\n"
        "rank = int(os.environ['RANK'])\n"
        f"dist.init_process_group('gloo', 'tcp://127.0.0.1:{port}', rank=rank, world_size=2)\n"
        "dist.barrier()\nprint('joined', os.environ['NPUWARD_GENERATION'])\n"
        "time.sleep(1000 if os.environ['NPUWARD_GENERATION'] == '1' else 0)\n"
    )
    job = run("--nproc-per-node", 2, "--master-port", port, "fixed.py")
    wait_for(lambda: job.output().count("joined 1") == 2)
    os.kill(rank_pids(job.until(rank_pids))[1], signal.SIGKILL)
    assert job.wait() == 0
    assert job.output().count("joined 2") == 2


def test_silent_logs_are_a_hang_when_asked(run, tmp_path):
    job = run("--log-timeout", 1, "--max-restarts", 1, RANK)
    assert job.wait() == 1
    assert [incident["cause"] for incident in job.describe()["incidents"]] == ["no output for 1 s"] * 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name the script"),
        (["missing.py"], "there is no script missing.py"),
        (["--nproc-per-nod3", "2", RANK], 'did you mean "nproc-per-node"'),
        (["--sub-healthy-strategy", "gracExit", RANK], 'did you mean "graceExit"'),
        (["--numa-binding", "node", RANK], "--numa-binding: npuward cannot honour it"),
        (["--nproc-per-node", "0", RANK], "--nproc-per-node"),
        (["--grace-period"], "needs a value"),
    ],
)
def test_usage_errors(arguments, complaint):
    result = subprocess.run([NPUWARD, "run", *arguments], capture_output=True, text=True)
    assert result.returncode == 64
    assert complaint in result.stderr
