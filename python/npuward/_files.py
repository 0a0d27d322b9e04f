"""The files of one checkpoint: a record for each rank, and each distinct heavy piece once."""

from __future__ import annotations

import pickle
from pathlib import Path

import torch

from npuward._directory import Directory
from npuward._errors import FatalError
from npuward._piece import Piece, short_hash
from npuward._record import Header, Record


def write_rank(
    directory: Directory, header: Header, blobs: dict[str, bytes], digests: dict[str, str]
) -> None:
    """In this record a heavy piece's digest stands in for its contents."""
    record = Record(header, {**blobs, **{name: d.encode() for name, d in digests.items()}})
    with directory.create(header.step, f"rank-{header.rank}.record") as file:
        file.write(record.pack())


def write_piece(directory: Directory, step: int, name: str, piece: Piece, digest: str) -> None:
    structure = torch.frombuffer(bytearray(piece.blob), dtype=torch.uint8)
    with directory.create(step, _piece_file(name, digest)) as file:
        torch.save({"structure": structure, "tensors": list(map(_compact, piece.tensors))}, file)


def read_rank(checkpoint: Path, rank: int) -> tuple[Header, dict[str, Piece], dict[str, str]]:
    """A rank's header, pieces and digests, all checked against damage."""
    path = checkpoint / f"rank-{rank}.record"
    try:
        record = Record.unpack(path.read_bytes())
        if record is None:
            raise ValueError("its checksum is wrong")
        pieces = {name: Piece(blob) for name, blob in record.blobs.items()}
        digests = {name: record.blobs[name].decode() for name in record.header.heavy}
        for name, digest in digests.items():
            path = checkpoint / _piece_file(name, digest)
            saved = torch.load(path, map_location="cpu", weights_only=True)
            pieces[name] = Piece(bytes(saved["structure"].tolist()), saved["tensors"])
            if pieces[name].digest() != digest:
                raise ValueError("its checksum is wrong")
    except (OSError, ValueError, RuntimeError, EOFError, KeyError, pickle.PickleError) as error:
        raise FatalError(f"cannot read the checkpoint file {path}: {error}") from error
    return record.header, pieces, digests


def _piece_file(name: str, digest: str) -> str:
    # Two pieces can be equal, and two ranks must not write one file.
    return f"{short_hash((name + digest).encode())}.pt"


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """torch.save() would write the whole storage behind a view."""
    is_view = tensor.untyped_storage().nbytes() > tensor.numel() * tensor.element_size()
    return tensor.to("cpu", copy=is_view)
