"""All that a rank keeps from one generation to the next."""

from __future__ import annotations

from typing import Any

from npuward._ddp import BucketLayouts
from npuward._directory import Directory
from npuward._evidence import Offer
from npuward._ledger import Ledger
from npuward._parts import Part, parts_of
from npuward._record import Record
from npuward._seeds import Seeds
from npuward._shelf import Shelf


class Memory:
    def __init__(self, objects: dict[str, Any], stash_fd: int | None) -> None:
        self.seeds = Seeds()
        self.shelf = Shelf(stash_fd)
        self.layouts = BucketLayouts()
        self._lasting = [self.seeds.part, self.layouts.part]
        for name, thing in objects.items():
            self._lasting += parts_of(name, thing)
        self._setup_values = [(part, part.read()) for part in self._lasting if part.loop_only]
        self.ledger = Ledger({}, self.shelf.publish)
        self.reset_parts()

    @property
    def step(self) -> int:
        return self.ledger.commit.header.step if self.ledger.commit else 0

    def add(self, parts: list[Part]) -> None:
        self.ledger.parts.update({part.name: part for part in parts})

    def reset_parts(self) -> None:
        """Returns to what the user's function found the first time, but for the values."""
        self.seeds.rewind()
        self.ledger.parts.clear()
        self.add(self._lasting)
        for part, value in self._setup_values:
            part.write(value)

    def offer(self, member: int, directory: Directory) -> tuple[Offer, dict[str, Record]]:
        """What this rank can contribute, and the records that it names."""
        records = self.shelf.records()
        offer = Offer(
            member,
            [record.header for record in records.values()],
            roles=[[header.rank, header.world] for header in self.shelf.own_headers()],
            pristine=self.ledger.pristine,
            checkpoints=directory.checkpoints(),
            directory=directory.identity,
        )
        if self.ledger.commit and self.ledger.is_whole():
            offer.holds, offer.digests = self.ledger.commit.header, self.ledger.digests()
        return offer, records
