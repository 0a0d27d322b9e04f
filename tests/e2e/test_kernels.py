"""With cgroup v2, and on a kernel that has neither it nor pidfd."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import NPUWARD, REPOSITORY, ascend_job, descendants, is_alive, wait_for
from machines import cgroup_root
from marks import RANK, await_ranks

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

HERE = Path(__file__).parent
OLD_KERNEL = [sys.executable, HERE / "scripts/old_kernel.py"]
# Less one case: before Linux 6.15, a wrapper can hide that its rank was killed.
WIDELY = ["test_supervision.py", "test_start_scripts.py", "test_run.py", "test_probe.py"]


def on_old_kernel(*command, **options):
    return subprocess.run([*OLD_KERNEL, *command], capture_output=True, text=True, **options)


@pytest.mark.skipif(not cgroup_root() or not os.access(cgroup_root(), os.W_OK), reason="needs cgroup v2")
@pytest.mark.parametrize("agent", ["up", "down"])
def test_nothing_is_left_when_keeper_and_launcher_are_killed_together(sandbox, tmp_path, agent):
    cluster = sandbox()
    cluster.submit(ascend_job("strays", ["sh", "-c", f"setsid sleep 1000 & python {RANK}"]))
    await_ranks(tmp_path, 1)
    [record] = cluster.root.glob("node-1/state/instances/*")
    keeper = int((record / "pid").read_text().split()[0])
    cgroup = Path((record / "cgroup").read_text())
    launcher, *others = descendants(keeper)
    if agent == "down":
        cluster.kill("node-1")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(launcher, number)
        os.kill(keeper, number)
    cluster.revive()
    assert cluster.until_ended("strays")["state"] == "Failed"
    assert len(others) >= 3 and not any(map(is_alive, others))
    wait_for(lambda: not cgroup.exists(), "the cgroup to be removed")


def test_the_old_kernel_lacks_what_it_should():
    assert "not implemented" in on_old_kernel("/usr/bin/python3", "-c", "import os; os.pidfd_open(1)").stderr
    assert on_old_kernel("findmnt", "--types", "cgroup2").stdout == ""


def test_ranks_inherit_no_stray_descriptor_on_an_old_kernel(tmp_path):
    with (tmp_path / "private").open("w") as private:
        listing = ["run", "--no-python", "ls", "-l", "/proc/self/fd"]
        listed = on_old_kernel(NPUWARD, *listing, pass_fds=[private.fileno()], check=True).stdout
    assert " 1 -> " in listed and private.name not in listed


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "selection",
    [
        pytest.param(["test_supervision.py", "-k", "setsid or touches_no_rank"], id="briefly"),
        pytest.param(
            [*WIDELY, "-k", "not killed.py"],
            id="widely",
            marks=pytest.mark.full,
        ),
    ],
)
def test_the_other_tests_pass_on_an_old_kernel(selection, tmp_path):
    apart = ["--basetemp", tmp_path, "-p", "no:cacheprovider", "--rootdir", REPOSITORY]
    result = on_old_kernel(sys.executable, "-m", "pytest", *apart, *selection, cwd=HERE)
    assert result.returncode == 0, result.stdout + result.stderr
