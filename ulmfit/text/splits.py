"""Splitting rows by a hash of their text, so that duplicates stay on one side and no seed is needed.

Rows are a data frame with the columns `text0`, for pairs `text1`, and where they are labelled `label`.
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmfit.settings import About
from ulmfit.task import Task

FEW_ROWS, MANY_STRATA = 3, 1000


@dataclass(frozen=True, kw_only=True)
class Validation:
    validation_share: Annotated[float, About("of the training rows", at_least=0, below=1)] = 0.1
    validation_rows: Annotated[int, About("about this many at most", at_least=1)] = 1000

    def split(self, rows: pd.DataFrame, task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows to train on, and those to validate on."""
        share = min(self.validation_share, self.validation_rows / len(rows))
        held = stratified_holdout(
            row_hashes(rows), strata(rows["label"].to_numpy(), task), share, self.validation_share
        )
        return rows[~held], rows[held]


def text_columns(count: int) -> list[str]:
    return [f"text{number}" for number in range(count)]


def texts_of(rows: pd.DataFrame) -> list[list[str]]:
    return [rows[name].tolist() for name in text_columns(2) if name in rows]


def distinct_texts(*tables: pd.DataFrame) -> list[str]:
    """What a language model reads. One text may stand in many pairs, and is read once."""
    return list(dict.fromkeys(text for rows in tables for column in texts_of(rows) for text in column if text))


def text_hash(texts: Iterable[str]) -> float:
    """A number in [0, 1) for one row's texts, spread evenly, and the same whatever their case and spacing."""
    normalised = "\n".join(" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)
    return (int.from_bytes(hashlib.blake2b(normalised.encode(), digest_size=8).digest()) >> 11) / 2**53


def row_hashes(rows: pd.DataFrame) -> NDArray[np.float64]:
    return np.array([text_hash(row) for row in zip(*texts_of(rows), strict=True)])


def without(rows: pd.DataFrame, held_out: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """`rows`, less those that share a text with a held-out row."""
    if not len(rows):
        return rows
    held = {text_hash([text]) for text in distinct_texts(*held_out)}
    return rows[[held.isdisjoint(text_hash([text]) for text in row) for row in zip(*texts_of(rows), strict=True)]]


def repetition(scored: pd.DataFrame, train: pd.DataFrame) -> str:
    """A sentence, if any scored rows are training rows too."""
    count = np.isin(row_hashes(scored), row_hashes(train)).sum()
    return f"Scored rows that repeat a training text, which flatters the scores: {count:,}." if count else ""


def strata(labels: np.ndarray, task: Task) -> np.ndarray:
    """Each row's class, or the rarest of its labels. Numbers are all alike."""
    if task != "multi":
        return labels if task == "single" else np.zeros(len(labels))
    counts = Counter(name for row in labels for name in row)
    return np.array([min(row, key=lambda name: (counts[name], name), default="") for row in labels], object)


def stratified_order(strata: NDArray[np.generic], seed: int) -> NDArray[np.intp]:
    """A random order that starts with a row of each stratum, and whose every beginning has them in proportion."""
    shuffled = pd.Series(strata).sample(frac=1, random_state=np.random.default_rng(seed))
    by_stratum = shuffled.groupby(shuffled)
    return np.asarray((by_stratum.cumcount() / by_stratum.transform("size")).sort_values(kind="stable").index)


def stratified_holdout(
    hashes: NDArray[np.float64], strata: NDArray[np.generic], share: float, small_share: float = 0
) -> NDArray[np.bool_]:
    """Marks `share` of each stratum's distinct texts, with their duplicates. Every stratum keeps a row unmarked.

    A stratum that would get hardly any rows gets a few, up to `small_share` of it.
    """
    rows = pd.DataFrame({"hash": hashes, "stratum": strata})
    distinct = rows.drop_duplicates("hash")
    by_stratum = distinct.groupby("stratum")["hash"]
    sizes = by_stratum.transform("size")
    few = FEW_ROWS if by_stratum.ngroups <= MANY_STRATA else 1
    counts = np.maximum(sizes * share, np.minimum(sizes * small_share, few)).round()
    held = distinct["hash"][by_stratum.rank(ascending=False) <= counts]
    # One text may carry two labels, so holding it out for one stratum could empty another.
    needed = rows.groupby("stratum")["hash"].min()
    return np.asarray(rows["hash"].isin(held) & ~rows["hash"].isin(needed))
