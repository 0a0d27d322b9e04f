"""What is shipped, away from the checkout and from this machine's libraries."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, NPUWARD, REPOSITORY
from hosts import needs_namespaces
from machines import package


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def probe_with_nothing_else(root, folder):
    """Reads simulated chips where `root` holds no C library, no shell and no /etc."""
    for name in ("proc", "dev", "npus"):
        (root / name).mkdir()
    (root / "dev/null").touch()
    (root / "npus/npus.json").write_text(json.dumps({"chips": [{}, {}]}))
    (root / "npus/npu-smi").symlink_to(f"{folder}/bin/npuward-sim-smi")
    enter = 'mount -t proc proc "$0/proc" && mount --bind /dev/null "$0/dev/null" && exec chroot "$0" "$@"'
    probe = [f"{folder}/bin/npuward", "probe", "--npu-smi", "/npus/npu-smi", "-o", "json"]
    reading = json.loads(output_of("unshare", "--mount", "sh", "-c", enter, root, *probe))
    return reading["state"], len(reading["chips"])


@needs_namespaces
def test_the_tarball_runs_from_any_folder_of_an_empty_system(tmp_path):
    folder = tmp_path / "root/some where"
    folder.mkdir(parents=True)
    output_of("tar", "-C", folder, "-xf", package("tar", tmp_path))
    assert probe_with_nothing_else(folder.parent, "/some where/npuward") == ("Healthy", 2)


@needs_namespaces
@pytest.mark.full
@pytest.mark.skipif(not shutil.which("rpmbuild"), reason="needs rpm")
def test_the_rpm_installs_on_an_empty_system_and_runs_there(tmp_path):
    rpm = package("rpm", tmp_path)
    needs = output_of("rpm", "--query", "--requires", "--package", rpm).splitlines()
    assert {need for need in needs if not need.startswith("rpmlib(")} == {"/bin/sh"}
    root = tmp_path / "root"
    output_of("rpm", "--root", root, "--install", "--nodeps", "--noscripts", rpm)
    assert probe_with_nothing_else(root, "/usr/lib/npuward") == ("Healthy", 2)


def test_cmake_installs_a_working_program_and_its_manual(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    script = tmp_path / "where.py"
    script.write_text("import npuward; print(npuward.__file__)")
    assert output_of(tmp_path / "bin/npuward", "run", script).startswith(f"{tmp_path}/share/npuward/python/")
    assert (
        f"={tmp_path}/bin/npuward agent"
        in (tmp_path / "lib/systemd/system/npuward-agent.service").read_text()
    )
    manual = (tmp_path / "share/man/man1/npuward.1").read_text()
    assert ".SS npuward drill inject" in manual and r"\-\-grace\-period" in manual


@pytest.mark.parametrize("service", ["agent", "controller"])
def test_every_setting_in_the_shipped_comments_is_valid(service, tmp_path):
    key = output_of(NPUWARD, "keygen", tmp_path / "key", "--quiet").strip()
    shipped = (REPOSITORY / f"packaging/config/{service}.yaml").read_text()
    link = f"controller: {{endpoint: head, key: {json.dumps(key)}}}\n" if service == "agent" else ""
    file = tmp_path / f"{service}.yaml"
    file.write_text(re.sub(r"(?m)^#(?=\w|  )", "", shipped) + "keyFile: key\n" + link)
    assert "\nstateDirectory:" in file.read_text()
    output_of(NPUWARD, "config", "check", file)


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_library_installs_with_pip(source, tmp_path):
    wanted = (
        package("wheel", tmp_path) if source == "wheel" else f"git+file://{REPOSITORY}#subdirectory=python"
    )
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    output_of(sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "site", wanted)
    use = "import npuward, npuward._boot; npuward.State(); print(npuward.__file__)"
    found = output_of(sys.executable, "-c", use, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert found.startswith(str(tmp_path))
    version = output_of(NPUWARD, "--version").split()[1]
    assert (tmp_path / f"site/npuward-{version}.dist-info").is_dir()


@pytest.mark.full
@pytest.mark.timeout(5400)
@pytest.mark.skipif(
    not shutil.which("aarch64-linux-gnu-g++") or not shutil.which("qemu-aarch64"),
    reason="needs g++-aarch64-linux-gnu and qemu-user",
)
def test_the_unit_tests_pass_on_aarch64():
    subprocess.run([REPOSITORY / "packaging/test-aarch64"], check=True)
