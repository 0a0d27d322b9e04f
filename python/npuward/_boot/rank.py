"""A rank's interpreter: imports ahead of time if told to, waits for the word, then runs the script."""

from __future__ import annotations

import json
import os
import socket
import sys
import traceback
from typing import Any, NoReturn

# Python put this folder first, where the script's own belongs.
if __name__ == "__main__" and sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
    del sys.path[0]

from npuward import _link
from npuward._boot import imports, script

# Set for the interpreter that takes over from a standby that would have differed from a cold start.
_RESTARTED = "NPUWARD_COLD_START"
_PEER_ERRORS = ("gloo/transport", "Connection closed by peer", "Connection reset by peer", "DistNetworkError")


class Boot:
    def __init__(self) -> None:
        self.arguments = sys.argv[1:]
        self.descriptors = [int(os.environ[name]) for name in ("NPUWARD_RANK_FD", "NPUWARD_STASH_FD")]
        self.launcher = socket.socket(fileno=os.dup(self.descriptors[0]))
        self.launcher.setblocking(True)
        self.pid = os.getpid()
        self.directory = os.getcwd()
        self.cold_environment = dict(os.environ)
        self.prelude: list[imports.Context] = []

    def await_word(self) -> list[str]:
        """Returns the modules whose first import the launcher wants to hear of."""
        if _RESTARTED in os.environ:
            return list(json.loads(os.environ.pop(_RESTARTED)))
        while (message := _link.receive(self.launcher)) is not None:
            if message["type"] == "preload":
                self.prelude = message["prelude"]
                imports.preload([*message["modules"], "npuward.preload"], self.prelude)
                self.tell({"type": "preloaded"})
            elif message["type"] == "go":
                os.environ.update(message["environment"])
                self.cold_environment.update(message["environment"])
                return list(message["watch"])
        os._exit(1)

    def tell(self, message: dict[str, Any]) -> None:
        # A forked child of the script can get here too, and is no rank.
        if os.getpid() == self.pid:
            _link.send(self.launcher, message)

    def watch_imports(self, modules: list[str]) -> None:
        baseline = imports.Baseline()
        if not self.prelude:
            finder = imports.FirstImports(
                modules, lambda module: self.tell({"type": "importing", "context": baseline.changes(module)})
            )
            sys.meta_path.insert(0, finder)
            return
        expected = self.prelude[0]

        def check() -> None:
            if baseline.changes(expected["module"]) != expected:
                self.start_again_cold(modules)

        imports.before_import_of(expected["module"], check)

    def start_again_cold(self, modules: list[str]) -> NoReturn:
        print(
            "npuward: the script set up its imports differently this time; starting it again cold",
            file=sys.stderr,
        )
        for descriptor in self.descriptors:
            os.set_inheritable(descriptor, True)
        os.chdir(self.directory)
        environment = {**self.cold_environment, _RESTARTED: json.dumps(modules)}
        os.execve(sys.executable, [sys.executable, "-u", __file__, *self.arguments], environment)

    def report_failure(self, text: str) -> None:
        """Before the interpreter winds down, so that the first rank to fail is the first on record."""
        is_echo = any(sign in text for sign in _PEER_ERRORS)
        self.tell({"type": "failed", "kind": "collective" if is_echo else "exception", "text": text[-65536:]})

    def run(self) -> None:
        for descriptor in self.descriptors:
            os.set_inheritable(descriptor, False)
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, script.search_path_entry(self.arguments))
        self.watch_imports(self.await_word())
        try:
            script.run_as_main(self.arguments)
        except Exception as error:
            script.hide_our_frames(error)
            sys.excepthook(type(error), error, error.__traceback__)
            self.report_failure("".join(traceback.format_exception(type(error), error, error.__traceback__)))
            sys.exit(1)


if __name__ == "__main__":
    # The script's module replaces this one in sys.modules, which would otherwise let it be torn down.
    sys.modules["npuward._boot.rank"] = sys.modules[__name__]
    Boot().run()
