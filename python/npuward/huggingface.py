"""A callback for Hugging Face's Trainer, which keeps its own checkpoints. See docs/frameworks.md."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from npuward._reporter import Reporter

__all__ = ["NpuwardCallback", "last_checkpoint"]

# Trainer writes a checkpoint in place, so a folder's existence does not show that it is whole.
_CONFIRMED = "npuward-confirmed-step"


def last_checkpoint(output_dir: str | os.PathLike[str]) -> str | None:
    """The newest checkpoint that every rank finished, for `resume_from_checkpoint`."""
    root = Path(output_dir)
    if (root / _CONFIRMED).exists():
        step = int((root / _CONFIRMED).read_text())
    else:
        # Checkpoints from before the callback was added.
        step = max(_saved_steps(root), default=0)
    return str(root / f"checkpoint-{step}") if step else None


class NpuwardCallback(TrainerCallback):
    """Reports steps and saves, and on SIGTERM saves at a step that all ranks agree on, then exits."""

    def __init__(self) -> None:
        self._reporter: Reporter
        self._stopping = False

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._reporter = Reporter(kwargs.get("model"))
        self._reporter.resumed(state.global_step)
        saved = _saved_steps(Path(_output(args)))
        # Trainer deletes old checkpoints before the other ranks have finished the new one. It
        # spares the best one, and unfinished later ones, at the expense of the previous.
        if args.save_total_limit:
            spared = bool(args.metric_for_best_model) + sum(step > state.global_step for step in saved)
            args.save_total_limit = max(args.save_total_limit, 2 + spared)
        if state.global_step in [0, *saved]:
            _confirm(args, state.global_step)

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._reporter.progress(state.global_step)
        self._stopping = self._reporter.should_stop()
        if self._stopping:
            control.should_save = True
            # An evaluation would have the last word on whether to save.
            if args.save_strategy == "best":
                control.should_evaluate = False

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._reporter.saved(state.global_step, commit=lambda: _confirm(args, state.global_step))
        if self._stopping:
            # Were train() to return, the script would go on to publish an unfinished model.
            self._reporter.exit()

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self._reporter.close()


def _saved_steps(root: Path) -> list[int]:
    names = (re.fullmatch(r"checkpoint-(\d+)", path.name) for path in root.glob("checkpoint-*"))
    return [int(name[1]) for name in names if name]


def _output(args: TrainingArguments) -> str:
    assert args.output_dir
    return args.output_dir


def _confirm(args: TrainingArguments, step: int) -> None:
    if args.should_save:
        draft = Path(_output(args), f".{_CONFIRMED}.new")
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w") as file:
            file.write(f"{step}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(draft.with_name(_CONFIRMED))
