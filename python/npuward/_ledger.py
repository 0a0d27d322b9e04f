"""Keeps track of the last commit of this rank, and whether its memory still holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from npuward._errors import FatalError
from npuward._parts import Part
from npuward._piece import Piece, short_hash
from npuward._record import Header, Record


@dataclass
class _Held:
    """A piece of the commit, with the marks that show later writes to its tensors."""

    piece: Piece
    summary: bytes
    version: int
    digest: str | None = None

    @staticmethod
    def of(piece: Piece, digest: str | None = None) -> _Held:
        return _Held(piece, piece.summary(), piece.version() if piece.tensors else 0, digest)


class Ledger:
    def __init__(self, parts: dict[str, Part], publish: Callable[[Record], None]) -> None:
        self.parts = parts
        self.commit: Record | None = None
        # Set while the heavy pieces are being changed, by an optimizer or by a peer's data.
        self.dirty = False
        self.pristine = True
        self._publish = publish
        self._held: dict[str, _Held] = {}
        self._preview: Header | None = None
        self._summaries: dict[str, bytes] = {}
        self._lineage: dict[str, str] = {}
        self._known_digests: dict[str, str] = {}

    @property
    def previewed(self) -> bool:
        return self._preview is not None

    def piece(self, name: str) -> Piece | None:
        return self._held[name].piece if name in self._held else None

    def preview(self, generation: int, step: int) -> None:
        """Publishes the light pieces as they are in the middle of `step`."""
        assert self.commit
        blobs = dict(self.commit.blobs)
        for name, part in self.parts.items():
            if not part.bulk:
                piece = part.capture()
                self._observe(name, piece.summary())
                if piece.tensors:
                    blobs.pop(name, None)
                else:
                    blobs[name] = piece.blob
        last = self.commit.header
        serial = self._preview.serial + 1 if self._preview else 1
        heavy = [name for name in self._lineage if name not in blobs]
        self._preview = Header(
            last.rank, last.world, generation, step, serial, dict(self._lineage), heavy,
            last.proven, last.late,
        )  # fmt: skip
        self._publish(Record(self._preview, blobs))

    def capture(self) -> dict[str, _Held]:
        return {name: _Held.of(part.capture()) for name, part in self.parts.items()}

    def advance(self, held: dict[str, _Held], place: tuple[int, int, int], step: int, thorough: bool) -> None:
        """Commits `held` for a (rank, world, generation). `thorough` reads every byte."""
        last = self.commit.header if self.commit else None
        changed = {name for name in held if held[name].summary != self._summaries.get(name)}
        if last is None or not last.proven:
            # Ranks may well differ until their first step has synchronised them.
            self._summaries, self._lineage, thorough = {}, {}, True
        self._held = held
        for name, entry in held.items():
            self._observe(name, entry.summary)
        if thorough:
            for name, digest in self.digests().items():
                self._extend(name, digest.encode())
        heavy = [name for name, entry in held.items() if entry.piece.tensors]
        header = Header(*place, step, 0, dict(self._lineage), heavy, proven=last is not None)
        if last:
            header.late = last.late
        if preview := self._preview:
            header.follows, header.before = [preview.step, preview.serial], preview.lineage
            header.late = sorted(changed.union(header.late))
        self._settle(header)

    def is_whole(self) -> bool:
        """Whether the heavy pieces are still those of the commit."""
        try:
            return bool(self.commit) and not self.dirty and all(map(self._is_intact, self._held))
        except RuntimeError:
            # The device's memory cannot be read.
            return False

    def has_changed(self) -> bool:
        """Whether something has written to a heavy piece since the commit."""
        return any(
            self.parts[name].capture().summary() != held.summary
            for name, held in self._held.items()
            if held.piece.tensors
        )

    def digests(self) -> dict[str, str]:
        """Of the heavy pieces, which must be whole."""
        digests = {}
        for name, held in self._held.items():
            if held.piece.tensors:
                digests[name] = held.digest = held.digest or held.piece.digest()
        self._known_digests.update(digests)
        return digests

    def adopt(
        self, header: Header, pieces: dict[str, Piece], digests: dict[str, str], device: torch.device
    ) -> None:
        """Makes `pieces` the commit, and loads them into the objects that exist so far."""
        if missing := [name for name in self.parts if name not in pieces]:
            raise FatalError(f"the saved state has no {missing[0]!r}; it has {sorted(pieces)}")
        # Loading what memory already holds changes no tensor, so it stays fit to be a source.
        self.dirty = self.dirty or any(
            piece.tensors and piece is not self.piece(name) for name, piece in pieces.items()
        )
        self.pristine = self.pristine and not header.proven
        self._held = {name: _Held.of(piece, digests.get(name)) for name, piece in pieces.items()}
        self._known_digests = dict(digests)
        self._lineage = dict(header.lineage)
        self._summaries = {name: held.summary for name, held in self._held.items()}
        self.load([name for name, part in self.parts.items() if not part.loop_only], device)
        self._settle(header)

    def load(self, names: Iterable[str], device: torch.device) -> None:
        """Writes pieces of the commit into the user's objects."""
        for name in names:
            if name not in self._held:
                raise FatalError(f"the saved state has no {name!r}; it has {sorted(self._held)}")
            self.parts[name].load(self._held[name].piece, device)
            self._follow(name)

    def undo_setup(self, device: torch.device) -> None:
        """Takes back what the user's code has done to the commit on its way to the loop."""
        if unused := [name for name in self._held if name not in self.parts]:
            raise FatalError(f"the saved state has {unused[0]!r}, but this State does not")
        for name, part in self.parts.items():
            held = self._held[name]
            if part.capture().summary() == held.summary:
                self._follow(name)
            elif self._is_intact(name):
                self.load([name], device)
            else:
                self.dirty = True
                raise FatalError(
                    f"the restored {name} was overwritten before the loop over steps() began; "
                    "initialise it outside the recoverable function, or only if state.step == 0"
                )

    def forget(self) -> None:
        self.commit, self._preview, self._held, self.dirty = None, None, {}, False

    def _follow(self, name: str) -> None:
        """Makes a heavy piece alias the object's present tensors, which have the same values."""
        held = self._held[name]
        if held.piece.tensors:
            self._held[name] = _Held.of(self.parts[name].capture(), held.digest)
            self._summaries[name] = self._held[name].summary

    def _is_intact(self, name: str) -> bool:
        held = self._held[name]
        if not held.piece.tensors:
            return True
        if held.piece.summary() != held.summary:
            return False
        # DDP's broadcasts write the values that are there already.
        return held.piece.version() == held.version or (held.piece.digest() == self._known_digests.get(name))

    def _observe(self, name: str, summary: bytes) -> None:
        if self._summaries.get(name) != summary:
            self._summaries[name] = summary
            self._extend(name, summary)

    def _extend(self, name: str, value: bytes) -> None:
        self._lineage[name] = short_hash(self._lineage.get(name, "").encode() + value)

    def _settle(self, header: Header) -> None:
        blobs = {n: held.piece.blob for n, held in self._held.items() if not held.piece.tensors}
        self.commit, self._preview, self.dirty = Record(header, blobs), None, False
        self._publish(self.commit)
