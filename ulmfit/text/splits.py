"""Splitting rows by a hash of their text, so that duplicates stay on one side and no seed is needed."""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def text_hash(texts: Iterable[str]) -> float:
    """A number in [0, 1) for one row's texts, spread evenly, and the same whatever their case and spacing."""
    normalised = "\n".join(" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)
    return (int.from_bytes(hashlib.blake2b(normalised.encode(), digest_size=8).digest()) >> 11) / 2**53


def stratified_holdout(hashes: NDArray[np.float64], strata: NDArray[np.generic], share: float) -> NDArray[np.bool_]:
    """Marks `share` of each stratum's distinct texts, with their duplicates. Every stratum keeps a row unmarked."""
    rows = pd.DataFrame({"hash": hashes, "stratum": strata})
    distinct = rows.drop_duplicates("hash")
    by_stratum = distinct.groupby("stratum")["hash"]
    held = distinct["hash"][by_stratum.rank(ascending=False) <= (by_stratum.transform("size") * share).round()]
    # One text may carry two labels, so holding it out for one stratum could empty another.
    needed = rows.groupby("stratum")["hash"].min()
    return np.asarray(rows["hash"].isin(held) & ~rows["hash"].isin(needed))
