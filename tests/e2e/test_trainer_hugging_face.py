"""The callback on the real Trainer."""

import importlib.util

import pytest

from trainers.outcomes import SCRIPT, finals

TRAINER = SCRIPT.with_name("hugging_face.py")


@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="transformers is not installed")
def test_sigterm_loses_no_step_and_a_crash_returns_to_a_confirmed_checkpoint(run, tmp_path):
    flags = ["--nproc-per-node", 2, "--preload", ""]
    assert run(*flags, TRAINER, "whole").wait() == 0

    job = run(*flags, TRAINER, "out", "2:SIGTERM", "12:SIGKILL")

    assert job.wait() == 0
    assert (tmp_path / "out/starts").read_text().split() == ["0", "3", "10"]
    assert finals(tmp_path / "out") == finals(tmp_path / "whole")
    assert len(finals(tmp_path / "out")) == 2
    assert job.describe()["step"] == 16
    assert [incident["stepsLost"] for incident in job.describe()["incidents"]] == [0, 2]
