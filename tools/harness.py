"""Drives the built programs as a user would. Shared by the tests, the benchmarks and the demo."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml  # type: ignore[import-untyped]

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD = REPOSITORY / os.environ.get("NPUWARD_BUILD", "build")
NPUWARD = BUILD / "bin/npuward"

T = TypeVar("T")
Json = dict[str, Any]


def wait_for(
    condition: Callable[[], T | None], what: str = "", timeout: float = 120, interval: float = 0.05
) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(interval)
    return value


def is_alive(pid: int) -> bool:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return False
    # Its files and locks are held until its last thread has gone.
    state, threads = fields[0], int(fields[17])
    return state != "Z" or threads > 1


def descendants(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            children = [int(child) for child in listing.read_text().split()]
        except OSError:
            continue
        for child in children:
            found += [child, *descendants(child)]
    return found


def kill_tree(pid: int, signals: Sequence[int] = (signal.SIGSTOP, signal.SIGKILL)) -> None:
    """Ends a process that we started and all below it, as a power cut would: none sees another go."""
    family = [pid, *descendants(pid)]
    for number in signals:
        for member in family:
            try:
                os.kill(member, number)
            except ProcessLookupError:
                continue


def rank_pids(job: Json) -> dict[int, int]:
    return {rank["rank"]: rank["pid"] for pod in job["pods"] for rank in pod["ranks"]}


def pod_nodes(job: Json) -> list[str]:
    return [pod["node"] for pod in job["pods"]]


def events(job: Json, reason: str) -> list[str]:
    return [event["message"] for event in job["events"] if event["reason"] == reason]


def closed_incidents(job: Json) -> list[Json]:
    return [incident for incident in job["incidents"] if incident["outcome"] != "open"]


def ascend_job(
    name: str,
    command: Sequence[str],
    replicas: int = 1,
    npus: int = 1,
    grace: float = 60,
    labels: Mapping[str, str] = {},
    annotations: Mapping[str, str] = {},
    backoff_limit: int = 0,
) -> Json:
    container = {
        "name": "ascend",
        "command": command,
        "resources": {"limits": {"huawei.com/Ascend910": npus}},
    }
    template = {"spec": {"terminationGracePeriodSeconds": grace, "containers": [container]}}
    roles = {"Master": 1, "Worker": replicas - 1}
    return {
        "apiVersion": "mindxdl.gitee.com/v1",
        "kind": "AscendJob",
        "metadata": {
            "name": name,
            "labels": {"framework": "pytorch", "fault-scheduling": "grace", **labels},
            "annotations": annotations,
        },
        "spec": {
            "successPolicy": "AllWorkers",
            "runPolicy": {"backoffLimit": backoff_limit},
            "replicaSpecs": {
                role: {"replicas": count, "template": template} for role, count in roles.items() if count
            },
        },
    }


class Sandbox:
    """`npuward sandbox` in `directory`/cluster. Jobs run in `directory`."""

    # Goes before each command, to run it somewhere else.
    prefix: Sequence[str] = ()

    def __init__(self, directory: Path, nodes: int, chips: int) -> None:
        self.directory = directory
        self.root = directory / "cluster"
        self.environment = {**os.environ, "NPUWARD_CONFIG": str(self.root / "cli.yaml")}
        self.cli("sandbox", "up", self.root, "--nodes", nodes, "--chips", chips)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.cli("sandbox", "down", self.root)

    def cli(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = [str(argument) for argument in (*self.prefix, NPUWARD, *arguments)]
        result = subprocess.run(
            command,
            env=self.environment,
            cwd=self.directory,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if check and result.returncode != 0:
            raise RuntimeError(
                f"{' '.join(command)} exited {result.returncode}:\n{result.stdout}{result.stderr}"
            )
        return result

    def submit(self, job: Json) -> None:
        file = self.directory / f"{job['metadata']['name']}.json"
        file.write_text(json.dumps(job))
        self.cli("submit", file)

    def describe(self, name: str) -> Json:
        return dict(json.loads(self.cli("describe", "job", name, "-o", "json").stdout))

    def nodes(self) -> dict[str, Json]:
        return {node["name"]: node for node in json.loads(self.cli("nodes", "-o", "json").stdout)}

    def logs(self, name: str) -> str:
        return self.cli("logs", name).stdout

    def until(self, name: str, condition: Callable[[Json], object], timeout: float = 120) -> Json:
        """Returns the job's description once the condition holds of it."""
        return _until(lambda: self.describe(name), condition, timeout)

    def until_ended(self, name: str, timeout: float = 180) -> Json:
        return self.until(name, lambda job: job["ended"], timeout)

    def fault(self, node: str, code: str, chip: int = 0) -> None:
        self.cli("sandbox", "fault", self.root, node, "--chip", chip, "--code", code)

    def clear(self, node: str) -> None:
        self.cli("sandbox", "clear", self.root, node)

    def pid(self, service: str) -> int:
        return int((self.root / service / "pid").read_text())

    def keeper(self, pod: Json) -> int:
        """The process that a replica's launcher runs under."""
        record = self.root / pod["node"] / "state/instances" / pod["instance"] / "pid"
        return int(record.read_text().split()[0])

    def launcher(self, pod: Json) -> int:
        return descendants(self.keeper(pod))[0]

    def configure(self, service: str, **sections: object) -> None:
        """Merges the sections into a service's settings file."""
        file = self.root / service / "config.yaml"
        settings = yaml.safe_load(file.read_text())
        for key, value in sections.items():
            settings[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
        file.write_text(yaml.safe_dump(settings))

    def expect_frequent_faults(self) -> None:
        """Turns off the breaker and the rules on recurrence, from the services' next start."""
        self.configure("controller", breaker={"enabled": False})
        (self.root / "rules.json").write_text('{"FaultFrequency": []}')
        for node in self.root.glob("node-*"):
            self.configure(
                node.name, faults={"customization": "../rules.json", "relapses": {"enabled": False}}
            )

    def kill(self, service: str) -> None:
        pid = self.pid(service)
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not is_alive(pid))

    def revive(self) -> None:
        self.cli("sandbox", "up", self.root)


class Run:
    """`npuward run` in the background, in `directory`."""

    def __init__(self, directory: Path, *arguments: object, environment: Mapping[str, str] = {}) -> None:
        self._report = directory / "run-report.json"
        self._output = directory / "run-output.txt"
        self._report.unlink(missing_ok=True)
        command = [str(argument) for argument in (NPUWARD, "run", "--report", self._report, *arguments)]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                command,
                cwd=directory,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            kill_tree(self.process.pid)
            self.process.wait()

    def output(self) -> str:
        return self._output.read_text(errors="replace")

    def describe(self) -> Json:
        wait_for(lambda: self._report.exists() or self.process.poll() is not None)
        return dict(json.loads(self._report.read_text()))

    def until(self, condition: Callable[[Json], object], timeout: float = 120) -> Json:
        return _until(self.describe, condition, timeout)

    def wait(self, timeout: float = 180) -> int:
        return self.process.wait(timeout)


def _until(describe: Callable[[], Json], condition: Callable[[Json], object], timeout: float) -> Json:
    def settled() -> Json | None:
        job = describe()
        return job if job["ended"] or (job["uuid"] and condition(job)) else None

    try:
        job = wait_for(settled, timeout=timeout)
        if condition(job):
            return job
    except TimeoutError:
        job = describe()
    story = "\n".join(f"{event['reason']}: {event['message']}" for event in job["events"])
    raise TimeoutError(f"the job is {job['state']} at step {job['step']}, and not as expected:\n{story}")
