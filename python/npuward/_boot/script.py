"""Runs a script or a module as `python` itself would."""

from __future__ import annotations

import builtins
import importlib.machinery
import os
import pkgutil
import runpy
import sys
import types
from collections.abc import Sequence


def search_path_entry(arguments: Sequence[str]) -> str:
    if arguments[0] == "-m":
        return os.getcwd()
    if pkgutil.get_importer(arguments[0]) is not None:
        return os.path.abspath(arguments[0])
    return os.path.dirname(os.path.realpath(arguments[0]))


def run_as_main(arguments: Sequence[str]) -> None:
    # runpy's public functions take `__main__` away on return, while exit handlers and threads still need it.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    run_module = vars(runpy)["_run_module_as_main"]
    if arguments[0] == "-m":
        sys.argv = ["-m", *arguments[2:]]
        run_module(arguments[1])
        return
    sys.argv = list(arguments)
    if pkgutil.get_importer(arguments[0]) is not None:
        run_module("__main__", alter_argv=False)
        return
    path = os.path.join(os.getcwd(), arguments[0])
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(
            f"{sys.executable}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}",
            file=sys.stderr,
        )
        sys.exit(2)
    exec(compile(source, path, "exec", dont_inherit=True), vars(main))


def hide_our_frames(error: BaseException) -> None:
    frames = error.__traceback__
    while frames is not None and os.path.dirname(frames.tb_frame.f_code.co_filename) == os.path.dirname(
        __file__
    ):
        frames = frames.tb_next
    error.__traceback__ = frames
