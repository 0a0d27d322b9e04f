"""Keeps a PyTorch training loop alive across faults. See docs/trainer-library.md."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npuward._errors import FatalError
    from npuward._reporter import Reporter
    from npuward._runner import recoverable
    from npuward._state import State

__all__ = ["FatalError", "Reporter", "State", "recoverable"]

# Every rank imports this package as it boots, before its script has configured PyTorch.
_HOMES = {
    "FatalError": "_errors",
    "Reporter": "_reporter",
    "State": "_state",
    "recoverable": "_runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
