"""Each command as a user meets it, on a sandbox whose jobs are shell scripts."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from harness import NPUWARD, REPOSITORY, ascend_job, descendants, is_alive, wait_for

HOT = "80E20207"
UNTIL_RELEASED = "until [ -e release ]; do sleep 0.05; done"


def npuward(*arguments, **options):
    command = [str(argument) for argument in (NPUWARD, *arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def shell_job(name, script, project=None, **options):
    job = ascend_job(name, ["bash", "-c", script], **options)
    if project:
        job["metadata"]["namespace"] = project
    return job


def start(cluster, name, script, **options):
    """Returns once every replica's script has begun."""
    cluster.submit(shell_job(name, f"echo begun; {script}", **options))
    wait_for(lambda: cluster.logs(name).count("begun") == options.get("replicas", 1))


@contextlib.contextmanager
def in_background(cluster, *arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen([NPUWARD, *arguments], env=cluster.environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def on_terminal(cluster, *arguments, typed=""):
    ours, theirs = pty.openpty()
    with in_background(cluster, *arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that its other end has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        return process.wait(), shown.decode()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "Usage: npuward"),
        ("sbmit", 'did you mean "submit"?'),
        ("wait", "JOB is required"),
        ("describe job", "either a job's name or --uuid"),
        ("node label n rack", "neither KEY=VALUE nor KEY-"),
        ("project set nlp --quota lots", "or use none"),
        ("wait a --timeout soon", "not a duration"),
        ("nodes -o xml", "not one of table, json, yaml"),
        ("nodes", "no cluster is configured"),
        ("nodes --config absent.yaml", "cannot read absent.yaml"),
        ("agent --config absent.yaml", "cannot read absent.yaml"),
        ("submit absent.yaml", "cannot read absent.yaml"),
        ("validate /dev/zero", "over the limit"),
        ("drill inject n --chip 0 --code hot", "--code"),
        ("sandbox up box --nodes 0", "out of range"),
        ("sandbox down .", "not a sandbox"),
    ],
)
def test_a_usage_error_exits_64_and_names_the_cause(tmp_path, arguments, complaint):
    result = npuward(*arguments.split(), cwd=tmp_path, env={"HOME": str(tmp_path)})
    assert (result.returncode, result.stdout) == (64, "")
    assert complaint in result.stderr


def test_the_documented_job_file_validates():
    example = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/jobs.md").read_text(), re.DOTALL)[1]
    report = json.loads(npuward("validate", "-", "-o", "json", input=example).stdout)
    del report["roles"], report["policy"], report["topology"], report["batch"]
    assert report == {
        "name": "bert",
        "kind": "AscendJob",
        "project": "default",
        "framework": "pytorch",
        "replicas": 2,
        "npus": 4,
        "subHealthyStrategy": "graceExit",
        "recoverStrategy": ["exit"],
        "faultScheduling": "grace",
        "faultRetryTimes": 3,
        "warnings": [],
    }


def test_a_script_of_several_lines_is_shown_as_such():
    pod = {"spec": {"containers": [{"command": ["sh", "-c", "cd code\ntrain"]}]}}
    job = json.dumps({"kind": "Deployment", "metadata": {"name": "job"}, "spec": {"template": pod}})
    assert "  Command:  sh -c 'cd code\n            train'\n" in npuward("validate", "-", input=job).stdout


def test_a_job_with_no_command_validates_and_cannot_be_submitted():
    job = json.dumps(ascend_job("bare", []))
    assert "a command is needed" in npuward("validate", "-", input=job).stdout
    assert npuward("validate", "-", "--quiet", input=job).stdout == ""
    result = npuward("submit", "-", input=job)
    assert (result.returncode, "a command is needed" in result.stderr) == (64, True)


