"""One membership of this rank in a group: joining it, working together, and leaving it."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist

from npuward._backends import Gloo
from npuward._channel import Channel
from npuward._directory import Directory
from npuward._errors import GroupError, Interrupted
from npuward._evidence import Offer
from npuward._interruption import Interruption
from npuward._memory import Memory
from npuward._plan import Share, can_hand_over
from npuward._record import RECORD_BYTES_MAX
from npuward._rendezvous import Venue
from npuward._restoring import agree_on_source, restore
from npuward._saving import save
from npuward._stop import StopAgreement

# How long an optimizer step may delay an abort that would tear it.
_UPDATE_GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class Settings:
    backend: type[Gloo]
    checkpoint_dir: Path
    checkpoint_every: int
    timeout: timedelta | None


class Generation:
    def __init__(self, venue: Venue, settings: Settings, memory: Memory, report: Callable[..., None]) -> None:
        self.venue = venue
        self.memory = memory
        self.report = report
        self.interruption = Interruption()
        self.backend = settings.backend(self.interruption)
        self.stop = StopAgreement(self.interruption)
        # Clear from an optimizer step until its commit.
        self.settled = threading.Event()
        self.settled.set()
        self.saved_step: int | None = None
        self._settings = settings
        self._channel: Channel
        self._directory: Directory

    def join(self, committed_step: int | None, supervised: bool) -> Share:
        venue = self.venue
        store = self._meet(range(venue.world))
        # Survivors have time for its checksums now, while a replacement is still starting.
        offer, records = self.memory.offer(venue.rank, self._directory)
        if supervised and venue.world > 1:
            offer.ranks_on_node = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
            offer.guard = self.memory.shelf.listen(venue.host, venue.port)
        try:
            self.backend.form(
                dist.PrefixStore("group", store), venue.rank, venue.world, self._settings.timeout
            )
        except RuntimeError as error:
            raise GroupError(f"the process group did not form: {error}") from error
        share = agree_on_source(self._channel, offer, committed_step)
        if share.guardian:
            self.memory.shelf.entrust(share.guardian)
        restore(share, records, venue, self._channel, self.backend, self._directory, self.memory)
        self.saved_step = share.saved_step
        if not supervised and self.saved_step is None:
            # New processes make the initial state again, so it needs no checkpoint.
            self.saved_step = 0
        self.stop.start(lambda: dist.PrefixStore("stop", venue.connect()), venue.rank, venue.world)
        return share

    def dump(self, survivors: Sequence[int]) -> None:
        self._meet(sorted(survivors))
        self.report("saved", step=save(self._channel, self._directory, self.memory))

    def is_checkpoint_due(self, step: int) -> bool:
        every = self._settings.checkpoint_every
        return self.saved_step is None or step // every > self.saved_step // every

    def save(self) -> None:
        if self.saved_step != self.memory.step:
            self.saved_step = save(self._channel, self._directory, self.memory)
        if self.saved_step:
            self.report("saved", step=self.saved_step)

    def hand_over(self, leaving: Sequence[int]) -> None:
        """Makes the state of the `leaving` ranks outlive them."""
        channel, commit = self._channel, self.memory.ledger.commit
        assert commit
        record = commit.pack()

        def judge(questions: list[Any]) -> list[bool]:
            offers = [Offer.parse(offer) for offer, _ in questions]
            fit = all(size <= RECORD_BYTES_MAX for _, size in questions)
            return [fit and can_hand_over(offers, leaving)] * len(offers)

        offer, _ = self.memory.offer(self.venue.rank, self._directory)
        staying = [rank for rank in range(self.venue.world) if rank not in leaving]
        if not channel.decide([offer, len(record)], judge):
            self.save()
        elif self.venue.rank in leaving:
            heirs = {staying[0], staying[-1]}
            channel.put({f"bequest/{heir}/{self.venue.rank}": record for heir in heirs})
        elif self.venue.rank in (staying[0], staying[-1]):
            keys = [f"bequest/{self.venue.rank}/{rank}" for rank in leaving]
            self.memory.shelf.bequests = channel.take(keys)
        channel.barrier()

    def finish(self) -> None:
        """Returns once every rank has come here."""
        self._channel.barrier()
        self.stop.close(wait=True)
        # The store's host may exit as soon as it has passed this one.
        with contextlib.suppress(RuntimeError, Interrupted):
            self.backend.wait([dist.barrier(async_op=True)])

    def expect_no_order(self) -> None:
        """From now on, a wait for the peers ends when one of them has gone."""
        self.interruption.is_hopeless = self.backend.is_broken

    def is_disturbed(self) -> bool:
        return self.interruption.is_set or self.backend.is_broken()

    def interrupt(self) -> None:
        """Makes the training thread give up this generation. For any other thread."""
        self.interruption.set()
        if self.backend.abort_drops_work:
            self.settled.wait(_UPDATE_GRACE_SECONDS)
        self.backend.abort()
        self.memory.shelf.unblock()

    def release(self) -> threading.Thread:
        self.stop.close(wait=False)
        self.memory.shelf.disconnect()
        return self.backend.release()

    def _meet(self, members: Sequence[int]) -> dist.Store:
        venue = self.venue
        self._directory = Directory(self._settings.checkpoint_dir, venue.job, venue.generation)
        try:
            store = self.interruption.call(venue.connect)
        except RuntimeError as error:
            raise GroupError(f"cannot reach the store at {venue.host}: {error}") from error
        self._channel = Channel(store, venue.rank, members, self.interruption)
        return store
