"""The agent's sources besides npu-smi's table, its rules, and its repairs."""

import json
import os
import subprocess

import pytest
import yaml

from harness import NPUWARD, REPOSITORY, ascend_job, descendants, is_alive, wait_for
from marks import RANK, await_ranks, marks
from nodes import ONCE, RECOVERED, Node

HOT = "80E20207"
UCE = "80E01801"
NEEDS_RESET = "80E24E00"
MINDCLUSTER = REPOSITORY.parent / "shared/samples/mindcluster-config"
FAST = {"interval": "100ms"}


@pytest.fixture
def node(sandbox):
    return Node(sandbox(nodes=1, chips=2))


def faults(node):
    view = node.view()
    found = view["faults"] + [fault for chip in view["chips"] for fault in chip["faults"]]
    return "\n".join(f"{fault['code']} {fault['level']} {fault['meaning']}" for fault in found)


def shows(node, text):
    wait_for(lambda: text in faults(node), text, timeout=30)


def recovers(node):
    wait_for(lambda: not faults(node) and node.view()["state"] == "Healthy", "recovery", timeout=30)


def logs(node, text, times=1):
    wait_for(lambda: node.log().count(text) >= times, text, timeout=30)


def train(node, tmp_path):
    labels = {"subHealthyStrategy": "graceExit"}
    node.cluster.submit(ascend_job("job", ["npuward", "run", RANK], labels=labels))
    [(_, pid)] = await_ranks(tmp_path, 1)
    return pid


def is_untouched(node, tmp_path, pid):
    return is_alive(pid) and not marks(tmp_path, "sigterm") and not node.cluster.describe("job")["incidents"]


def npuward(*arguments):
    return subprocess.run([NPUWARD, *arguments], capture_output=True, text=True, check=False)


def build_library(file, source):
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-o", file, "-"], input=source, text=True, check=True)


@pytest.mark.parametrize("api", ["dcmi", "dcmiv2"])
def test_an_event_stops_the_ranks_while_npu_smi_hangs(node, tmp_path, api):
    if api == "dcmiv2":
        (node.folder / "dcmi-v2").touch()
    node.listen_for_events()
    assert f"listening through {api}\n" in node.log()
    train(node, tmp_path)
    node.simulate(None, hang=True)
    node.send_event(HOT)
    wait_for(lambda: marks(tmp_path, "saved"), timeout=15)
    node.simulate(None, hang=False)


def test_a_crashed_listener_is_replaced_and_polling_goes_on(node):
    node.listen_for_events()
    (node.folder / "dcmi-events").write_text("crash\n")
    node.simulate(1, codes=[HOT])
    shows(node, HOT)
    logs(node, "libdcmi: listening", 2)
    node.send_event("DEADBEEF")
    shows(node, "DEADBEEF NotHandleFault not in the catalog: simulated fault")


def test_hung_tools_stop_no_heartbeat_and_do_not_pile_up(node):
    (node.folder / "dcmi-hang").touch()
    node.configure(probe={"timeout": "1s"}, events={"library": "./libdcmi.so"})
    node.simulate(None, hang=True)
    node.restart()
    logs(node, "the library gave no answer")
    wait_for(lambda: "npu-smi gave no answer" in node.view()["reason"])
    assert node.view()["state"] == "Unknown"
    # One each at most: the table, the counters, the ports and the listener.
    assert len(descendants(node.cluster.pid("node-1"))) <= 4


@pytest.mark.parametrize("code", ["-8005", "-8010"])
def test_a_failed_query_is_unknown_and_kills_and_resets_nothing(node, tmp_path, code):
    node.configure(reset={"enabled": True, "idleFor": "10ms"})
    pid = train(node, tmp_path)
    node.simulate(None, error=f"dcmi module initialize failed. ret is {code}")
    wait_for(lambda: code in node.view()["reason"])
    assert node.view()["state"] == "Unknown"
    node.simulate(None, error=None)
    recovers(node)
    assert is_untouched(node, tmp_path, pid) and node.npus()["chips"][0]["resets"] == 0


