"""A linear model over the n-grams that a text holds.

It knows a rare word from one row, and needs no pretraining, so it errs on other rows than the networks do.
"""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ulmfit.text.batches import Limits, Texts, prediction_batches
from ulmfit.text.documents import Documents, Integers
from ulmfit.text.ngram_keys import NO_KEY, PAIRS, RUNS, keys_in, spellings_of
from ulmfit.text.splits import stratified_order
from ulmfit.text.tokenizer import Tokenizer

PREFIX, STORED = "ngrams.", ("keys", "rarities", "weights", "bias")
FEWEST_TEXTS = 2  # the pairs or the runs of one text alone could be chained to spell it out
MOST_WEIGHTS, MOST_LABELS = 2**23, 1000  # more labels would leave each too few weights
MOST_ROW_TOKENS = 4096  # to learn from, so that a huge row leaves room for the others
MOST_TOKENS, MOST_WORK = 10_000_000, 200_000_000  # to learn from; and those tokens times the labels
RUNS_COST = 10  # times the work, with runs of characters
RUN_WEIGHT = 0.6  # beside a piece or a pair
ERROR_COST = 0.4  # the SVM's C
LIMITS = Limits(rows=4096, tokens=2**15, padding=2**10)


class Ngrams(NamedTuple):
    keys: Tensor  # sorted; the first is NO_KEY, which has no weights and stands for all that is unknown too
    rarities: Tensor  # each key's inverse document frequency, less for a run
    weights: Tensor  # (keys, outputs)
    bias: Tensor
    spellings: Tensor | None  # the tokenizer's, if there are runs among the keys

    @classmethod
    def among(cls, tensors: Mapping[str, Tensor], outputs: int, tokenizer: Tokenizer) -> Ngrams | None:
        """From a model's stored tensors. It raises a KeyError or a ValueError where they are damaged."""
        if not any(name.startswith(PREFIX) for name in tensors):
            return None
        keys, rarities, weights, bias = found = [tensors[PREFIX + name] for name in STORED]
        if [part.shape for part in found] != [(len(keys),), (len(keys),), (len(keys), outputs), (outputs,)]:
            raise ValueError("the n-grams' tensors do not fit together")
        return cls(keys, rarities, weights, bias, spellings_of(tokenizer) if (keys >= RUNS).any() else None)

    def tensors(self) -> dict[str, Tensor]:
        return {PREFIX + name: getattr(self, name) for name in STORED}

    def margins(self, ids: Tensor) -> Tensor:
        """For `ids` of shape (rows, time), padded at the end: above zero for a label that seems to apply."""
        found = _places(self.keys, keys_in(ids, self.spellings))
        length = self.rarities[found].square().sum(1, keepdim=True).sqrt().clamp(min=1)
        if _exporting():
            # In the export a bag would become a loop, whose weights stay in float32.
            return self.weights[found].sum(1) / length + self.bias
        return functional.embedding_bag(found, self.weights, mode="sum") / length + self.bias

    def margins_of(self, documents: Documents) -> Tensor:
        margins = torch.empty(len(documents), len(self.bias))
        for rows, ids in _batches(documents, np.arange(len(documents)), documents.lengths()):
            margins[rows] = self.margins(ids)
        return margins


