"""A linear model over the pieces, and the pairs of neighbouring pieces, that a text holds.

It knows a rare word from one row, and needs no pretraining, so it errs on other rows than the networks do.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ulmfit.text.batches import Limits, Texts, prediction_batches
from ulmfit.text.documents import Documents, Integers
from ulmfit.text.tokenizer import PAD

PIECES = 2**31  # a piece's key is its id, and a pair's is above every id
NO_KEY = -1  # the first key, with no weights: it stands for padding, repeats and all that is unknown
FEWEST_PAIR_ROWS = 2  # pairs from one row alone could be chained to spell it out
MOST_WEIGHTS = 2**23
MOST_TOKENS, MOST_WORK = 10_000_000, 200_000_000  # to learn from; and those tokens times the labels
LIMITS = Limits(rows=4096, tokens=2**20, padding=2**14)


class Ngrams(NamedTuple):
    keys: Tensor  # sorted
    rarities: Tensor  # each key's inverse document frequency
    weights: Tensor  # (keys, outputs)
    bias: Tensor

    def margins(self, ids: Tensor) -> Tensor:
        """For `ids` of shape (rows, time), padded at the end: above zero for a label that seems to apply."""
        found = _found(self.keys, ids)
        length = self.rarities[found].square().sum(1, keepdim=True).sqrt().clamp(min=1)
        return functional.embedding_bag(found, self.weights, mode="sum") / length + self.bias

    def margins_of(self, documents: Documents) -> Tensor:
        margins = torch.empty(len(documents), len(self.bias))
        for rows, ids in _batches(documents, np.arange(len(documents))):
            margins[rows] = self.margins(ids)
        return margins


def learn_ngrams(documents: Documents, given: Any) -> Ngrams:
    """`given` is a sparse matrix with a one for each of a row's labels. Of very much text, it takes a sample."""
    labels, order = given.shape[1], np.random.default_rng(0).permutation(len(documents))
    sample = order[: np.searchsorted(documents.lengths()[order].cumsum(), min(MOST_TOKENS, MOST_WORK // labels)) + 1]
    rows, keys, present = _presence(documents, sample, MOST_WEIGHTS // labels)
    rarities = (np.log((1 + len(rows)) / (1 + present.sum(0))) + 1) * (keys != NO_KEY)
    features = sparse.diags_array(1 / np.sqrt(present @ rarities**2).clip(min=1)) @ present
    given = given[rows].tocsc()
    fitted = [_separate(features, rarities, given[:, [label]].toarray()[:, 0] > 0) for label in range(labels)]
    weights, bias = (np.stack(part, axis=-1) for part in zip(*fitted, strict=True))
    return Ngrams(torch.from_numpy(keys), *(torch.from_numpy(part).float() for part in (rarities, weights, bias)))


def _separate(features: Any, rarities: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, float]:
    """One label's weights and bias: an SVM, over features that count as much as they lean (Wang and Manning 2012)."""
    from sklearn.svm import LinearSVC

    if chosen.all() or not chosen.any():
        return np.zeros_like(rarities), 1 if chosen.any() else -1
    inside, outside = (np.bincount(features[part].indices, minlength=len(rarities)) + 1 for part in (chosen, ~chosen))
    scales = rarities * np.sqrt(np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))))
    scales /= np.sqrt(np.mean(features.power(2) @ scales**2)) or 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of convergence, which the user can do nothing about
        model = LinearSVC(dual=True, tol=0.01, random_state=0).fit(features @ sparse.diags_array(scales), chosen)
    return model.coef_[0] * scales, model.intercept_[0]


def _presence(documents: Documents, sample: Integers, most: int) -> tuple[Integers, Integers, Any]:
    """The rows in another order, the commonest keys, and a sparse matrix with a one for each of a row's keys."""
    batches = [(rows, _distinct(_keys(ids), NO_KEY).numpy()) for rows, ids in _batches(documents, sample)]
    keys, columns = np.unique(
        np.concatenate([[NO_KEY], *(each[each != NO_KEY] for _, each in batches)]), return_inverse=True
    )
    ends = np.concatenate([[0], *((each != NO_KEY).sum(1) for _, each in batches)]).cumsum()
    present = sparse.csr_array((np.ones(ends[-1]), columns[1:].astype(np.int32), ends.astype(np.int32)))
    counts = np.bincount(columns)
    usable = np.flatnonzero((keys < PIECES) | (counts >= FEWEST_PAIR_ROWS))
    kept = np.union1d(0, usable[np.argsort(-counts[usable], kind="stable")[:most]])
    return np.concatenate([rows for rows, _ in batches]), keys[kept], present[:, kept]


def _batches(documents: Documents, chosen: Integers) -> Iterator[tuple[Integers, Tensor]]:
    lengths = documents.lengths()[chosen]
    for batch in prediction_batches(lengths[:, None], lengths.max(initial=0), LIMITS):
        yield chosen[batch], Texts(documents, chosen[batch], "forward").span(0, lengths[batch].max()).T


def _keys(ids: Tensor) -> Tensor:
    pairs = (ids[:, :-1] + 1) * PIECES + ids[:, 1:]
    return torch.where(torch.cat([ids, ids[:, 1:]], 1) == PAD, NO_KEY, torch.cat([ids, pairs], 1))


def _distinct(values: Tensor, filler: int) -> Tensor:
    ordered = values.sort(1).values
    return torch.cat([ordered[:, :1], torch.where(ordered[:, 1:] == ordered[:, :-1], filler, ordered[:, 1:])], 1)


def _found(known: Tensor, ids: Tensor) -> Tensor:
    """The places of each row's keys among the `known`. The search is written out, because ONNX has none."""
    keys, count = _distinct(_keys(ids), NO_KEY), len(known)
    places = torch.zeros_like(keys)
    for bit in reversed(range(count.bit_length())):
        further = (places + 2**bit).clamp(max=count - 1)
        places = torch.where(known[further] <= keys, further, places)
    return torch.where(known[places] == keys, places, 0)