@pytest.mark.parametrize("damage", ["head -c 800", "tac"])
def test_a_cut_or_shuffled_table_is_unknown_and_kills_nothing(node, tmp_path, damage):
    wrapper = node.folder / "wrapper"
    wrapper.write_text(
        f'#!/bin/sh\ncd {node.folder}\n[ -e damaged ] || exec ./npu-smi "$@"\n./npu-smi "$@" | {damage}\n'
    )
    wrapper.chmod(0o755)
    node.configure(probe={"npuSmi": str(wrapper), "interval": "100ms"})
    node.restart()
    pid = train(node, tmp_path)
    (node.folder / "damaged").touch()
    logs(node, "Unknown: npu-smi failed: its table")
    (node.folder / "damaged").unlink()
    recovers(node)
    assert is_untouched(node, tmp_path, pid)


def test_each_recovery_is_published_with_no_restart(node):
    for code, state in [(NEEDS_RESET, "Unhealthy"), (HOT, "SubHealthy")]:
        node.simulate(codes=[code])
        wait_for(lambda state=state: node.view()["state"] == state)
        node.simulate(codes=[])
        recovers(node)
        assert node.view()["allocatable"] == 2


def test_a_fault_on_a_chip_that_the_job_lacks_leaves_it_alone(node, tmp_path):
    pid = train(node, tmp_path)
    node.simulate(1, codes=[NEEDS_RESET])
    shows(node, NEEDS_RESET)
    assert is_untouched(node, tmp_path, pid)
    (tmp_path / "finish").touch()
    assert node.cluster.until_ended("job")["generation"] == 1


def test_an_agent_without_access_says_so_as_it_starts(node):
    node.simulate(None, error="dcmi module initialize failed. ret is -8005")
    node.restart()
    logs(node, "open the driver to root only")
    assert node.view()["allocatable"] == 0 and not faults(node)


def test_polling_is_enough_when_neither_interface_of_the_library_works(node, tmp_path):
    source = "int dcmi_init(void) { return -8255; } int dcmi_subscribe_fault_event(void) { return 0; }"
    build_library(tmp_path / "useless.so", source)
    node.configure(events={"library": str(tmp_path / "useless.so")})
    logs(node, "polling goes on: dcmi answered -8255 and dcmiv2 -8255")
    node.simulate(codes=[HOT])
    shows(node, HOT)


def test_a_chip_that_is_gone_for_good_can_be_written_off(node):
    node.simulate(1, missing=True)
    shows(node, "gone from npu-smi's table")
    node.cluster.cli("node", "release", "node-1", "--chip", 1)
    recovers(node)
    wait_for(lambda: "Missing" not in (node.folder / "state/health.json").read_text())
    node.restart()
    recovers(node)
    assert node.view()["capacity"] == 1
    node.simulate(1, missing=False)
    wait_for(lambda: node.view()["allocatable"] == 2)


def test_an_unreadable_hccn_conf_keeps_the_faults_and_an_absent_one_ends_them(node):
    node.configure(network=FAST)
    node.simulate(linkFlaps=3)
    shows(node, "flapping")
    (node.folder / "folder").mkdir()
    node.configure(network={"conf": "./folder"})
    logs(node, "Is a directory")
    assert "flapping" in faults(node)
    (node.folder / "folder").rmdir()
    recovers(node)


