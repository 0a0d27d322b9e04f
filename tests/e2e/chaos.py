"""A sandbox whose controller and nodes are separate hosts, with the means to hurt them.

Leaving its `with` block lets every job finish, and then checks what has to hold after any chaos.
"""

import collections
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import NPUWARD, Sandbox, ascend_job, is_alive, rank_pids, wait_for
from hosts import Hosts, address_of, needs_namespaces
from trainers.outcomes import happenings, stale_commits

needs_chaos = [needs_namespaces, pytest.mark.skipif(not shutil.which("nft"), reason="needs nftables")]

HOT, BROKEN, HBM_ERROR = "80E20207", "80818C00", "80E01801"
_TRAINERS = Path(__file__).parent / "trainers"
STAND_IN = ["npuward", "run", "--no-python", sys.executable, "-S", str(_TRAINERS / "stand_in.py")]
PLAIN = [*STAND_IN, "--plain"]
PYTORCH = ["npuward", "run", "--preload", "", str(_TRAINERS / "endless.py")]


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


_freezes = collections.Counter()


def freeze(*pids):
    """Returns what thaws them, unless they have been frozen again meanwhile."""

    def thaw():
        _freezes.subtract(pids)
        for pid in pids:
            if not _freezes[pid]:
                send(pid, signal.SIGCONT)

    _freezes.update(pids)
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    return thaw


