"""The Helm chart, installed on a Cluster with kubelets. Only the NPUs and the device plugin are simulated."""

import json
import subprocess
import sys
from pathlib import Path

from harness import BUILD, REPOSITORY
from kube_cluster import BUSYBOX, NPU, address_of

CHART = REPOSITORY / "packaging/helm/npuward"
NAMESPACE = "npuward"
SIMULATOR = "/var/lib/npuward/agent/simulator"
TAINT = "npuward.io/health"
# This machine's own programs and libraries stand in for a node's, and for those of a training image.
SYSTEM_FOLDERS = [folder for folder in ("/usr", "/bin", "/lib", "/lib64") if Path(folder).exists()]


class Release:
    def __init__(self, cluster, chips=2):
        self.cluster = cluster
        self.chips = chips
        self._load_image()
        for node in cluster.nodes:
            simulator = cluster.node_path(node, SIMULATOR)
            simulator.mkdir(parents=True)
            (simulator / "npu-smi").symlink_to("/opt/npuward/bin/npuward-sim-smi")
            self.set_faults(node)
            cluster.advertise_npus(node, chips)
        cluster.kubectl("label", "nodes", "--all", "accelerator=huawei-Ascend910")

    def _load_image(self):
        """What packaging/Containerfile makes: the tarball in /opt, and nothing else."""
        root = self.cluster.directory / "root-npuward"
        (root / "opt").mkdir(parents=True)
        into = self.cluster.directory / "dist"
        subprocess.run([REPOSITORY / "packaging/build", "--from", BUILD, "--into", into, "tar"], check=True)
        subprocess.run(["tar", "-C", root / "opt", "-xf", *into.glob("*.tar.gz")], check=True)
        self.cluster.load_image(root, "localhost/npuward:test")

    def install(self, *options):
        """Installs or upgrades, and waits until every agent has reported."""
        # A simulated node reads nothing of the machine that it runs on.
        agent = {
            "probe": {"npuSmi": f"{SIMULATOR}/npu-smi", "interval": "500ms"},
            "events": {"library": ""},
            "network": {"hccnTool": ""},
            "host": {"kernelLog": "", "disks": []},
        }
        values = {
            "image": {"tag": "test", "pullPolicy": "Never"},
            "controller": {"hostNetwork": True, "addresses": [*map(address_of, self.cluster.nodes)]},
            "agent": {"hostPaths": [{"path": folder} for folder in SYSTEM_FOLDERS], "settings": agent},
        }
        command = ["helm", "upgrade", "--install", "npuward", CHART, "-n", NAMESPACE, "--create-namespace"]
        self.cluster.run(*command, "--wait", "-f", "-", *options, stdin=json.dumps(values))
        self.until_healthy()

    def until_healthy(self):
        def states():
            nodes = json.loads(self.cli("nodes", "-o", "json", check=False) or "[]")
            return [node["state"] for node in nodes]

        self.cluster.until(lambda: states() == ["Healthy"] * len(self.cluster.nodes), "healthy agents")
        for node in self.cluster.nodes:
            self.until_marked(node, "Healthy", None)

    def cli(self, *arguments, **options):
        command = ["exec", "-n", NAMESPACE, "deploy/npuward-controller", "--", "npuward", *arguments]
        return self.cluster.kubectl(*command, **options)

    def pods(self, component):
        return self.cluster.list("pods", "-n", NAMESPACE, "-l", f"app.kubernetes.io/component={component}")

    def leader(self):
        return self.cluster.get("lease", "npuward", "-n", NAMESPACE)["spec"].get("holderIdentity")

    def set_faults(self, node, codes={}):  # noqa: B006
        """By chip. All others become healthy."""
        file = self.cluster.node_path(node, SIMULATOR) / "npus.json"
        chips = [{"codes": [codes[chip]] if chip in codes else []} for chip in range(self.chips)]
        file.with_suffix(".new").write_text(json.dumps({"chips": chips}))
        file.with_suffix(".new").replace(file)

    def taints(self, node):
        taints = self.cluster.get("node", node)["spec"].get("taints", [])
        return {taint["key"]: f"{taint.get('value', '')}:{taint['effect']}" for taint in taints}

    def until_marked(self, node, state, taint):
        def is_marked():
            conditions = self.cluster.get("node", node)["status"]["conditions"]
            states = [condition["reason"] for condition in conditions if condition["type"] == "NPUHealthy"]
            return states == [state] and self.taints(node).get(TAINT) == taint

        self.cluster.until(is_marked, f"{node} to be {state}, with the taint {taint}")

    def events(self, name):
        """Our Events about the object of that name, by reason."""
        selector = f"involvedObject.name={name},source=npuward"
        return {
            each["reason"]: each["message"]
            for each in self.cluster.list("events", "--field-selector", selector)
        }

    def until_event(self, name, reason):
        return self.cluster.until(lambda: self.events(name).get(reason), f"the Event {reason} about {name}")


def training_pod(name, directory, command, chip=0, grace=120):
    """A pod template that runs in `directory`, which all nodes share, with this Python on its PATH."""
    folders = sorted({*SYSTEM_FOLDERS, sys.prefix, sys.base_prefix, str(REPOSITORY), str(directory)})
    container = {
        "name": "ascend",
        "image": BUSYBOX,
        "imagePullPolicy": "Never",
        "command": command,
        "workingDir": str(directory),
        "env": [
            {"name": "PATH", "value": f"{Path(sys.executable).parent}:/usr/bin:/bin"},
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
        "resources": {"limits": {NPU: 1}},
        "volumeMounts": [
            {"name": f"host{index}", "mountPath": folder, "readOnly": folder != str(directory)}
            for index, folder in enumerate(folders)
        ],
    }
    return {
        # The device plugin would write the annotation.
        "metadata": {"labels": {"app": name}, "annotations": {"huawei.com/AscendReal": f"Ascend910-{chip}"}},
        "spec": {
            "hostNetwork": True,
            "terminationGracePeriodSeconds": grace,
            "containers": [container],
            "volumes": [
                {"name": f"host{index}", "hostPath": {"path": folder}} for index, folder in enumerate(folders)
            ],
        },
    }
