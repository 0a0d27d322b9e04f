"""Writes one checkpoint together, as all ranks or as the survivors of a fault."""

from __future__ import annotations

from typing import Any

from npuward import _files
from npuward._channel import Channel
from npuward._directory import Directory
from npuward._evidence import Assembly, Offer, UnprovenError
from npuward._memory import Memory
from npuward._plan import Chore, plan_save
from npuward._transfer import exchange_blobs


def save(channel: Channel, directory: Directory, memory: Memory) -> int:
    """Returns the step, once its checkpoint is complete on every rank."""
    offer, records = memory.offer(channel.member, directory)
    answer = channel.decide(offer, lambda offers: plan_save(list(map(Offer.parse, offers))))
    chore = Chore(**{**answer, "assemblies": list(map(Assembly.parse, answer["assemblies"]))})
    if chore.refusal:
        raise UnprovenError(chore.refusal)
    for assembly, blobs in exchange_blobs(channel, chore.assemblies, records, ledger=None):
        digests = {name: assembly.sources[name].digest for name in assembly.header.heavy}
        _files.write_rank(directory, assembly.header, blobs, digests)
    for name in chore.writes:
        piece = memory.ledger.piece(name)
        assert piece
        _files.write_piece(directory, chore.step, name, piece, offer.digests[name])
    channel.barrier()
    if chore.commits:
        directory.commit(chore.step, _facts(chore))
    channel.barrier()
    if chore.commits:
        directory.keep_only(chore.step)
    return chore.step


def _facts(chore: Chore) -> dict[str, Any]:
    return {"worldSize": chore.world, "replicated": chore.replicated, "sharded": chore.sharded}
