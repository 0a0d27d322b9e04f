"""A rank without PyTorch, for tests of signals and supervision. It leaves marks in the working directory."""

import argparse
import os
import signal
import sys
import threading
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--on-sigterm", choices=["save", "ignore", "die"], default="save")
parser.add_argument(
    "--signal", type=signal.Signals.__getitem__, default="SIGTERM", help="in place of SIGTERM"
)
parser.add_argument("--save-seconds", type=float, default=0)
parser.add_argument("--save-until", default=".", metavar="FILE", help="the save lasts until it exists")
parser.add_argument("--rank-1-quits", action="store_true", help="at once and with status 143, while 0 saves")
parser.add_argument("--rank", default=os.environ.get("RANK"))
options = parser.parse_args()
generation = os.environ["NPUWARD_GENERATION"]


def mark(what):
    with open("marks", "a") as marks:
        marks.write(f"{what} {generation} {options.rank} {os.getpid()}\n")


def on_sigterm(*_):
    mark("sigterm")
    asked_to_stop.set()


def start_data_loader():
    if os.fork() == 0:
        signal.signal(options.signal, lambda *_: mark("loader-sigterm"))
        parent = os.getppid()
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(0)


asked_to_stop = threading.Event()
start_data_loader()
if options.on_sigterm != "die":
    signal.signal(options.signal, on_sigterm)
mark("started")
while not Path("finish").exists():
    if asked_to_stop.is_set() and options.on_sigterm == "save":
        if options.rank_1_quits and options.rank == "1":
            sys.exit(143)
        time.sleep(options.save_seconds)
        while not Path(options.save_until).exists():
            time.sleep(0.02)
        print(f"rank {options.rank} has saved")
        mark("saved")
        sys.exit(0)
    time.sleep(0.02)
mark("finished")
