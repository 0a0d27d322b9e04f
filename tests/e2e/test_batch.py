"""What a job file asks for around its command."""

import json

import pytest

from harness import ascend_job, events, is_alive, wait_for
from marks import RANK, await_ranks, marks


def pod(job):
    return job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]


def shell(name, line, **options):
    return ascend_job(name, ["bash", "-c", line], **options)


def test_secrets_reach_the_job_and_nothing_that_is_shown(sandbox, tmp_path):
    cluster = sandbox()
    job = shell("job", 'echo "token $TOKEN"; echo "$TOKEN" > received; exit 1')
    pod(job)["containers"][0]["env"] = [
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}
    ]
    cluster.submit(job)
    assert "secret hub" in cluster.describe("job")["reason"]
    cluster.cli("secret", "set", "hub", "token=hunter2-hunter2")
    described = cluster.until_ended("job")

    assert (tmp_path / "received").read_text() == "hunter2-hunter2\n"
    assert "token ***************" in cluster.logs("job")
    assert "token ***************" in described["incidents"][0]["evidence"]
    shown = [json.dumps(described), cluster.cli("events").stdout, cluster.cli("secret", "list").stdout]
    assert not any("hunter2" in text for text in [*shown, (cluster.root / "controller/log").read_text()])


def test_env_from_gives_every_key_of_a_secret(sandbox, tmp_path):
    cluster = sandbox()
    job = shell("job", "echo $S3_USER $S3_KEY | tee received")
    pod(job)["containers"][0]["envFrom"] = [
        {"prefix": "S3_", "secretRef": {"name": "store"}},
        {"secretRef": {"name": "absent", "optional": True}},
    ]
    cluster.submit(job)
    assert "secret store" in cluster.describe("job")["reason"]
    cluster.cli("secret", "set", "store", "USER=alice", "KEY=hunter2")
    assert cluster.until_ended("job")["state"] == "Succeeded"
    assert (tmp_path / "received").read_text() == "alice hunter2\n"
    wait_for(lambda: cluster.logs("job") == "***** *******\n")


LEAKY = """
import os, pathlib, sys, time
token = os.environ["TOKEN"]
print("rank", token[:7], end="", flush=True)
while "rank " not in pathlib.Path("logs/job/rank-0.log").read_text():
    time.sleep(0.01)
print(token[7:])
print("error", token, file=sys.stderr)
"""


def test_no_log_file_holds_a_secret_even_one_printed_in_pieces(sandbox, tmp_path):
    cluster = sandbox()
    cluster.cli("secret", "set", "hub", "token=hunter2-hunter2")
    (tmp_path / "leaky.py").write_text(LEAKY)
    job = shell(
        "job",
        "echo shell $TOKEN >&2; npuward run leaky.py; printf 'last hunt'",
        annotations={"npuward.io/log-prefix": f"{tmp_path}/logs"},
    )
    env = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}]
    pod(job)["containers"][0]["env"] = env
    pod(job)["initContainers"] = [{"name": "fetch", "command": ["echo", "fetch", "$(TOKEN)"], "env": env}]
    cluster.submit(job)
    assert cluster.until_ended("job")["state"] == "Succeeded"

    wait_for(lambda: (tmp_path / "logs/job/replica-0.log").read_text().endswith("last hunt"))
    for folder in [tmp_path / "logs", cluster.root / "node-1"]:
        logs = {file.name: file.read_text() for file in folder.rglob("*.log")}
        assert len(logs) == 2 and not any("hunter2" in text for text in logs.values())
        assert logs.pop("rank-0.log").count("*") == 2 * 15
        assert logs.popitem()[1].count("*") == 4 * 15


def test_preparation_runs_once_on_each_node_before_the_command(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    line = "test -e ready-$NPUWARD_NODE && test $NPUWARD_GENERATION = 2"
    job = shell("job", line, replicas=2, labels={"fault-retry-times": "1"})
    wait_for_peer = "until [ -e ready-node-1 -a -e ready-node-2 ]; do sleep 0.05; done; sleep 0.3"
    job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]["command"][2] = (
        f"{wait_for_peer}; {line}"
    )
    pod(job)["initContainers"] = [
        {"name": "fetch", "command": ["bash", "-c", "echo done >> ready-$(NPUWARD_NODE)"]}
    ]
    cluster.submit(job)
    assert cluster.until_ended("job")["state"] == "Succeeded"
    assert [file.read_text() for file in tmp_path.glob("ready-*")] == ["done\n"] * 2


