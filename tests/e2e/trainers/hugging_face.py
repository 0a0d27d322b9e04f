"""Trains a tiny GPT-2 with Trainer. Rank 1 sends itself each STEP:SIGNAL once."""

import hashlib
import os
import signal
import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed

from npuward.huggingface import NpuwardCallback, last_checkpoint

out = Path(sys.argv[1])
# Otherwise Trainer loads the optimizer onto "cpu:0", which PyTorch refuses.
os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"


class Saboteur(TrainerCallback):
    def on_train_begin(self, args, state, control, **kwargs):
        if args.process_index == 0:
            with (out / "starts").open("a") as file:
                print(state.global_step, file=file)

    def on_step_begin(self, args, state, control, **kwargs):
        for fault in sys.argv[2:]:
            step, name = fault.split(":")
            if (args.process_index, state.global_step) == (1, int(step)) and not (out / fault).exists():
                (out / fault).touch()
                # What a rank that dies in the middle of a save leaves behind.
                (out / "checkpoint-999").mkdir(exist_ok=True)
                os.kill(os.getpid(), signal.Signals[name])


set_seed(0)
torch.set_num_threads(1)
model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2))
arguments = TrainingArguments(
    out,
    max_steps=16,
    save_steps=5,
    save_total_limit=1,
    per_device_train_batch_size=2,
    use_cpu=True,
    ddp_backend="gloo",
    disable_tqdm=True,
    report_to=[],
)
data = [{"input_ids": row, "labels": row} for row in torch.randint(50, (128, 8))]
trainer = Trainer(model, arguments, train_dataset=data, callbacks=[NpuwardCallback(), Saboteur()])
trainer.train(resume_from_checkpoint=last_checkpoint(out))

weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
(out / f"final-{arguments.process_index}").write_text(hashlib.sha256(weights).hexdigest())
# PyTorch aborts if one of Gloo's threads still frees a collective's tensors while the interpreter exits.
torch.distributed.barrier()
torch.distributed.destroy_process_group()
