"""A captured piece of state, and the two ways to tell whether two pieces are the same."""

from __future__ import annotations

import ctypes
import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from npuward import _codec

_SAMPLES_PER_TENSOR = 8
_WORD_BYTES = 8
_FORMATS: dict[int, Any] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_ROW_WORDS = 1024


def short_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


class Piece:
    """Encoded state. A *light* piece is a full copy; a *heavy* one aliases live tensors."""

    def __init__(self, blob: bytes, tensors: Sequence[torch.Tensor] = ()) -> None:
        self.blob = blob
        self.tensors = tensors
        self._sampler: _Sampler | None = None

    def summary(self) -> bytes:
        """Cheap enough for every step: all of a light piece, a few elements of each tensor."""
        if not self.tensors:
            return self.blob
        addresses = list(map(torch.Tensor.data_ptr, self.tensors))
        if self._sampler is None or self._sampler.addresses != addresses:
            self._sampler = _Sampler(self.tensors, addresses)
        return self._blob_hash + self._sampler.read()

    def version(self) -> int:
        """Grows with every write that autograd would notice."""
        return sum([tensor._version for tensor in self._versioned])

    def digest(self) -> str:
        """Depends on every byte. Sums on the device do the bulk, so it runs at memory speed."""
        parts = []
        for tensor in self.tensors:
            parts += _reduce(_codec.byte_view(tensor))
        return short_hash(self.blob + _codec.host_bytes(parts))

    @cached_property
    def _blob_hash(self) -> bytes:
        return short_hash(self.blob).encode()

    @cached_property
    def _versioned(self) -> list[torch.Tensor]:
        return [tensor for tensor in self.tensors if not tensor.is_inference()]


class _Sampler:
    """Reads a few elements of each tensor, for as long as they stay at `addresses`."""

    def __init__(self, tensors: Sequence[torch.Tensor], addresses: list[int]) -> None:
        self.addresses = addresses
        # With cold caches, one PyTorch operation costs more than all of these together.
        self._views: list[memoryview] = []
        self._groups: dict[object, list[torch.Tensor]] = {}
        for probe in [_probe(tensor) for tensor in tensors if tensor.numel()]:
            size, stride = probe.element_size(), probe.stride(0)
            if probe.is_cpu and size in _FORMATS:
                span = (ctypes.c_char * (((len(probe) - 1) * stride + 1) * size)).from_address(
                    probe.data_ptr()
                )
                self._views.append(memoryview(span).cast("B").cast(_FORMATS[size])[::stride])
            else:
                self._groups.setdefault((probe.dtype, probe.device), []).append(probe)

    def read(self) -> bytes:
        samples = list(map(memoryview.tobytes, self._views))
        if self._groups:
            samples.append(_codec.host_bytes([torch.cat(group) for group in self._groups.values()]))
        return b"".join(samples)


def _probe(tensor: torch.Tensor) -> torch.Tensor:
    """A live view of elements spread over the tensor, or over its longest axis."""
    if tensor.is_contiguous():
        length, stride = tensor.numel(), 1
    else:
        length, stride = max(zip(tensor.shape, tensor.stride()))
    count = min(length, _SAMPLES_PER_TENSOR)
    # Steps that end on the last element, so that they do not all fall into one column.
    return tensor.as_strided((count,), (stride * ((length - 1) // max(count - 1, 1)) or 1,))


def _reduce(data: torch.Tensor) -> list[torch.Tensor]:
    """Row and column sums of the words, which also notice a permutation, and the rest as it is."""
    row_bytes = _ROW_WORDS * _WORD_BYTES
    whole = len(data) // row_bytes * row_bytes
    if not whole:
        return [data]
    if data.storage_offset() % _WORD_BYTES:
        data = data.clone()
    words = data[:whole].view(torch.int64).view(-1, _ROW_WORDS)
    return [words.sum(0), words.sum(1), data[whole:]]
