"""Makes imports done ahead of time equal to the script's own.

Modules read the environment and `sys.path` as they load. A cold rank reports what its script had changed by
then; a standby makes the same changes around its imports, and checks that the script makes them again.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

Context = dict[str, Any]

# They differ between generations, and no import reads them.
_RENDEZVOUS = {"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE"}


class Baseline:
    """The environment and the path as the script finds them."""

    def __init__(self) -> None:
        self.environment = dict(os.environ)
        self.path = list(sys.path)

    def changes(self, module: str) -> Context:
        names = (self.environment.keys() | os.environ.keys()) - _RENDEZVOUS
        environment = {
            name: os.getenv(name) for name in names if os.getenv(name) != self.environment.get(name)
        }
        path = [str(entry) for entry in sys.path] if sys.path != self.path else None
        return {"module": module, "environment": environment, "path": path}


def preload(modules: Sequence[str], prelude: Sequence[Context]) -> None:
    """Imports `modules`, those in `prelude` first and as it says, then undoes what it says."""
    contexts = {context["module"]: context for context in prelude}
    path = list(sys.path)
    borrowed_paths: set[str] = set()
    replaced: dict[str, str | None] = {}
    for module in dict.fromkeys([*contexts, *modules]):
        context = contexts.get(module, {})
        for name, value in context.get("environment", {}).items():
            if os.getenv(name) != value:
                replaced.setdefault(name, os.getenv(name))
                _set_variable(name, value)
        if context.get("path"):
            sys.path[:] = context["path"]
            borrowed_paths.update(context["path"])
        # If the script needs it, its own import will say that it is missing.
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(module)
    for name, value in replaced.items():
        _set_variable(name, value)
    sys.path[:] = path + [entry for entry in sys.path if entry not in path and entry not in borrowed_paths]


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class FirstImports:
    """A finder that finds nothing, and tells when one of `modules` is about to load."""

    def __init__(self, modules: Sequence[str], notify: Callable[[str], None]) -> None:
        self._awaited = set(modules) - set(sys.modules)
        self._notify = notify
        self._pid = os.getpid()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # A caller of importlib.util.find_spec is only looking.
        is_import = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if name in self._awaited and is_import and os.getpid() == self._pid:
            self._awaited.remove(name)
            self._notify(name)


def before_import_of(module: str, check: Callable[[], None]) -> None:
    """Calls `check` at the first import statement that needs `module`, which is already loaded."""
    real_import = builtins.__import__
    pid = os.getpid()
    pending = True

    def checked_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        nonlocal pending
        if pending and level == 0 and f"{name}.".startswith(f"{module}.") and os.getpid() == pid:
            pending = False
            if builtins.__import__ is checked_import:
                builtins.__import__ = real_import
            check()
        return real_import(name, globals, locals, fromlist, level)

    builtins.__import__ = checked_import
