"""Builds the libFuzzer targets in tests/fuzz, and runs each under ASan and UBSan."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "tests" / "fuzz"
BUILD = ROOT / "build" / "fuzz"
TARGETS = sorted(source.stem for source in SOURCES.glob("*.cpp"))

# Seeds beside those in tests/fuzz/seeds. The samples are optional.
SAMPLES = "../shared/samples"
MORE_SEEDS = {
    "chip_table": ["tests/fixtures/npu-smi/*", f"{SAMPLES}/npu-smi/info_*", f"{SAMPLES}/npu-smi/error_*"],
    "chip_queries": [
        f"{SAMPLES}/npu-smi/{query}_*" for query in ("mapping", "health", "ecc", "hccs", "reset", "info__A3")
    ],
    "hccn_tool": [f"{SAMPLES}/npu-smi/hccn-[ln]*"],
    "hccn_conf": [f"{SAMPLES}/npu-smi/hccn-conf_*"],
    "fault_customization": [f"{SAMPLES}/mindcluster-config/faultCustomization.json"],
    "job_file": ["examples/*.yaml", f"{SAMPLES}/jobs/*.yaml"],
}


def build(targets: list[str]) -> None:
    options = ["-DCMAKE_CXX_COMPILER=clang++-16", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    subprocess.run(
        ["cmake", "-S", SOURCES, "-B", BUILD, "-G", "Ninja", *options], check=True, stdout=subprocess.DEVNULL
    )
    subprocess.run(["cmake", "--build", BUILD, "--target", *targets], check=True)


def seeded_corpus(target: str) -> Path:
    """It is kept, so that each run goes on from the last."""
    corpus = BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for pattern in [f"tests/fuzz/seeds/{target}/*", *MORE_SEEDS.get(target, [])]:
        for seed in ROOT.glob(pattern):
            shutil.copyfile(seed, corpus / seed.name)
    return corpus


def runs_clean(target: str, seconds: int) -> bool:
    log = BUILD / f"{target}.log"
    options = [f"-max_total_time={seconds}", "-timeout=25", f"-artifact_prefix={BUILD / target}-"]
    with log.open("w") as output:
        status = subprocess.call(
            [BUILD / target, seeded_corpus(target), *options], stdout=output, stderr=output
        )
    text = log.read_text(errors="replace")
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", text, re.MULTILINE)
    if status != 0 or not done:
        print(f"{target}: FAILED, and {log} ends:", *text.splitlines()[-60:], sep="\n", flush=True)
        return False
    print(
        f"{target}: clean for {seconds} s, {int(done[1]):,} runs, {int(done[2]):,} edges covered", flush=True
    )
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"all, or some of: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=300, help="for each target (300)")
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), help="targets at once (one for each core)"
    )
    options = parser.parse_args()
    targets = options.targets or TARGETS
    if unknown := sorted(set(targets) - set(TARGETS)):
        parser.error(f"there is no target {unknown[0]}; choose from {', '.join(TARGETS)}")
    if options.seconds < 1 or options.jobs < 1:
        parser.error("--seconds and --jobs must be at least 1")

    build(targets)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda target: runs_clean(target, options.seconds), targets))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