def test_a_failed_preparation_fails_the_start_with_its_log(sandbox, tmp_path):
    cluster = sandbox()
    job = shell("job", "touch ran", labels={"fault-retry-times": "3"})
    pod(job)["initContainers"] = [{"name": "fetch", "command": ["bash", "-c", "echo no such bucket; exit 2"]}]
    cluster.submit(job)
    waited = cluster.cli("wait", "job", check=False)
    assert "preparation step fetch" in waited.stdout and "no such bucket" in waited.stdout
    assert cluster.describe("job")["generation"] == 1 and not (tmp_path / "ran").exists()


def test_inputs_are_checked_outputs_made_and_logs_kept_under_the_prefix(sandbox, tmp_path):
    cluster = sandbox()
    paths = {"npuward.io/inputs": f"DATA={tmp_path}/data", "npuward.io/outputs": f"OUT={tmp_path}/a/b"}
    job = shell(
        "job",
        "ls $DATA > $OUT/seen; echo shell; npuward run greet.py",
        annotations={**paths, "npuward.io/log-prefix": f"{tmp_path}/logs"},
    )
    cluster.submit(job)
    assert f"cannot read the input {tmp_path}/data" in cluster.until_ended("job")["reason"]

    (tmp_path / "data/shard").mkdir(parents=True)
    (tmp_path / "greet.py").write_text("print('rank')\n")
    cluster.submit(job)
    assert cluster.until_ended("job")["state"] == "Succeeded"
    assert (tmp_path / "a/b/seen").read_text() == "shard\n"
    wait_for(
        lambda: (tmp_path / "logs/job/replica-0.log").read_text() == cluster.logs("job") == "shell\nrank\n"
    )
    assert (tmp_path / "logs/job/rank-0.log").read_text() == "rank\n"


def test_the_deadline_ends_in_a_graceful_stop(sandbox, tmp_path):
    cluster = sandbox()
    job = ascend_job("job", ["npuward", "run", RANK])
    job["spec"]["runPolicy"]["activeDeadlineSeconds"] = 4
    cluster.submit(job)
    ended = cluster.until_ended("job")
    assert ended["state"] == "Failed" and "deadline" in ended["reason"]
    assert len(marks(tmp_path, "saved")) == 1


@pytest.mark.parametrize(
    ("policy", "status", "runs"),
    [("Never", 1, 1), ("OnFailure", 1, 3), ("ExitCode", 127, 1), ("ExitCode", 137, 3)],
)
def test_restart_policies_after_a_failure(sandbox, tmp_path, policy, status, runs):
    cluster = sandbox()
    job = shell("job", f"echo >> runs; exit {status}", labels={"fault-scheduling": "off"}, backoff_limit=2)
    job["spec"]["replicaSpecs"]["Master"]["restartPolicy"] = policy
    cluster.submit(job)
    assert cluster.until_ended("job")["state"] == "Failed"
    assert len((tmp_path / "runs").read_text()) == runs


def test_always_restarts_a_success_too(sandbox):
    cluster = sandbox()
    job = shell("job", "true")
    job["spec"]["replicaSpecs"]["Master"]["restartPolicy"] = "Always"
    cluster.submit(job)
    assert events(cluster.until("job", lambda job: job["generation"] >= 2), "Restarting")
    cluster.cli("cancel", "job")
    assert cluster.until_ended("job")["state"] == "Cancelled"


