"""Where and as whom a rank meets its peers: by a launcher's order, or by torchrun's variables."""

from __future__ import annotations

import os
import secrets
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist

# An ordered store is listening already. Waiting for peers is bounded by the launcher instead.
_CONNECT_TIMEOUT = timedelta(seconds=30)
_WAIT_TIMEOUT = timedelta(days=1)
_GREETING_POLL_SECONDS = 0.01


@dataclass
class Venue:
    job: str
    generation: int
    rank: int
    world: int
    host: str = ""
    port: int = 0
    # Keeps this meeting apart from earlier ones in the same store.
    prefix: str = "npuward"
    # The store, if this process hosts it.
    own_store: dist.Store | None = None

    def connect(self) -> dist.Store:
        """A connection of its own, since a waiting client blocks all its other users."""
        if not self.host:
            assert self.own_store
            return dist.PrefixStore(self.prefix, self.own_store)
        store = dist.TCPStore(self.host, self.port, is_master=False, timeout=_CONNECT_TIMEOUT)
        store.set_timeout(_WAIT_TIMEOUT)
        return dist.PrefixStore(self.prefix, store)

    def export(self) -> None:
        os.environ.update(
            RANK=str(self.rank),
            WORLD_SIZE=str(self.world),
            MASTER_ADDR=self.host,
            MASTER_PORT=str(self.port),
        )


def ordered_venue(job: str, order: dict[str, Any], rank: int, world: int) -> Venue:
    return Venue(job, order["generation"], rank, world, order["storeHost"], order["storePort"])


def venue_from_environment() -> Venue:
    world = int(os.environ.get("WORLD_SIZE", "1"))
    if world == 1:
        return Venue(secrets.token_hex(8), 1, 0, 1, own_store=dist.HashStore())
    store, rank, world = next(dist.rendezvous("env://"))
    token = _agree_on_token(dist.PrefixStore("npuward/greeting", store), rank, world)
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return Venue(token, 1, rank, world, host, port, f"npuward/{token}", store)


def _agree_on_token(store: dist.Store, rank: int, world: int) -> str:
    """torchrun keeps its store across restarts, so any fixed key may hold a dead rank's value."""
    nonce = secrets.token_hex(8)
    if rank:
        store.set(f"hello/{rank}", nonce)
        token = store.get(f"reply/{nonce}").decode()
        store.add(f"{token}/{rank}", 1)  # A counter, since PyTorch 2.1 has no Store.check.
        return token
    for peer in range(1, world):
        while not store.add(f"{nonce}/{peer}", 0):
            store.set(f"reply/{store.get(f'hello/{peer}').decode()}", nonce)
            if not store.add(f"{nonce}/{peer}", 0):
                time.sleep(_GREETING_POLL_SECONDS)
    return nonce
