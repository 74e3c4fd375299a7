"""The formats without column names: plain lines, fastText's format, and a folder for each class."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow

from ulmfit.errors import UserError
from ulmfit.files import visible_files
from ulmfit.tables.table import LABEL, TEXT, Row, Table
from ulmfit.tables.text_file import NotTextError, TextFile
from ulmfit.text.limits import DOCUMENT_BYTES

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def lines_table(file: TextFile) -> Table:
    def rows(_: Sequence[str]) -> Iterator[Row]:
        return ({TEXT: line.rstrip("\r\n")} for line in file.lines())

    return Table(file.name, [TEXT], rows, file.notes, named=False)


def fasttext_table(file: TextFile) -> Table:
    def rows(_: Sequence[str]) -> Iterator[Row]:
        for line in file.lines():
            yield {TEXT: FASTTEXT_LABEL.sub("", line).strip(), LABEL: FASTTEXT_LABEL.findall(line) or None}

    return Table(file.name, [TEXT, LABEL], rows, file.notes, {LABEL: pyarrow.list_(pyarrow.string())}, named=False)


def has_subfolders(folder: Path) -> bool:
    """This tells a split that holds classes from a class that is named like a split."""
    return any(entry.is_dir() for entry in folder.glob("[!.]*"))


def folder_table(folder: Path, encoding: str) -> Table:
    """A row for each file, at any depth. Its label is the name of the subfolder that it lies in."""
    if has_subfolders(folder / "train") and has_subfolders(folder / "test"):
        raise UserError(
            f"{folder} holds splits, not classes. Name {folder / 'train'}, and give --test {folder / 'test'}."
        )
    files, binary = [], []
    for path in visible_files(folder):
        try:
            files.append(TextFile.open(path, encoding))
        except NotTextError:
            binary.append(path)
            continue
        if path.stat().st_size > DOCUMENT_BYTES:
            raise UserError(f"{path} has over {DOCUMENT_BYTES:,} bytes, the limit for one text. Split it.")
    if not files:
        raise UserError(f"{folder} has no text files.")

    def rows(_: Sequence[str]) -> Iterator[Row]:
        for file in files:
            place = file.path.relative_to(folder)
            label = place.parts[0] if place.parent.parts else None
            yield {"file": place.as_posix(), TEXT: "".join(file.lines()), LABEL: label}

    notes = [f"Files that are not text, such as {path.name}, were not read: {len(binary):,}." for path in binary[:1]]
    if guessed := [file for file in files if file.notes]:
        notes.append(f"Files that are not UTF-8: {len(guessed):,}. {guessed[0].path.name}: {guessed[0].notes[0]}")
    return Table(str(folder), ["file", TEXT, LABEL], rows, notes, named=False)
