"""What both libraries are given to do."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import data_folder
from ulmfit.nn.encoder import Architecture
from ulmfit.pretrained import shipped
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import PAD, Tokenizer

WORDS, WINDOW = 30_000, 70
HEAD_WIDTH, SPAN = 50, 1440  # fastai's
FEWEST_ROWS = 8  # so that they have more than one label
SOURCES = {"sentences": ("nyu-mll/glue/mnli", "premise"), "reviews": ("stanfordnlp/imdb", "text")}
LSTM_WEIGHTS = sum(4 * units * (inputs + units) for inputs, units in itertools.pairwise(Architecture().widths()))
DECODER_WEIGHTS = WORDS * Architecture().width


class Rows(NamedTuple):
    documents: Documents
    labels: np.ndarray

    def ids(self) -> list[np.ndarray]:
        return np.split(np.asarray(self.documents.ids, np.int64), self.documents.offsets[1:-1])


def tokenizer() -> Tokenizer:
    return Tokenizer.load(shipped("base"))


def labelled_rows(kind: str, count: int) -> Rows:
    folder, column = SOURCES[kind]
    (file,) = (data_folder() / "hub" / folder).rglob("train*.parquet")
    rows = pd.read_parquet(file).sample(max(FEWEST_ROWS, count), random_state=0)
    return Rows(Documents.encode(rows[column].tolist(), tokenizer()), rows["label"].astype(str).to_numpy(object))


def language_ids(rows: int, steps: int) -> np.ndarray:
    """Made up, by Zipf's law, since the shipped tokenizer has fewer than `WORDS`. A row is a document."""
    zipf = 1 / np.arange(1, WORDS - PAD)
    return np.random.default_rng(0).choice(len(zipf), (rows, steps * WINDOW), p=zipf / zipf.sum()) + PAD + 1
