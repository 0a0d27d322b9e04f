"""Reads what scripts/rank.py leaves behind."""

from pathlib import Path

from harness import wait_for

RANK = str(Path(__file__).parent / "scripts/rank.py")


def marks(directory, what, generation=None):
    """The (rank, pid) of each such mark."""
    file = directory / "marks"
    rows = [line.split() for line in file.read_text().splitlines()] if file.exists() else []
    return sorted(
        (int(rank), int(pid))
        for kind, made_in, rank, pid in rows
        if kind == what and generation in (None, int(made_in))
    )


def await_ranks(directory, count, generation=1):
    wait_for(
        lambda: len(marks(directory, "started", generation)) >= count, f"generation {generation} to start"
    )
    return marks(directory, "started", generation)