def test_probe_tries_an_agents_settings_before_the_agent_has_them(node):
    (node.folder / "codes.json").write_text(json.dumps({"SeparateNPUCodes": [HOT]}))
    settings = yaml.safe_load((node.folder / "config.yaml").read_text())
    settings["faults"] = {"codes": "codes.json"}
    settings["host"]["checks"] = {"fan": {"command": "echo stopped; exit 2", "times": 5}}
    (node.folder / "draft.yaml").write_text(yaml.safe_dump(settings))
    node.simulate(0, codes=[HOT])
    node.simulate(1, netHealth="Fault")
    probed = npuward("probe", "--config", node.folder / "draft.yaml", "-o", "json")
    report = json.loads(probed.stdout)
    assert probed.returncode == 2
    assert [(chip["level"], chip["networkUnhealthy"]) for chip in report["chips"]] == [
        ("SeparateNPU", False),
        ("NotHandleFault", True),
    ]
    assert [fault["meaning"] for fault in report["faults"]] == ["check fan is CRITICAL: stopped"]


def test_explain_knows_public_codes_and_the_rule_for_relapses(node):
    assert json.loads(npuward("explain", "010001001", "-o", "json").stdout)["level"] == "SubHealthFault"
    flags = [NEEDS_RESET, "--config", node.folder / "config.yaml", "-o", "json"]
    node.configure(faults={"relapses": {"times": 4}})
    assert "After 4 episodes within 1d" in npuward("explain", *flags).stdout
    node.configure(faults={"relapses": {"enabled": False}})
    assert "episodes" not in npuward("explain", *flags).stdout


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("faultCustomization.json", '{"FaultFrequncy": []}', 'did you mean "FaultFrequency"'),
        ("node.yaml", "host: {checks: {fan: {comand: x}}}", 'did you mean "command"'),
        ("other.yaml", "colour: blue", "--as"),
    ],
)
def test_config_check_complains_about_the_right_kind_of_file(tmp_path, name, content, complaint):
    (tmp_path / name).write_text(content)
    checked = npuward("config", "check", tmp_path / name)
    assert checked.returncode == 64 and complaint in checked.stderr


def test_counts_and_isolation_survive_restarts_with_no_healthy_blip(node):
    node.listen_for_events()
    node.send_event(UCE)
    shows(node, UCE)
    node.send_event(UCE, RECOVERED)
    recovers(node)
    wait_for(lambda: '"present":false' in (node.folder / "state/health.json").read_text())
    node.restart()
    logs(node, "libdcmi: listening", 2)
    node.send_event(UCE, ONCE)
    shows(node, "ManuallySeparateNPU occurred 2 times")
    node.send_event(UCE, RECOVERED)
    wait_for(lambda: '"recurring":true' in (node.folder / "state/health.json").read_text())
    before = len(node.log())
    node.restart()
    wait_for(lambda: "Unhealthy:" in node.log()[before:])
    assert " Healthy:" not in node.log()[before:] and node.view()["allocatable"] == 1
    assert node.cluster.cli("node", "release", "node-1", "--chip", 1, check=False).returncode != 0
    node.cluster.cli("node", "release", "node-1", "--chip", 0)
    recovers(node)


def test_network_faults_mark_the_chip_and_evict_nobody(node, tmp_path):
    rule = {"EventId": ["81078603"], "FaultTimeout": 0, "RecoverTimeout": 0, "FaultHandling": "SeparateNPU"}
    (node.folder / "custom.json").write_text(json.dumps({"FaultDuration": [rule]}))
    node.configure(network=FAST, faults={"customization": "custom.json"})
    pid = train(node, tmp_path)
    for keys, text in [
        ({"linkUp": False}, "lasted for over"),
        ({"netHealth": "Fault"}, "cannot reach"),
        ({"linkFlaps": 3}, "flapping"),
    ]:
        node.simulate(**keys)
        shows(node, text)
        assert [chip["networkUnhealthy"] for chip in node.view()["chips"]] == [True, False]
        node.simulate(linkUp=True, netHealth="Success", linkFlaps=0)
        recovers(node)
    assert is_untouched(node, tmp_path, pid)


