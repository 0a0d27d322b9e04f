"""Chooses where a generation's state comes from, and who writes what into a checkpoint. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from npuward._evidence import Assembly, Evidence, Offer, UnprovenError
from npuward._record import Header

T = TypeVar("T")


@dataclass
class Share:
    """One member's part in restoring the state."""

    # fresh, memory or checkpoint; or restart (new processes must start over) or fatal.
    source: str
    step: int = 0
    note: str = ""
    # The newest checkpoint that every member can see, and its step.
    checkpoint: str = ""
    saved_step: int | None = None
    # Whose state it takes. A newcomer to a grown job has none, and borrows what it can.
    slot: int = 0
    newcomer: bool = False
    # After a resize: the pieces that were the same on every rank.
    replicated: list[str] = field(default_factory=list)
    # The address of the rank that is to keep its records.
    guardian: dict[str, Any] | None = None
    # Its own assembly and those that it contributes to, in one order for all members.
    assemblies: list[Assembly] = field(default_factory=list)


@dataclass
class Chore:
    """One member's part in writing a checkpoint, or in `refusal`, why there can be none."""

    refusal: str = ""
    step: int = 0
    world: int = 0
    replicated: list[str] = field(default_factory=list)
    sharded: list[str] = field(default_factory=list)
    assemblies: list[Assembly] = field(default_factory=list)
    # The heavy pieces that it writes, and whether it commits in its directory.
    writes: list[str] = field(default_factory=list)
    commits: bool = False


def plan_restore(offers: Sequence[Offer], committed_step: int | None) -> list[Share]:
    """`offers` are those of ranks 0 to N-1 of the new generation."""
    name, manifest = _newest_common_checkpoint(offers)
    saved_step = manifest.get("step")
    floor = max(committed_step or 0, saved_step or 0)
    try:
        shares = _newest(offers, floor, lambda held: _from_memory(offers, held))
    except UnprovenError as reason:
        shares = _without_memory(offers, manifest, committed_step, str(reason))
    # A node's ranks are consecutive, so this far on is the next node, if there is one.
    shift = max(offer.ranks_on_node for offer in offers) % len(offers) or 1
    guardians = [offer.guard for offer in [*offers[shift:], *offers[:shift]]]
    return [
        replace(share, checkpoint=name, saved_step=saved_step, guardian=guardian)
        for share, guardian in zip(shares, guardians)
    ]


def plan_save(offers: Sequence[Offer]) -> list[Chore]:
    """Plans a checkpoint of every rank's state, though only some of the ranks may be left."""
    floor = _newest_common_checkpoint(offers)[1].get("step", 0)
    try:
        return _newest(offers, floor, lambda held: _chores(offers, held))
    except UnprovenError as reason:
        return [Chore(refusal=str(reason)) for _ in offers]


def can_hand_over(offers: Sequence[Offer], leaving: Sequence[int]) -> bool:
    """Whether those who stay could restore every rank, given the records of those who leave."""
    remaining = [replace(o, holds=None) if o.member in leaving else o for o in offers]
    return plan_restore(remaining, None)[0].source == "memory"


def _newest(offers: Sequence[Offer], floor: int, attempt: Callable[[Header], T]) -> T:
    """Tries the commits that are whole in someone's memory, the latest first."""
    held = {offer.holds.label: offer.holds for offer in offers if offer.holds}
    reasons = []
    for label in sorted(held, reverse=True):
        if held[label].step < floor:
            reasons.append(f"the survivors are at step {held[label].step}, before step {floor}")
            continue
        try:
            return attempt(held[label])
        except UnprovenError as reason:
            reasons.append(str(reason))
    raise UnprovenError(reasons[0] if reasons else "no rank holds the whole state of a step")


def _from_memory(offers: Sequence[Offer], held: Header) -> list[Share]:
    evidence = Evidence(offers, held)
    replicated = []
    if held.world != len(offers):
        replicated = _replicated(evidence, held)
        if sharded := [name for name in held.heavy if name not in replicated]:
            raise UnprovenError(f"{sharded[0]} is not shown to be the same on every rank")
    slots = _slots(offers, held.world, inherit=False)
    assemblies = [
        evidence.assemble(held.rank if slot is None else slot, offer.member)
        for offer, slot in zip(offers, slots)
    ]
    involved = _by_member(assemblies)
    return [
        Share(
            "memory",
            held.step,
            slot=assembly.header.rank,
            newcomer=slot is None,
            replicated=replicated,
            assemblies=involved[assembly.member],
        )
        for assembly, slot in zip(assemblies, slots)
    ]


