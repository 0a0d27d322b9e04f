"""Keeps a rank's latest records where its death does not reach them.

The stash, a memory file of the launcher's, outlives the process. A copy at a *guardian*, a rank
on another node if there is one, outlives the node and lets survivors save for the dead.
Neither is waited for: a record that did not arrive only means that the recovery uses the checkpoint.
"""

from __future__ import annotations

import contextlib
import hmac
import logging
import os
import secrets
import socket
import struct
import threading
from typing import Any

from npuward._record import RECORD_BYTES_MAX, Header, Record

_log = logging.getLogger("npuward")

# Two commits, since survivors can be a step apart, and the latest preview.
_SLOTS = 3
_PREVIEW_SLOT = 2
_FRAME = struct.Struct(">BI")
_SLOT_BYTES = _FRAME.size + RECORD_BYTES_MAX
_HANDSHAKE_SECONDS = 2.0
_BATCH_BYTES = 32 * 1024


class Shelf:
    def __init__(self, stash_fd: int | None) -> None:
        self._stash_fd = stash_fd
        self._own: dict[int, Record] = {}
        self._next_commit_slot = 0
        self._guardian: socket.socket | None = None
        self._guard: _Guard | None = None
        self._of_ward: dict[int, bytes] = {}
        # The last commits of the ranks that left in a pause.
        self.bequests: list[bytes] = []

    def publish(self, record: Record) -> None:
        slot = _PREVIEW_SLOT
        if not record.header.serial:
            slot, self._next_commit_slot = self._next_commit_slot, 1 - self._next_commit_slot
        self._own[slot] = record
        if self._stash_fd is None and self._guardian is None:
            return
        data = record.pack()
        if len(data) > RECORD_BYTES_MAX:
            return
        frame = _FRAME.pack(slot, len(data)) + data
        if self._stash_fd is not None:
            os.pwrite(self._stash_fd, frame, slot * _SLOT_BYTES)
        if self._guardian:
            # The guardian's death is for the collectives to report.
            with contextlib.suppress(OSError):
                self._guardian.sendall(frame, socket.MSG_NOSIGNAL)

    def records(self) -> dict[str, Record]:
        others = map(Record.unpack, [*self._of_ward.values(), *self.bequests])
        return {record.header.key: record for record in [*others, *self._mine()] if record}

    def own_headers(self) -> list[Header]:
        """Of this process or its predecessor, the latest first."""
        return sorted((r.header for r in self._mine()), key=lambda h: h.label, reverse=True)

    def listen(self, store_host: str, store_port: int) -> dict[str, Any]:
        """Starts to guard whichever rank is given the returned address."""
        self._guard = _Guard(store_host, store_port, self._of_ward)
        return self._guard.address

    def entrust(self, address: dict[str, Any]) -> None:
        try:
            link = socket.create_connection((address["host"], address["port"]), _HANDSHAKE_SECONDS)
            link.settimeout(None)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(address["token"].encode(), socket.MSG_NOSIGNAL)
            self._guardian = link
        except OSError as error:
            _log.warning(
                "npuward: cannot reach the rank at %s (%s), so losing this node would mean "
                "returning to the checkpoint", address["host"], error,
            )  # fmt: skip

    def unblock(self) -> None:
        """Frees a rank that is writing to a stopped guardian. For any thread."""
        _shut(self._guardian, socket.SHUT_WR)

    def disconnect(self) -> None:
        guardian, guard, self._guardian, self._guard = self._guardian, self._guard, None, None
        if guardian:
            guardian.close()
        if guard:
            guard.close()

    def _mine(self) -> list[Record]:
        stashed = [self._read_stash(slot) for slot in range(_SLOTS) if slot not in self._own]
        return [*filter(None, stashed), *self._own.values()]

    def _read_stash(self, slot: int) -> Record | None:
        if self._stash_fd is None:
            return None
        prefix = os.pread(self._stash_fd, _FRAME.size, slot * _SLOT_BYTES)
        length = min(_FRAME.unpack(prefix.ljust(_FRAME.size, b"\0"))[1], RECORD_BYTES_MAX)
        return Record.unpack(os.pread(self._stash_fd, length, slot * _SLOT_BYTES + _FRAME.size))


class _Guard:
    """Takes one connection, from the rank that knows the token, and keeps what it sends."""

    def __init__(self, store_host: str, store_port: int, slots: dict[int, bytes]) -> None:
        family, _, _, _, store = socket.getaddrinfo(store_host, store_port)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as route:
            # Sends nothing, but tells which of our addresses faces the job's network.
            route.connect(store)
            host = route.getsockname()[0]
        self._listener = socket.create_server((host, 0), family=family)
        self._token = secrets.token_hex(16)
        self.address = {"host": host, "port": self._listener.getsockname()[1], "token": self._token}
        self._slots = slots
        self._link: socket.socket | None = None
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="npuward-guard", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Returns once all that has arrived is read."""
        self._closing = True
        _shut(self._listener, socket.SHUT_RD)
        _shut(self._link, socket.SHUT_RD)
        self._thread.join()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            with self._listener:
                while not self._admit(self._listener.accept()[0]):
                    pass
            assert self._link
            # The kernel keeps the records just as safe, and waking for each would slow training.
            self._link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _BATCH_BYTES)
            with self._link, self._link.makefile("rb", 2 * _BATCH_BYTES) as stream:
                if self._closing:
                    _shut(self._link, socket.SHUT_RD)
                while len(prefix := stream.read(_FRAME.size)) == _FRAME.size:
                    slot, length = _FRAME.unpack(prefix)
                    if slot >= _SLOTS or length > RECORD_BYTES_MAX:
                        return
                    if len(data := stream.read(length)) == length:
                        self._slots[slot] = data

    def _admit(self, link: socket.socket) -> bool:
        link.settimeout(_HANDSHAKE_SECONDS)
        with contextlib.suppress(OSError):
            if hmac.compare_digest(link.recv(len(self._token)), self._token.encode()):
                link.settimeout(None)
                self._link = link
                return True
        link.close()
        return False


def _shut(link: socket.socket | None, how: int) -> None:
    if link:
        with contextlib.suppress(OSError):
            link.shutdown(how)
