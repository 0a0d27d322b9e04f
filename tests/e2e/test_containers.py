"""Jobs in their images, on podman under systemd. The image is BusyBox alone, so it has no C library."""

import json
import shutil

import pytest

from harness import ascend_job, closed_incidents, is_alive, rank_pids, wait_for
from hosts import needs_namespaces
from machines import Cluster, needs_systemd

IMAGE = "localhost/trainer:1"
RANK = """
trap 'echo saved >> /data/marks; exit 0' TERM
echo "uid $(id -u) in $(pwd) with" /dev/davinci* "as $ASCEND_RT_VISIBLE_DEVICES from $(cat /made-from)"
touch /scratch/file /dev/shm/file && ! touch /inputs/file 2>/dev/null && echo "volumes are right"
echo started >> /data/marks
while :; do sleep 0.1; done
"""
# Nested as it is, podman has no cgroup controller and cannot raise a limit.
PODMAN_SETTINGS = """
[containers]
cgroups = "disabled"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "crun"
"""


def in_image(job, image=IMAGE, **volumes):
    pod = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]
    pod["volumes"] = [{"name": name, **volume} for name, volume in volumes.items()]
    mounts = [
        {"name": name, "mountPath": "/dev/shm" if name == "shm" else f"/{name}", "readOnly": name == "inputs"}
        for name in volumes
    ]
    pod["containers"][0].update(image=image, volumeMounts=mounts)
    return job


def test_without_a_runtime_submit_warns_and_the_command_runs_on_the_host(sandbox, tmp_path):
    cluster = sandbox()
    job = in_image(ascend_job("bare", ["touch", "ran"]), data={"hostPath": {"path": "/srv"}})
    (tmp_path / "job.json").write_text(json.dumps(job))
    assert "image and volumeMounts are ignored" in cluster.cli("submit", "job.json").stderr
    assert cluster.until_ended("bare")["state"] == "Succeeded" and (tmp_path / "ran").exists()


@pytest.fixture
def cluster(tmp_path):
    if not all(map(shutil.which, ["podman", "crun", "busybox"])):
        pytest.skip("needs podman, crun and busybox-static")
    with Cluster(tmp_path) as cluster:
        cluster.boot(1)
        cluster.install()
        [machine] = cluster.machines
        machine.write("/etc/containers/containers.conf", PODMAN_SETTINGS)
        machine.write("/etc/containers/storage.conf", '[storage]\ndriver = "vfs"\n')
        machine.write(
            "/etc/containers/storage.conf", 'runroot = "/run/images"\ngraphroot = "/var/lib/images"\n'
        )
        machine.write("/etc/containers/policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
        machine.write("/etc/npuward/agent.yaml", "containers: {runtime: podman, options: [--pull, never]}\n")
        machine.write("/image/rank.sh", RANK)
        machine.write("/image/made-from", "a folder")
        machine.run(f"""
            for chip in 0 1; do mknod -m 666 /dev/davinci$chip c 1 3; done
            mkdir /image/bin /image/work
            cp /usr/bin/busybox /image/bin/
            chroot /image /bin/busybox --install -s /bin
            tar -C /image -cf /image.tar .
            podman import --change WORKDIR=/work /image.tar {IMAGE}
        """)
        cluster.enrol(chips=2)
        yield cluster


def marks(cluster):
    file = cluster.directory / "data/marks"
    return file.read_text().split() if file.exists() else []


@needs_namespaces
@needs_systemd
@pytest.mark.full
def test_a_job_runs_in_its_image_outlives_the_agent_and_moves_to_another_chip(cluster):
    [machine] = cluster.machines
    job = in_image(
        ascend_job(
            "boxed",
            ["sh", "-c", "torchrun --no-python sh /rank.sh | cat"],
            labels={"subHealthyStrategy": "graceExit"},
        ),
        data={"hostPath": {"path": "/shared/data", "type": "DirectoryOrCreate"}},
        inputs={"hostPath": {"path": "/shared"}},
        scratch={"emptyDir": {}},
        shm={"emptyDir": {"medium": "Memory"}},
    )
    (cluster.directory / "job.json").write_text(json.dumps(job))
    assert "ignored" not in cluster.cli("submit", "job.json").stderr
    before = cluster.until("boxed", lambda job: rank_pids(job) and marks(cluster))
    assert cluster.logs("boxed").splitlines()[-2:] == [
        "uid 65534 in /work with /dev/davinci0 as 0 from a folder",
        "volumes are right",
    ]

    processes = machine.replica_pids()
    machine.run("systemctl restart npuward-agent")
    cluster.await_healthy()
    job = cluster.until("boxed", lambda job: job["state"] == "Running")
    assert (job["generation"], rank_pids(job)) == (1, rank_pids(before))
    assert any(map(is_alive, processes))

    cluster.cli("drill", "inject", "node-1", "--chip", 0, "--code", "80818C00", "--for", "10m", "--yes")
    cluster.until("boxed", lambda job: closed_incidents(job) and len(marks(cluster)) == 3)
    assert marks(cluster) == ["started", "saved", "started"]
    assert "with /dev/davinci1 as 0" in cluster.logs("boxed")

    cluster.cli("cancel", "boxed")
    cluster.until_ended("boxed")
    wait_for(
        lambda: not machine.run("podman ps --all --quiet") and not machine.replica_units(), "their removal"
    )
    wait_for(lambda: not machine.run("ls /var/lib/npuward/agent/instances"), "the scratch volumes to go")


@needs_namespaces
@needs_systemd
@pytest.mark.full
def test_a_container_that_cannot_start_says_why(cluster):
    cluster.machines[0].run("mkdir -p /private/open; chmod 700 /private")
    for name, image, volumes, complaint in [
        ("no-image", "localhost/absent:1", {}, "image not known"),
        ("private", IMAGE, {"data": {"hostPath": {"path": "/private/open"}}}, "Permission denied"),
        (
            "no-export",
            IMAGE,
            {"data": {"nfs": {"server": "filer", "path": "/a"}}},
            "has not mounted filer:/a",
        ),
    ]:
        cluster.submit(in_image(ascend_job(name, ["true"]), image, **volumes))
        job = cluster.until_ended(name)
        assert job["state"] == "Failed" and complaint in job["reason"]
