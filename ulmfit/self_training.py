"""Self-training: with few labels, the n-grams also learn from guesses on unlabelled text.

So they meet words that no labelled row holds. The networks neither guess nor learn from guesses: they gain hardly
anything, and the blend is better if the n-grams do not copy their mistakes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ulmfit.calibration import TILTS, with_blend
from ulmfit.hardware import Runtime
from ulmfit.kernels.memory import reusing_memory
from ulmfit.labels import Classes
from ulmfit.language_model import LanguageModel
from ulmfit.metrics import membership
from ulmfit.ngrams import MOST_ROW_TOKENS, Ngrams, learn_ngrams
from ulmfit.probe import Probe, learn_probe, pooled_states
from ulmfit.text.documents import Documents, Integers
from ulmfit.text.splits import stratified_order

MOST_LABELLED_ROWS = 1000  # the gain shrinks as the labels grow
FEWEST_TEXTS_PER_LABELLED_ROW = 4
MOST_GUESSED_TOKENS = 900_000
FOLDS = 5


def worth_guessing(text: Documents, labelled_rows: int, seed: int) -> Documents | None:
    """A sample of `text`, if the labels are few and it has far more rows than they do."""
    if labelled_rows > MOST_LABELLED_ROWS:
        return None
    lengths = text.lengths()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(lengths <= MOST_ROW_TOKENS))
    sample = order[lengths[order].cumsum() <= MOST_GUESSED_TOKENS]
    return text.select(sample) if len(sample) >= FEWEST_TEXTS_PER_LABELLED_ROW * labelled_rows else None


@reusing_memory()
def guessed_classes(
    models: Sequence[LanguageModel],
    labels: Classes,
    labelled: Documents,
    classes: np.ndarray,
    sample: Documents,
    runtime: Runtime,
) -> np.ndarray:
    """For `sample`, by a probe of the language models and by n-grams, which both learn `classes` from `labelled`."""
    batches, parts = zip(*pooled_states(models, labelled, runtime), strict=True)
    features, given = torch.cat(parts)[np.concatenate(batches).argsort()], membership(classes, labels.numbers)

    def learnt(rows: Integers) -> tuple[Probe, Ngrams]:
        return (
            learn_probe(features[rows], torch.from_numpy(given[rows].toarray()).float()),
            learn_ngrams(labelled.select(rows), given[rows], models[0].tokenizer),
        )

    # In a language that is new to the models, the probe is poor. The validation rows are too few to show that.
    order, estimates, margins = stratified_order(classes, seed=0), [], []
    for fold in np.array_split(order, min(FOLDS, len(order))):
        probe, ngrams = learnt(np.setdiff1d(order, fold))
        estimates.append(probe.estimates(features[fold]))
        margins.append(ngrams.margins_of(labelled.select(fold)))
    judge = with_blend(replace(labels, tilt=TILTS[0]), torch.cat(estimates), torch.cat(margins), classes[order])

    probe, ngrams = learnt(order)
    sample_margins, guesses = ngrams.margins_of(sample), np.empty(len(sample), object)
    for rows, states in pooled_states(models, sample, runtime):
        outputs = judge.blended(probe.estimates(states), sample_margins[rows])
        guesses[rows] = judge.decide(judge.estimates(outputs).numpy())
    return guesses