def test_one_success_suffices_by_default_and_the_others_are_left_to_finish(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    job = shell("job", f"[ $RANK = 0 ] || python {RANK}", replicas=2)
    del job["spec"]["successPolicy"]
    cluster.submit(job)
    [(_, pid)] = await_ranks(tmp_path, 1)
    assert cluster.until_ended("job")["state"] == "Succeeded"
    assert is_alive(pid) and cluster.nodes()["node-2"]["allocated"] == 1
    (tmp_path / "finish").touch()
    wait_for(lambda: cluster.nodes()["node-2"]["allocated"] == 0)
    assert marks(tmp_path, "finished") == [(1, pid)]


def volcano_task(name, line, replicas, npus, **fields):
    container = {"command": ["bash", "-c", line], "resources": {"limits": {"huawei.com/Ascend910": npus}}}
    return {"name": name, "replicas": replicas, "template": {"spec": {"containers": [container]}}, **fields}


def test_a_launching_task_shares_a_node_knows_its_workers_and_completes_the_job(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    launch = "until [ -e up-0 -a -e up-1 ]; do sleep 0.05; done; "
    launch += "echo $VC_MPI_WORKER_HOSTS $VC_MPI_WORKER_NUM > seen"
    completes = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    tasks = [
        volcano_task("launcher", launch, 1, 0, policies=completes),
        volcano_task("mpi-worker", "touch up-$VC_TASK_INDEX; exec sleep 600", 2, 1),
    ]
    spec = {"plugins": {"env": [], "svc": []}, "tasks": tasks}
    cluster.submit({"kind": "Job", "metadata": {"name": "job"}, "spec": spec})
    ended = cluster.until_ended("job")

    assert ended["state"] == "Succeeded" and not ended["incidents"]
    assert [pod["node"] for pod in ended["pods"]] == ["node-1", "node-1", "node-2"]
    assert (tmp_path / "seen").read_text() == "127.0.0.1,127.0.0.1 2\n"
    wait_for(lambda: all(node["allocated"] == 0 for node in cluster.nodes().values()))


def test_two_replicas_on_one_node_move_together_when_it_is_drained(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    tasks = [volcano_task("master", "exec sleep 600", 1, 0), volcano_task("worker", f"python {RANK}", 1, 1)]
    metadata = {"name": "job", "labels": {"fault-scheduling": "grace"}}
    cluster.submit({"kind": "Job", "metadata": metadata, "spec": {"tasks": tasks}})
    await_ranks(tmp_path, 1)
    cluster.cli("node", "drain", "node-1")
    await_ranks(tmp_path, 1, generation=2)
    assert [pod["node"] for pod in cluster.describe("job")["pods"]] == ["node-2", "node-2"]


def test_the_rank_table_and_the_hostfile_follow_a_move(sandbox, tmp_path):
    cluster = sandbox(nodes=3, chips=2)
    for number in (1, 2, 3):
        cluster.cli(
            "node",
            "label",
            f"node-{number}",
            f"npuward.io/device-ips=198.51.100.{number}0,198.51.100.{number}1",
        )
    copy = "cp $RANK_TABLE_FILE table-$NPUWARD_GENERATION-$RANK; cp $NPUWARD_HOSTFILE hosts"
    cluster.submit(
        shell(
            "job", f"{copy}; python {RANK}", replicas=2, npus=2, annotations={"npuward.io/rank-table": "on"}
        )
    )
    await_ranks(tmp_path, 2)
    cluster.fault("node-1", "80818C00")
    await_ranks(tmp_path, 2, generation=2)

    for generation, first in [(1, 1), (2, 3)]:
        table, other = (json.loads((tmp_path / f"table-{generation}-{rank}").read_text()) for rank in (0, 1))
        assert table == other
        assert (table["status"], table["version"], table["server_count"]) == ("completed", "1.0", "2")
        assert [device for server in table["server_list"] for device in server["device"]] == [
            {
                "device_id": str(chip),
                "device_ip": f"198.51.100.{node}{chip}",
                "rank_id": str(2 * place + chip),
            }
            for place, node in enumerate([first, 2])
            for chip in (0, 1)
        ]
    assert (tmp_path / "hosts").read_text() == "127.0.0.1 slots=2\n" * 2


SHOW = "import os\nprint(os.environ['WORLD_SIZE'], 'ours' if 'NPUWARD_RANK_FD' in os.environ else 'real')\n"


@pytest.mark.parametrize(
    ("flags", "annotations", "shown"),
    [
        ("--nproc_per_node 2", {}, "2 ours"),
        ("--standalone --redirects 2", {}, "1 real"),
        ("--standalone", {"npuward.io/torchrun-shim": "off"}, "1 real"),
    ],
)
def test_the_torchrun_shim_steps_aside_when_it_must(sandbox, tmp_path, flags, annotations, shown):
    cluster = sandbox(chips=2)
    (tmp_path / "show.py").write_text(SHOW)
    cluster.submit(shell("job", f"torchrun {flags} show.py", npus=2, annotations=annotations))
    assert cluster.until_ended("job")["state"] == "Succeeded"
    assert shown in cluster.logs("job")