def _without_memory(
    offers: Sequence[Offer], manifest: dict[str, Any], committed_step: int | None, reason: str
) -> list[Share]:
    needed = max([committed_step or 0, *([] if manifest else _steps_seen(offers))])
    if needed > manifest.get("step", 0):
        blind = [offer.member for offer in offers if needed not in _steps_seen([offer])]
        note = (
            f"the checkpoint of step {needed} is not in the checkpoint directory of "
            f"{f'rank {blind[0]}' if blind else 'every rank'}; "
            "all nodes that may run the job must share that directory"
        )
        return [Share("fatal", note=note) for _ in offers]
    pristine = all(offer.pristine for offer in offers)
    if not manifest:
        return [Share("fresh") if pristine else Share("restart", note=reason) for _ in offers]
    world = manifest["worldSize"]
    if world != len(offers) and manifest["sharded"]:
        note = (
            f"the checkpoint of step {manifest['step']} was written by {world} ranks that each "
            f"hold their own {manifest['sharded'][0]}, so {len(offers)} ranks cannot load it"
        )
        return [Share("fatal", note=note) for _ in offers]
    return [
        Share(
            "checkpoint",
            manifest["step"],
            reason,
            slot=slot or 0,
            newcomer=slot is None,
            replicated=manifest["replicated"],
        )
        for slot in _slots(offers, world, inherit=True)
    ]


def _slots(offers: Sequence[Offer], world: int, inherit: bool) -> list[int | None]:
    """Which of `world` former ranks each member continues. A resize renumbers the survivors."""
    if world == len(offers):
        return [offer.member for offer in offers]
    owners: dict[int, int] = {}
    for offer in offers:
        if ranks := [rank for rank, size in offer.roles if size == world]:
            owners.setdefault(ranks[0], offer.member)
    slots = {member: rank for rank, member in owners.items()}
    if inherit:
        for rank in range(world):
            if rank not in owners:
                slots.setdefault(rank, rank)
    return [slots.get(offer.member) for offer in offers]


def _chores(offers: Sequence[Offer], held: Header) -> list[Chore]:
    evidence = Evidence(offers, held)
    members = {offer.member: offer for offer in offers}
    assemblies = [
        evidence.assemble(rank, rank if rank in members else offers[0].member) for rank in range(held.world)
    ]
    holders: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    committers: dict[str, int] = {}
    for offer in offers:
        committers.setdefault(offer.directory, offer.member)
        for name, digest in offer.digests.items():
            holders[offer.directory, name, digest].append(offer.member)
    # Replicas are written once into each directory.
    files = {
        (members[assembly.member].directory, name, assembly.sources[name].digest)
        for assembly in assemblies
        for name in assembly.header.heavy
    }
    writes = defaultdict(list)
    for turn, (directory, name, digest) in enumerate(sorted(files)):
        able = holders[directory, name, digest]
        if not able:
            raise UnprovenError(f"no survivor can write {name} into every checkpoint directory")
        writes[able[turn % len(able)]].append(name)
    versions = defaultdict(set)
    for _, name, digest in files:
        versions[name].add(digest)
    replicated = _replicated(evidence, held)
    involved = _by_member(assemblies)
    return [
        Chore(
            step=held.step,
            world=held.world,
            replicated=replicated,
            sharded=[name for name in sorted(versions) if len(versions[name]) > 1 or name not in replicated],
            assemblies=involved[offer.member],
            writes=writes[offer.member],
            commits=committers[offer.directory] == offer.member,
        )
        for offer in offers
    ]


def _replicated(evidence: Evidence, held: Header) -> list[str]:
    return [
        name
        for name, lineage in held.lineage.items()
        if all(evidence.lineage(rank, name) == lineage for rank in range(evidence.world))
    ]


def _by_member(assemblies: Sequence[Assembly]) -> dict[int, list[Assembly]]:
    involved = defaultdict(list)
    for assembly in assemblies:
        for member in {assembly.member, *(s.member for s in assembly.sources.values())}:
            involved[member].append(assembly)
    return involved


def _steps_seen(offers: Sequence[Offer]) -> list[int]:
    return [manifest["step"] for offer in offers for manifest in offer.checkpoints.values()]


def _newest_common_checkpoint(offers: Sequence[Offer]) -> tuple[str, dict[str, Any]]:
    manifests = offers[0].checkpoints
    common = [name for name in manifests if all(name in offer.checkpoints for offer in offers)]
    name = max(common, key=lambda name: (manifests[name]["step"], name), default="")
    return name, manifests.get(name, {})
