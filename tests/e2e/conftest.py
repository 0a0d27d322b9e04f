import contextlib
import os

import pytest

from harness import Run, Sandbox

PACKAGED = {"test_ascend_jobs", "test_containers", "test_kubernetes", "test_packages", "test_systemd"}


def pytest_collection_modifyitems(items):
    if os.environ.get("NPUWARD_SANITIZE") != "ON":
        return
    for item in items:
        if item.path.stem in PACKAGED:
            item.add_marker(pytest.mark.skip(reason="a sanitized build cannot be packaged"))


@pytest.fixture
def sandbox(tmp_path):
    """Starts a sandbox in the test's folder: `sandbox(nodes=3, chips=2)`."""
    with contextlib.ExitStack() as stack:
        yield lambda nodes=1, chips=1: stack.enter_context(Sandbox(tmp_path, nodes, chips))


@pytest.fixture
def run(tmp_path):
    """Starts `npuward run` in the test's folder: `run("--nproc-per-node", 2, "train.py")`."""
    runs = []
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            runs.append(stack.enter_context(Run(tmp_path, *arguments, **options)))
            return runs[-1]

        yield start
    if runs:
        print(runs[-1].output()[-20000:])
