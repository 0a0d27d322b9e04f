"""The checkpoint directory: checkpoints that are whole or absent, and who may commit them.

A generation writes inside a *desk* of its own, and commits by renaming out of it. A newer
generation or job takes the older desks away, so the file system itself refuses a stale commit,
with no lock and no window between a check and the rename.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from npuward._errors import FatalError, GroupError

FORMAT = 1
_MANIFEST = "manifest.json"


class Directory:
    def __init__(self, root: Path, job: str, generation: int) -> None:
        """Claims `root` for a generation. Each of its ranks does so before it looks inside."""
        self.root = root
        self._job = hashlib.sha256(job.encode()).hexdigest()[:12]
        self._generation = generation
        self._writers = root / ".writers"
        self._desk = self._writers / f"{self._job}.{generation}"
        with self._fenced():
            self._set_up_desk()
            # Of two rivals that both have a desk by now, at least one sees the other.
            self._check_not_superseded()
            self._remove_rivals()
            # Ranks that read the same value share the directory.
            self.identity = (self._desk / "identity").read_text()
        # A stale rank that comes late may make the desk again, but never this folder in it.
        self._drawer = self._desk / self.identity

    def checkpoints(self) -> dict[str, dict[str, Any]]:
        """The manifests by name. Step 0 only serves to roll back the job that wrote it."""
        manifests = {}
        for path in self._complete():
            try:
                manifests[path.name] = _read_manifest(path)
            except FatalError:
                # Another rank may have just removed it, in favour of a later one.
                if path.exists():
                    raise
        return {name: m for name, m in manifests.items() if m["step"] or m["job"] == self._job}

    @contextlib.contextmanager
    def create(self, step: int, name: str) -> Iterator[IO[bytes]]:
        """A file of the coming checkpoint of `step`, on disk when the block ends."""
        with self._fenced():
            self._draft(step).mkdir(exist_ok=True)
            with (self._draft(step) / name).open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())

    def commit(self, step: int, facts: dict[str, Any]) -> None:
        """Call once every rank has written its files."""
        manifest = {"format": FORMAT, "step": step, "job": self._job, **facts}
        with self.create(step, _MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        with self._fenced():
            _sync(self._draft(step))
            self._draft(step).rename(self.root / self._draft(step).name)
        _sync(self.root)

    def keep_only(self, step: int) -> None:
        """Call once the checkpoint of `step` is committed in every rank's directory."""
        for path in self._complete():
            if path.name != self._draft(step).name:
                with self._fenced():
                    doomed = path.rename(self._drawer / f"old-{path.name}")
                shutil.rmtree(doomed, ignore_errors=True)

    def _draft(self, step: int) -> Path:
        return self._drawer / f"step-{step:08}.{self._job}.{self._generation}"

    def _complete(self) -> list[Path]:
        return sorted(self.root.glob(f"step-[0-9]*.{'[0-9a-f]' * len(self._job)}.[0-9]*"))

    def _set_up_desk(self) -> None:
        if self._desk.exists():
            return
        identity = secrets.token_hex(8)
        candidate = self._writers / f"new-{identity}"
        (candidate / identity).mkdir(parents=True)
        (candidate / "identity").write_text(identity)
        try:
            candidate.rename(self._desk)
        except OSError:
            shutil.rmtree(candidate)
            if not self._desk.exists():
                raise

    def _desks(self) -> list[tuple[Path, str, int]]:
        names = [(path, *path.name.partition(".")[::2]) for path in self._writers.iterdir()]
        return [(path, job, int(number)) for path, job, number in names if number.isdigit()]

    def _check_not_superseded(self) -> None:
        if (self._writers / f"{self._job}.retired").exists():
            raise FatalError(f"another job has taken over the checkpoint directory {self.root}")
        for _, job, generation in self._desks():
            if job == self._job and generation > self._generation:
                raise GroupError(f"generation {generation} has taken over {self.root}")

    def _remove_rivals(self) -> None:
        for path, job, generation in self._desks():
            if job != self._job:
                (self._writers / f"{job}.retired").touch()
            elif generation >= self._generation:
                continue
            with contextlib.suppress(FileNotFoundError):
                doomed = path.rename(self._writers / f"old-{secrets.token_hex(8)}")
                shutil.rmtree(doomed, ignore_errors=True)

    @contextlib.contextmanager
    def _fenced(self) -> Iterator[None]:
        """Explains a failure that comes from the desk having been taken away."""
        try:
            yield
        except FileNotFoundError:
            if self._writers.exists():
                self._check_not_superseded()
            raise


def _read_manifest(checkpoint: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((checkpoint / _MANIFEST).read_bytes())
        version = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FatalError(f"cannot read the checkpoint {checkpoint}: {error}") from error
    if version != FORMAT:
        raise FatalError(f"the checkpoint {checkpoint} has format {version}, and this npuward reads {FORMAT}")
    return manifest


def _sync(directory: Path) -> None:
    fd = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
