"""A linear model over the pieces, and the pairs of neighbouring pieces, that a text holds.

It knows a rare word from one row, and needs no pretraining, so it errs on other rows than the networks do.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ulmfit.text.batches import Limits, Texts, prediction_batches
from ulmfit.text.documents import Documents, Integers
from ulmfit.text.splits import stratified_order
from ulmfit.text.tokenizer import PAD, Tokenizer

PREFIX = "ngrams."
PIECES = 2**31  # a piece's key is its id, and a pair's is above every id
NO_KEY = -1  # the first key, with no weights: it stands for padding, repeats and all that is unknown
FEWEST_PAIR_TEXTS = 2  # the pairs of one text alone could be chained to spell it out
MOST_WEIGHTS, MOST_LABELS = 2**23, 1000  # more labels would leave each too few weights
MOST_ROW_TOKENS = 4096  # to learn from, so that a huge row leaves room for the others
MOST_TOKENS, MOST_WORK = 10_000_000, 200_000_000  # to learn from; and those tokens times the labels
SPELLING_COST = 10  # times the work, with runs of characters
SPELLING_WEIGHT = 1.5  # beside the pieces and pairs
ERROR_COST = 0.4  # the SVM's C
LIMITS = Limits(rows=4096, tokens=2**20, padding=2**14)


class Ngrams(NamedTuple):
    keys: Tensor  # sorted
    rarities: Tensor  # each key's inverse document frequency
    weights: Tensor  # (keys, outputs)
    bias: Tensor

    @classmethod
    def among(cls, tensors: Mapping[str, Tensor], outputs: int) -> Ngrams | None:
        """From a model's stored tensors. It raises a KeyError or a ValueError where they are damaged."""
        if not any(name.startswith(PREFIX) for name in tensors):
            return None
        found = cls(*(tensors[PREFIX + name] for name in cls._fields))
        count = len(found.keys)
        if [part.shape for part in found] != [(count,), (count,), (count, outputs), (outputs,)]:
            raise ValueError("the n-grams' tensors do not fit together")
        return found

    def tensors(self) -> dict[str, Tensor]:
        return {PREFIX + name: part for name, part in self._asdict().items()}

    def margins(self, ids: Tensor) -> Tensor:
        """For `ids` of shape (rows, time), padded at the end: above zero for a label that seems to apply."""
        found = _found(self.keys, ids)
        length = self.rarities[found].square().sum(1, keepdim=True).sqrt().clamp(min=1)
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            # In the export a bag would become a loop, whose weights stay in float32.
            return self.weights[found].sum(1) / length + self.bias
        return functional.embedding_bag(found, self.weights, mode="sum") / length + self.bias

    def margins_of(self, documents: Documents) -> Tensor:
        margins = torch.empty(len(documents), len(self.bias))
        for rows, ids in _batches(documents, np.arange(len(documents)), documents.lengths()):
            margins[rows] = self.margins(ids)
        return margins


