"""Finds and reads a source's splits: on the Hugging Face hub, in a folder laid out like it, or in one file."""

import glob
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ulmfit.errors import UserError
from ulmfit.files import read_json
from ulmfit.text.tables import Row, explaining_unreadable, read_rows, require_columns, rows_of

HUB_SUFFIX = ".hub"


class MissingSplitError(UserError):
    pass


def split_rows(path: Path, split: str, columns: Sequence[str]) -> Iterator[Row]:
    """`split` may start with one of the data set's configurations, as in `mnli/train`."""
    require_path(path)
    if path.suffix == HUB_SUFFIX:
        return _dataset_rows(_from_hub(path, split), columns, f"{path} ({split})")
    files = split_files(path, split)
    if not files:
        raise MissingSplitError(
            f"{path} has no {split} split. In a folder, that is a file such as {split}.parquet or {split}.csv."
        )
    if path.is_dir() and all(file.suffix == ".parquet" for file in files):
        return _dataset_rows(_from_mirror(files), columns, f"{path} ({split})")
    return (row for file in files for row in read_rows(file, columns))


def split_files(path: Path, split: str) -> list[Path]:
    """A lone file is a training split. In a folder, a split may come in numbered shards."""
    if path.is_file():
        return [path] if split == "train" else []
    stem = path / split
    pattern = re.compile(rf"{re.escape(stem.name)}(-\d+-of-(\d+))?\.\w+", re.IGNORECASE)
    found = {file: match for file in sorted(stem.parent.glob("*")) if (match := pattern.fullmatch(file.name))}
    if any(int(match[2] or 1) != len(found) for match in found.values()):
        names = ", ".join(file.name for file in found)
        raise UserError(f"The {split} split in {path} must be one file, or all of its numbered shards. Found: {names}.")
    return list(found)


def require_path(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path} does not exist. Put the data there, or correct the path in params.yaml.")


def _from_hub(path: Path, split: str) -> Any:
    import datasets

    try:
        pointer = read_json(path)
        name, revision = pointer["id"], pointer["revision"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f'{path} must hold JSON such as {{"id": "stanfordnlp/imdb", "revision": "main"}}.') from error
    config, _, split = split.rpartition("/")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # or each of its retries would repeat the failure
    try:
        splits = datasets.load_dataset(name, config or pointer.get("config"), revision=revision)
    except Exception as error:  # the hub's client, its HTTP library and `datasets` each raise their own kinds
        raise UserError(
            f"{name} could not be fetched from the Hugging Face hub. Check the connection and the name in {path}, "
            f"or use a local copy: `ulmfit init --mirror`. ({error})"
        ) from error
    if split not in splits:
        raise MissingSplitError(f"{name} has no {split} split. It has: {', '.join(splits)}.")
    return splits[split]


def _from_mirror(files: list[Path]) -> Any:
    import datasets

    # The files are named, because `datasets` would guess splits from their names and merge MNLI's two validation sets.
    # Streaming keeps a second copy out of its cache.
    with explaining_unreadable(files[0].parent):
        return datasets.load_dataset(
            "parquet", data_files=[glob.escape(str(file.resolve())) for file in files], split="train", streaming=True
        )


def _dataset_rows(dataset: Any, columns: Sequence[str], where: str) -> Iterator[Row]:
    require_columns(columns, dataset.column_names, where)
    with explaining_unreadable(where):
        for batch in dataset.iter(4096):
            yield from rows_of(batch, columns)
