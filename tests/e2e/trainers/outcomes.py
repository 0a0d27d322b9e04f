"""Reads what the trainers leave in their folder."""

import json
from pathlib import Path

SCRIPT = Path(__file__).with_name("variants.py")


def finals(out):
    """The digest of each rank's whole state at the end."""
    return [path.read_text() for path in sorted(out.glob("final-*"))]


def happenings(out, *events):
    text = (out / "events").read_text() if (out / "events").exists() else ""
    lines = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
    return [line for line in lines if line["event"] in events]


def entry_steps(out):
    """The step at which each generation entered the function."""
    return list({line["generation"]: line["at"] for line in happenings(out, "enter")}.values())


def stale_commits(out):
    """Commits that succeeded although a newer generation had claimed the directory before they began."""
    newest, newest_at_start, stale = 0, {}, []
    for line in happenings(out, "claimed", "committing", "committed"):
        if line["event"] == "claimed":
            newest = max(newest, line["generation"])
        elif line["event"] == "committing":
            newest_at_start[line["pid"]] = newest
        elif line["generation"] < newest_at_start[line["pid"]]:
            stale.append(line)
    return stale
