"""Setting up a cluster with init, tokens and join, and who may do what in it."""

import contextlib
import json
import os
import pwd
import secrets
import socket
import struct
import subprocess

import pytest

from harness import NPUWARD, ascend_job, is_alive, wait_for

ACCOUNT = pwd.getpwuid(os.geteuid()).pw_name
NO_HARDWARE = 'probe: {npuSmi: ""}\nhost: {kernelLog: "", disks: []}\naddress: 127.0.0.1\n'


def free_ports():
    """The first of two in a row."""
    while True:
        port = 20000 + secrets.randbelow(12000)
        with socket.socket() as first, socket.socket() as second, contextlib.suppress(OSError):
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port


class Site:
    """Services and users, each with its settings in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.endpoint = f"127.0.0.1:{free_ports()}"
        self.services = {}

    def write(self, name, text, mode=0o600):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(mode)

    def cli(self, *arguments, user="cli", status=0, typed=""):
        environment = {**os.environ, "NPUWARD_CONFIG": f"{user}.yaml"}
        environment.pop("SUDO_USER", None)
        result = subprocess.run(
            [NPUWARD, *arguments],
            cwd=self.folder,
            env=environment,
            input=typed,
            capture_output=True,
            text=True,
        )
        assert status in (None, result.returncode), result.stderr
        return result.stderr if result.returncode else result.stdout

    def start(self, name):
        kind = "controller" if name == "controller" else "agent"
        with (self.folder / f"{name}.log").open("a") as log:
            self.services[name] = subprocess.Popen(
                [NPUWARD, kind, "--config", f"{name}.yaml"], cwd=self.folder, stdout=log, stderr=log
            )
        if kind == "controller":
            wait_for(lambda: "NAME" in self.cli("user", "list", status=None))

    def stop(self, name):
        service = self.services.pop(name)
        service.terminate()
        assert service.wait(60) == 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def init(self):
        self.write("controller.yaml", f"# Ours.\nstateDirectory: state\nlisten: {self.endpoint}", 0o644)
        self.cli("init", "--config", "controller.yaml", "--run-as", ACCOUNT)
        self.start("controller")

    def join_node(self, name, token):
        self.write(f"{name}.yaml", f"stateDirectory: {name}\n{NO_HARDWARE}")
        self.cli("join", token, "--name", name, "--config", f"{name}.yaml")
        self.start(name)
        self.until(name, "Healthy")

    def add_user(self, name, role):
        token = self.cli("user", "add", name, "--role", role, "--run-as", ACCOUNT)
        self.cli("join", "-", user=name, typed=token)
        return token

    def states(self):
        return {node["name"]: node["state"] for node in json.loads(self.cli("nodes", "-o", "json"))}

    def until(self, node, state):
        wait_for(lambda: self.states().get(node) == state)

    def submit(self, name, script, user="cli"):
        self.write("job.json", json.dumps(ascend_job(name, ["sh", "-c", script], npus=0)))
        self.cli("submit", "job.json", user=user)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    for service in site.services.values():
        service.kill()
        service.wait()
    for log in tmp_path.glob("*.log"):
        print(log.name, log.read_text())


def test_a_cluster_from_init_a_token_and_join(site):
    site.init()
    token = site.cli("token", "create", "--uses", "3").strip()
    for name in ("n1", "n2", "n3"):
        site.join_node(name, token)
    site.submit("hello", "echo hello")
    site.cli("wait", "hello")
    assert "hello" in site.cli("logs", "hello")

    assert "has been used" in site.cli("join", token, "--name", "n4", "--config", "n4.yaml", status=1)
    assert not (site.folder / "n4.yaml").exists()
    site.cli("join", token, "--config", "n1.yaml")
    assert "3 of 3" in site.cli("token", "list")
    assert "enrol n2" in site.cli("audit")
    assert "already has its users" in site.cli("init", "--config", "controller.yaml", status=64)
    assert (site.folder / "controller.yaml").read_text().startswith("# Ours.\n")

    stored = b"".join(file.read_bytes() for file in (site.folder / "state").iterdir())
    assert token.split(".")[2].split("@")[0].encode() not in stored
    for name in ("cli.key", "n1.key"):
        assert (site.folder / name).stat().st_mode & 0o777 == 0o600
        assert (site.folder / name).read_bytes().strip() not in stored


def test_users_see_only_what_is_theirs_until_they_are_revoked(site):
    site.init()
    site.join_node("n1", site.cli("token", "create"))
    token = site.add_user("ann", "user")
    site.add_user("bob", "user")
    site.add_user("vi", "viewer")
    assert "has been used" in site.cli("join", token, user="thief", status=1)

    site.submit("fails", "echo private-words; echo last; exit 3", user="ann")
    site.cli("wait", "fails", user="ann", status=1)
    incidents = json.loads(site.cli("describe", "job", "fails", "-o", "json", user="ann"))["incidents"]
    assert "private-words" in incidents[0]["evidence"]
    for other in ("bob", "vi"):
        assert "private-words" not in site.cli("describe", "job", "fails", "-o", "json", user=other)
        assert "private-words" not in site.cli("events", user=other)
        assert "belongs to ann" in site.cli("logs", "fails", user=other, status=1)

    site.cli("user", "revoke", "ann")
    site.cli("user", "revoke", ACCOUNT, status=1)
    site.stop("controller")
    site.start("controller")
    assert "revoked" in site.cli("jobs", user="ann", status=69)
    site.cli("jobs", user="bob")


def test_a_revoked_node_keeps_its_job_and_its_name_until_it_is_removed(site):
    site.init()
    token = site.cli("token", "create")
    site.join_node("n1", token)
    site.submit("long", "echo $$ > pid; exec sleep 600")
    pid = int(wait_for(lambda: (site.folder / "pid").exists() and (site.folder / "pid").read_text()))
    site.join_node("n2", token)
    try:
        site.cli("node", "revoke", "n2")
        site.cli("node", "remove", "n1", status=1)
        site.stop("controller")
        site.start("controller")
        site.until("n1", "Healthy")
        wait_for(lambda: "revoked" in site.log("n2"))
        assert site.states()["n2"] == "Unknown"
        assert is_alive(pid)
    finally:
        site.cli("cancel", "long", "--force")
        wait_for(lambda: not is_alive(pid))

    assert "revoked" in site.cli("join", token, "--config", "n2.yaml", status=1)
    (site.folder / "n2.key").unlink()
    assert "already a node" in site.cli("join", token, "--config", "n2.yaml", status=1)
    site.cli("node", "remove", "n2")
    site.until("n2", None)
    site.cli("join", token, "--config", "n2.yaml")
    site.until("n2", "Healthy")


def test_agents_enrol_by_themselves_from_two_random_strings(site):
    site.write("seed", "seed:" + secrets.token_hex(16))
    site.write("token", secrets.token_hex(16))
    site.write("wrong", secrets.token_hex(16))
    site.write(
        "controller.yaml",
        f"stateDirectory: state\nlisten: {site.endpoint}\nkeyFile: seed\nenrolment: {{tokenFile: token}}",
    )
    site.write("cli.yaml", f"controller: {{endpoint: '{site.endpoint}', keyFile: seed}}")
    for name, token in (("n1", "token"), ("n2", "wrong")):
        link = f"tokenFile: {token}\ncontroller: {{endpoint: '{site.endpoint}'}}\n"
        site.write(f"{name}.yaml", f"node: {name}\nstateDirectory: {name}\n{NO_HARDWARE}{link}")
        site.start(name)
    site.start("controller")
    site.until("n1", "Healthy")
    wait_for(lambda: "same token" in site.log("n2"))
    assert list(site.states()) == ["n1"]

    # A controller that has lost its database gets its nodes back.
    site.stop("controller")
    (site.folder / "state").rename(site.folder / "lost")
    site.start("controller")
    site.until("n1", "Healthy")

    site.stop("n1")
    site.until("n1", "Unknown")
    (site.folder / "token").unlink()
    site.start("n1")
    site.until("n1", "Healthy")


def test_strangers_cannot_fill_the_log(site):
    site.init()
    site.cli("keygen", "stranger.key")
    site.write("stranger.yaml", (site.folder / "cli.yaml").read_text().replace("cli.key", "stranger.key"))
    for _ in range(15):
        site.cli("jobs", user="stranger", status=69)
    assert 10 <= site.log("controller").count("unknown key") < 15


@pytest.mark.parametrize("mode", [0o644, 0o604, 0o660])
def test_a_key_that_others_can_read_is_refused(site, mode):
    site.cli("keygen", "key")
    (site.folder / "key").chmod(mode)
    assert "chmod 600 key" in site.cli("keygen", "key", "--show", status=64)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_only_root_may_share_a_key_with_a_group(site):
    site.cli("keygen", "key")
    (site.folder / "key").chmod(0o640)
    site.cli("keygen", "key", "--show")
    os.chown(site.folder / "key", 1, 1)
    site.cli("keygen", "key", "--show", status=64)


def cbor_text(text):
    return bytes([0x78, len(text)]) + text.encode()


def test_only_its_launcher_can_report_on_an_instance(sandbox):
    cluster = sandbox()
    cluster.submit(ascend_job("long", ["sleep", "600"]))
    instance = cluster.until("long", lambda job: job["state"] == "Running")["pods"][0]["instance"]
    status = b"\x01\xa2" + b"".join(map(cbor_text, ("instance", instance, "phase", "gone")))
    folder = os.open(cluster.root / "node-1/state", os.O_PATH)
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.settimeout(60)
        impostor.connect(f"/proc/self/fd/{folder}/agent.sock")
        os.close(folder)
        impostor.sendall(struct.pack("!I", len(status)) + status)
        assert impostor.recv(1) == b""
    job = cluster.describe("long")
    assert (job["state"], job["incidents"]) == ("Running", [])
