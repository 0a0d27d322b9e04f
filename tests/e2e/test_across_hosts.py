"""A real DDP job on two hosts, which are network namespaces, recovers from a kill however it was started."""

import json
import os
import re
import signal

import pytest

from harness import NPUWARD, REPOSITORY, ascend_job, is_alive, kill_tree, wait_for
from hosts import Hosts, address_of, needs_namespaces

pytestmark = needs_namespaces
ADDRESSES = [address_of(0), address_of(1)]
TRAIN = f"{REPOSITORY}/examples/train.py --steps 200 --step-seconds 0.01"


def start_cluster(hosts):
    keys = {name: hosts.cli("keygen", f"{name}.key").strip() for name in ("controller", "user", "a", "b")}
    link = {"endpoint": f"tcp://{ADDRESSES[0]}:7420", "key": keys["controller"]}
    files = {
        "cli": {"keyFile": "user.key", "controller": link},
        "controller": {
            "keyFile": "controller.key",
            "stateDirectory": "state",
            "nodes": {name: keys[name] for name in "ab"},
            "users": {"tester": {"key": keys["user"], "role": "operator", "runAs": "root"}},
        },
    }
    for name, address in zip("ab", ADDRESSES):
        (hosts.directory / name).mkdir()
        (hosts.directory / name / "npu-smi").symlink_to(NPUWARD.with_name("npuward-sim-smi"))
        (hosts.directory / name / "npus.json").write_text('{"chips": [{}]}')
        files[name] = {
            "keyFile": f"{name}.key",
            "controller": link,
            "node": name,
            "address": address,
            "stateDirectory": name,
        }
        files[name]["probe"] = {"npuSmi": f"{name}/npu-smi"}
    for name, settings in files.items():
        (hosts.directory / f"{name}.yaml").write_text(json.dumps(settings))
    hosts.start(0, "controller", "--config", "controller.yaml")
    for host, name in enumerate("ab"):
        hosts.start(host, "agent", "--config", f"{name}.yaml")


@pytest.fixture
def hosts(tmp_path):
    hosts = Hosts(tmp_path)
    try:
        hosts.connect()
        yield hosts
    finally:
        hosts.close()
        print(hosts.output(0)[-5000:], hosts.output(1)[-5000:])


def kill_rank_1_after_a_checkpoint(read_output):
    wait_for(lambda: "saved step 100" in read_output())
    os.kill(int(re.search(r"rank 1 \(pid (\d+)\)", read_output())[1]), signal.SIGKILL)


def assert_resumed_and_finished(output):
    assert sorted(re.findall(r"starts at step (\d+)", output)) == ["0", "0", "100", "100"]
    weights = re.findall(r"final weights ([0-9a-f]{16})", output)
    assert len(weights) == 2 and len(set(weights)) == 1


def vcjob(command):
    container = {"name": "train", "command": command, "resources": {"limits": {"huawei.com/Ascend910": 1}}}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "job"},
        "spec": {
            "minAvailable": 2,
            "maxRetry": 3,
            "policies": [{"event": "PodFailed", "action": "RestartJob"}],
            "tasks": [{"name": "worker", "replicas": 2, "template": {"spec": {"containers": [container]}}}],
        },
    }


@pytest.mark.parametrize("kind", ["AscendJob", "AscendJob with the real torchrun", "vcjob"])
def test_a_job_file_whose_script_calls_torchrun_and_tee(hosts, tmp_path, kind):
    meet = "--nnodes 2 --node_rank $RANK --master_addr $MASTER_ADDR --master_port $MASTER_PORT"
    (tmp_path / "train.sh").write_text(
        f"torchrun --nproc_per_node 1 {meet} {TRAIN} 2>&1 | tee -a log-$RANK\n"
    )
    command = ["bash", "train.sh"]
    shim = {"npuward.io/torchrun-shim": "off" if "real" in kind else "on"}
    job = (
        vcjob(command)
        if kind == "vcjob"
        else ascend_job("job", command, 2, labels={"fault-retry-times": "1"}, annotations=shim)
    )
    (tmp_path / "job.json").write_text(json.dumps(job))
    start_cluster(hosts)
    hosts.cli("submit", "job.json")

    def logs():
        return "".join(file.read_text() for file in tmp_path.glob("log-*"))

    kill_rank_1_after_a_checkpoint(logs)
    hosts.cli("wait", "job", "--timeout", "120")
    assert_resumed_and_finished(logs())
    described = json.loads(hosts.cli("describe", "job", "job", "-o", "json"))
    assert [pod["address"] for pod in described["pods"]] == ADDRESSES and len(described["incidents"]) == 1


@pytest.mark.parametrize(
    "flags",
    [
        f"--nnodes=2 --nproc_per_node=1 --node_rank={{}} --master_addr={ADDRESSES[0]} --master_port=29511",
        f"--nnodes 2 --rdzv-backend c10d --rdzv-endpoint {ADDRESSES[0]} --rdzv-id 7",
    ],
)
def test_an_unchanged_torchrun_command_line(hosts, flags):
    runs = [hosts.start(host, "run", *flags.format(host).split(), *TRAIN.split()) for host in (1, 0)]
    kill_rank_1_after_a_checkpoint(lambda: hosts.output(0) + hosts.output(1))
    assert [run.wait(120) for run in runs] == [0, 0]
    assert_resumed_and_finished(hosts.output(0) + hosts.output(1))
    assert all("rank 1 ended with SIGKILL" in hosts.output(host) for host in (0, 1))


def start_both(hosts, script, keys=("", "")):
    (hosts.directory / "script.py").write_text(script)
    meet = {"PET_NNODES": "2", "PET_MASTER_ADDR": ADDRESSES[0]}
    return [
        hosts.start(host, "run", "script.py", PET_NODE_RANK=str(host), NPUWARD_KEY=keys[host], **meet)
        for host in (0, 1)
    ]


def test_a_different_key_is_an_error_that_names_the_fix(hosts):
    first, second = start_both(hosts, "", keys=("one secret for the run", "another secret altogether"))
    assert second.wait(60) == 1 and "NPUWARD_KEY" in hosts.output(1)
    assert first.poll() is None


IDLE = "import os, time\nprint('pid', os.getpid(), 'idles')\ntime.sleep(1000)\n"


def idle_pids(hosts):
    return [
        int(wait_for(lambda host=host: re.search(r"pid (\d+) idles", hosts.output(host)))[1])
        for host in (0, 1)
    ]


def test_ctrl_c_on_any_node_stops_the_run_on_all(hosts):
    runs = start_both(hosts, IDLE)
    pids = idle_pids(hosts)
    runs[1].send_signal(signal.SIGINT)
    assert [run.wait(60) for run in runs] == [143, 130]
    assert not any(map(is_alive, pids))


def test_losing_the_first_node_ends_the_run_elsewhere(hosts):
    first, second = start_both(hosts, IDLE)
    pids = idle_pids(hosts)
    kill_tree(first.pid)
    assert second.wait(60) == 1 and "lost the first node" in hosts.output(1)
    assert not is_alive(pids[1])
