"""The controller's database: old formats, bad files, backups, its loss, bounded history and the audit log."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from harness import REPOSITORY, ascend_job, closed_incidents, is_alive, pod_nodes, wait_for
from marks import RANK, await_ranks

FORMATS = sorted((REPOSITORY / "tests/fixtures/stored").iterdir())
TRAIN = ["npuward", "run", RANK]
GRACE_EXIT = {"subHealthyStrategy": "graceExit"}


def database(cluster):
    return cluster.root / "controller/state/npuward.db"


def remove_database(cluster):
    cluster.kill("controller")
    for file in database(cluster).parent.glob("npuward.db*"):
        file.unlink()


def restore(cluster, file):
    remove_database(cluster)
    shutil.copy(file, database(cluster))
    cluster.revive()


def back_up(cluster, *arguments, check=True):
    return cluster.cli("backup", *arguments, "--config", cluster.root / "controller/config.yaml", check=check)


def listed(cluster, *command):
    return json.loads(cluster.cli(*command, "-o", "json").stdout)


def states(cluster):
    return {job["name"]: job["state"] for job in listed(cluster, "jobs")}


def cut_to(shown, expected):
    """Later releases may show more fields, and more events."""
    if isinstance(expected, dict):
        return {key: cut_to(shown[key], value) for key, value in expected.items() if key in shown}
    if isinstance(expected, list):
        return [cut_to(*pair) for pair in zip(shown, expected, strict=False)]
    return shown


@pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)
def test_what_an_earlier_release_stored_opens_whole(sandbox, stored):
    cluster = sandbox(nodes=2)
    cluster.kill("node-1")
    shutil.copy(stored / "health.json", cluster.root / "node-1/state")
    restore(cluster, stored / "npuward.db")
    for question, expected in json.loads((stored / "shown.json").read_text()).items():
        if question.endswith("waiting"):
            del expected["reason"]
        assert cut_to(listed(cluster, *question.split()), expected) == expected
    node = cluster.nodes()["node-2"]
    assert node["hold"]["reason"] == "new fans" and node["labels"]["rack"] == "7"
    if stored != FORMATS[-1]:
        assert database(cluster).with_suffix(".db." + stored.name).exists()


def newer(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 999")


def foreign(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 0")


def overwritten(file):
    with file.open("r+b") as opened:
        opened.seek(3 * 4096)
        opened.write(b"\xa5" * 4096)


def cut_off(file):
    file.write_bytes(file.read_bytes()[:20000])


def one_bad_record(file):
    file.write_bytes(file.read_bytes().replace(b'"phase":"ended"', b'"phase":"en#ed"'))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer, "a newer npuward wrote it"),
        (foreign, "some other program's"),
        (overwritten, "damaged"),
        (cut_off, "malformed"),
        (one_bad_record, "its record job/"),
        (lambda file: file.write_text("notes\n" * 100), "not a database"),
    ],
)
def test_a_bad_database_is_refused_and_left_as_it_was(sandbox, spoil, cause):
    cluster = sandbox()
    remove_database(cluster)
    shutil.copy(FORMATS[0] / "npuward.db", database(cluster))
    spoil(database(cluster))
    before = database(cluster).read_bytes()
    refusal = cluster.cli("controller", "--config", cluster.root / "controller/config.yaml", check=False)
    assert refusal.returncode == 1 and cause in refusal.stderr and "npuward.db" in refusal.stderr
    assert database(cluster).read_bytes() == before
    assert back_up(cluster, "copy.db", check=False).returncode == 1
    assert not list(cluster.directory.glob("copy.db*"))


def test_a_job_with_no_record_is_unknown_left_alone_and_keeps_its_chips(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("job", TRAIN, replicas=2, labels=GRACE_EXIT))
    ranks = await_ranks(tmp_path, 2)
    remove_database(cluster)
    cluster.kill("node-2")
    cluster.revive()
    job = wait_for(lambda: (job := cluster.describe("job"))["replicas"] == 2 and job)
    assert states(cluster) == {"job": "Unknown"} and pod_nodes(job) == ["node-1", "node-2"]

    cluster.submit(ascend_job("next", ["true"]))
    cluster.until("next", lambda job: job["reason"])
    cluster.fault("node-1", "80E20207")
    wait_for(lambda: cluster.nodes()["node-1"]["state"] == "SubHealthy")
    assert "no record" in cluster.cli("submit", "job.json", check=False).stderr
    assert "--force" in cluster.cli("cancel", "job", check=False).stderr
    assert states(cluster) == {"job": "Unknown", "next": "Pending"}
    assert all(is_alive(pid) for _, pid in ranks)

    cluster.cli("cancel", "job", "--force")
    assert cluster.until_ended("next")["state"] == "Succeeded"
    wait_for(lambda: not any(is_alive(pid) for _, pid in ranks))
    assert cluster.describe("job")["state"] == "Cancelled"


def test_a_restored_backup_takes_up_a_job_that_has_not_changed(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("job", TRAIN, labels=GRACE_EXIT))
    [(_, pid)] = await_ranks(tmp_path, 1)
    cluster.until("job", lambda job: job["state"] == "Running")
    assert "1 job(s)" in back_up(cluster, "copy.db").stdout
    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == 0o600
    assert "--force" in back_up(cluster, "copy.db", check=False).stderr
    assert back_up(cluster, database(cluster), "--force", check=False).returncode == 64

    restore(cluster, tmp_path / "copy.db")
    cluster.until("job", lambda job: job["state"] == "Running")
    assert is_alive(pid)
    cluster.fault("node-1", "80E20207")
    assert pod_nodes(cluster.until("job", closed_incidents)) == ["node-2"]


def test_a_restored_backup_neither_kills_a_job_that_has_moved_nor_runs_one_twice(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.cli("node", "cordon", "node-2")
    cluster.submit(ascend_job("moved", TRAIN, labels=GRACE_EXIT))
    await_ranks(tmp_path, 1)
    cluster.submit(ascend_job("once", ["sh", "-c", "echo ran >> runs"]))
    back_up(cluster, "copy.db")
    cluster.cli("node", "release", "node-2")
    cluster.until_ended("once")
    cluster.fault("node-1", "80E20207")
    [(_, pid)] = await_ranks(tmp_path, 1, generation=2)
    cluster.clear("node-1")

    restore(cluster, tmp_path / "copy.db")
    cluster.cli("node", "release", "node-2")
    wait_for(lambda: all(node["state"] == "Healthy" for node in cluster.nodes().values()))
    # Its end shows that the controller has given orders to the nodes since.
    cluster.submit(ascend_job("later", ["true"], npus=0))
    cluster.until_ended("later")
    assert states(cluster) == {"moved": "Unknown", "once": "Unknown", "later": "Succeeded"}
    assert is_alive(pid) and (tmp_path / "runs").read_text() == "ran\n"
    cluster.cli("cancel", "moved", "--force")
    wait_for(lambda: not is_alive(pid))


def test_a_replica_that_was_cut_off_does_not_confirm_a_job_that_went_on_without_it(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.submit(ascend_job("job", TRAIN))
    await_ranks(tmp_path, 1)
    cluster.until("job", lambda job: job["state"] == "Running")
    back_up(cluster, "copy.db")
    cluster.kill("node-1")
    wait_for(lambda: cluster.cli("node", "fence", "node-1", "--force", check=False).returncode == 0)
    [(_, pid)] = await_ranks(tmp_path, 1, generation=2)

    restore(cluster, tmp_path / "copy.db")
    wait_for(lambda: all(node["state"] == "Healthy" for node in cluster.nodes().values()))
    cluster.submit(ascend_job("later", ["true"], npus=0))
    cluster.until_ended("later")
    assert states(cluster)["job"] == "Unknown" and is_alive(pid)


def test_secrets_are_limited_and_leave_the_record_of_a_job_that_has_ended(sandbox):
    cluster = sandbox()
    assert (
        "1000 keys"
        in cluster.cli("secret", "set", "many", *(f"k{n}=v" for n in range(1001)), check=False).stderr
    )
    cluster.cli("secret", "set", "hub", "token=hunter2-hunter2")
    job = ascend_job("job", ["sh", "-c", 'test "$TOKEN"'])
    container = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    container["env"] = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}]
    cluster.submit(job)
    assert cluster.until_ended("job")["state"] == "Succeeded"
    cluster.cli("secret", "delete", "hub")
    back_up(cluster, "copy.db")
    assert b"hunter2" not in (cluster.directory / "copy.db").read_bytes()


def test_a_job_whose_variables_multiply_fails_and_harms_no_node(sandbox):
    cluster = sandbox()
    job = ascend_job("job", ["true"])
    copies = [{"name": f"B{number}", "value": "$(A)"} for number in range(180)]
    container = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    container["env"] = [{"name": "A", "value": "x" * 100_000}, *copies]
    cluster.submit(job)
    assert "over 2 MiB" in cluster.until_ended("job")["reason"]
    cluster.submit(ascend_job("next", ["true"]))
    assert cluster.until_ended("next")["state"] == "Succeeded"


def test_the_oldest_ended_jobs_are_forgotten_with_their_history(sandbox):
    cluster = sandbox(chips=2)
    cluster.kill("controller")
    with (cluster.root / "controller/config.yaml").open("a") as settings:
        settings.write("history: {jobs: 1}\n")
    cluster.revive()
    cluster.submit(ascend_job("running", ["sleep", "600"]))
    for name in ("first", "second", "third"):
        cluster.submit(ascend_job(name, ["false"]))
        cluster.until_ended(name)
    wait_for(lambda: set(states(cluster)) == {"running", "third"})
    assert {event["job"] for event in listed(cluster, "events", "--limit", -1)} == {"", "running", "third"}
    with closing(sqlite3.connect(f"file:{database(cluster)}?mode=ro", uri=True)) as stored:
        for table in ("incidents", "recordings"):
            assert stored.execute(f"SELECT count(*) FROM {table}").fetchone() == (1,)
    cluster.kill("controller")
    cluster.revive()
    assert set(states(cluster)) == {"running", "third"}


def test_the_audit_log_says_who_did_what_and_holds_no_secret(sandbox):
    cluster = sandbox()
    cluster.cli("node", "cordon", "node-1", "--reason", "new fans")
    cluster.cli("secret", "set", "hub", "token=hunter2-hunter2")
    cluster.cli("drill", "inject", "node-1", "--chip", 7, "--code", "80E20207", check=False)
    cluster.submit(ascend_job("job", ["true"]))
    cluster.nodes()
    cluster.cli("audit")
    cluster.kill("controller")
    cluster.revive()
    entries = listed(cluster, "audit")
    assert [(entry["action"], entry["outcome"]) for entry in entries] == [
        ("cordon node-1: new fans", "done"),
        ("set secret default/hub: token", "done"),
        ("drill 80E20207 on node-1 chip 7 for 5m", "refused"),
        ("submit default/job", "done"),
    ]
    assert {(entry["actor"], entry["role"]) for entry in entries} == {
        (cluster.describe("job")["owner"], "operator")
    }
    assert "hunter2" not in json.dumps(entries) and "has no chip 7" in cluster.cli("audit").stdout
    assert listed(cluster, "audit", "--user", "nobody") == []
