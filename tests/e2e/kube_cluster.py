"""A real Kubernetes cluster, in network namespaces with no way out.

Pods need `hostNetwork` and `imagePullPolicy: Never`: there is no CNI plugin, kube-proxy, DNS or registry.
Nodes share the machine's files, but for /run, /var/lib and /var/log.
"""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import wait_for

SCRIPT = Path(__file__).parent / "scripts/kubernetes.sh"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "npuward/kubernetes-1.34"
CONDA = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
CONDA_PACKAGES = [
    *(f"kubernetes-{part}=1.34.3" for part in ("server", "client", "node")),
    "etcd=3.4.16",
    "kubernetes-helm=4.2.0",
]
DEBIAN_PACKAGES = ["containerd", "runc", "busybox-static"]

API_SERVER = "https://10.96.0.1:443"
BUSYBOX = "localhost/busybox:test"
NPU = "huawei.com/Ascend910"

needs_tools = pytest.mark.skipif(
    not (TOOLS / "complete").exists() and not (CONDA and shutil.which("apt-get")),
    reason="installing Kubernetes needs micromamba, mamba or conda, and apt",
)
needs_cluster = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip") or needs_tools.args[0],
    reason="a Kubernetes cluster needs root, iproute2, apt, and micromamba, mamba or conda",
)


def tools_path():
    """Installs Kubernetes, Helm and a container runtime if need be, and gives a PATH that has them."""
    TOOLS.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{TOOLS}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (TOOLS / "complete").exists():
            _install()
    folders = ("bin", "deb/usr/bin", "deb/usr/sbin", "deb/bin")
    return os.pathsep.join([*(str(TOOLS / folder) for folder in folders), os.environ["PATH"], "/usr/sbin"])


def _install():
    shutil.rmtree(TOOLS, ignore_errors=True)
    create = [CONDA, "create", "-q", "-y", "-p", TOOLS, "-c", "conda-forge", "--override-channels"]
    subprocess.run([*create, *CONDA_PACKAGES], check=True)
    # Unpacked and not installed, so that no container service starts on this machine.
    if os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
    subprocess.run(["apt-get", "download", "-qq", *DEBIAN_PACKAGES], cwd=TOOLS, check=True)
    for package in TOOLS.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, TOOLS / "deb"], check=True)
    (TOOLS / "complete").touch()


def address_of(node):
    return f"10.200.0.{10 + int(node.removeprefix('node'))}"


class Cluster:
    """With no nodes it is an API server alone: nothing schedules, runs or collects what is put there."""

    def __init__(self, nodes=0, api_server_flags=()):
        # Not pytest's folder, whose path is too long for sockets.
        self.directory = Path(tempfile.mkdtemp(prefix="kube-", dir="/tmp"))
        self.nodes = [f"node{number + 1}" for number in range(nodes)]
        self.ca_file = self.directory / "tls.crt"
        self.token_file = self.directory / "admin.token"
        self._environment = {**os.environ, "PATH": tools_path(), "HOME": str(self.directory)}
        self._script("up", NODES=str(nodes), API_SERVER_FLAGS=" ".join(api_server_flags))
        self.token_file.write_text((self.directory / "tokens.csv").read_text().partition(",")[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._script("down")
        shutil.rmtree(self.directory)

    def _script(self, verb, *arguments, **variables):
        environment = {**self._environment, **variables}
        subprocess.run([SCRIPT, verb, self.directory, *arguments], env=environment, check=True)

    def inside(self, node=None):
        """What to put before a command, so that it runs in the control plane's network, or on that node."""
        return [str(self.directory / (node or "") / "run")]

    def run(self, *command, node=None, stdin="", check=True):
        command = [*self.inside(node), *map(str, command)]
        result = subprocess.run(command, env=self._environment, input=stdin, capture_output=True, text=True)
        if check and result.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} exited {result.returncode}:\n{result.stderr}")
        return result.stdout

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def apply(self, *objects):
        self.kubectl(
            "apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def get(self, kind, name, *options):
        """The object, or None."""
        return json.loads(
            self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json", *options) or "null"
        )

    def list(self, kind, *options):
        return json.loads(self.kubectl("get", kind, "-o", "json", *options))["items"]

    def patch(self, kind, name, patch, *options):
        self.kubectl("patch", kind, name, "-p", json.dumps(patch), *options)

    def until(self, condition, what, timeout=180):
        """Like wait_for, at a pace that suits a condition which starts kubectl."""
        return wait_for(condition, what, timeout, interval=0.5)

    def add_fake_node(self, name):
        """A Node with no kubelet. Its pods stay Pending until patched, and Terminating until forced."""
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        self.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})

    def advertise_npus(self, node, count):
        """What Ascend's device plugin would tell the scheduler."""
        resources = {NPU: str(count)}
        status = {"capacity": resources, "allocatable": resources}
        self.patch("node", node, {"status": status}, "--subresource=status")

    def new_root(self, name, programs=()):
        """A folder to make an image from: BusyBox, and the libraries that `programs` need."""
        root = self.directory / f"root-{name}"
        shutil.copytree(self.directory / "busybox", root, symlinks=True)
        for program in programs:
            listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
            for library in (Path(word) for word in listing.split() if word.startswith("/")):
                copy = root / library.relative_to("/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, copy)
        return root

    def load_image(self, root, name):
        self._script("image", root, name)

    def node_path(self, node, path):
        """Where a node's /var/lib/… or /var/log/… is, seen from here."""
        return self.directory / node / Path(path).relative_to("/var")

    def set_link(self, node, up):
        """Cuts a node off, or joins it again."""
        self.run("ip", "link", "set", node, "up" if up else "down")

    def print_state(self):
        """For the report of a test that failed."""
        print(self.kubectl("get", "nodes,pods,events", "-A", check=False))
        for log in sorted(self.directory.glob("node*/log/pods/*/*/*.log")):
            print(f"--- {log.relative_to(self.directory)}\n{log.read_text(errors='replace')[-6000:]}")
