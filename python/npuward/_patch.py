"""Wraps a function of PyTorch's for a while, where it offers no hook."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Calls of `owner.name(...)` become `wrapper(original, ...)`."""
    original, descriptor = getattr(owner, name), vars(owner)[name]
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))
    try:
        yield
    finally:
        setattr(owner, name, descriptor)
