"""Keeps PyTorch from printing a C++ stack each time that an old generation's store closes under a call.

The call raises the same error. PyTorch has one log level for the whole process, and no function to set it.
A user who sets TORCH_CPP_LOG_LEVEL gets what that says.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator

import torch

_WARNINGS, _ERRORS = 1, 2

# Neither a count nor a lock, since an abandoned thread may be ended at any point.
_callers: set[threading.Thread] = set()


@functools.cache
def _level() -> ctypes.c_int | None:
    if "TORCH_CPP_LOG_LEVEL" in os.environ:
        return None
    try:
        return ctypes.c_int.in_dll(ctypes.CDLL(torch._C.__file__), "FLAGS_caffe2_log_level")
    except (OSError, ValueError):
        return None


def _set_level() -> None:
    _callers.intersection_update(threading.enumerate())
    if (level := _level()) is not None:
        level.value = _ERRORS if _callers else _WARNINGS


@contextlib.contextmanager
def without_native_warnings() -> Iterator[None]:
    _callers.add(threading.current_thread())
    _set_level()
    try:
        yield
    finally:
        _callers.discard(threading.current_thread())
        _set_level()
