"""Runs clang-tidy on the build's sources, skipping those that passed before with the same inputs."""

import argparse
import functools
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATABASE = ROOT / "build" / "compile_commands.json"
TIDY = ["clang-tidy-16", "--quiet", "-p", str(DATABASE.parent)]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def includes_by_source() -> dict[str, list[str]]:
    """Each source file, with itself and everything that it includes."""
    rules = output_of("clang-scan-deps-16", f"--compilation-database={DATABASE}").replace("\\\n", " ")
    inputs = (shlex.split(rule)[1:] for rule in rules.splitlines())
    return {files[0]: files for files in inputs}


@functools.cache
def digest_of(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def fingerprint(version: str, command: str, files: list[str]) -> str:
    """Covers all that a verdict depends on, but not where the checkout is."""
    folders = [folder for folder in Path(files[0]).parents if folder.is_relative_to(ROOT)]
    settings = [str(folder / ".clang-tidy") for folder in folders if (folder / ".clang-tidy").exists()]
    parts = [version, command.replace(str(ROOT), ""), *map(digest_of, settings + files)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def passes(source: str, stamp: Path) -> bool:
    result = subprocess.run([*TIDY, source], check=False, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="the folder that remembers passes")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="only the sources under these")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)

    version = output_of(TIDY[0], "--version").splitlines()[0]
    includes = includes_by_source()
    stamps = {
        entry["file"]: options.cache / fingerprint(version, entry["command"], includes[entry["file"]])
        for entry in json.loads(DATABASE.read_text())
        if any(Path(entry["file"]).is_relative_to(path.resolve()) for path in options.paths)
    }
    changed = {source: stamp for source, stamp in stamps.items() if not stamp.exists()}
    print(f"clang-tidy: checking {len(changed)} of {len(stamps)} files", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(passes, changed.keys(), changed.values()))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