def test_trends_turn_a_chip_sub_healthy(node):
    node.configure(trends={**FAST, "hotFor": "100ms"})
    memory = node.folder / "state/health.json"
    wait_for(lambda: memory.exists() and memory.read_text().count('"mostLanes":28') == 2)
    node.simulate(temperatureC=97, lanesLost=2, retiredPages=8)
    for text in ["has run at 95 C", "HCCS lanes", "ECC errors"]:
        shows(node, text)
    assert node.view()["state"] == "SubHealthy"
    node.simulate(temperatureC=60)
    node.cluster.cli("node", "release", "node-1", "--chip", 0)
    recovers(node)


def test_host_faults_bar_new_jobs_and_kill_none(node, tmp_path):
    pid = train(node, tmp_path)
    os.mkfifo(node.folder / "kmsg")
    with (node.folder / "kmsg").open("r+b", buffering=0) as kmsg:
        kmsg.write(b"0,1,1,-;mce: Uncorrected hardware memory error in user-access at 1000\n")
        node.configure(host={"kernelLog": "./kmsg"})
        kmsg.write(b"3,2,2,-;Out of memory: Killed process 7 (python)\n")
        shows(node, "NotHandleFault kernel log, outOfMemory")
        assert node.view()["state"] == "Healthy"
        kmsg.write(b"3,3,3,-;pcieport 0000:00:01.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=x\n")
        shows(node, "PreSeparateNPU kernel log, pcieFatal")
    node.configure(host={"disks": [{"path": "state", "minFreeMb": 2_000_000_000}, "absent"]})
    shows(node, "MB free")
    shows(node, "cannot be used: No such file")
    assert node.view()["allocatable"] == 0 and is_untouched(node, tmp_path, pid)
    node.configure(host={"disks": []})
    node.cluster.cli("node", "release", "node-1", "--host")
    recovers(node)


def test_a_stale_mount_blocks_nothing_else(node, tmp_path):
    shim = tmp_path / "stale.so"
    build_library(shim, "int pause(void); int statvfs(const char* path, void* result) { return pause(); }")
    node.cluster.environment["LD_PRELOAD"] = str(shim)
    node.restart()
    del node.cluster.environment["LD_PRELOAD"]
    node.configure(host={"disks": [{"path": "state", "timeout": "200ms"}, {"path": ".", "timeout": "10m"}]})
    shows(node, "state does not answer; its mount may be stale")
    node.simulate(codes=[HOT])
    shows(node, HOT)


def test_a_stuck_check_delays_no_other(node):
    checks = {
        "stuck": {"command": "sleep 600 & wait", "timeout": "10m"},
        "leaky": {"command": "sleep 600 & exit 1", **FAST},
        "fan": {"command": "test ! -e broken || { echo 'fan 2 | rpm=0'; exit 2; }", **FAST},
    }
    node.configure(host={"checks": checks})
    shows(node, "NotHandleFault check leaky is WARNING")
    (node.folder / "broken").touch()
    shows(node, "PreSeparateNPU check fan is CRITICAL: fan 2")
    (node.folder / "broken").unlink()
    wait_for(lambda: node.view()["state"] == "Healthy")


@pytest.mark.parametrize("questions", [1, 2])
def test_a_reset_waits_for_the_whole_ring_and_is_validated(node, tmp_path, questions):
    node.simulate(None, resetQuestions=questions)
    validation = {"command": "echo $ASCEND_RT_VISIBLE_DEVICES >> validated"}
    node.configure(reset={"enabled": True, "idleFor": "10ms"}, validation=validation)
    if questions == 1:
        node.simulate(0, busy=True)
        node.simulate(1, codes=[NEEDS_RESET])
        logs(node, "a process is using chip 0")
        assert node.npus()["chips"][1]["resets"] == 0
        node.simulate(0, busy=False)
    else:
        train(node, tmp_path)
        node.simulate(1, codes=[NEEDS_RESET])
        shows(node, NEEDS_RESET)
        assert "being reset" not in node.log()
        (tmp_path / "finish").touch()
        assert node.cluster.until_ended("job")["state"] == "Succeeded"
    logs(node, "the validation is done")
    recovers(node)
    assert [chip["resets"] for chip in node.npus()["chips"]] == [0, 1]
    assert (node.folder / "validated").read_text() == "0,1\n"


