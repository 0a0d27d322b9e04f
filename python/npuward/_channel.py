"""Small exchanges among the members of a generation, through its store."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch.distributed as dist

from npuward._errors import GroupError
from npuward._interruption import Interruption
from npuward._quiet import without_native_warnings

T = TypeVar("T")


class Channel:
    """Every member makes the same calls of `decide` and `barrier`, in the same order."""

    def __init__(
        self, store: dist.Store, member: int, members: Sequence[int], interruption: Interruption
    ) -> None:
        self.member = member
        self._store = store
        self._members = members
        self._interruption = interruption
        self._round = 0

    def decide(self, question: Any, judge: Callable[[list[Any]], Sequence[Any]]) -> Any:
        """The first member judges all members' questions at once, and each gets its answer."""
        self._round += 1
        asked, answered = f"{self._round}/question/", f"{self._round}/answer/"
        self.put({f"{asked}{self.member}": _to_json(question)})
        if self.member == self._members[0]:
            questions = self.take([f"{asked}{member}" for member in self._members])
            answers = judge([json.loads(question) for question in questions])
            self.put({f"{answered}{m}": _to_json(a) for m, a in zip(self._members, answers)})
        return json.loads(self.take([f"{answered}{self.member}"])[0])

    def barrier(self) -> None:
        self.decide(None, lambda questions: questions)

    def scoped(self, name: str) -> str:
        """A key that belongs to the latest round."""
        return f"{self._round}/{name}"

    def put(self, values: dict[str, bytes]) -> None:
        if values:
            # PyTorch's stubs leave this method out.
            self._call(lambda: self._store.multi_set(list(values), list(values.values())))  # type: ignore[attr-defined]

    def take(self, keys: list[str]) -> list[bytes]:
        """Waits for the keys and removes them, so that a long job does not fill the store."""

        def fetch() -> list[bytes]:
            values = self._store.multi_get(keys)
            for key in keys:
                self._store.delete_key(key)
            return values

        return self._call(fetch) if keys else []

    def _call(self, function: Callable[[], T]) -> T:
        try:
            return self._interruption.call(without_native_warnings()(function))
        except RuntimeError as error:
            raise GroupError(f"the store failed: {error}") from error


def _to_json(value: Any) -> bytes:
    return json.dumps(value, default=vars).encode()
