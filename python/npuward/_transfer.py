"""Carries out assemblies: small data goes through the store, tensors through the group."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.distributed as dist

from npuward import _codec
from npuward._backends import Gloo
from npuward._channel import Channel
from npuward._errors import GroupError
from npuward._evidence import Assembly, Source
from npuward._ledger import Ledger
from npuward._piece import Piece
from npuward._record import Record


def exchange_blobs(
    channel: Channel,
    assemblies: Sequence[Assembly],
    records: dict[str, Record],
    ledger: Ledger | None,
) -> list[tuple[Assembly, dict[str, bytes]]]:
    """The blobs of this member's assemblies. Those of heavy pieces only if given a `ledger`."""

    def own_blob(name: str, source: Source) -> bytes:
        return _held(ledger, name).blob if source.digest else records[source.key].blobs[name]

    outgoing: dict[str, bytes] = {}
    mine: list[tuple[Assembly, dict[str, bytes]]] = []
    incoming: dict[str, tuple[dict[str, bytes], str]] = {}
    for assembly in assemblies:
        blobs: dict[str, bytes] = {}
        if assembly.member == channel.member:
            mine.append((assembly, blobs))
        for name, source in assembly.sources.items():
            key = channel.scoped(f"blob/{assembly.member}/{assembly.header.rank}/{name}")
            if source.digest and ledger is None:
                continue
            if source.member == channel.member == assembly.member:
                blobs[name] = own_blob(name, source)
            elif source.member == channel.member:
                outgoing[key] = own_blob(name, source)
            elif assembly.member == channel.member:
                incoming[key] = blobs, name
    channel.put(outgoing)
    for (blobs, name), blob in zip(incoming.values(), channel.take(list(incoming))):
        blobs[name] = blob
    return mine


def exchange_tensors(
    backend: Gloo,
    assemblies: Sequence[Assembly],
    own: Assembly,
    blobs: dict[str, bytes],
    ledger: Ledger,
) -> dict[str, Piece]:
    """Sends what others need from this member, and returns the pieces of its `own` assembly."""
    moves = [
        (name, assembly.sources[name].member, assembly.member)
        for assembly in assemblies
        for name in assembly.header.heavy
    ]
    given = {name for name, sender, _ in moves if sender == own.member}
    pieces = {name: Piece(blob) for name, blob in blobs.items()}
    works = []
    wires: list[tuple[torch.Tensor, torch.Tensor]] = []
    received = []
    for name, sender, receiver in moves:
        if sender == receiver == own.member:
            pieces[name] = _held(ledger, name)
        elif sender == own.member:
            for data in _rows(_held(ledger, name)):
                works.append(dist.isend(data.to(backend.device), receiver))
        elif receiver == own.member:
            ledger.dirty = True
            part = None if name in given else ledger.parts.get(name)
            room = part.capture().tensors if part and part.bulk else []
            pieces[name] = Piece(blobs[name], _codec.allocate(blobs[name], room, backend.device))
            received.append(name)
            for data in _rows(pieces[name]):
                wires.append((data, data.to(backend.device)))
                works.append(dist.irecv(wires[-1][1], sender))
    if works:
        backend.wait(works)
    for data, wire in wires:
        if wire is not data:
            data.copy_(wire)
    for name in received:
        if pieces[name].digest() != own.sources[name].digest:
            raise GroupError(f"{name} arrived damaged from rank {own.sources[name].member}")
    return pieces


def _held(ledger: Ledger | None, name: str) -> Piece:
    piece = ledger.piece(name) if ledger else None
    assert piece, "the plan names only pieces that this member offered"
    return piece


def _rows(piece: Piece) -> list[torch.Tensor]:
    return [_codec.byte_view(tensor) for tensor in piece.tensors if tensor.numel()]
