"""Reads and writes the user's objects, each as one or more parts that change independently.

Modules and optimizers are read directly. Their state_dict() may be a collective (FSDP, ZeRO),
which a rank with no group cannot run, and their load_state_dict() may copy or cast.
"""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from npuward import _codec
from npuward._errors import FatalError
from npuward._piece import Piece

# Tensors up to this size are copied out of the process every step.
LIGHT_TENSOR_BYTES_MAX = 64 * 1024
_MARSHAL_WITHOUT_REFERENCES = 2
_LOCAL_TENSORS = (torch.Tensor, nn.Parameter)

_Slots = dict[str, tuple[dict[str, Any], str]]


@dataclass
class Part:
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], None]
    # Equal results mean that the last capture still stands.
    signature: Callable[[], object] | None = None
    # Its tensors are aliased whatever their size, and it is only read between steps.
    bulk: bool = False
    # A rank that joins a growing job may take a peer's, even if the ranks' values differ.
    borrowable: bool = True
    # The user's setup code expects the value that it saw the first time.
    loop_only: bool = False
    _is_plain: bool = True
    _last: tuple[object, Piece] | None = None

    def capture(self) -> Piece:
        tree = None if self.signature else self.read()
        signature = self.signature() if self.signature else self._plain_signature(tree)
        if self._last is None or self._last[0] != signature:
            tree = self.read() if self.signature else tree
            try:
                blob, tensors = _codec.encode(tree, -1 if self.bulk else LIGHT_TENSOR_BYTES_MAX)
            except TypeError as error:
                raise TypeError(
                    f"the state of {self.name!r} holds {error}, which npuward cannot save; "
                    "use tensors, arrays, numbers, strings, lists and dictionaries"
                ) from None
            self._last = signature, Piece(blob, tensors)
        return self._last[1]

    def _plain_signature(self, tree: Any) -> object:
        """Much quicker than encoding, for a tree of built-in types. It is compared, never loaded."""
        if self._is_plain:
            try:
                return marshal.dumps(tree, _MARSHAL_WITHOUT_REFERENCES)
            except ValueError:
                self._is_plain = False
        return object()

    def load(self, piece: Piece, device: torch.device) -> None:
        self.write(_codec.decode(piece.blob, piece.tensors, device))
        self._last = None


class _BuffersPart(Part):
    """Their values change in every step, but their description hardly ever does."""

    _forms: object = None
    _head = b""

    def capture(self) -> Piece:
        buffers = self.read().values()
        forms = [
            None if buffer is None else (buffer.shape, buffer.dtype, buffer.is_cpu) for buffer in buffers
        ]
        tensors = [buffer for buffer in buffers if buffer is not None]
        if forms == self._forms:
            return Piece(self._head + _codec.host_bytes(tensors))
        piece = super().capture()
        if not piece.tensors:
            self._forms, self._head = forms, piece.blob.removesuffix(_codec.host_bytes(tensors))
        return piece


def parts_of(name: str, thing: Any) -> list[Part]:
    if isinstance(thing, nn.Module):
        contents = [_object_part(name, thing)] if _has_own_format(thing) else _module_parts(name, thing)
        return [_modes_part(f"{name}/modes", thing), *contents]
    if _is_zero(thing):
        return [_groups_part(f"{name}/groups", thing), *parts_of(f"{name}/shard", thing.optim)]
    if isinstance(thing, Optimizer) and type(thing).state_dict is Optimizer.state_dict:
        return [_groups_part(f"{name}/groups", thing), _moments_part(f"{name}/state", thing)]
    return [_object_part(name, thing)]


def parameters_of(thing: Any) -> list[torch.Tensor]:
    if isinstance(thing, nn.Module):
        return list(thing.parameters())
    if isinstance(thing, Optimizer):
        return [parameter for group in thing.param_groups for parameter in group["params"]]
    return []


def _has_own_format(module: nn.Module) -> bool:
    """Whether it may keep state that is neither a parameter, a buffer nor extra state."""
    return any(
        getattr(type(child), method) is not getattr(nn.Module, method)
        and not type(child).__module__.startswith("torch.distributed.")
        for child in module.modules()
        for method in ("state_dict", "_save_to_state_dict")
    )


def _is_zero(thing: Any) -> bool:
    package = sys.modules.get("torch.distributed.optim")
    return package is not None and isinstance(thing, package.ZeroRedundancyOptimizer)


def _local(value: Any) -> Any:
    """This rank's shard of a DTensor; anything else as it is."""
    return getattr(value, "_local_tensor", value)


def _addresses(values: Iterable[Any]) -> list[object]:
    return [value.data_ptr() if type(value) in _LOCAL_TENSORS else _address(value) for value in values]


def _address(value: Any) -> object:
    return _local(value).data_ptr() if isinstance(value, torch.Tensor) else value is None or object()


def _object_part(name: str, thing: Any) -> Part:
    def write(tree: Any) -> None:
        thing.load_state_dict(tree)
        # A GradScaler remembers the aborted step's unscale_(), and would refuse the next one.
        getattr(thing, "_per_optimizer_states", {}).clear()

    return Part(name, thing.state_dict, write, borrowable=isinstance(thing, nn.Module))


