"""Recognises the texts of Ascend's repairable device errors, on any backend."""

from __future__ import annotations

from collections.abc import Iterator

# After one of these, whatever is in the device's memory is suspect.
_MEMORY_FAULTS = ("UCE ERROR", "HBM MULTI BIT ECC ERROR", "SUSPECT MEM ERROR")
_LINK_FAULTS = ("HCCS LINK ERROR", "UB LINK ERROR", "HCCL OP RETRY FAILED", "SUSPECT REMOTE ERROR")


def runtime_texts(error: BaseException) -> str:
    """The texts of the RuntimeErrors among `error` and its causes, as PyTorch raises no other."""
    return "\n".join(str(cause) for cause in _chain(error) if isinstance(cause, RuntimeError))


def is_memory_fault(text: str) -> bool:
    return any(fault in text for fault in _MEMORY_FAULTS)


def is_device_fault(text: str) -> bool:
    return is_memory_fault(text) or any(fault in text for fault in _LINK_FAULTS)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
