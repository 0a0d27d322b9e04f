"""`npuward probe` against real outputs, misbehaving stand-ins for npu-smi, and the simulator."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = REPOSITORY / "build" / "bin"
FIXTURES = REPOSITORY / "tests" / "fixtures" / "npu-smi"
SAMPLES = REPOSITORY.parent / "shared" / "samples" / "npu-smi"
EXIT_CODES = {"Healthy": 0, "SubHealthy": 1, "Unhealthy": 2, "Unknown": 3}

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason=f"there are no samples in {SAMPLES}")


def cat(file):
    return f"cat {shlex.quote(str(file))}"


TABLE = cat(FIXTURES / "two-chips-a-card.txt")


def probe(npu_smi, *flags):
    command = [BIN / "npuward", "probe", "--npu-smi", npu_smi, "-o", "json", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)
    report = json.loads(done.stdout)
    assert done.returncode == EXIT_CODES[report["state"]]
    return report


@pytest.fixture
def probe_script(tmp_path):
    """Probes with a shell script, which runs in tmp_path, as npu-smi."""

    def run(script, *flags):
        npu_smi = tmp_path / "npu-smi"
        npu_smi.write_text(f'#!/bin/sh\ncd "${{0%/*}}"\n{script}\n')
        npu_smi.chmod(0o755)
        return probe(npu_smi, *flags)

    return run


@pytest.fixture
def probe_simulator(tmp_path):
    def run(state):
        (tmp_path / "npus.json").write_text(json.dumps(state))
        (tmp_path / "npu-smi").symlink_to(BIN / "npuward-sim-smi")
        return probe(tmp_path / "npu-smi")

    return run


def faults_of(chip):
    return [(fault["code"], fault["level"]) for fault in chip["faults"]]


def assert_unknown(report, cause):
    assert report["state"] == "Unknown"
    assert cause in report["reason"]
    assert report["hint"]


def assert_gone(pid_file):
    try:
        stat = Path(f"/proc/{int(pid_file.read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return
    assert stat.rpartition(")")[2].split()[0] in "ZX"


@needs_samples
def test_every_real_table_gives_the_expected_values(probe_script):
    rows = [line.split("\t") for line in (SAMPLES / "EXPECTED.tsv").read_text().splitlines()[1:]]
    assert {name for name, _, _ in rows} == {file.name for file in SAMPLES.glob("info__*")}
    for name, _, expected in rows:
        report = probe_script(cat(SAMPLES / name))
        shape = "{card}:{chip}:{health}:{temperatureC}:{memoryUsedMb}/{memoryTotalMb}"
        assert [shape.format(**chip) for chip in report["chips"]] == expected.split(), name
        sick = "Warning" in expected or "Alarm" in expected
        assert report["state"] == ("SubHealthy" if sick else "Healthy"), name


@needs_samples
def test_real_error_codes_are_classified(probe_script):
    report = probe_script(f"""case "$*" in
        info) {cat(SAMPLES / "info__910B3__25.5.1__alarm.txt")};;
        "info -t health -i 0 -c 0") {cat(SAMPLES / "health__910B2C__80C98001.txt")};;
        *) {cat(SAMPLES / "health__ok.txt")};;
    esac""")
    assert report["state"] == "Unhealthy"
    assert [faults_of(chip) for chip in report["chips"]] == [[("80C98001", "RestartNPU")], []]


@needs_samples
@pytest.mark.parametrize("ending", ["", "; exit 187", " >&2; exit 127"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("8005__container", "-8005"),
        ("8020__device-used", "-8020"),
        ("invalid-card-id", "Invalid card id"),
        ("missing-libdrvdsmi", "libdrvdsmi_host.so"),
    ],
)
def test_a_real_error_is_unknown(probe_script, name, cause, ending):
    assert_unknown(probe_script(cat(SAMPLES / f"error__{name}.txt") + ending), cause)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true", "printed nothing"),
        (f"{TABLE} | head -c 740", "cut off"),
        (f"while {TABLE}; do :; done", "more than 1 MiB"),
        ("cat /dev/zero >&2", "more than 1 MiB"),
        (r"printf '\377\376 broken\033[2J'", "broken"),
        (f"{TABLE}; kill -KILL $$", "SIGKILL"),
    ],
    ids=["empty", "mid-row", "endless", "endless-errors", "binary", "killed"],
)
def test_unreadable_output_is_unknown(probe_script, script, cause):
    assert_unknown(probe_script(script), cause)


def failing_init(code, noise="(ret=4)"):
    lines = f"DrvMngGetConsoleLogLevel failed. {noise}\\ndcmi module initialize failed. ret is {code}\\n"
    return f"printf '{lines}'; exit {code % 256}"


def test_a_container_without_access_is_told_what_it_lacks_and_blames_no_chip(probe_script):
    report = probe_script(failing_init(-8005))
    assert_unknown(report, "-8005")
    assert "/dev/davinci_manager" in report["hint"] and report["chips"] == report["faults"] == []


def test_occupied_chips_are_not_read_as_none_and_the_noise_is_skipped(probe_script):
    report = probe_script(failing_init(-8020).replace("exit 172", "exit 0"))
    assert_unknown(report, "-8020")
    assert "LogLevel" not in report["reason"] and "Another container" in report["hint"]


def test_a_vnpu_slice_is_sent_to_the_host(probe_script):
    report = probe_script(failing_init(-8005, "(g_conLogLevel=3)"))
    assert "From a vNPU slice, probe the host" in report["hint"]


@pytest.mark.parametrize("code", [-8002, -8005, -8009, -1])
def test_a_driver_that_is_closed_to_this_user_names_permissions(probe_script, code):
    report = probe_script(failing_init(code))
    assert report["state"] == "Unknown" and "open the driver to root only" in report["hint"]


def test_a_tool_that_this_user_may_not_run_names_permissions(tmp_path):
    (tmp_path / "npu-smi").touch(0o600)
    assert "root only" in probe(tmp_path / "npu-smi")["hint"]


def test_a_failed_health_call_is_no_health_level(probe_script):
    report = probe_script(f"""[ $# = 1 ] || {{ echo "Failed to query health. ret is -8010"; exit 182; }}
        {TABLE} | sed -E 's/OK     |Warning|Alarm  /UNKNOWN/'""")
    assert_unknown(report, "gives its health as UNKNOWN")
    assert [chip["level"] for chip in report["chips"]] == [None] * 4


def test_an_unknown_layout_fails_loudly(probe_script):
    assert_unknown(probe_script(f"{TABLE} | sed s/Health/Status/"), "no Health column")


def test_a_missing_tool_is_unknown(tmp_path):
    assert_unknown(probe(tmp_path / "absent"), "No such file")


def test_a_hung_tool_is_unknown_and_is_killed(probe_script, tmp_path):
    assert_unknown(probe_script("sleep 600 & echo $! > pid; wait", "--timeout", "2"), "no answer")
    assert_gone(tmp_path / "pid")


def test_a_grandchild_that_holds_the_output_stalls_nothing(probe_script, tmp_path):
    report = probe_script(f"sleep 600 & echo $! > pid; {TABLE}")
    assert report["state"] == "SubHealthy"
    assert_gone(tmp_path / "pid")


def test_chips_are_listed_when_their_queries_fail(probe_script):
    report = probe_script(f"[ $# = 1 ] || exit 215; {TABLE}")
    assert [chip["level"] for chip in report["chips"]] == [None, "SubHealthFault", None, "SubHealthFault"]


def test_queries_run_side_by_side(probe_script):
    # None answers until all four have begun.
    report = probe_script(f"""[ "$2" = -t ] || exec {TABLE}
        echo >> begun
        until [ $(wc -l < begun) = 4 ]; do sleep 0.01; done
        echo "Error Code : 80E20207"
    """)
    assert [faults_of(chip) for chip in report["chips"]] == [[("80E20207", "SubHealthFault")]] * 4


def test_the_950_is_queried_by_card_alone(probe_script, tmp_path):
    probe_script(f'echo "$*" >> calls; {cat(FIXTURES / "no-chip-ids.txt")}')
    calls = sorted((tmp_path / "calls").read_text().splitlines())
    assert calls == ["info", "info -m", "info -t health -i 1", "info -t health -i 6"]


@pytest.mark.parametrize(
    ("chip", "state", "faults"),
    [
        ({}, "Healthy", []),
        ({"codes": ["80E00209"]}, "Healthy", [("80E00209", "NotHandleFault")]),
        ({"codes": ["80e20207"]}, "SubHealthy", [("80E20207", "SubHealthFault")]),
        ({"codes": ["80E20207"], "health": "OK"}, "SubHealthy", [("80E20207", "SubHealthFault")]),
        (
            {"codes": ["80E00209", "12345678"]},
            "Unhealthy",
            [("80E00209", "NotHandleFault"), ("12345678", "SeparateNPU")],
        ),
        ({"health": "Critical"}, "Unhealthy", [("", "SeparateNPU")]),
        ({"health": "UNKNOWN"}, "Unknown", []),
    ],
)
def test_simulated_chips(probe_simulator, chip, state, faults):
    report = probe_simulator({"chips": [{}, chip]})
    assert report["state"] == state
    assert [faults_of(chip) for chip in report["chips"]] == [[], faults]


def test_a_missing_simulated_chip_does_not_renumber_the_others(probe_simulator):
    report = probe_simulator({"chips": [{}, {"missing": True}, {}]})
    assert [chip["logicId"] for chip in report["chips"]] == [0, 2]


def test_a_simulated_error(probe_simulator):
    assert_unknown(probe_simulator({"error": "dcmi module initialize failed. ret is -8005"}), "-8005")
