"""Changes what a sandbox node's agent sees, and how it is set up."""

from __future__ import annotations

import json
import os
import signal

from harness import Json, Sandbox, wait_for

RECOVERED, RAISED, ONCE = range(3)


class Node:
    def __init__(self, cluster: Sandbox, name: str = "node-1") -> None:
        self.cluster = cluster
        self.name = name
        self.folder = cluster.root / name

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def configure(self, **sections: object) -> None:
        """Merges the sections into the agent's settings, and has it read them."""
        self.cluster.configure(self.name, **sections)
        self.reload()

    def reload(self) -> None:
        before = self.log().count("reloaded")
        os.kill(self.cluster.pid(self.name), signal.SIGHUP)
        wait_for(lambda: self.log().count("reloaded") > before, "the reload")

    def restart(self) -> None:
        self.cluster.kill(self.name)
        self.cluster.revive()

    def listen_for_events(self) -> None:
        self.configure(events={"library": "./libdcmi.so"})
        wait_for(lambda: "libdcmi: listening" in self.log(), "the listener")

    def send_event(self, code: str, assertion: int = RAISED, chip: int = 0) -> None:
        (self.folder / "dcmi-events").write_text(f"{chip} {code} 1 {assertion}\n")

    def npus(self) -> Json:
        return dict(json.loads((self.folder / "npus.json").read_text()))

    def simulate(self, chip: int | None = 0, **keys: object) -> None:
        """Sets keys of npus.json: a chip's, or with None the node's."""
        state = self.npus()
        (state if chip is None else state["chips"][chip]).update(keys)
        draft = self.folder / "npus.draft"
        draft.write_text(json.dumps(state))
        draft.replace(self.folder / "npus.json")

    def view(self) -> Json:
        return self.cluster.nodes()[self.name]
