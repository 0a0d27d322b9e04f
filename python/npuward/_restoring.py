"""Brings every member of a new generation to the same step."""

from __future__ import annotations

from dataclasses import replace

from npuward import _files
from npuward._backends import Gloo
from npuward._channel import Channel
from npuward._directory import Directory
from npuward._errors import FatalError
from npuward._evidence import Assembly, Offer
from npuward._memory import Memory
from npuward._piece import Piece
from npuward._plan import Share, plan_restore
from npuward._record import Record
from npuward._rendezvous import Venue
from npuward._transfer import exchange_blobs, exchange_tensors


def agree_on_source(channel: Channel, offer: Offer, committed_step: int | None) -> Share:
    answer = channel.decide(
        offer, lambda offers: plan_restore(list(map(Offer.parse, offers)), committed_step)
    )
    return Share(**{**answer, "assemblies": list(map(Assembly.parse, answer["assemblies"]))})


def restore(
    share: Share,
    records: dict[str, Record],
    venue: Venue,
    channel: Channel,
    backend: Gloo,
    directory: Directory,
    memory: Memory,
) -> None:
    ledger = memory.ledger
    if share.source == "fatal":
        raise FatalError(f"{share.note} ({directory.root})")
    if share.source == "restart":
        raise RuntimeError(f"training must start over: {share.note}, and no checkpoint is visible")
    if share.source == "fresh":
        ledger.forget()
        return

    if share.source == "memory":
        [(own, blobs)] = exchange_blobs(channel, share.assemblies, records, ledger)
        pieces = exchange_tensors(backend, share.assemblies, own, blobs, ledger)
        header = own.header
        digests = {name: own.sources[name].digest for name in header.heavy}
    else:
        header, pieces, digests = _files.read_rank(directory.root / share.checkpoint, share.slot)
    if share.source == "checkpoint" or header.world != venue.world:
        # A state of its own, which no earlier record may be mixed with.
        place = {"rank": venue.rank, "world": venue.world, "generation": venue.generation}
        header = replace(header, **place, follows=[], before={})  # type: ignore[arg-type]
    if share.newcomer:
        own_pieces = _newcomers_own(share, pieces, venue, backend, memory)
        pieces.update(own_pieces)
        header.lineage.update({name: f"{header.key}/{name}" for name in own_pieces})
    ledger.adopt(header, pieces, digests, backend.device)


def _newcomers_own(
    share: Share, borrowed: dict[str, Piece], venue: Venue, backend: Gloo, memory: Memory
) -> dict[str, Piece]:
    """A rank that a job grows by must not repeat another rank's data or random numbers."""
    own = [part for part in memory.ledger.parts.values() if not part.borrowable]
    seeds = memory.seeds.part
    if seeds.name not in share.replicated:
        seeds.load(borrowed[seeds.name], backend.device)
        memory.seeds.branch(venue.rank, share.step)
    return {part.name: part.capture() for part in [seeds, *own] if part.name not in share.replicated}
