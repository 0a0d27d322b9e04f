"""What a rank says about its state at one moment, in a form that can outlive the process."""

from __future__ import annotations

import json
import struct
import zlib
from dataclasses import dataclass, field

# The store refuses much larger values.
RECORD_BYTES_MAX = 4 * 1024 * 1024

_WORD = struct.Struct(">I")
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass
class Header:
    """Describes a *commit* (a step boundary) or a *preview* (just before gradients are sent)."""

    rank: int
    world: int
    # The generation that reached this state. A recovery from memory does not change it, so
    # all ranks' commits of one state share (generation, step), and no other state does.
    generation: int
    step: int
    # 0 in a commit; else which preview since the last commit this is.
    serial: int
    # For each piece, a hash over all the values it has had. Equal lineages mark replicas.
    lineage: dict[str, str]
    # The pieces whose tensors are only in the rank's memory.
    heavy: list[str]
    # Whether the lineages cover a whole step. Before that, shards may still look alike.
    proven: bool = False
    # The pieces that have ever changed between the last preview of a step and its commit.
    late: list[str] = field(default_factory=list)
    # In a commit: the [step, serial] and the lineages of the last preview before it.
    follows: list[int] = field(default_factory=list)
    before: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.rank}/{self.generation}/{self.step}/{self.serial}"

    @property
    def label(self) -> tuple[int, int]:
        return self.generation, self.step


@dataclass
class Record:
    header: Header
    # The light pieces.
    blobs: dict[str, bytes]

    def pack(self) -> bytes:
        sizes = {name: len(blob) for name, blob in self.blobs.items()}
        head = _dumps([vars(self.header), sizes]).encode()
        body = b"".join([_WORD.pack(len(head)), head, *self.blobs.values()])
        return _WORD.pack(zlib.crc32(body)) + body

    @staticmethod
    def unpack(data: bytes) -> Record | None:
        """None if the record is torn, as when its writer was killed."""
        body = data[_WORD.size :]
        if len(body) < _WORD.size or _WORD.unpack_from(data)[0] != zlib.crc32(body):
            return None
        offset = _WORD.size + _WORD.unpack_from(body)[0]
        header, sizes = json.loads(body[_WORD.size : offset])
        blobs = {}
        for name, size in sizes.items():
            blobs[name] = body[offset : offset + size]
            offset += size
        return Record(Header(**header), blobs)
