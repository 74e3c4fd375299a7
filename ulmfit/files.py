"""Small helpers for reading, writing and hashing files."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty folder that takes `folder`'s place once the block has succeeded."""
    folder = folder.resolve()
    draft, earlier = (folder.with_name(f".{folder.name}.{uuid.uuid4().hex}.tmp") for _ in range(2))
    draft.mkdir(parents=True)
    try:
        yield draft
        if folder.exists():
            folder.rename(earlier)
        draft.rename(folder)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def files_in(path: Path) -> list[Path]:
    """`path` itself, or the files below it, in order."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    for file in files_in(path):
        with file.open("rb") as stream:
            digest.update(bytes(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