def learn_ngrams(documents: Documents, given: Any, tokenizer: Tokenizer) -> Ngrams:
    """`given` is a sparse matrix with a one for each of a row's labels. Of very much text, it takes a sample."""
    labels, order = given.shape[1], stratified_order(np.ravel(given.argmax(1)), seed=0)
    lengths, most_tokens = documents.lengths().clip(max=MOST_ROW_TOKENS), min(MOST_TOKENS, MOST_WORK // labels)
    sample = order[: np.searchsorted(lengths[order].cumsum(), most_tokens) + 1]
    rows, keys, present = _presence(_batches(documents, sample, lengths[sample]), MOST_WEIGHTS // labels)
    rarities = _rarities(present) * (keys != NO_KEY)
    shares = sparse.diags_array(1 / np.sqrt(present @ rarities**2).clip(min=1)) @ present
    # What each key stands for in training. That is linear, so the stored weights are by key alone.
    meanings = sparse.diags_array(rarities, format="csr")
    if lengths.sum() * SPELLING_COST <= most_tokens:
        meanings = sparse.hstack([meanings, _spellings(keys, shares, tokenizer)], format="csr")
    features, given = shares @ meanings, given[rows].tocsc()
    weights, bias = torch.empty(len(keys), labels), torch.empty(labels)
    mirrored = labels == 2 and (given.sum(1) == 1).all()
    for label in range(1 if mirrored else labels):
        slopes, bias[label] = _separate(features, given[:, [label]].toarray()[:, 0] > 0)
        weights[:, label] = torch.from_numpy(meanings @ slopes)
    if mirrored:
        weights[:, 1], bias[1] = -weights[:, 0], -bias[0]
    return Ngrams(torch.from_numpy(keys), torch.from_numpy(rarities).float(), weights, bias)


def _separate(features: Any, chosen: np.ndarray) -> tuple[np.ndarray, float]:
    """One label's weights and bias: an SVM, in which a feature counts more the more it leans towards one side."""
    from sklearn.svm import LinearSVC

    if chosen.all() or not chosen.any():
        return np.zeros(features.shape[1]), 1 if chosen.any() else -1
    inside, outside = (features[part].count_nonzero(0) + 1 for part in (chosen, ~chosen))
    scales = np.sqrt(np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))))
    scaled = features @ sparse.diags_array(scales)
    size = _typical_length(scaled)
    # The smaller side's rows count more, by half of what would even the sides on a log scale.
    sides = np.bincount(chosen)
    model = LinearSVC(
        C=ERROR_COST, class_weight=dict(enumerate(np.sqrt(sides.max() / sides))), dual=True, tol=0.01, random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of convergence, which the user can do nothing about
        model.fit(scaled / size, chosen.astype(int))
    return model.coef_[0] * scales / size, model.intercept_[0]


def _spellings(keys: Integers, shares: Any, tokenizer: Tokenizer) -> Any:
    """A row for each key, over the runs of characters in pieces. With little text, like pieces learn together."""
    from sklearn.feature_extraction.text import CountVectorizer

    pieces = tokenizer.pieces()
    spelt = [pieces[key] if 0 <= key < PIECES else "" for key in keys]
    runs = sparse.csr_array(CountVectorizer(analyzer="char", ngram_range=(1, 4), binary=True).fit_transform(spelt))
    runs = runs @ sparse.diags_array(_rarities(shares @ runs))
    return runs * (SPELLING_WEIGHT / _typical_length(shares @ runs))


def _rarities(features: Any) -> np.ndarray:
    return np.asarray(np.log((1 + features.shape[0]) / (1 + features.count_nonzero(0))) + 1)


def _typical_length(features: Any) -> float:
    return float(np.sqrt(np.square(features.data).sum() / features.shape[0])) or 1


def _presence(texts: Iterable[tuple[Integers, Tensor]], most: int) -> tuple[Integers, Integers, Any]:
    """The rows in another order, the commonest keys, and a sparse matrix with a one for each of a row's keys."""
    batches = [(rows, _keys(ids).numpy()) for rows, ids in texts]
    keys, columns = np.unique(
        np.concatenate([[NO_KEY], *(each[each != NO_KEY] for _, each in batches)]), return_inverse=True
    )
    ends = np.concatenate([[0], *((each != NO_KEY).sum(1) for _, each in batches)]).cumsum()
    present = sparse.csr_array((np.ones(ends[-1]), columns[1:].astype(np.int32), ends.astype(np.int32)))
    # A row that repeats another has the same signature, and counts once.
    signatures = present @ np.random.default_rng(0).random(len(keys))
    counts = present[np.unique(signatures, return_index=True)[1]].count_nonzero(0)
    usable = np.flatnonzero((keys < PIECES) | (counts >= FEWEST_PAIR_TEXTS))
    kept = np.union1d(0, usable[np.argsort(-counts[usable], kind="stable")[:most]])
    return np.concatenate([rows for rows, _ in batches]), keys[kept], present[:, kept]


def _batches(documents: Documents, chosen: Integers, lengths: Integers) -> Iterator[tuple[Integers, Tensor]]:
    for batch in prediction_batches(lengths[:, None], int(lengths.max(initial=0)), LIMITS):
        yield chosen[batch], Texts(documents, chosen[batch], "forward").span(0, int(lengths[batch].max())).T


def _keys(ids: Tensor) -> Tensor:
    """Each row's keys, once each."""
    pairs = (ids[:, :-1] + 1) * PIECES + ids[:, 1:]
    keys = torch.where(torch.cat([ids, ids[:, 1:]], 1) == PAD, NO_KEY, torch.cat([ids, pairs], 1)).sort(1).values
    return torch.cat([keys[:, :1], torch.where(keys[:, 1:] == keys[:, :-1], NO_KEY, keys[:, 1:])], 1)


def _found(known: Tensor, ids: Tensor) -> Tensor:
    """The places of each row's keys among the `known`. The search is written out, because ONNX has none."""
    keys, count = _keys(ids), len(known)
    places = torch.zeros_like(keys)
    for bit in reversed(range(count.bit_length())):
        further = (places + 2**bit).clamp(max=count - 1)
        places = torch.where(known[further] <= keys, further, places)
    return torch.where(known[places] == keys, places, 0)