def test_a_fault_that_outlives_three_resets_and_restarts_is_isolated(node):
    node.configure(reset={"enabled": True, "idleFor": "10ms"})
    node.simulate(codes=[NEEDS_RESET], survivesReset=True)
    for attempt in (1, 2, 3):
        wait_for(lambda attempt=attempt: node.npus()["chips"][0]["resets"] >= attempt, timeout=30)
        node.restart()
    shows(node, "ManuallySeparateNPU still faulty after 3 resets")
    assert node.npus()["chips"][0]["resets"] == 3


def test_a_chip_that_fails_only_under_load_stays_out(node):
    node.configure(validation={"command": "test -e mended || { echo wrong sums; exit 1; }"})
    node.simulate(codes=[NEEDS_RESET])
    shows(node, NEEDS_RESET)
    node.simulate(codes=[])
    shows(node, "ManuallySeparateNPU failed validation (exit status 1: wrong sums)")
    assert node.view()["allocatable"] == 1 and node.npus()["chips"][0]["resets"] == 0
    (node.folder / "mended").touch()
    node.cluster.cli("node", "release", "node-1", "--chip", 0)
    logs(node, "the validation is done")
    recovers(node)


def test_an_observing_node_resets_nothing(node):
    node.configure(observe=True, reset={"enabled": True, "idleFor": "10ms"})
    node.simulate(codes=[NEEDS_RESET])
    shows(node, "would be reset")
    assert node.view()["observed"] and node.npus()["chips"][0]["resets"] == 0


def test_an_observing_cluster_withholds_no_chip_for_a_validation_that_it_will_not_run(node):
    with (node.cluster.root / "controller/config.yaml").open("a") as settings:
        settings.write("observe: on\n")
    node.cluster.kill("controller")
    node.cluster.revive()
    node.configure(validation={"command": "touch validated"})
    node.simulate(codes=[NEEDS_RESET])
    shows(node, NEEDS_RESET)
    node.simulate(codes=[])
    recovers(node)
    assert not (node.folder / "validated").exists()


def test_a_bad_reload_keeps_the_old_rules_and_names_the_line(node):
    codes = node.folder / "faultCode.json"
    codes.write_text(json.dumps({"SeparateNPUCodes": [HOT]}))
    node.configure(faults={"codes": codes.name})
    codes.write_text('{\n"NotHandleFaultCodes": [\n"80E2020G"]}')
    node.reload()
    assert "faultCode.json:3: NotHandleFaultCodes[0]" in node.log()
    checked = npuward("config", "check", node.folder / "config.yaml")
    assert checked.returncode == 64 and "faultCode.json:3" in checked.stderr
    node.simulate(codes=[HOT])
    shows(node, f"{HOT} SeparateNPU")


@pytest.mark.skipif(not MINDCLUSTER.is_dir(), reason=f"there are no samples in {MINDCLUSTER}")
def test_mindclusters_files_load_unchanged_and_agree_with_the_defaults(node):
    files = {
        "codes": MINDCLUSTER / "faultCode.json",
        "customization": MINDCLUSTER / "faultCustomization.json",
    }
    for file in files.values():
        assert f"valid {file.stem} file" in npuward("config", "check", file).stdout

    def explained():
        rules = json.loads(files["customization"].read_text())["FaultFrequency"]
        codes = ["A2301001", *(code for rule in rules for code in rule["EventId"])]
        flags = ["--config", node.folder / "config.yaml", "-o", "json"]
        return [json.loads(npuward("explain", code, *flags).stdout)["effects"] for code in codes]

    shipped = explained()
    node.configure(faults={key: str(file) for key, file in files.items()})
    assert "not reloaded" not in node.log() and explained() == shipped
