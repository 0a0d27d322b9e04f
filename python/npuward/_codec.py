"""State dictionaries as JSON structure and raw bytes, so that nothing is ever unpickled."""

from __future__ import annotations

import collections
import ctypes
import json
import math
import struct
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

_LENGTH = struct.Struct(">I")
_PLAIN = frozenset({type(None), bool, int, float, str})
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, torch.Size)}
_SETS = {kind.__name__: kind for kind in (set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}
_SEQUENCE_TYPES = frozenset(_SEQUENCES.values())
_MAPPING_TYPES = frozenset(_MAPPINGS.values())
# Some schedulers put their own methods into state_dict(). Code is not state.
_CODE = frozenset({types.FunctionType, types.MethodType})
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(tree: Any, inline_bytes_max: int) -> tuple[bytes, list[torch.Tensor]]:
    """Returns a copy of `tree` as bytes, and aliases of the tensors too large to go into them."""
    encoder = _Encoder(inline_bytes_max)
    structure = encoder.walk(tree)
    head = _dumps([structure, encoder.inline_specs, encoder.large_specs]).encode()
    return _LENGTH.pack(len(head)) + head + host_bytes(encoder.inline), encoder.large


def decode(blob: bytes, large: Sequence[torch.Tensor], device: torch.device) -> Any:
    """Undoes `encode`. Tensors that were on an accelerator go to `device`."""
    (structure, inline_specs, large_specs), offset = _split(blob)
    inline = []
    for dtype, shape, on_host in inline_specs:
        tensor = _empty(dtype, shape, "cpu")
        size = tensor.numel() * tensor.element_size()
        if offset + size > len(blob):
            raise ValueError("the encoded state is cut short")
        ctypes.memmove(tensor.data_ptr(), blob[offset : offset + size], size)
        offset += size
        inline.append(tensor if on_host else tensor.to(device))
    placed = [tensor.to("cpu" if on_host else device) for tensor, (_, _, on_host) in zip(large, large_specs)]
    return _build(structure, inline, placed)


def allocate(blob: bytes, reusable: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """Contiguous room for the large tensors of `blob`: those of `reusable` where they fit."""
    (_, _, specs), _ = _split(blob)
    return [
        reusable[index]
        if index < len(reusable) and _spec(reusable[index]) == spec and reusable[index].is_contiguous()
        else _empty(spec[0], spec[1], "cpu" if spec[2] else device)
        for index, spec in enumerate(specs)
    ]


def byte_view(tensor: torch.Tensor) -> torch.Tensor:
    """The elements as a row of bytes, sharing memory if the tensor is contiguous."""
    return tensor.contiguous().as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def host_bytes(tensors: Sequence[torch.Tensor]) -> bytes:
    """The elements of all tensors, end to end."""
    devices = [tensor.device for tensor in tensors if not tensor.is_cpu]
    if devices:
        # One transfer, since each one waits for the device.
        tensors = [torch.cat([byte_view(t.detach()).to(devices[0]) for t in tensors]).cpu()]
    dense = [tensor.contiguous() for tensor in tensors]
    return b"".join([ctypes.string_at(t.data_ptr(), t.numel() * t.element_size()) for t in dense])


def _split(blob: bytes) -> tuple[Any, int]:
    end = _LENGTH.size + _LENGTH.unpack_from(blob)[0]
    return json.loads(blob[_LENGTH.size : end]), end


def _spec(tensor: torch.Tensor) -> list[Any]:
    return [str(tensor.dtype), list(tensor.shape), tensor.is_cpu]


def _dtype(name: str) -> torch.dtype:
    dtype = vars(torch).get(name.removeprefix("torch."))
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name} is not a tensor type of this PyTorch")
    return dtype


def _empty(dtype: str, shape: list[int], device: torch.device | str) -> torch.Tensor:
    return torch.empty(shape, dtype=_dtype(dtype), device=device)


class _Encoder:
    """Turns a tree into JSON in which every list starts with the name of what it stands for."""

    def __init__(self, inline_bytes_max: int) -> None:
        self._inline_bytes_max = inline_bytes_max
        self.inline: list[torch.Tensor] = []
        self.inline_specs: list[Any] = []
        self.large: list[torch.Tensor] = []
        self.large_specs: list[Any] = []

    def walk(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind in _MAPPING_TYPES:
            return [kind.__name__, *self._items(value)]
        if kind in _SEQUENCE_TYPES:
            return [kind.__name__, *self._each(value)]
        if kind is torch.Tensor or kind is torch.nn.Parameter:
            return self._tensor(value)
        return self._rare(value)

    def _each(self, values: Any) -> list[Any]:
        return [value if type(value) in _PLAIN else self.walk(value) for value in values]

    def _items(self, mapping: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
        if not _CODE.isdisjoint(map(type, mapping.values())):
            mapping = {key: value for key, value in mapping.items() if type(value) not in _CODE}
        return self._each(mapping), self._each(mapping.values())

    def _tensor(self, tensor: torch.Tensor) -> list[Any]:
        if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_meta:
            raise TypeError("a sparse, quantized or meta tensor")
        if tensor.numel() * tensor.element_size() <= self._inline_bytes_max:
            self.inline.append(tensor)
            self.inline_specs.append(_spec(tensor))
            return ["inline", len(self.inline) - 1]
        self.large.append(tensor.detach())
        self.large_specs.append(_spec(tensor))
        return ["large", len(self.large) - 1]

    def _rare(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in _SETS.values():
            return [kind.__name__, *self._each(sorted(value, key=repr))]
        if kind is bytes:
            return ["bytes", value.hex()]
        if kind is collections.deque:
            return ["deque", value.maxlen, *self._each(value)]
        if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
            return ["defaultdict", value.default_factory.__name__, *self._items(value)]
        if kind is torch.dtype:
            return ["dtype", str(value)]
        numpy = sys.modules.get("numpy")
        is_numpy = numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic))
        if is_numpy and value.dtype.kind in "biufcSU":
            shape = list(value.shape) if isinstance(value, sys.modules["numpy"].ndarray) else None
            return ["numpy", value.dtype.str, shape, value.tobytes().hex()]
        raise TypeError(f"a value of type {kind.__module__}.{kind.__qualname__}")


def _build(node: Any, inline: list[torch.Tensor], large: list[torch.Tensor]) -> Any:
    if not isinstance(node, list):
        return node

    def each(nodes: list[Any]) -> list[Any]:
        return [_build(child, inline, large) for child in nodes]

    def items(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
        return dict(zip(each(keys), each(values)))

    tag, *rest = node
    if tag in _MAPPINGS:
        return _MAPPINGS[tag](items(*rest))
    if tag in _SEQUENCES or tag in _SETS:
        return {**_SEQUENCES, **_SETS}[tag](each(rest))
    builders: dict[str, Callable[..., Any]] = {
        "inline": inline.__getitem__,
        "large": large.__getitem__,
        "bytes": bytes.fromhex,
        "deque": lambda limit, *values: collections.deque(each(list(values)), limit),
        "defaultdict": lambda name, *rest: collections.defaultdict(_FACTORIES[name], items(*rest)),
        "dtype": _dtype,
        "numpy": _numpy_value,
    }
    return builders[tag](*rest)


def _numpy_value(dtype: str, shape: list[int] | None, data: str) -> Any:
    import numpy

    values = numpy.frombuffer(bytes.fromhex(data), dtype, math.prod(shape or []))
    return values[0] if shape is None else values.reshape(shape).copy()
