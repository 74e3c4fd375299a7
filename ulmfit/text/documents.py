"""Tokenized documents, in memory or in memory-mapped files.

Documents are stored in reading order. A backward model reads the same files: the start token, then the pieces reversed.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ulmfit.errors import UserError
from ulmfit.files import read_json, write_json
from ulmfit.text.tokenizer import Tokenizer

Direction = Literal["forward", "backward"]
type Integers = NDArray[np.integer[Any]]

CHUNK_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Documents:
    ids: Integers
    offsets: Integers  # document i is ids[offsets[i] : offsets[i + 1]]
    text_bytes: int  # 0 after `select` or `followed_by`, which cannot know it
    tokenizer: str  # the fingerprint of the one that made the ids

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    def counts(self, vocabulary_size: int) -> Integers:
        """Of each token. The ids are read in chunks, since counting makes a wider copy of them."""
        chunks = np.array_split(self.ids, len(self.ids) // 2**22 + 1)
        return np.asarray(sum(np.bincount(chunk, minlength=vocabulary_size) for chunk in chunks))

    def at(self, documents: Integers, positions: Integers, direction: Direction) -> Integers:
        """The token at each position of each document, as read in `direction`."""
        index = self.offsets[documents] + positions
        if direction == "backward":
            index = np.where(positions == 0, index, self.offsets[documents + 1] - positions)
        return np.asarray(self.ids[index], np.int64)

    def select(self, chosen: Integers) -> Documents:
        ids = np.concatenate([self.ids[:0], *(self.ids[self.offsets[row] : self.offsets[row + 1]] for row in chosen)])
        return replace(self, ids=ids, offsets=np.cumsum([0, *self.lengths()[chosen]]), text_bytes=0)

    def followed_by(self, more: Documents) -> Documents:
        ids, offsets = np.append(self.ids, more.ids), np.append(self.offsets, more.offsets[1:] + len(self.ids))
        return replace(self, ids=ids, offsets=offsets, text_bytes=0)

    def require(self, tokenizer: Tokenizer) -> None:
        if self.tokenizer != tokenizer.fingerprint:
            raise UserError(
                "The text was encoded by another tokenizer than the model's. Encode it again with the model's."
            )

    @classmethod
    def encode(cls, texts: list[str], tokenizer: Tokenizer) -> Documents:
        pieces = tokenizer.encode(texts)
        ids = np.fromiter(itertools.chain.from_iterable(pieces), _id_type(tokenizer))
        offsets = np.cumsum([0, *map(len, pieces)], dtype="<i8")
        return cls(ids, offsets, sum(len(text.encode()) for text in texts), tokenizer.fingerprint)

    @classmethod
    def open(cls, folder: Path) -> Documents:
        about = read_json(folder / "about.json")
        offsets = np.memmap(folder / "offsets.bin", "<i8", "r")
        # An empty file cannot be mapped.
        ids = np.memmap(folder / "ids.bin", about["id_type"], "r") if offsets[-1] else np.empty(0, about["id_type"])
        return cls(ids, offsets, about["text_bytes"], about["tokenizer"])


def write_documents(texts: Iterable[str], tokenizer: Tokenizer, folder: Path) -> None:
    """Encodes a chunk at a time, so `texts` need not fit in memory."""
    folder.mkdir(parents=True, exist_ok=True)
    tokens = text_bytes = 0
    with (folder / "ids.bin").open("wb") as ids, (folder / "offsets.bin").open("wb") as offsets:
        offsets.write(np.zeros(1, "<i8").tobytes())
        for chunk in _chunks(texts):
            documents = Documents.encode(chunk, tokenizer)
            ids.write(documents.ids.tobytes())
            offsets.write((documents.offsets[1:] + tokens).tobytes())
            tokens += len(documents.ids)
            text_bytes += documents.text_bytes
    write_json(
        folder / "about.json",
        {"id_type": _id_type(tokenizer), "text_bytes": text_bytes, "tokenizer": tokenizer.fingerprint},
    )


def _id_type(tokenizer: Tokenizer) -> str:
    return "<u2" if len(tokenizer) <= 2**16 else "<u4"


def _chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(text) + 1
        if size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    yield chunk
