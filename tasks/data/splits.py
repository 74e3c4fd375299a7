"""Finds and reads a source's splits: on the Hugging Face hub, in a folder laid out like it, or in one file."""

import glob
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tasks.credentials import redacted
from ulmfit.errors import PassingError, UserError
from ulmfit.files import read_json
from ulmfit.tables.plain import has_subfolders
from ulmfit.tables.reading import Reading
from ulmfit.tables.table import Row, Table, explaining_unreadable

HUB_SUFFIX = ".hub"
SHARD = re.compile(r"-\d+-of-(\d+)$")


class MissingSplitError(UserError):
    pass


def split_table(
    path: Path, split: str, wanted: Sequence[str], reading: Reading, *, may_be_lines: bool = False
) -> Table:
    """`split` may start with one of the data set's configurations, as in `mnli/train`."""
    require_path(path)
    if path.suffix == HUB_SUFFIX:
        return _dataset_table(_from_hub(path, split), f"{path} ({split})")
    files = split_files(path, split)
    if not files:
        raise MissingSplitError(
            f"{path} has no {split} split. In a folder, that is a file such as {split}.parquet or {split}.csv."
        )
    if path.is_dir() and all(file.suffix == ".parquet" for file in files):
        return _dataset_table(_from_mirror(files), f"{path} ({split})")
    shards = [reading.open(file, wanted, may_be_lines=may_be_lines) for file in files]
    if any((shard.columns, shard.spill) != (shards[0].columns, shards[0].spill) for shard in shards):
        raise UserError(f"The shards of the {split} split in {path} have different columns. Give them all the same.")
    return replace(shards[0], rows=lambda columns: (row for shard in shards for row in shard.rows(columns)))


def split_files(path: Path, split: str) -> list[Path]:
    """A lone file, or a folder of classes, is a training split. In another folder, a split may come in shards."""
    if path.is_file():
        return [path] if split == "train" else []
    stem = path / split
    found = [
        file
        for file in sorted(stem.parent.glob("*"))
        if split_of(file) == stem.name.casefold() and (file.is_file() or has_subfolders(file))
    ]
    require_all_shards(found, path)
    has_classes = not found and split == "train" and has_subfolders(path)
    return [path] if has_classes else found


def split_of(file: Path) -> str:
    return SHARD.sub("", file.name if file.is_dir() else file.stem).casefold()


def require_all_shards(files: Sequence[Path], where: Path) -> None:
    """`files` are those of one split."""
    if any(int(match[1] if (match := SHARD.search(file.stem)) else 1) != len(files) for file in files):
        names = ", ".join(file.name for file in files)
        raise UserError(
            f"The {split_of(files[0])} split in {where} must be one file, or all of its numbered shards. "
            f"Found: {names}."
        )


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
        mistaken = isinstance(error, datasets.exceptions.DatasetsError | ValueError)
        raise (UserError if mistaken else PassingError)(
            f"{name} could not be fetched from the Hugging Face hub. Check the connection and the name in {path}, "
            f"or use a local copy: `ulmfit init --mirror`. ({redacted(str(error))})"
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


def _dataset_table(dataset: Any, name: str) -> Table:
    def rows(columns: Sequence[str]) -> Iterator[Row]:
        with explaining_unreadable(name):
            for batch in dataset.iter(4096):
                for cells in zip(*(batch[column] for column in columns), strict=True):
                    yield dict(zip(columns, cells, strict=True))

    return Table(name, dataset.column_names, rows)
