"""Machines that run real systemd, each in namespaces of its own, with npuward installed from its package."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, Sandbox, descendants, wait_for
from hosts import Hosts, address_of
from marks import RANK

BOOT = Path(__file__).parent / "scripts/boot-systemd"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def cgroup_root():
    found = subprocess.run(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], capture_output=True, text=True)
    return Path(found.stdout.splitlines()[0]) if found.stdout else None


needs_systemd = pytest.mark.skipif(
    not shutil.which("systemctl") or not shutil.which("dpkg") or not cgroup_root(),
    reason="needs systemd, dpkg and cgroup v2",
)


def package(kind, into, release=1):
    """Packages the programs that the other tests run, and returns the file."""
    folder = into / f"{kind}-{release}"
    command = [REPOSITORY / "packaging/build", "--from", BUILD, "--into", folder]
    subprocess.run([*command, "--release", str(release), kind], check=True)
    [file] = folder.iterdir()
    return file


class Machine:
    def __init__(self, hosts, number):
        self.name = f"node-{number + 1}"
        self.address = address_of(number)
        self.directory = hosts.directory / self.name
        self.root = self.directory / "root"
        self.cgroup = cgroup_root() / hosts.names[number]
        self.directory.mkdir()
        self.cgroup.mkdir()
        network = ["nsenter", f"--net=/run/netns/{hosts.names[number]}"]
        apart = ["unshare", "--pid", "--kill-child", "--mount", "--uts", "--ipc"]
        join = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec unshare --cgroup "$@"', self.cgroup]
        with (self.directory / "console.log").open("a") as console:
            self.process = subprocess.Popen(
                [*network, *apart, *join, BOOT, self.directory, self.name],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def await_boot(self):
        def is_systemd():
            assert self.process.poll() is None, (self.directory / "console.log").read_text()
            family = descendants(self.process.pid)
            return family and Path(f"/proc/{family[0]}/comm").read_text() == "systemd\n" and family[0]

        self.init = wait_for(is_systemd, "systemd")
        wait_for(lambda: self.run("systemctl is-active systemd-journald", check=False) == "active")

    def power_off(self):
        self.process.kill()
        self.process.wait()
        wait_for(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text(), "the machine to stop")
        for procs in sorted(self.cgroup.rglob("cgroup.procs"), key=lambda path: -len(path.parts)):
            procs.parent.rmdir()

    def execute(self, *command, check=True):
        inside = ["nsenter", "-t", self.init, "--mount", "--pid", "--net", "--uts", "--ipc", "--wdns=/shared"]
        result = subprocess.run(
            [str(word) for word in (*inside, *command)],
            env={"PATH": PATH, "HOME": "/root"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not check or result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
        return result

    def run(self, script, check=True):
        return self.execute("sh", "-ec", script, check=check).stdout.strip()

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as stream:
            stream.write(text)

    def show(self, unit, name):
        return self.run(f"systemctl show --value --property={name} {unit}")

    def journal(self, *matches):
        lines = self.execute("journalctl", "--output=json", *matches).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def replica_units(self):
        listing = self.run("systemctl list-units --plain --no-legend 'npuward-replica-*'")
        return [line.split()[0] for line in listing.splitlines()]

    def replica_pids(self):
        """Every process of every replica, as this test's own namespace numbers them."""
        files = (self.cgroup / "npuward.slice").rglob("cgroup.procs")
        return {int(pid) for file in files for pid in file.read_text().split()}

    def simulate_npus(self, chips):
        self.write("/var/lib/npus/npus.json", json.dumps({"chips": [{}] * chips}))
        self.run("ln -s /usr/lib/npuward/bin/npuward-sim-smi /var/lib/npus/npu-smi")
        self.run("ln -s /usr/lib/npuward/bin/npuward-sim-dcmi.so /var/lib/npus/libdcmi.so")
        self.run("mkfifo /var/lib/npus/dcmi-events")
        self.write(
            "/etc/npuward/agent.yaml",
            "probe: {npuSmi: /var/lib/npus/npu-smi, interval: 1s}\n"
            "events: {library: /var/lib/npus/libdcmi.so}\n"
            'network: {hccnTool: ""}\nhost: {kernelLog: ""}\n',
        )


class Cluster(Sandbox):
    """Jobs run as `nobody`, in /shared. The first machine also has the controller and the operator."""

    def __init__(self, directory):
        self.directory = directory / "shared"
        self.directory.mkdir()
        self.directory.chmod(0o1777)
        shutil.copy(RANK, self.directory)
        self.machines = []
        self.hosts = None

    def __exit__(self, failure, *_):
        for machine in self.machines:
            if failure and hasattr(machine, "init"):
                print(machine.run("journalctl --lines=60", check=False))
            machine.power_off()
        if self.hosts:
            self.hosts.close()

    def boot(self, count):
        self.hosts = Hosts(self.directory.parent, count)
        self.hosts.connect()
        for number in range(count):
            self.machines.append(Machine(self.hosts, number))
        for machine in self.machines:
            machine.await_boot()

    def install(self, release=1):
        deb = package("deb", self.directory, release).relative_to(self.directory)
        for machine in self.machines:
            machine.run(f"dpkg --install {deb}")

    def enrol(self, chips):
        """The commands of docs/install.md."""
        head = self.machines[0]
        head.run(f"npuward init --endpoint {head.address}")
        head.run("systemctl enable --now npuward-controller")
        token = head.run("npuward token create --quiet")
        for machine in self.machines:
            machine.simulate_npus(chips)
            machine.execute("npuward", "join", token, "--address", machine.address)
            machine.run("systemctl enable --now npuward-agent")
        self.await_healthy()

    def await_healthy(self):
        healthy = ["Healthy"] * len(self.machines)
        wait_for(lambda: [node["state"] for node in self.nodes().values()] == healthy, "healthy nodes")

    def cli(self, *arguments, check=True):
        inside = [str(word).replace(str(self.directory), "/shared") for word in arguments]
        return self.machines[0].execute("npuward", *inside, check=check)
