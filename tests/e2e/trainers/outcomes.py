"""Reads what variants.py leaves in its folder."""

import json
from pathlib import Path

SCRIPT = Path(__file__).with_name("variants.py")


def finals(out):
    """The digest of each rank's whole state at the end."""
    return [path.read_text() for path in sorted(out.glob("final-*"))]


def happenings(out, event):
    text = (out / "events").read_text() if (out / "events").exists() else ""
    lines = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
    return [line for line in lines if line["event"] == event]


def entry_steps(out):
    """The step at which each generation entered the function."""
    return list({line["generation"]: line["at"] for line in happenings(out, "enter")}.values())
