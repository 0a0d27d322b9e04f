"""Makes tests/fixtures/stored/vN: what this build stores, and what it shows of it.

Run it once for each new format, with PYTHONPATH=tools. Every later release must show the same.
"""

from __future__ import annotations

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from harness import REPOSITORY, Sandbox, ascend_job, closed_incidents, wait_for

QUESTIONS = [
    "describe job finished",
    "describe job failed",
    "describe job cancelled",
    "describe job waiting",
    "project list",
    "secret list -p vision",
    "breaker status",
]


def make_history(cluster: Sandbox) -> None:
    cluster.cli("project", "set", "vision", "--quota", 8, "--add-member", "alice")
    cluster.cli("secret", "set", "hub", "token=not-a-real-token", "-p", "vision")
    cluster.submit(ascend_job("finished", ["true"]))
    cluster.submit(
        ascend_job("failed", ["sh", "-c", "echo 损失 is NaN; exit 3"], labels={"fault-retry-times": "1"})
    )
    cluster.until_ended("finished")
    cluster.until_ended("failed")
    cluster.submit(ascend_job("cancelled", ["sleep", "600"], labels={"subHealthyStrategy": "forceExit"}))
    running = cluster.until("cancelled", lambda job: job["state"] == "Running")
    cluster.fault(running["pods"][0]["node"], "80E20207")
    cluster.until("cancelled", closed_incidents)
    cluster.cli("cancel", "cancelled", "--force")
    cluster.until_ended("cancelled")
    for node in ("node-1", "node-2"):
        cluster.cli("node", "cordon", node, "--reason", "new fans")
    cluster.cli("node", "label", "node-2", "rack=7")
    cluster.cli("breaker", "pause")
    cluster.submit(ascend_job("waiting", ["true"], replicas=2))
    wait_for(lambda: cluster.describe("waiting")["reason"])


def main(workplace: Path) -> None:
    """The workplace's path ends up in the fixture."""
    workplace.mkdir()
    with Sandbox(workplace, nodes=2, chips=1) as cluster:
        make_history(cluster)
        shown = {asked: json.loads(cluster.cli(*asked.split(), "-o", "json").stdout) for asked in QUESTIONS}
    with closing(sqlite3.connect(next(cluster.root.rglob("npuward.db")))) as database:
        folder = (
            REPOSITORY / f"tests/fixtures/stored/v{database.execute('PRAGMA user_version').fetchone()[0]}"
        )
        folder.mkdir()
        database.execute("VACUUM INTO ?", [str(folder / "npuward.db")])
    (folder / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")
    shutil.copy(next((cluster.root / "node-1").rglob("health.json")), folder)
    shutil.rmtree(workplace)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
