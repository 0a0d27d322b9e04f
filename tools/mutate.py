"""Breaks one rule at a time in the production cores, and sees whether the simulation's check of it notices.

Each mutant is one changed copy of a source file, linked ahead of the build's libraries.
"""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, REPOSITORY

SEEDS = 2000


class Mutation(NamedTuple):
    flaw: str
    file: str
    substitutions: dict[str, str]


MUTATIONS = {
    "training-outlives-us": Mutation(
        "silence counts as death",
        "controller/silence.cpp",
        {"return job.is_silent(member) && !job.is_fenced(member);": "return false;"},
    ),
    "unknown-is-unknown": Mutation(
        "a node whose probe fails takes jobs",
        "controller/placement.cpp",
        {" || node.health.state == NodeState::unknown": ""},
    ),
    "one-charge": Mutation(
        "a hardware fault spends a retry",
        "controller/blame.cpp",
        {"if (is_hardware(culprit.kind) && !is_unproven)": "if (false)"},
    ),
    "no-false-success": Mutation(
        "a replica that was told to stop has succeeded",
        "launcher/launcher_core.cpp",
        {"succeeded = !attempt_->failed && !attempt_->stop_began;": "succeeded = !attempt_->failed;"},
    ),
    "persist-then-send": Mutation(
        "orders follow from a record that is not stored yet",
        "controller/controller_core.cpp",
        {"journal = journal_of(record);": "journal = journal_of(record); entry.set_stored(record);"},
    ),
    "one-live-copy": Mutation(
        "a job whose nodes are all silent moves with no fence",
        "controller/silence.cpp",
        {
            "if (!is_anyone_heard(job)) return false;": "if (!is_anyone_heard(job)) return true;",
            "if (silent != nullptr && !any_stopped && fenced == nullptr)": "if (false)",
        },
    ),
    "commits-hold": Mutation(
        "a new generation is not told of the last commit",
        "controller/membership.cpp",
        {".commit = record.commit,": ""},
    ),
    "nothing-left-behind": Mutation(
        "a replica whose rank will not die has stopped",
        "launcher/launcher_core.cpp",
        {"context_.status.phase = InstancePhase::stuck;": "context_.status.phase = InstancePhase::stopped;"},
    ),
    "all-is-bounded": Mutation(
        "a job gets one retry too many",
        "controller/blame.cpp",
        {"retries_used >= job.policy.fault_retry_times": "retries_used > job.policy.fault_retry_times"},
    ),
    "breaker-holds": Mutation(
        "the breaker never trips", "controller/breaker.cpp", {"if (total > limit(fleet_size))": "if (false)"}
    ),
    "closed-by-default": Mutation(
        "anybody may drain a node",
        "controller/node_requests.cpp",
        {"Access::cluster_operator": "Access::viewer"},
    ),
    "all-is-explained": Mutation(
        "closed incidents are not stored with the record",
        "controller/controller_core.cpp",
        {"std::back_inserter(persist.closed_incidents)": "std::back_inserter(*new std::vector<Incident>)"},
    ),
}


def last_command(target: str) -> list[str]:
    listing = subprocess.run(
        ["ninja", "-t", "commands", "-s", target], cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True
    )
    return [word for word in shlex.split(listing.stdout) if word not in (":", "&&")]


def with_values(command: list[str], values: dict[str, Path]) -> list[str]:
    return [str(values.get(flag, word)) for flag, word in zip(["", *command], command)]


def build_mutant(mutation: Mutation, folder: Path) -> Path:
    text = (REPOSITORY / "recovery" / mutation.file).read_text()
    for original, broken in mutation.substitutions.items():
        if original not in text:
            raise LookupError(f"recovery/{mutation.file} no longer contains {original!r}")
        text = text.replace(original, broken)
    source, compiled, program = folder / "mutant.cpp", folder / "mutant.o", folder / "simulate"
    source.write_text(text)
    compiler = last_command(f"recovery/CMakeFiles/npuward_recovery.dir/{mutation.file}.o")
    compiler = with_values(compiler, {"-c": source, "-o": compiled, "-MF": folder / "mutant.d"})
    subprocess.run([*compiler, "-O0", "-w"], cwd=BUILD, check=True)
    linker = with_values(last_command("tests/simulate"), {"-o": program})
    linker.insert(linker.index("-o"), str(compiled))
    subprocess.run(linker, cwd=BUILD, check=True)
    return program


def first_catch(rule: str) -> str | None:
    """The first complaint of that rule's check about its mutant."""
    with tempfile.TemporaryDirectory() as folder:
        program = build_mutant(MUTATIONS[rule], Path(folder))
        with subprocess.Popen([program, "0", str(SEEDS), "1"], stdout=subprocess.PIPE, text=True) as run:
            catch = next((line.strip() for line in run.stdout or () if f": {rule}: " in line), None)
            run.kill()
        return catch


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", metavar="RULE", help="all by default: " + ", ".join(MUTATIONS))
    rules = parser.parse_args().rules or list(MUTATIONS)
    if unknown := set(rules) - set(MUTATIONS):
        parser.error(f"there is no rule {min(unknown)}")
    missed = 0
    for rule in rules:
        catch = first_catch(rule)
        print(f"{MUTATIONS[rule].flaw}\n  {catch or f'NOT CAUGHT in {SEEDS} seeds'}", flush=True)
        missed += catch is None
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
