"""Fits probabilities and thresholds to the validation rows. Each has a few numbers in all, so few rows suffice."""

from dataclasses import replace

import numpy as np
import scipy  # its parts load on first use
import torch
from torch import Tensor

from ulmfit.labels import Classes, Labels, LabelSets
from ulmfit.metrics import membership, standard_error

# In order of preference, for a tie.
TILTS = (0.25, 0.5, 0.0)  # a stronger one can give nearly every row to a rare class, and a lucky hit would choose it
LITTLE_DATA, LITTLE_DATA_TILTS = 1000, (0.5, 0.25, 0.0)  # with so few training rows, rare classes are underrated
THRESHOLD_TILTS = (*TILTS, 0.75, 1.0)
THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.1)
LOG_TEMPERATURES = (-2, 2)
MOST_LABELS_PER_LABEL = 2  # predicted, for each that was given
FEWEST_ROWS = 10
LOG_FACTORS = (-6, 4)  # by which a weight of the blend, or the bend, may change
USUAL_BEND = 0.2
# In nats, for a change by a factor of e. They keep a few rows from moving a setting far.
BLEND_INERTIA = 1
TEMPERING_INERTIA = (5, 0.3)  # the temperature's, and the bend's
MOST_ESTIMATES = 2**23


def calibrate(labels: Labels, estimates: np.ndarray, actual: np.ndarray, metric: str) -> Labels:
    """`labels`, set so that their probabilities hold on these rows and their decisions suit `metric`."""
    if len(actual) < FEWEST_ROWS:
        return labels
    step = estimates.size // MOST_ESTIMATES + 1
    estimates, actual = estimates[::step], actual[::step]
    if isinstance(labels, Classes):
        tempered = _with_temperature(labels, estimates, actual)
        return _with_tilt(tempered, _applied(tempered, estimates), actual, metric)
    if isinstance(labels, LabelSets):
        scaled = _with_scaled_odds(labels, estimates, actual)
        return _with_thresholds(scaled, _applied(scaled, estimates), actual, metric)
    return labels


def with_blend[Kind: Classes | LabelSets](labels: Kind, estimates: Tensor, margins: Tensor, actual: np.ndarray) -> Kind:
    """`labels`, set to trust the networks and the n-grams as these rows suggest. Few rows move the blend little."""
    usable = [row for row, label in enumerate(actual) if isinstance(labels, LabelSets) or label in labels.numbers]
    if len(rows := usable[:: estimates.numel() // MOST_ESTIMATES + 1]) < FEWEST_ROWS:
        return labels
    estimates, margins, targets = estimates[rows], margins[rows], labels.targets(actual[rows])

    def blended(point: np.ndarray) -> Kind:
        return replace(labels, blend=(np.exp(point[:2]) * labels.blend).tolist())

    def loss(point: np.ndarray) -> float:
        outputs = blended(point).blended(estimates, margins.double()) + point[2]  # the shift is calibration's to keep
        return float(labels.loss(outputs, targets, 0) * len(rows) + BLEND_INERTIA * np.square(point).sum())

    return blended(scipy.optimize.minimize(loss, np.zeros(3), bounds=[LOG_FACTORS, LOG_FACTORS, (None, None)]).x)


def _applied(labels: Labels, estimates: np.ndarray) -> np.ndarray:
    return labels.calibrated(torch.from_numpy(estimates)).numpy()


def _with_tilt(labels: Classes, probabilities: np.ndarray, actual: np.ndarray, metric: str) -> Classes:
    # The likeliest class is the best for accuracy, so only the other metrics lean towards rare ones.
    if metric == "accuracy":
        return labels
    tilted = [replace(labels, tilt=tilt) for tilt in (LITTLE_DATA_TILTS if labels.rows <= LITTLE_DATA else TILTS)]
    first, *others = (each.scores(actual, each.decide(probabilities)) for each in tilted)
    # The first tilt costs hardly any accuracy. Another must beat it by more than chance.
    bar = first[metric] + standard_error(first, metric, actual)
    return tilted[int(np.argmax([bar, *(scores[metric] for scores in others)]))]


def _with_thresholds(labels: LabelSets, probabilities: np.ndarray, actual: np.ndarray, metric: str) -> LabelSets:
    # Macro-F1 hangs on the few rows of rare labels. Alone, it would take many wrong labels for one lucky hit.
    tilts, judges = (THRESHOLD_TILTS, [metric, "micro_f1"]) if metric == "macro_f1" else ((0.0,), [metric])
    cuts = [replace(labels, threshold=threshold, tilt=tilt) for threshold in THRESHOLDS for tilt in tilts]
    # Where the model knows little, naming nearly every label would score best, and help nobody.
    most = MOST_LABELS_PER_LABEL * sum(map(len, actual))

    def merit(cut: LabelSets) -> float:
        scores = cut.scores(actual, cut.decide(probabilities))
        return sum(scores[name] for name in judges)

    return max((cut for cut in cuts if cut.chosen(probabilities).sum() <= most), key=merit, default=labels)


def _with_temperature(labels: Classes, estimates: np.ndarray, actual: np.ndarray) -> Classes:
    """Fits the likeliest class's probability to whether it is right, since that is what users act on.

    With dozens of classes, a temperature alone leaves some rows too doubtful and others too sure: hence the bend.
    """
    right = labels.decide(_applied(labels, estimates)) == actual

    def tempered(point: np.ndarray) -> Classes:
        return replace(labels, temperature=float(np.exp(point[0])), bend=USUAL_BEND * float(np.exp(point[1])))

    def loss(point: np.ndarray) -> float:
        moved = float(np.square(point) @ TEMPERING_INERTIA)
        return _log_loss(_applied(tempered(point), estimates).max(1), right) + moved

    return tempered(scipy.optimize.minimize(loss, np.zeros(2), bounds=[LOG_TEMPERATURES, LOG_FACTORS]).x)


def _with_scaled_odds(labels: LabelSets, estimates: np.ndarray, actual: np.ndarray) -> LabelSets:
    given = membership(actual, labels.numbers).toarray().astype(bool)

    def scaled(point: np.ndarray) -> LabelSets:
        return replace(labels, temperature=float(np.exp(point[0])), shift=float(point[1]))

    def loss(point: np.ndarray) -> float:
        return _log_loss(_applied(scaled(point), estimates), given)

    return scaled(scipy.optimize.minimize(loss, np.zeros(2), bounds=[LOG_TEMPERATURES, (None, None)]).x)


def _log_loss(probabilities: np.ndarray, outcomes: np.ndarray) -> float:
    """Against Platt's softened outcomes: a few rows without a mistake must not yield certainty."""
    targets = np.where(outcomes, 1 - 1 / (outcomes.sum() + 2), 1 / ((~outcomes).sum() + 2))
    probabilities = probabilities.clip(1e-12, 1 - 1e-12)
    return -float(
        np.sum(scipy.special.xlogy(targets, probabilities) + scipy.special.xlog1py(1 - targets, -probabilities))
    )
