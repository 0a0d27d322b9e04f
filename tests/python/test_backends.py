"""Leaving a group, and telling waiting from computing."""

import sys
import threading
import time
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from harness import wait_for
from npuward._backends import Gloo, Hccl
from npuward._errors import Interrupted
from npuward._interruption import Interruption
from npuward._waiting import WaitMeter, describe_threads


@pytest.fixture
def pair():
    """This thread's backend as rank 0, and the bare group of rank 1."""
    store, backend, peers = dist.HashStore(), Gloo(Interruption()), []
    # PyTorch's own prefixes for the first group. Older versions have others.
    pytest.importorskip("torch", minversion="2.6")
    keys = dist.PrefixStore("cpu/", dist.PrefixStore("0/", store))
    thread = threading.Thread(target=lambda: peers.append(dist.ProcessGroupGloo(keys, 1, 2)))
    thread.start()
    backend.form(store, 0, 2, None)
    thread.join()
    yield backend, peers[0]
    backend.abort()
    backend.release().join()


def test_a_group_that_never_forms_gives_way_to_the_next():
    store, interruption = dist.HashStore(), Interruption()
    stuck = Gloo(interruption)
    threading.Thread(target=lambda: (wait_for(store.num_keys), interruption.set())).start()
    with pytest.raises(Interrupted):
        stuck.form(store, 0, 2, None)
    stuck.release().join()

    backend = Gloo(Interruption())
    backend.form(dist.HashStore(), 0, 1, None)
    assert list(dist.distributed_c10d._world.pg_names.values()) == ["0"]
    backend.release().join()


def test_a_blocked_rank_is_waiting_until_an_abort_frees_it(pair):
    backend, _ = pair
    trainer = threading.current_thread()

    def is_blocked():
        stack = describe_threads(trainer)
        return stack["waiting"] and "all_reduce" in stack["text"]

    assert not backend.is_broken()
    threading.Thread(target=lambda: (wait_for(is_blocked), backend.abort())).start()
    with pytest.raises(RuntimeError):
        dist.all_reduce(torch.ones(1))
    assert backend.is_broken()


def test_a_rank_asleep_in_its_own_code_is_not_waiting():
    wake = threading.Event()
    sleeper = threading.Thread(target=lambda: wake.wait())
    sleeper.start()
    wait_for(lambda: "wake.wait()" in describe_threads(sleeper)["text"].split("Thread ")[1])
    assert not describe_threads(sleeper)["waiting"]
    wake.set()


def test_waiting_for_gradients_is_not_compute_time(pair):
    _, peer = pair
    model = torch.nn.Linear(2, 1, bias=False)
    wrapper = torch.nn.parallel.DistributedDataParallel(model, init_sync=False)
    trainer, delays = threading.current_thread(), []

    def straggle():
        wait_for(lambda: meter._backward_ended and describe_threads(trainer)["waiting"])
        began = time.perf_counter()
        time.sleep(0.05)
        delays.append(time.perf_counter() - began)
        peer.allreduce(torch.ones(2)).wait()

    began = time.perf_counter()
    with WaitMeter() as meter:
        meter.watch(model.parameters())
        threading.Thread(target=straggle).start()
        wrapper(torch.ones(2)).backward()
        assert 0 < meter.compute_seconds() < time.perf_counter() - began - delays[0]


def test_an_npu_is_stopped_once_and_restarted_before_the_next_group(monkeypatch):
    calls = []
    npu = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: 3,
        set_device=lambda index: None,
        stop_device=lambda index: calls.append(("stop", index)),
        restart_device=lambda index: calls.append(("restart", index)),
    )
    groups = SimpleNamespace(
        reinit_process_group=lambda rebuild_link: calls.append(("rebuild", rebuild_link))
    )
    monkeypatch.setitem(sys.modules, "torch_npu", SimpleNamespace(npu=npu, distributed=groups))
    # A build without torch_npu knows neither the device nor the backend.
    monkeypatch.setattr(Hccl, "name", "gloo")
    monkeypatch.setattr(Hccl, "device_type", "cpu")
    backend = Hccl(Interruption())
    backend.form(dist.HashStore(), 0, 1, None)

    backend.abort()
    backend.abort()
    backend.release().join()
    backend.abort()

    assert calls == [("stop", 3), ("restart", 3), ("rebuild", True)]
    assert not dist.is_initialized()
    assert backend.is_peer_failure("NPU function error: FORCE STOP")