class Cluster(Sandbox):
    def __init__(self, directory, nodes, node_timeout="60s"):
        """The timeout is long so that an agent can be held without being taken for lost."""
        self.services = ["controller", *(f"node-{number + 1}" for number in range(nodes))]
        self.hosts = Hosts(directory, len(self.services))
        self._node_timeout = node_timeout
        self._running = {}
        self._mount_holders = {}
        self._accepted = {}
        self._incidents_seen = set()

    def __enter__(self):
        try:
            self.hosts.connect()
            self.prefix = self.hosts.on(0)
            super().__init__(self.hosts.directory, len(self.services) - 1, chips=1)
            self.cli("sandbox", "down", self.root)
            self._spread_settings()
            self.restart(*self.services)
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, error, *_):
        try:
            if error is None:
                self._check_the_promises()
        except BaseException:
            error = True
            raise
        finally:
            if error:
                self._tell_story()
            self._close()

    def _spread_settings(self):
        for file in [self.root / "cli.yaml", *self.root.glob("*/config.yaml")]:
            file.write_text(file.read_text().replace("tcp://127.0.0.1", f"tcp://{address_of(0)}"))
        self.expect_frequent_faults()
        self.configure("controller", nodeTimeout=self._node_timeout)
        for node in self.services[1:]:
            self.configure(node, address=self.address(node))

    def _close(self):
        for pid in self._processes(self.services):
            send(pid, signal.SIGKILL)
        self.hosts.close()

    def _tell_story(self):
        for service in self.services:
            print(f"--- {service}\n{self.log(service)[-2000:]}")
        for log in self.root.glob("*/state/logs/*/output.log"):
            if text := log.read_text(errors="replace"):
                print(f"--- {log}\n{text[-2000:]}")

    def _processes(self, services):
        """All that runs on their hosts."""
        listings = [
            subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True).stdout
            for service, name in zip(self.services, self.hosts.names)
            if service in services
        ]
        return {int(pid) for listing in listings for pid in listing.split()}

    def address(self, service):
        return address_of(self.services.index(service))

    def log(self, service):
        return (self.root / service / "log").read_text()

    def pid(self, service):
        return self._running[service].pid

    def start(self, service):
        holder = self._mount_holders.get(service)
        command = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"] if holder else []
        command += self.hosts.on(self.services.index(service))
        command += [NPUWARD, "controller" if service == "controller" else "agent"]
        command += ["--config", self.root / service / "config.yaml"]
        environment = {**self.environment, "GLOO_SOCKET_IFNAME": "eth0"}
        with (self.root / service / "log").open("a") as log:
            self._running[service] = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.hosts.processes.append(self._running[service])

    def restart(self, *services):
        """Starts dead services, and returns once they answer."""
        for service in services:
            self.start(service)
        for service in services:
            wait_for(lambda service=service: self._answers(service), f"{service} to answer")

    def _answers(self, service):
        assert self._running[service].poll() is None, self.log(service)
        listing = self.cli("nodes", "-o", "json", check=False)
        return listing.returncode == 0 and not any(
            node["name"] == service and node["state"] == "Unknown" for node in json.loads(listing.stdout)
        )

    def await_state(self, node, state):
        wait_for(lambda: self.nodes()[node]["state"] == state, f"{node} to be {state}")

    def terminate(self, service):
        self._running[service].terminate()
        assert self._running[service].wait() == 0

    def cut_power(self, node):
        pids = self._processes([node])
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                send(pid, number)
        self._running[node].wait()

    def _firewall(self, service, rules):
        command = [*self.hosts.on(self.services.index(service)), "nft", "-f", "-"]
        subprocess.run(command, input=rules, text=True, check=True)

    def cut(self, node, *others):
        """Drops every packet between the node and the others, as a dead cable would."""
        for here, there in [(node, others), *((other, [node]) for other in others)]:
            addresses = ", ".join(map(self.address, there))
            chain = f"type filter hook input priority 0; ip saddr {{ {addresses} }} drop;"
            self._firewall(here, f"table ip cut {{ chain input {{ {chain} }}; }}")

    def heal(self):
        for service in self.services:
            self._firewall(service, "add table ip cut; delete table ip cut")

    def give_small_disk(self, service):
        """Restarts it with its state on a tmpfs that no other process sees. Returns a path to that."""
        self.kill(service)
        state = self.root / service / "state"
        state.rename(state.with_name("old-state"))
        state.mkdir()
        script = "mount -t tmpfs -o size=8m tmpfs state && cp -a old-state/. state && echo && exec sleep 1d"
        command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script]
        holder = subprocess.Popen(command, cwd=state.parent, stdout=subprocess.PIPE)
        self.hosts.processes.append(holder)
        with holder.stdout:
            assert holder.stdout.readline()
        self._mount_holders[service] = holder
        self.restart(service)
        wait_for(lambda: all(node["state"] == "Healthy" for node in self.nodes().values()), "every node")
        return self._state(service)

    def _state(self, service):
        holder = self._mount_holders.get(service)
        return Path(f"/proc/{holder.pid}/root{self.root}" if holder else self.root) / service / "state"

    def hold(self, gate):
        """Closes one of the trainers' gates. Returns what opens it."""
        file = self.directory / f"hold-{gate}"
        file.touch()
        return lambda: file.unlink(missing_ok=True)

    def submit(self, job):
        super().submit(job)
        name = job["metadata"]["name"]
        self._accepted[name] = self.describe(name)["uuid"]

    def describe(self, name):
        job = super().describe(name)
        self._incidents_seen |= {(name, seen["number"], seen["opened"]) for seen in job["incidents"]}
        return job

    def train(self, command, labels=(), annotations=(), **options):
        """Submits two replicas as "job", and returns its description once they train."""
        labels = {"fault-retry-times": "100", **dict(labels)}
        self.submit(ascend_job("job", command, 2, labels=labels, annotations=dict(annotations), **options))
        return self.progresses()

    def progresses(self, replicas=2):
        """Waits until the job is whole, and its present generation has committed one more checkpoint."""
        before = len(happenings(self.directory, "committed"))

        def has_committed(job):
            commits = happenings(self.directory, "committed")[before:]
            return (
                (job["state"], len(rank_pids(job))) == ("Running", replicas)
                and all(map(is_alive, rank_pids(job).values()))
                and any(commit["generation"] == job["generation"] for commit in commits)
            )

        return self.until("job", has_committed)

    def _check_the_promises(self):
        (self.directory / "finish").touch()
        kept = set()
        for name, uuid in self._accepted.items():
            job = self.until_ended(name)
            assert (job["uuid"], job["state"]) == (uuid, "Succeeded"), job["reason"]
            incidents = job["incidents"]
            assert [incident["number"] for incident in incidents] == list(range(1, len(incidents) + 1))
            assert all(incident["outcome"] != "open" for incident in incidents)
            kept |= {(name, incident["number"], incident["opened"]) for incident in incidents}
        assert kept == self._incidents_seen
        assert stale_commits(self.directory) == []

        services = set(map(self.pid, self.services))
        wait_for(
            lambda: self._processes(self.services) == services,
            "only the controller and the agents to be left",
        )
        for node in self.services[1:]:
            records = self._state(node) / "instances"
            wait_for(lambda records=records: not any(records.iterdir()), f"{node} to forget its launchers")
        wait_for(lambda: not any(node["allocated"] for node in self.nodes().values()), "all chips to be free")
