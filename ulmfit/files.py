"""Small helpers for reading, writing and hashing files."""

import glob
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ulmfit.errors import UserError


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    with replacing_file(path) as draft:
        draft.write_bytes((json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty folder that takes `folder`'s place once the block has succeeded."""
    folder = folder.resolve()
    draft, earlier = _draft_of(folder), _draft_of(folder)
    draft.mkdir(parents=True)
    try:
        yield draft
        if folder.exists():
            folder.rename(earlier)
        draft.rename(folder)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing_file(file: Path) -> Iterator[Path]:
    """Yields a path to write to. That file takes `file`'s place once the block has succeeded."""
    draft = _draft_of(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Those that a process left when it was killed while replacing `path`."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 32}.tmp"):
        remove(draft)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")


def require_room_for(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses, before any work is done, an output that could not be written or that would harm an input."""
    for given in inputs:
        same = output.exists() and given.exists() and output.samefile(given)
        if same or output.resolve().is_relative_to(given.resolve()) or given.resolve().is_relative_to(output.resolve()):
            raise UserError(f"Writing {output} would change the input {given}. Choose another place with -o.")
    home = next(folder for folder in output.resolve().parents if folder.exists())
    if not (home.is_dir() and os.access(home, os.W_OK)):
        raise UserError(
            f"{output} cannot be written, because {home} is not a folder open to you. Choose another place."
        )


def visible_files(folder: Path) -> list[Path]:
    """Without those that systems and editors hide by a leading dot."""
    return [file for file in files_in(folder) if not any(part[0] == "." for part in file.relative_to(folder).parts)]


def files_in(path: Path) -> list[Path]:
    """`path` itself, or the files below it, in order."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def code_hash(*packages: Path) -> str:
    files = (file for folder in packages for file in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    for file in files_in(path):
        with file.open("rb") as stream:
            digest.update(bytes(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
