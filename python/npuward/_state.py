"""The objects that make up a training run, and its loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npuward._loop import Loop


class State:
    """Everything that must survive a fault: any objects with state_dict() and load_state_dict().

    Each is also an attribute under its keyword.
    """

    def __init__(self, **objects: Any) -> None:
        self._objects = _checked(objects)
        self._step = 0
        self._loop: Loop | None = None

    @property
    def step(self) -> int:
        """The number of steps finished, which inside the loop is the index of the current one."""
        return self._step

    def steps(self, total: int) -> Iterator[int]:
        """Counts from the first unfinished step to `total` - 1."""
        return self._running("steps").steps(total)

    def attach(self, **objects: Any) -> None:
        """Adds and restores objects that need the process group, such as FSDP's or ZeRO's.

        Call it in the recoverable function, before steps(). They last until it is entered again.
        """
        self._running("attach").attach(_checked(objects))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            objects = self._loop.objects if self._loop else self._objects
            if name in objects:
                return objects[name]
        raise AttributeError(f"this State has no {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(
                f"state.{name} cannot be assigned, as it would not be restored; "
                "give State() or attach() an object with state_dict()"
            )
        super().__setattr__(name, value)

    def _running(self, method: str) -> Loop:
        if self._loop is None:
            raise RuntimeError(f"call state.{method}() inside its @npuward.recoverable function")
        return self._loop


def _checked(objects: dict[str, Any]) -> dict[str, Any]:
    for name, thing in objects.items():
        if name.startswith("_") or "/" in name or hasattr(State, name):
            raise ValueError(f"{name!r} cannot be the name of an object in a State")
        if not (hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")):
            raise TypeError(
                f"{name} ({type(thing).__name__}) needs state_dict() and load_state_dict() "
                "to be part of a State"
            )
    return objects
