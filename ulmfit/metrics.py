"""Scores, as fractions. Classes are compared by name, so one that the model never saw just counts as missed.

scikit-learn and SciPy's statistics are imported where they are used: they would add a second to every prediction.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ulmfit.task import names_in

CALIBRATION_BINS = 10


def objects(values: Iterable[Any]) -> np.ndarray:
    """An array with one entry for each value, even where the values are lists."""
    return np.fromiter(values, object)


def merit(scores: Mapping[str, float], metric: str) -> float:
    """Higher is better."""
    return -scores[metric] if metric == "rmse" else scores[metric]


def standard_error(scores: Mapping[str, float], metric: str, actual: np.ndarray) -> float:
    """Roughly. A score other than RMSE counts as a share of the rows, and a perfect one still leaves some doubt."""
    rows: float = len(actual)
    # Where a rare label weighs as much as a common one, the score hangs on its few rows.
    if metric in ("macro_f1", "matthews") and len(counts := Tally.of(actual, actual).actual):
        rows = min(rows, len(counts) ** 2 / (1 / counts).sum())
    if metric == "rmse":
        return scores[metric] / math.sqrt(2 * rows)
    share = (abs(scores[metric]) * rows + 2) / (rows + 4)
    return math.sqrt(share * (1 - share) / rows)


def class_scores(actual: np.ndarray, predicted: np.ndarray, positive: str = "") -> dict[str, float]:
    """With `positive`, also that class's own F1."""
    from sklearn import metrics

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # scikit-learn warns of splits with a single class, or very many
        scores = {
            "accuracy": metrics.accuracy_score(actual, predicted),
            "macro_f1": metrics.f1_score(actual, predicted, average="macro", zero_division=0),
            "matthews": metrics.matthews_corrcoef(actual, predicted),
        }
    if positive:
        scores["f1"] = metrics.f1_score(actual == positive, predicted == positive, zero_division=0)
    return {name: float(value) for name, value in scores.items()}


def number_scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """A correlation with a constant counts as zero."""
    from scipy import stats
    from sklearn import metrics

    actual, predicted = actual.astype(float), predicted.astype(float)
    varied = np.ptp(actual) > 0 and np.ptp(predicted) > 0
    return {
        "pearson": float(stats.pearsonr(actual, predicted).statistic) if varied else 0.0,
        "spearman": float(stats.spearmanr(actual, predicted).statistic) if varied else 0.0,
        "rmse": float(metrics.root_mean_squared_error(actual, predicted)),
    }


def membership(rows: Iterable[str | Sequence[str]], numbers: Mapping[str, int]) -> Any:
    """A sparse matrix with a one for each of a row's names that `numbers` has."""
    columns = [[numbers[name] for name in names_in(row) if name in numbers] for row in rows]
    flat = np.array([number for row in columns for number in row], int)
    ends = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((np.ones(len(flat), np.int32), flat, ends), (len(columns), len(numbers)))


class Tally(NamedTuple):
    """Counts of rows, for each name that was given or predicted."""

    names: list[str]
    actual: np.ndarray
    predicted: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, actual: np.ndarray, predicted: np.ndarray) -> Tally:
        names = sorted({name for labels in (actual, predicted) for row in labels for name in names_in(row)})
        numbers = {name: number for number, name in enumerate(names)}
        given, guessed = membership(actual, numbers), membership(predicted, numbers)
        return cls(names, given.sum(0), guessed.sum(0), (given * guessed).sum(0))

    def precision(self) -> np.ndarray:
        return np.asarray(self.right / self.predicted.clip(min=1))

    def recall(self) -> np.ndarray:
        return np.asarray(self.right / self.actual.clip(min=1))

    def f1(self) -> np.ndarray:
        return np.asarray(2 * self.right / (self.actual + self.predicted))


def set_scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """For several labels in a row. Accuracy counts the rows whose labels are all right."""
    tally = Tally.of(actual, predicted)
    return {
        "micro_f1": float(2 * tally.right.sum() / max(1, tally.actual.sum() + tally.predicted.sum())),
        "macro_f1": float(tally.f1().mean()) if tally.names else 0.0,
        "accuracy": float(np.mean([set(one) == set(other) for one, other in zip(actual, predicted, strict=True)])),
    }


def share_right(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Of each row's predicted labels. Where none is predicted, 1 if none was given."""
    pairs = ((set(names_in(one)), set(names_in(other))) for one, other in zip(actual, predicted, strict=True))
    return np.array([len(given & guessed) / len(guessed) if guessed else float(not given) for given, guessed in pairs])


class Reliability(NamedTuple):
    """For each band of confidence that has rows."""

    confidence: np.ndarray
    right: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, right: np.ndarray) -> Reliability:
        bands = np.unique(
            (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1), return_inverse=True
        )[1]
        rows = np.bincount(bands)
        return cls(np.bincount(bands, confidence) / rows, np.bincount(bands, right) / rows, rows)

    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(abs(self.confidence - self.right), weights=self.rows))
