"""A restart from a standby interpreter must be no different from a cold start."""

import json
import os
import signal
import subprocess
import sys

from harness import rank_pids

OBSERVE = """
import atexit, json, os, pickle, sys, time
preloaded = "torch" in sys.modules
unset_at_first = os.environ.get("OMP_NUM_THREADS") is None
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = open("threads").read()
sys.path.append("extra")
import torch
os.environ["TORCHDYNAMO_VERBOSE"] = "1"
import torch._dynamo
import neighbour

class Own: pass

facts = {
    "name": __name__, "file": __file__, "argv": sys.argv, "spec": __spec__, "globals": sorted(globals()),
    "path": [sys.path[0], sys.path.count("extra")], "unset_at_first": unset_at_first,
    "threads": torch.get_num_threads(), "verbose": torch._dynamo.config.verbose,
}
generation = os.environ.get("NPUWARD_GENERATION", "plain")
json.dump([preloaded, torch.rand(1).item(), facts], open("draft", "w"))
os.rename("draft", "seen-" + generation)
atexit.register(lambda: print("pickled at exit", len(pickle.dumps(Own())) > 0))
time.sleep(1000 if generation == "1" else 0)
sys.exit(7)
"""


def restart_once(run, tmp_path, before_restart=lambda: None):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/observe.py").write_text(OBSERVE)
    (tmp_path / "code/neighbour.py").touch()
    (tmp_path / "threads").write_text("1")
    job = run("--max-restarts", 1, "code/observe.py", "two words", "--flag")
    warm = job.until(lambda job: job["pods"] and job["pods"][0]["warm"] and (tmp_path / "seen-1").exists())
    before_restart()
    os.kill(rank_pids(warm)[0], signal.SIGKILL)
    assert job.wait() == 1
    assert "rank 0 ended with exit status 7" in job.output()
    assert "pickled at exit True" in job.output()
    return job


def seen(tmp_path, generation):
    return json.loads((tmp_path / f"seen-{generation}").read_text())


def test_a_warm_start_equals_a_cold_one_and_plain_python(run, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    restart_once(run, tmp_path)
    subprocess.run([sys.executable, "code/observe.py", "two words", "--flag"], cwd=tmp_path)
    (_, _, plain), (was_warm, random, cold), (is_warm, other_random, warm) = (
        seen(tmp_path, g) for g in ("plain", 1, 2)
    )

    assert (was_warm, is_warm) == (False, True)
    assert warm == cold == plain
    assert (warm["threads"], warm["verbose"]) == (1, True)
    assert random != other_random


def test_a_script_that_sets_up_its_imports_differently_starts_cold(run, tmp_path):
    job = restart_once(run, tmp_path, lambda: (tmp_path / "threads").write_text("2"))
    preloaded, _, facts = seen(tmp_path, 2)
    assert not preloaded and facts["threads"] == min(2, os.cpu_count())
    assert "starting it again cold" in job.output()