def test_describe_events_and_completion_tell_of_a_job_and_its_node(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    cluster.cli("node", "label", "node-2", "rack=a", "row=1")
    cluster.cli("node", "label", "node-2", "row-")
    with in_background(cluster, "events", "-f", "--reason", "submitted") as follower:
        start(cluster, "pair", UNTIL_RELEASED, replicas=2)
        assert "default/pair" in follower.stdout.readline()

    page = cluster.cli("describe", "job", "--uuid", cluster.describe("pair")["uuid"], "--pod-limit", 1).stdout
    assert re.findall(r"^\w+$", page, re.MULTILINE) == ["Policy", "Compute", "Pods", "Networks", "Events"]
    assert "1 more: --pod-limit" in page
    page = cluster.cli("describe", "job", "pair", "--containers", "--events=false").stdout
    assert (UNTIL_RELEASED in page, "Events" in page) == (True, False)
    assert cluster.cli("describe", "job", "pair", "-q").stdout == "Running\n"
    assert cluster.cli("nodes", "--quiet").stdout == "node-1\nnode-2\n"
    assert "listJobs was answered in" in cluster.cli("jobs", "--verbose").stderr

    events = json.loads(cluster.cli("events", "--job", "pair", "--limit", 1, "-o", "json").stdout)
    assert [event["message"] for event in events] == [cluster.describe("pair")["events"][-1]["message"]]

    cluster.cli("node", "reserve", "node-2", "--reason", "spare")
    assert re.search(r"Hold: +reserved by \S+ \(spare\)", cluster.cli("describe", "node", "node-2").stdout)
    labels = json.loads(cluster.cli("describe", "node", "node-2", "-o", "json").stdout)["labels"]
    assert (labels["rack"], "row" in labels) == ("a", False)
    assert 'did you mean "node-1"?' in cluster.cli("describe", "node", "node1", check=False).stderr

    press_tab = 'COMP_WORDS=("$0" logs pa); COMP_CWORD=2; _npuward "$0"; echo "${COMPREPLY[@]}"'
    script = cluster.cli("completion", "bash").stdout + press_tab
    assert subprocess.check_output(["bash", "-c", script, NPUWARD], env=cluster.environment) == b"pair\n"


def test_a_projects_secret_reaches_its_job_and_no_report(sandbox, tmp_path):
    cluster = sandbox()
    cluster.cli("project", "set", "nlp", "--quota", 4, "--add-member", "ann,bob", "--add-member", "cy")
    assert re.search(r"nlp +4 +0 +0 +ann, bob, cy", cluster.cli("project", "list").stdout)
    cluster.cli("config", "project", "vision")
    cluster.cli("config", "project", "nlp")
    assert cluster.cli("config", "project").stdout == "nlp\n"

    (tmp_path / "pem").write_text("hush-file\r\n")
    arguments = ["secret", "set", "hub", "A", "B=hush=typed", "--from-file", "C=pem", "--debug"]
    stored = npuward(*arguments, input="hush-piped\n", env=cluster.environment, cwd=tmp_path)
    assert "setSecret" in stored.stderr
    job = shell_job("reader", 'echo "$A $B $C" > seen')
    container = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"][0]
    container["env"] = [{"name": k, "valueFrom": {"secretKeyRef": {"name": "hub", "key": k}}} for k in "ABC"]
    cluster.submit(job)
    cluster.cli("wait", "reader")
    assert (tmp_path / "seen").read_text() == "hush-piped hush=typed hush-file\n"

    reports = [stored] + [
        cluster.cli(*words.split(), "--debug", check=False)
        for words in (
            "secret list",
            "describe project",
            "describe job reader --containers",
            "events",
            "secret set A=hush",
            "secret set hub --from-literal=A=hush",
        )
    ]
    assert [report.args for report in reports if "hush" in report.stdout + report.stderr] == []
    assert re.search(r"hub +A, B, C\n.*reader +nlp", reports[2].stdout, re.DOTALL)

    assert "--force" in cluster.cli("project", "delete", "nlp", check=False).stderr
    cluster.cli("secret", "delete", "hub")
    cluster.cli("project", "delete", "nlp")
    assert json.loads(cluster.cli("describe", "project", "-o", "json").stdout)["quota"] is None


def test_keygen_writes_a_private_file_once(tmp_path):
    file = tmp_path / "key"
    public_key = npuward("keygen", file).stdout
    assert len(public_key.strip()) == 40
    assert file.stat().st_mode & 0o077 == 0
    assert npuward("keygen", file).returncode == 64
    assert npuward("keygen", file, "--show").stdout == public_key


def test_a_job_runs_where_it_was_submitted_and_every_report_agrees(sandbox, tmp_path):
    cluster = sandbox(nodes=2, chips=2)
    start(cluster, "pair", f'echo "replica $RANK in $PWD"; {UNTIL_RELEASED}', replicas=2)
    assert re.search(r"pair +default +\S+ +Running +2 +2", cluster.cli("jobs").stdout)
    assert re.search(r"node-2 +Healthy +2 +2 +1 +pair", cluster.cli("nodes").stdout)
    assert cluster.cli("wait", "pair", "--timeout", 0, check=False).returncode == 124

    (tmp_path / "release").touch()
    summary = json.loads(cluster.cli("wait", "pair", "-o", "json").stdout)
    assert summary["state"] == "Succeeded"
    assert json.loads(cluster.cli("jobs", "-o", "json").stdout) == [summary]
    assert summary.items() < cluster.describe("pair").items()
    assert "\nstate: Succeeded\n" in cluster.cli("describe", "job", "pair", "-o", "yaml").stdout
    assert re.findall(r"==> replica (\d)", cluster.logs("pair")) == ["0", "1"]
    assert cluster.cli("logs", "pair", "--replica", 1).stdout == f"begun\nreplica 1 in {tmp_path}\n"
    assert cluster.cli("logs", "pair", "--replica", 2, check=False).returncode == 64


def test_wait_shows_why_a_job_failed(sandbox):
    cluster = sandbox()
    cluster.submit(shell_job("broken", "echo the dataset is missing >&2; exit 3"))
    result = cluster.cli("wait", "broken", check=False)
    assert result.returncode == 1
    assert result.stdout.startswith("broken Failed: ")
    assert "exit status 3" in result.stdout
    assert "    the dataset is missing" in result.stdout


def test_logs_are_whole_however_long_and_binary(sandbox, tmp_path):
    content = bytes(range(256)) * 10_000 + b"x" * 200_000
    (tmp_path / "content").write_bytes(content)
    cluster = sandbox()
    cluster.submit(shell_job("loud", "cat content"))
    cluster.cli("wait", "loud")
    assert subprocess.check_output([NPUWARD, "logs", "loud"], env=cluster.environment) == content


def test_one_ranks_log_can_be_read_after_the_job_has_ended(sandbox):
    cluster = sandbox(nodes=2, chips=2)
    rank = [sys.executable, "-c", "import os; print('I am', os.environ['RANK'])"]
    cluster.submit(ascend_job("ranks", [str(NPUWARD), "run", "--no-python", *rank], replicas=2, npus=2))
    cluster.cli("wait", "ranks")
    assert cluster.cli("logs", "ranks", "--rank", 3).stdout == "I am 3\n"
    assert "no output of rank 4" in cluster.cli("logs", "ranks", "--rank", 4).stderr


def test_following_logs_goes_with_the_job_to_its_new_node(sandbox, tmp_path):
    cluster = sandbox(nodes=2)
    start(cluster, "mover", f"{UNTIL_RELEASED}; printf done", labels={"subHealthyStrategy": "forceExit"})
    with in_background(cluster, "logs", "-f", "mover") as follower:
        assert follower.stdout.readline() == "begun\n"
        cluster.fault("node-1", HOT)
        assert follower.stdout.readline().startswith("==> replica 0 on node-2")
        (tmp_path / "release").touch()
        assert follower.stdout.read() == "begun\ndone"
        assert follower.wait() == 0
    assert re.findall(r"==> replica 0 on (\S+)", cluster.logs("mover")) == ["node-1", "node-2"]
    assert re.search(rf"Incident 1: .*{HOT}", cluster.cli("describe", "job", "mover").stdout)


def test_wait_outlasts_a_restart_of_the_controller(sandbox, tmp_path):
    cluster = sandbox()
    start(cluster, "patient", UNTIL_RELEASED)
    with in_background(cluster, "wait", "patient") as waiter:
        cluster.kill("controller")
        assert "still trying" in waiter.stderr.readline()
        cluster.revive()
        (tmp_path / "release").touch()
        assert waiter.wait() == 0


def test_cancel_gives_time_to_save_unless_forced(sandbox, tmp_path):
    cluster = sandbox(chips=2)
    for name, flags in {"gentle": [], "forced": ["--force"]}.items():
        cluster.submit(shell_job(name, f"trap 'touch {name}; exit' TERM; echo ready; {UNTIL_RELEASED}"))
        wait_for(lambda name=name: "ready" in cluster.logs(name))
        cluster.cli("cancel", name, *flags)
        assert cluster.cli("wait", name, check=False).returncode == 1
        assert cluster.describe(name)["state"] == "Cancelled"
    assert (tmp_path / "gentle").exists()
    assert not (tmp_path / "forced").exists()


def test_set_changes_a_live_jobs_policy(sandbox):
    cluster = sandbox()
    start(cluster, "tuned", UNTIL_RELEASED)
    cluster.cli("set", "job", "tuned", "--process-recover-enable", "pause")
    assert cluster.describe("tuned")["policy"]["processRecovery"] == "pause"


def test_a_name_is_found_in_another_project_only_when_that_is_clear(sandbox):
    cluster = sandbox()
    cluster.submit(shell_job("twin", "true", project="nlp"))
    assert cluster.describe("twin")["project"] == "nlp"
    assert cluster.cli("wait", "twin", "-p", "vision", check=False).returncode == 1
    assert cluster.cli("submit", "twin.json", "-p", "vision", check=False).returncode == 64
    assert 'did you mean "twin"?' in cluster.cli("logs", "twim", check=False).stderr

    cluster.submit(shell_job("twin", "true", project="vision"))
    assert "choose one with -p" in cluster.cli("cancel", "twin", check=False).stderr
    assert json.loads(cluster.cli("wait", "twin", "-p", "vision", "-o", "json").stdout)["project"] == "vision"


def test_a_terminal_gets_our_colours_and_none_of_a_jobs_controls(sandbox):
    cluster = sandbox()
    cluster.environment.pop("NO_COLOR", None)
    cluster.submit(shell_job("title", r"printf '\e]0;new title\a\n'; exit 1"))
    assert "\x1b" not in cluster.cli("wait", "title", check=False).stdout
    assert "\x1b[31mFailed" in on_terminal(cluster, "jobs")[1]
    for command in (["logs"], ["describe", "job"]):
        assert r"\x1b]0;new title\x07" in on_terminal(cluster, *command, "title")[1]


def test_a_drill_asks_first_outside_a_sandbox_and_expires(sandbox):
    cluster = sandbox()
    inject = ["drill", "inject", "node-1", "--chip", "0", "--code", HOT]
    cluster.cli(*inject, "--for", "1ms")
    wait_for(lambda: cluster.nodes()["node-1"]["state"] == "Healthy")

    settings = cluster.root / "cli.yaml"
    settings.write_text(settings.read_text().replace("confirmDrills: false", ""))
    assert "--yes" in cluster.cli(*inject, check=False).stderr
    assert on_terminal(cluster, *inject, typed="n\n")[0] == 1
    assert cluster.nodes()["node-1"]["state"] == "Healthy"
    assert on_terminal(cluster, *inject, typed="y\n")[0] == 0
    assert "(drill)" in cluster.nodes()["node-1"]["reason"]
    cluster.cli(*inject, "--yes")


def test_a_key_that_the_controller_does_not_know_is_turned_away(sandbox):
    cluster = sandbox()
    cluster.cli("keygen", cluster.root / "stranger.key")
    settings = cluster.root / "stranger.yaml"
    settings.write_text((cluster.root / "cli.yaml").read_text().replace("cli.key", "stranger.key"))
    result = cluster.cli("jobs", "--config", settings, check=False)
    assert result.returncode == 69
    assert "key" in result.stderr


def test_a_simulated_fault_shows_until_it_is_cleared(sandbox):
    cluster = sandbox(chips=2)
    cluster.fault("node-1", HOT, chip=1)
    wait_for(lambda: f"chip 1: {HOT}" in cluster.nodes()["node-1"]["reason"])
    cluster.clear("node-1")
    wait_for(lambda: cluster.nodes()["node-1"]["state"] == "Healthy")
    assert cluster.cli("sandbox", "clear", cluster.root, "node-2", check=False).returncode == 64


def test_up_restarts_only_what_is_dead(sandbox):
    cluster = sandbox(nodes=2)
    start(cluster, "steady", UNTIL_RELEASED)
    before = {service: cluster.pid(service) for service in ("controller", "node-1", "node-2")}
    cluster.kill("node-1")
    report = json.loads(cluster.cli("sandbox", "up", cluster.root, "-o", "json").stdout)
    assert (report["nodes"], report["chips"], report["started"]) == (2, 1, ["node-1"])
    assert [service for service, pid in before.items() if cluster.pid(service) != pid] == ["node-1"]
    assert cluster.logs("steady") == "begun\n"
    assert cluster.cli("sandbox", "up", cluster.root, "--nodes", 3, check=False).returncode == 64


def test_up_leaves_a_folder_of_other_things_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert npuward("sandbox", "up", tmp_path).returncode == 64
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_up_says_why_a_service_did_not_start_and_stops_the_rest(sandbox):
    cluster = sandbox()
    cluster.cli("sandbox", "down", cluster.root)
    with (cluster.root / "node-1/config.yaml").open("a") as settings:
        settings.write("colour: blue\n")
    result = cluster.cli("sandbox", "up", cluster.root, check=False)
    assert result.returncode == 1
    assert "colour: unknown key" in result.stderr
    assert not is_alive(cluster.pid("controller"))


@pytest.mark.parametrize("dead", [[], ["controller", "node-1"]])
def test_down_leaves_nothing_running(sandbox, tmp_path, dead):
    cluster = sandbox()
    start(cluster, "stubborn", "trap '' TERM HUP; setsid sleep 600 & echo $! > escaped; sleep 600")
    escaped = int(wait_for(lambda: (tmp_path / "escaped").exists() and (tmp_path / "escaped").read_text()))
    family = [cluster.pid("controller"), cluster.pid("node-1"), *descendants(cluster.pid("node-1"))]
    assert escaped in family
    for service in dead:
        cluster.kill(service)
    if not dead:
        os.kill(cluster.pid("node-1"), signal.SIGSTOP)
    cluster.cli("sandbox", "down", cluster.root)
    assert [pid for pid in family if is_alive(pid)] == []


def test_down_spares_a_process_that_has_only_the_same_pid(sandbox):
    cluster = sandbox()
    cluster.kill("node-1")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (cluster.root / "node-1/pid").write_text(f"{bystander.pid}\n")
        (cluster.root / "node-1/process").write_text(f"{bystander.pid} 1\n")
        cluster.cli("sandbox", "down", cluster.root)
        assert bystander.poll() is None
