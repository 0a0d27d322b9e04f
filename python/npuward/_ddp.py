"""Looks after the DistributedDataParallel wrappers that the user's function makes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parallel import distributed as ddp_module

from npuward import _patch


class Wrappers(contextlib.ExitStack):
    """Notes each wrapper made until it is closed."""

    def __init__(self, is_restored: Callable[[nn.Module], bool]) -> None:
        super().__init__()
        self._is_restored = is_restored
        self._wrappers: list[DistributedDataParallel] = []
        self.enter_context(_patch.wrapped(ddp_module, "_sync_module_states", self._synchronize))
        self.enter_context(
            _patch.wrapped(DistributedDataParallel, "_ddp_init_helper", self._build_reducer)
        )

    def unhook(self, dismantle: bool) -> None:
        """An old reducer would go on sending the model's gradients to a group that is gone."""
        for wrapper in self._wrappers:
            if hasattr(wrapper, "reducer"):
                wrapper._remove_autograd_hooks()
            for handle in getattr(wrapper, "_accum_grad_hooks", []):
                handle.remove()
            # The wrapper may linger in a cycle, and must not keep its buckets or its group.
            if dismantle:
                for name in ("reducer", "logger", "process_group"):
                    vars(wrapper).pop(name, None)
        self._wrappers.clear()

    def _synchronize(self, broadcast: Callable[..., None], module: nn.Module, **rest: Any) -> None:
        # Rank 0's values would overwrite each rank's own, and sending them takes time.
        if not self._is_restored(module):
            broadcast(module, **rest)

    def _build_reducer(
        self, build: Callable[..., None], wrapper: DistributedDataParallel, *args: Any, **kwargs: Any
    ) -> None:
        self._wrappers.append(wrapper)
        build(wrapper, *args, **kwargs)
