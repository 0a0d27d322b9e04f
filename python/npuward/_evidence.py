"""Works out one rank's state at one commit from what the living ranks hold. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npuward._record import Header


@dataclass
class Offer:
    """What one member of a new generation has."""

    member: int
    # Every record that it can hand out: its own, its predecessor's and its peers'.
    headers: list[Header] = field(default_factory=list)
    # The commit whose heavy pieces are whole in its memory, and their digests.
    holds: Header | None = None
    digests: dict[str, str] = field(default_factory=dict)
    # Its [rank, world size] in the generations that it, or its predecessor, committed in.
    roles: list[list[int]] = field(default_factory=list)
    # Whether its objects are still as the script made them.
    pristine: bool = True
    # The manifests of the checkpoints it can see, by name, and which directory that is.
    checkpoints: dict[str, dict[str, Any]] = field(default_factory=dict)
    directory: str = ""
    # Where it takes another rank's records, and how many ranks share its node.
    guard: dict[str, Any] | None = None
    ranks_on_node: int = 1

    @staticmethod
    def parse(data: dict[str, Any]) -> Offer:
        headers = [Header(**header) for header in data["headers"]]
        holds = data["holds"] and Header(**data["holds"])
        return Offer(**{**data, "headers": headers, "holds": holds})


@dataclass
class Source:
    """Where a piece is: in a record that `member` has, or with a digest, in its memory."""

    member: int
    key: str = ""
    digest: str = ""


@dataclass
class Assembly:
    """How `member` puts together the commit that `header` describes."""

    member: int
    header: Header
    sources: dict[str, Source]

    @staticmethod
    def parse(data: dict[str, Any]) -> Assembly:
        sources = {name: Source(**source) for name, source in data["sources"].items()}
        return Assembly(data["member"], Header(**data["header"]), sources)


class UnprovenError(Exception):
    """The state cannot be shown to be right. The text says why."""


class Evidence:
    """All that the members know about the commit that `reference` belongs to."""

    def __init__(self, offers: Sequence[Offer], reference: Header) -> None:
        self.world = reference.world
        self._step = reference.step
        self._keepers: dict[str, list[int]] = defaultdict(list)
        self._commits: dict[int, Header] = {}
        self._previews: dict[int, list[Header]] = defaultdict(list)
        self._holders: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for offer in offers:
            for header in offer.headers:
                self._keepers[header.key].append(offer.member)
                if not header.serial and header.label == reference.label:
                    self._commits[header.rank] = header
                elif header.serial and header.generation == reference.generation:
                    self._previews[header.rank].append(header)
            if offer.holds and offer.holds.label == reference.label:
                for name, digest in offer.digests.items():
                    self._holders[name, offer.holds.lineage[name]][offer.member] = digest
        commits = self._commits.values()
        self._late = {name for commit in commits for name in commit.late}
        self._follows = {tuple(commit.follows) for commit in commits}
        # What became of each lineage between the last preview and the commit.
        self._outcomes: dict[tuple[str, str], dict[str, Header]] = defaultdict(dict)
        for commit in commits:
            for name, lineage in commit.before.items():
                self._outcomes[name, lineage][commit.lineage[name]] = commit

    def assemble(self, rank: int, member: int) -> Assembly:
        """How `member` can get the state of `rank`."""
        header, origins = self._describe(rank)
        sources = {}
        for index, (name, lineage) in enumerate(header.lineage.items()):
            if name in header.heavy:
                sources[name] = self._holder(name, lineage, rank, member, turn=rank + index)
            else:
                keepers = self._keepers[origins[name].key]
                sources[name] = Source(member if member in keepers else keepers[0], origins[name].key)
        return Assembly(member, header, sources)

    def lineage(self, rank: int, name: str) -> str | None:
        """The lineage of one piece of `rank`, if it can be told."""
        try:
            if rank in self._commits:
                return self._commits[rank].lineage.get(name)
            return self._origin(self._last_preview(rank), name).lineage[name]
        except UnprovenError:
            return None

    def _describe(self, rank: int) -> tuple[Header, dict[str, Header]]:
        """The rank's commit, and for each piece, a record that describes it."""
        if commit := self._commits.get(rank):
            return commit, dict.fromkeys(commit.lineage, commit)
        # The rank sent its gradients, so others finished the step, but it never did.
        preview = self._last_preview(rank)
        origins = {name: self._origin(preview, name) for name in preview.lineage}
        commit = replace(
            preview,
            step=self._step,
            serial=0,
            lineage={name: origin.lineage[name] for name, origin in origins.items()},
            heavy=[name for name, origin in origins.items() if name in origin.heavy],
            late=sorted(self._late.union(preview.late)),
            follows=[preview.step, preview.serial],
            before=preview.lineage,
        )
        return commit, origins

    def _last_preview(self, rank: int) -> Header:
        for preview in self._previews[rank]:
            if preview.proven and self._follows == {(preview.step, preview.serial)}:
                return preview
        raise UnprovenError(f"no record of rank {rank} at step {self._step} survives")

    def _origin(self, preview: Header, name: str) -> Header:
        changes_late = name in self._late or name in preview.late
        if not changes_late and name not in preview.heavy:
            return preview
        outcomes = list(self._outcomes[name, preview.lineage.get(name, "")].values())
        if len(outcomes) != 1:
            raise UnprovenError(
                f"rank {preview.rank} did not finish step {preview.step}, "
                f"and its {name} is not shown to be a replica"
            )
        return outcomes[0]

    def _holder(self, name: str, lineage: str, rank: int, member: int, turn: int) -> Source:
        holders = self._holders[name, lineage]
        agree = len(set(holders.values())) == 1
        if member in holders and (agree or member == rank):
            return Source(member, digest=holders[member])
        if not holders:
            raise UnprovenError(f"no survivor holds {name} of rank {rank} at step {self._step}")
        if not agree:
            raise UnprovenError(f"the replicas of {name} differ at step {self._step}")
        donor = list(holders)[turn % len(holders)]
        return Source(donor, digest=holders[donor])