def _module_parts(name: str, root: nn.Module) -> list[Part]:
    parameters: _Slots = {}
    small: _Slots = {}
    large: _Slots = {}
    extras = {}
    for path, module in root.named_modules():
        prefix = f"{path}." if path else ""
        parameters.update({prefix + key: (module._parameters, key) for key in module._parameters})
        for key, buffer in module._buffers.items():
            if key not in module._non_persistent_buffers_set:
                size = 0 if buffer is None else buffer.numel() * buffer.element_size()
                slots = large if size > LIGHT_TENSOR_BYTES_MAX else small
                slots[prefix + key] = (module._buffers, key)
        if type(module).get_extra_state is not nn.Module.get_extra_state:
            extras[path] = module
    parts = []
    if parameters:
        parts.append(_slots_part(f"{name}/parameters", parameters, bulk=True))
    if small:
        parts.append(_slots_part(f"{name}/buffers", small, bulk=False))
    if large:
        parts.append(_slots_part(f"{name}/large buffers", large, bulk=True))
    if extras:
        parts.append(_extras_part(f"{name}/extra", extras))
    return parts


def _slots_part(name: str, slots: _Slots, bulk: bool) -> Part:
    def read() -> dict[str, Any]:
        return {path: _local(owner[key]) for path, (owner, key) in slots.items()}

    def write(saved: dict[str, Any]) -> None:
        if saved.keys() != slots.keys():
            odd = ", ".join(sorted(saved.keys() ^ slots.keys())[:5])
            raise FatalError(f"{name} does not match the saved state: only one of them has {odd}")
        for path, (owner, key) in slots.items():
            live, value = _local(owner[key]), saved[path]
            if _form(live) == _form(value):
                if live is not None and live.data_ptr() != value.data_ptr():
                    live.detach().copy_(value)
            elif isinstance(owner[key], nn.Parameter):
                raise FatalError(
                    f"{name} does not match the saved state: "
                    f"{path} is {_form(live)}, but was saved as {_form(value)}"
                )
            else:
                owner[key] = value

    def signature() -> object:
        return _addresses([owner[key] for owner, key in slots.values()])

    return Part(name, read, write, signature, bulk=True) if bulk else _BuffersPart(name, read, write)


def _form(tensor: torch.Tensor | None) -> str:
    return "absent" if tensor is None else f"{tensor.dtype} {list(tensor.shape)}"


def _modes_part(name: str, root: nn.Module) -> Part:
    """A fault during an evaluation must not leave the model in eval() or frozen."""
    modules, parameters = list(root.modules()), list(root.parameters())

    def read() -> list[bytes]:
        return [
            bytes([module.training for module in modules]),
            bytes([parameter.requires_grad for parameter in parameters]),
        ]

    def write(saved: list[bytes]) -> None:
        for module, training in zip(modules, saved[0]):
            module.training = bool(training)
        for parameter, trained in zip(parameters, saved[1]):
            if parameter.requires_grad != bool(trained):
                parameter.requires_grad = bool(trained)

    return Part(name, read, write, read, loop_only=True)


def _extras_part(name: str, modules: dict[str, nn.Module]) -> Part:
    def write(saved: dict[str, Any]) -> None:
        for path, module in modules.items():
            module.set_extra_state(saved[path])

    return Part(name, lambda: {path: m.get_extra_state() for path, m in modules.items()}, write)


def _groups_part(name: str, optimizer: Optimizer) -> Part:
    def read() -> list[dict[str, Any]]:
        return [
            {**group, "params": len(group["params"]), "param_names": None} for group in optimizer.param_groups
        ]

    def write(saved: list[dict[str, Any]]) -> None:
        sizes = [len(group["params"]) for group in optimizer.param_groups]
        saved_sizes = [group.pop("params") for group in saved]
        if sizes != saved_sizes:
            raise FatalError(
                f"{name} does not match the saved state: "
                f"its groups have {sizes} parameters, but were saved with {saved_sizes}"
            )
        for group, values in zip(optimizer.param_groups, saved):
            del values["param_names"]
            group.update(values)

    return Part(name, read, write)


def _moments_part(name: str, optimizer: Optimizer) -> Part:
    def read() -> dict[int, Any]:
        return {
            index: {key: _local(value) for key, value in optimizer.state[parameter].items()}
            for index, parameter in enumerate(parameters_of(optimizer))
            if optimizer.state.get(parameter)
        }

    def write(saved: dict[int, Any]) -> None:
        parameters = parameters_of(optimizer)
        optimizer.state.clear()
        for index, entry in saved.items():
            parameter = parameters[index]
            optimizer.state[parameter] = {k: _laid_out_as(parameter, v) for k, v in entry.items()}

    def signature() -> object:
        return _addresses([value for entry in optimizer.state.values() for value in entry.values()])

    return Part(name, read, write, signature, bulk=True)


def _laid_out_as(parameter: torch.Tensor, value: Any) -> Any:
    """Gives a per-element moment the sharding and strides of its parameter."""
    shard = _local(parameter)
    if not isinstance(value, torch.Tensor) or not value.dim() or value.shape != shard.shape:
        return value
    if shard is parameter and value.stride() == shard.stride():
        return value
    moment = torch.empty_like(parameter, dtype=value.dtype, requires_grad=False)
    _local(moment).copy_(value)
    return moment
