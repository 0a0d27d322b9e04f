"""Capturing state, noticing that it has changed, and keeping records of it."""

import collections
import math
import os

import numpy
import pytest
import torch
from torch import nn

from npuward import _codec
from npuward._memory import Memory
from npuward._piece import Piece
from npuward._shelf import Shelf

CPU = torch.device("cpu")


def test_a_state_dict_comes_back_with_its_types():
    tree = {
        1: (None, True, 2**80, -math.inf, 0.1, "é\udc80", b"\0"),
        "nested": [collections.Counter([3, 3]), collections.deque([1], 4), {2}, torch.Size([2]), torch.int8],
        "default": collections.defaultdict(list, a=[1]),
        "numpy": [numpy.float32(1.5), numpy.arange(6).reshape(2, 3).T],
        "tensors": [torch.tensor(3), torch.ones(0), torch.rand(2, 3).bfloat16().T, torch.rand(99) > 0.5],
    }
    blob, large = _codec.encode(tree, inline_bytes_max=64)
    assert len(large) == 1
    assert repr(_codec.decode(blob, large, CPU)) == repr(tree)


@pytest.mark.parametrize("change", [lambda t: t.flip(0), lambda t: t.flip(1), torch.neg, lambda t: t.T])
def test_the_digest_notices_rearrangement(change):
    tensor = torch.rand(256, 256)
    assert Piece(b"", [change(tensor)]).digest() != Piece(b"", [tensor]).digest()
    assert Piece(b"", [change(tensor)]).digest() == Piece(b"", [change(tensor).contiguous()]).digest()


def committed(model, stash=None):
    memory = Memory({"model": model}, stash)
    for step in range(2):
        memory.ledger.advance(memory.ledger.capture(), (0, 1, 1), step, thorough=False)
    return memory


@pytest.mark.parametrize(
    ("write", "is_whole"),
    [
        pytest.param(lambda w: w.detach()[7, 3].add_(1), False, id="one element"),
        pytest.param(lambda w: w.data.mul_(0.99), False, id="behind autograd's back"),
        pytest.param(lambda w: w.detach().copy_(w.clone()), True, id="the same values"),
        pytest.param(lambda w: setattr(w, "data", w.data + 1), True, id="into new memory"),
    ],
)
def test_a_write_before_the_optimizer_step_is_noticed_or_undone(write, is_whole):
    model = nn.Linear(64, 64)
    before = model.weight.detach().clone()
    ledger = committed(model).ledger

    write(model.weight)

    assert ledger.is_whole() == is_whole
    if is_whole:
        ledger.undo_setup(CPU)
        assert torch.equal(model.weight, before)


def test_an_aborted_evaluation_is_undone():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    ledger = committed(model).ledger

    model(torch.rand(4, 2))
    model.eval().requires_grad_(False)
    ledger.undo_setup(CPU)

    assert model[1].num_batches_tracked == 0
    assert model[1].training
    assert model[0].weight.requires_grad


def test_a_successor_reads_the_stash_but_no_torn_record(tmp_path):
    stash = os.open(tmp_path / "stash", os.O_RDWR | os.O_CREAT)
    committed(nn.BatchNorm1d(2), stash)
    assert [header.step for header in Shelf(stash).own_headers()] == [1, 0]

    os.pwrite(stash, b"torn", 100)

    assert [header.step for header in Shelf(stash).own_headers()] == [1]
    os.close(stash)
