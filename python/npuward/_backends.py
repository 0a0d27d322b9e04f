"""Forms, aborts and releases process groups: on Gloo, and on Ascend's HCCL."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from npuward import _patch, _sockets
from npuward._interruption import Interruption

_GLOO_FAILURE = re.compile(r"gloo.*(Connection (closed|reset|refused)|Timed out|Socket closed)")
_HCCL_FAILURE = re.compile(r"FORCE STOP|HCCL.*(error|time ?out)", re.IGNORECASE)


class Gloo:
    """The process groups of one generation, the user's subgroups included."""

    name = "gloo"
    # Whether abort() also drops computation that is queued on the device.
    abort_drops_work = False

    def __init__(self, interruption: Interruption) -> None:
        self.device = torch.device("cpu")
        # The device's module, such as torch.npu.
        self.accelerator: Any = None
        self.aborted = False
        self._interruption = interruption
        self._groups: dict[Any, _sockets.Connections] = {}
        self._undo = contextlib.ExitStack()

    def form(self, store: dist.Store, rank: int, world: int, timeout: timedelta | None) -> None:
        self._undo.enter_context(_patch.wrapped(c10d, "_new_process_group_helper", self._create))
        # Each initialisation wraps the hook once more.
        self._undo.callback(setattr, sys, "excepthook", sys.excepthook)
        options: dict[str, Any] = {"timeout": timeout} if timeout else {}
        dist.init_process_group(self.name, store=store, rank=rank, world_size=world, **options)
        _sockets.close_abandoned()

    def tune(self) -> None:
        """Call after the first step, by which Gloo has set its own socket options."""
        for links in self._groups.values():
            links.widen()

    def is_broken(self) -> bool:
        """Whether a collective may have failed, even if the user's code hid the error."""
        return self.aborted or any(links.any_closed() for links in self._groups.values())

    def collectives_begun(self) -> int:
        return sum([group._get_sequence_number_for_group() for group in self._groups])

    def is_peer_failure(self, text: str) -> bool:
        return bool(_GLOO_FAILURE.search(text))

    def wait(self, works: Sequence[Any]) -> None:
        # Gloo can miss the loss of a connection in the middle of a message.
        self._interruption.call(lambda: [work.wait() for work in works])

    def synchronize(self) -> None:
        """Waits for the computation queued on the device."""

    def abort(self) -> None:
        """Makes blocked and future collectives fail. For any thread."""
        self.aborted = True
        for links in list(self._groups.values()):
            links.shut_down()

    def release(self) -> threading.Thread:
        """Frees the way for a new group. Returns the thread that destroys the old ones."""
        self._undo.close()
        groups, self._groups = list(self._groups), {}
        if dist.is_initialized():
            dist.destroy_process_group()
        # A formation that failed has used up a name, and all ranks must count alike.
        c10d._world.group_count = 0
        # A destructor can wait for a stuck collective until its timeout.
        reaper = threading.Thread(target=groups.clear, name="npuward-reaper", daemon=True)
        reaper.start()
        return reaper

    def _create(self, create: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        before = _sockets.open_sockets()
        result = self._interruption.call(lambda: self._on_device(lambda: create(*args, **kwargs)))
        groups = {g: links for g, links in self._groups.items() if g in c10d._world.pg_map}
        if isinstance(result[0], dist.ProcessGroup):
            groups[result[0]] = _sockets.Connections(before)
        self._groups = groups
        if self.aborted:
            self.abort()
        return result

    def _on_device(self, function: Callable[[], Any]) -> Any:
        return function()


class Hccl(Gloo):
    """Written from torch_npu's sources; it has never run on an NPU. Subgroups may use Gloo."""

    name = "hccl"
    device_type = "npu"
    abort_drops_work = True

    def __init__(self, interruption: Interruption) -> None:
        super().__init__(interruption)
        self._torch_npu = importlib.import_module("torch_npu")
        self.accelerator = npu = self._torch_npu.npu
        local_rank = int(os.environ.get("LOCAL_RANK", "0"))
        self._index = npu.current_device() if npu.is_initialized() else local_rank
        npu.set_device(self._index)
        self.device = torch.device(self.device_type, self._index)
        self._stopped = False
        self._stop_lock = threading.Lock()

    def is_peer_failure(self, text: str) -> bool:
        return bool(_HCCL_FAILURE.search(text)) or super().is_peer_failure(text)

    def wait(self, works: Sequence[Any]) -> None:
        for work in works:
            work.wait()
        self.synchronize()

    def synchronize(self) -> None:
        self.accelerator.current_stream(self._index).synchronize()

    def abort(self) -> None:
        super().abort()
        with self._stop_lock:
            if not self._stopped:
                self._stopped = True
                self._on_device(lambda: self.accelerator.stop_device(self._index))

    def release(self) -> threading.Thread:
        with self._stop_lock:
            stopped, self._stopped = self._stopped, True
        if stopped:
            # Rebuilding all resources would mark every tensor unsafe, the good ones too.
            self.accelerator.restart_device(self._index)
            if dist.is_initialized():
                self._torch_npu.distributed.reinit_process_group(rebuild_link=True)
        return super().release()

    def _on_device(self, function: Callable[[], Any]) -> Any:
        # The current device is a property of the thread.
        self.accelerator.set_device(self._index)
        return function()


def backend_named(name: str | None) -> type[Gloo]:
    if name is None:
        return Hccl if "torch_npu" in sys.modules else Gloo
    for backend in (Gloo, Hccl):
        if backend.name == name.lower():
            return backend
    raise ValueError(f"backend must be 'gloo' or 'hccl', not {name!r}")
