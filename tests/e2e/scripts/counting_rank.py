"""A rank without PyTorch or npuward. On SIGTERM it saves its step, once no file `hold` exists."""

import os
import signal
import time
from pathlib import Path

rank = os.environ.get("RANK", "0")
checkpoint = Path(f"checkpoint-{rank}")
step = int(checkpoint.read_text()) if checkpoint.exists() else 0
signals = []


def mark(what):
    with open("story", "a") as story:
        story.write(f"{what} {os.environ['NODE']} {rank} {step}\n")


signal.signal(signal.SIGTERM, lambda *_: (signals.append(1), mark("sigterm")))
mark("started")
while True:
    time.sleep(0.05)
    step += 1
    if signals:
        break
while Path("hold").exists():
    time.sleep(0.05)
# Under `| tee`, this fails if tee has been signalled too.
print("saving", flush=True)
checkpoint.write_text(str(step))
mark("saved")
