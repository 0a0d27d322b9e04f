"""A real DDP job survives a sick NPU, on a sandbox of three nodes. Start it with `./dev demo`."""

from __future__ import annotations

import re
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Json, Sandbox, wait_for

EXAMPLES = Path(__file__).parent
HOT_CHIP = "80E20207"


class Timeline:
    """Prints a job's events as they come."""

    def __init__(self) -> None:
        self._shown = 0

    def show(self, job: Json) -> bool:
        for event in job["events"][self._shown :]:
            print(
                f"  {event['time'] - job['submitted']:6.2f} s  {event['reason']:<10} {event['message']}",
                flush=True,
            )
        self._shown = len(job["events"])
        return job["ended"] is not None


def train(cluster: Sandbox, with_fault: bool) -> str:
    """Runs examples/job.yaml from the beginning, and returns the digest of its final weights."""
    (cluster.directory / "checkpoint.pt").unlink(missing_ok=True)
    cluster.cli("submit", EXAMPLES / "job.yaml")
    timeline = Timeline()
    if with_fault:
        wait_for(lambda: timeline.show(cluster.describe("example")) or "step 120 " in cluster.logs("example"))
        print(f"            (npu-smi on node-1 now shows {HOT_CHIP} for chip 1)", flush=True)
        cluster.fault("node-1", HOT_CHIP, chip=1)
    wait_for(lambda: timeline.show(cluster.describe("example")), timeout=600)

    log = cluster.logs("example")
    digests = set(re.findall(r"final weights (\w+)", log))
    if len(digests) != 1:
        sys.exit(f"The job did not finish properly:\n{log}")
    if with_fault:
        saved = re.findall(r"saved step (\d+)", log.split("==>")[1])[-1]
        resumed = re.findall(r"starts at step (\d+)", log)[-1]
        print(f"\n  It saved at step {saved} and resumed at step {resumed}.")
    return str(digests.pop())


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="npuward-demo-") as folder,
        Sandbox(Path(folder), 3, 2) as cluster,
    ):
        shutil.copy(EXAMPLES / "train.py", folder)
        print(
            "Three nodes with two simulated NPUs each. A DDP model trains on two of them, under graceExit.\n"
        )
        disturbed = train(cluster, with_fault=True)
        print(f"\n{cluster.cli('nodes').stdout}\nThe same job again, undisturbed:\n")
        undisturbed = train(cluster, with_fault=False)
    print(f"\nFinal weights: {disturbed} with the fault, {undisturbed} without.")
    if disturbed != undisturbed:
        sys.exit("They differ.")
    print("They match.")


if __name__ == "__main__":
    main()
