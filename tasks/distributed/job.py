"""A job's folder holds all that its workers need, so another machine needs no workspace."""

import io
import tarfile
from pathlib import Path
from typing import Any

CHUNK_BYTES = 2**22  # the store takes 8 MB at most


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description, self.log = folder / "job.json", folder / "torchrun.log"
        self.start, self.checkpoint, self.result = folder / "start", folder / "checkpoint", folder / "result"

    def text(self, split: str) -> Path:
        return self.folder / split

    def offer(self, store: Any) -> None:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            for entry in filter(Path.exists, self.folder.iterdir()):
                archive.add(entry, entry.name)
        starts = range(0, packed.tell(), CHUNK_BYTES)
        packed.seek(0)
        for number in range(len(starts)):
            store.set(f"job/{number}", packed.read(CHUNK_BYTES))
        store.set("chunks", str(len(starts)))

    def fetch(self, store: Any) -> None:
        packed = b"".join(store.get(f"job/{number}") for number in range(int(store.get("chunks"))))
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(self.folder, filter="data")
