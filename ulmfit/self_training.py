"""Self-training: with few labels, the n-grams also learn from the model's guesses on unlabelled text.

So they meet words that no labelled row holds. The networks gained hardly anything from their own guesses.
"""

import numpy as np

from ulmfit.ngrams import MOST_ROW_TOKENS
from ulmfit.text.documents import Documents

MOST_LABELLED_ROWS = 1000  # the gain shrinks as the labels grow
FEWEST_TEXTS_PER_LABELLED_ROW = 4
MOST_GUESSED_TOKENS = 900_000


def worth_guessing(text: Documents, labelled_rows: int, seed: int) -> Documents | None:
    """A sample of `text`, if the labels are few and it has far more rows than they do."""
    if labelled_rows > MOST_LABELLED_ROWS:
        return None
    lengths = text.lengths()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(lengths <= MOST_ROW_TOKENS))
    sample = order[lengths[order].cumsum() <= MOST_GUESSED_TOKENS]
    return text.select(sample) if len(sample) >= FEWEST_TEXTS_PER_LABELLED_ROW * labelled_rows else None
