"""The library under torchrun, and the checkpoints that it shares with npuward's launcher."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from harness import REPOSITORY, rank_pids
from trainers.outcomes import SCRIPT, entry_steps, finals


def torchrun(directory, ranks, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY / "python")}
    return subprocess.run([*command, SCRIPT, *arguments], cwd=directory, env=environment).returncode


def test_sigterm_to_one_rank_saves_and_any_launcher_continues(run, tmp_path):
    assert run("--nproc-per-node", 2, "--preload", "", SCRIPT, "whole", "--every", 1000).wait() == 0
    arguments = ["out", "--every=1000", "--fault=1:3:forward:term"]

    assert torchrun(tmp_path, 2, *arguments) != 0
    [checkpoint] = (tmp_path / "out/ckpt").glob("step-*")
    stop = int(checkpoint.name[5:13])
    assert stop in (4, 5)
    assert torchrun(tmp_path, 2, *arguments) == 0

    assert entry_steps(tmp_path / "out") == [stop]
    assert finals(tmp_path / "out") == finals(tmp_path / "whole")


@pytest.mark.full
def test_a_replicated_checkpoint_loads_at_another_size_and_a_sharded_one_does_not(run, tmp_path):
    def train(ranks, style, steps):
        return run(
            "--nproc-per-node", ranks, "--preload", "", SCRIPT, style, "--style", style, "--steps", steps
        )

    assert train(2, "ddp", 4).wait() == 0
    assert train(3, "ddp", 8).wait() == 0
    assert entry_steps(tmp_path / "ddp") == [4]
    assert len(set(finals(tmp_path / "ddp"))) == 3

    assert train(2, "sharded", 4).wait() == 0
    refused = train(1, "sharded", 8)
    assert refused.wait() != 0
    assert "written by 2 ranks that each hold their own model/parameters" in refused.output()


def test_a_lost_checkpoint_fails_the_job(run, tmp_path):
    job = run(SCRIPT, "out", "--gate", 15)
    description = job.until(lambda job: job["step"] == 15)

    shutil.rmtree(tmp_path / "out/ckpt")
    os.kill(rank_pids(description)[0], signal.SIGKILL)

    assert job.wait() != 0
    assert "the checkpoint of step 10 is not in the checkpoint directory" in job.output()
    assert entry_steps(tmp_path / "out") == [0]