def learn_ngrams(documents: Documents, given: Any, tokenizer: Tokenizer, runs: bool | None = None) -> Ngrams:
    """`given` is a sparse matrix with a one for each of a row's labels. Of very much text, it takes a sample.

    Unless `runs` says otherwise, only little text gets runs of characters.
    """
    labels, order = given.shape[1], stratified_order(np.ravel(given.argmax(1)), seed=0)
    lengths, most_tokens = documents.lengths().clip(max=MOST_ROW_TOKENS), min(MOST_TOKENS, MOST_WORK // labels)
    sample = order[: np.searchsorted(lengths[order].cumsum(), most_tokens) + 1]
    if runs is None:
        runs = bool(lengths.sum() * RUNS_COST <= most_tokens)
    spellings = spellings_of(tokenizer) if runs else None
    batches = [(rows, keys_in(ids, spellings).numpy()) for rows, ids in _batches(documents, sample, lengths[sample])]
    rows, keys, present = _presence(batches, MOST_WEIGHTS // labels)
    rarities = np.log((1 + len(rows)) / (1 + present.count_nonzero(0))) + 1
    rarities *= np.where(keys >= RUNS, RUN_WEIGHT, keys != NO_KEY)
    shares = sparse.diags_array(1 / np.sqrt(present @ rarities**2).clip(min=1)) @ present
    features, given = shares @ sparse.diags_array(rarities), given[rows].tocsc()
    weights, bias = torch.empty(len(keys), labels), torch.empty(labels)
    mirrored = labels == 2 and (given.sum(1) == 1).all()
    for label in range(1 if mirrored else labels):
        slopes, bias[label] = _separate(features, given[:, [label]].toarray()[:, 0] > 0)
        weights[:, label] = torch.from_numpy(rarities * slopes)
    if mirrored:
        weights[:, 1], bias[1] = -weights[:, 0], -bias[0]
    return Ngrams(torch.from_numpy(keys), torch.from_numpy(rarities).float(), weights, bias, spellings)


def _separate(features: Any, chosen: np.ndarray) -> tuple[np.ndarray, float]:
    """One label's weights and bias: an SVM, in which a feature counts more the more it leans towards one side."""
    from sklearn.svm import LinearSVC

    if chosen.all() or not chosen.any():
        return np.zeros(features.shape[1]), 1 if chosen.any() else -1
    inside, outside = (features[part].count_nonzero(0) + 1 for part in (chosen, ~chosen))
    scales = np.sqrt(np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))))
    scaled = features @ sparse.diags_array(scales)
    size = np.sqrt(np.square(scaled.data).sum() / len(chosen)) or 1  # of a typical row
    # The smaller side's rows count more, by half of what would even the sides on a log scale.
    sides = np.bincount(chosen)
    model = LinearSVC(
        C=ERROR_COST, class_weight=dict(enumerate(np.sqrt(sides.max() / sides))), dual=True, tol=0.01, random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of convergence, which the user can do nothing about
        model.fit(scaled / size, chosen.astype(int))
    return model.coef_[0] * scales / size, model.intercept_[0]


def _presence(batches: list[tuple[Integers, Integers]], most: int) -> tuple[Integers, Integers, Any]:
    """The rows in another order, the commonest keys, and a sparse matrix with a one for each of a row's keys."""
    keys, columns = np.unique(
        np.concatenate([[NO_KEY], *(each[each != NO_KEY] for _, each in batches)]), return_inverse=True
    )
    ends = np.concatenate([[0], *((each != NO_KEY).sum(1) for _, each in batches)]).cumsum()
    present = sparse.csr_array((np.ones(ends[-1]), columns[1:].astype(np.int32), ends.astype(np.int32)))
    # A row that repeats another has the same signature, and counts once.
    signatures = present @ np.random.default_rng(0).random(len(keys))
    counts = present[np.unique(signatures, return_index=True)[1]].count_nonzero(0)
    usable = np.flatnonzero((keys < PAIRS) | (counts >= FEWEST_TEXTS))
    kept = np.union1d(0, usable[np.argsort(-counts[usable], kind="stable")[:most]])
    return np.concatenate([rows for rows, _ in batches]), keys[kept], present[:, kept]


def _batches(documents: Documents, chosen: Integers, lengths: Integers) -> Iterator[tuple[Integers, Tensor]]:
    for batch in prediction_batches(lengths[:, None], int(lengths.max(initial=0)), LIMITS):
        yield chosen[batch], Texts(documents, chosen[batch], "forward").span(0, int(lengths[batch].max())).T


def _places(known: Tensor, keys: Tensor) -> Tensor:
    """Of `keys` among the `known`."""
    if _exporting():  # ONNX has no search
        places = torch.zeros_like(keys)
        for bit in reversed(range(len(known).bit_length())):
            further = (places + 2**bit).clamp(max=len(known) - 1)
            places = torch.where(known[further] <= keys, further, places)
    else:
        places = torch.searchsorted(known, keys, right=True) - 1
    return torch.where(known[places] == keys, places, 0)


def _exporting() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]
