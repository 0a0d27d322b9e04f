"""Looks after the DistributedDataParallel wrappers that the user's function makes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parallel import distributed as ddp_module

from npuward import _patch
from npuward._parts import Part
from npuward._piece import short_hash


class BucketLayouts:
    """Which parameters share a gradient bucket, for each wrapper.

    DDP regroups them after its first step, and the grouping decides the order of summation. So
    a new wrapper continues bit for bit only if it starts with the old one's final grouping.
    """

    def __init__(self) -> None:
        self.known: dict[str, list[list[int]]] = {}
        self.part = Part("/buckets", lambda: self.known, self._set, lambda: len(self.known))

    def _set(self, known: dict[str, list[list[int]]]) -> None:
        self.known = known


class Wrappers(contextlib.ExitStack):
    """Notes each wrapper made until it is closed."""

    def __init__(self, layouts: BucketLayouts, is_restored: Callable[[nn.Module], bool]) -> None:
        super().__init__()
        # Only wrappers made on the way to the loop are made again after a recovery.
        self.in_setup = True
        self._layouts = layouts
        self._is_restored = is_restored
        self._wrappers: list[DistributedDataParallel] = []
        self._unsettled: dict[str, tuple[DistributedDataParallel, list[torch.Tensor]]] = {}
        self.enter_context(_patch.wrapped(ddp_module, "_sync_module_states", self._synchronize))
        self.enter_context(_patch.wrapped(DistributedDataParallel, "_ddp_init_helper", self._build_reducer))

    def settle_buckets(self) -> None:
        """Regroups now, as the next forward pass would, so that the commit has the result."""
        for key, (wrapper, parameters) in list(self._unsettled.items()):
            if wrapper._has_rebuilt_buckets or wrapper.reducer._rebuild_buckets():
                wrapper._has_rebuilt_buckets = True
                index = {parameter: i for i, parameter in enumerate(parameters)}
                buckets = wrapper.reducer._get_zeros_like_grad_buckets()
                self._layouts.known[key] = [[index[p] for p in bucket.parameters()] for bucket in buckets]
                del self._unsettled[key]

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
        self._unsettled.clear()

    def _synchronize(
        self, broadcast: Callable[..., None], module: nn.Module, *args: Any, **kwargs: Any
    ) -> None:
        # Rank 0's values would overwrite each rank's own, and sending them takes time.
        if not (self.in_setup and self._is_restored(module)):
            broadcast(module, *args, **kwargs)

    def _build_reducer(
        self,
        build: Callable[..., None],
        wrapper: DistributedDataParallel,
        parameters: list[torch.Tensor],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        forms = [(p.shape, p.dtype, p.device.type) for p in parameters]
        key = short_hash(repr((len(self._wrappers), forms, wrapper.bucket_bytes_cap)).encode())
        self._wrappers.append(wrapper)
        with contextlib.ExitStack() as stack:
            if self.in_setup and (layout := self._layouts.known.get(key)):
                # DDP reverses what it is given.
                given = layout[::-1], [wrapper.bucket_bytes_cap] * len(layout)
                stack.enter_context(
                    _patch.wrapped(dist, "_compute_bucket_assignment_by_size", lambda *_: given)
                )
            elif self.in_setup:
                self._unsettled[key] = wrapper, parameters
            build(wrapper, parameters, *args, **kwargs)
