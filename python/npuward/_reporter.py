"""The interface for a loop that a framework owns."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable
from typing import NoReturn

import torch
import torch.distributed as dist

from npuward._errors import TERMINATED_STATUS, FatalError
from npuward._gradients import first_trained
from npuward._launcher import find_launcher
from npuward._signals import on_sigterm
from npuward._waiting import WaitMeter

# If Gloo's own thread frees a tensor just as Python shuts down, the process aborts. So we free them.
_recent_works: collections.deque[object] = collections.deque(maxlen=8)


class Reporter:
    """Reports progress and saves, and turns SIGTERM into a step at which all ranks stop.

    The framework keeps its own process group and checkpoints. Until closed, SIGTERM does not
    end the process. Given the `model`, it also reports each step's own compute time.
    """

    def __init__(self, model: torch.nn.Module | None = None) -> None:
        self._hooks = contextlib.ExitStack()
        self._terminating = False
        self._launcher = find_launcher()
        self._meter: WaitMeter | None = None
        self._hooks.enter_context(on_sigterm(self._on_sigterm))
        if self._launcher:
            self._launcher.attach(on_order=None)
            if model is not None:
                self._meter = self._hooks.enter_context(WaitMeter(_synchronize))
                self._meter.watch(first_trained(model.parameters()))

    def resumed(self, step: int) -> None:
        """Call with the step that training starts from. Refuses one before the last confirmed save."""
        committed = int(os.environ.get("NPUWARD_COMMITTED_STEP") or 0) if self._launcher else 0
        if self._launcher and step < committed:
            text = (
                f"training starts from step {step}, but this job has saved step {committed}; "
                "the script must resume from its checkpoints, and every node must see them"
            )
            self._launcher.report_failure(self._launcher.generation, "fatal", text)
            raise FatalError(text)

    def progress(self, step: int) -> None:
        """Call after each step, with the number of steps finished."""
        if self._launcher:
            timing = {"computeSeconds": self._meter.compute_seconds()} if self._meter else {}
            self._launcher.send("progress", step=step, **timing)
        if self._meter:
            self._meter.restart()

    def should_stop(self) -> bool:
        """Whether any rank has had SIGTERM. A collective: call it on all ranks after each step."""
        return _on_any_rank(self._terminating)

    def saved(self, step: int, commit: Callable[[], None] | None = None) -> None:
        """Call on all ranks once each has written its part. Returns when all have.

        `commit` then runs on every rank before the save is reported, to mark it complete.
        """
        _on_any_rank(False)
        if commit:
            commit()
            _on_any_rank(False)
        if self._launcher:
            self._launcher.send("saved", step=step)

    def exit(self) -> NoReturn:
        """Ends the process after the last save, with a status that does not look like success."""
        raise SystemExit(TERMINATED_STATUS)

    def close(self) -> None:
        """Call when training has finished. A SIGTERM that no step has answered takes effect now."""
        self._hooks.close()
        if self._launcher:
            self._launcher.send("detached")
        if self._terminating:
            self.exit()

    def _on_sigterm(self) -> None:
        self._terminating = True


def _device() -> torch.device:
    """Where the default group wants its tensors."""
    backend = str(dist.get_backend()) if dist.is_initialized() else "gloo"
    kind = {"hccl": "npu", "nccl": "cuda"}.get(backend)
    return torch.device(kind, getattr(torch, kind).current_device()) if kind else torch.device("cpu")


def _synchronize() -> None:
    if (device := _device()).type != "cpu":
        getattr(torch, device.type).current_stream().synchronize()


def _on_any_rank(flag: bool) -> bool:
    if not dist.is_initialized():
        return flag
    flags = torch.tensor([int(flag)], dtype=torch.int32, device=_device())
    work = dist.all_reduce(flags, dist.ReduceOp.MAX, async_op=True)
    assert work
    _recent_works.append(work)
    work.wait()
    return bool(flags.item())
