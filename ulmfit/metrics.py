"""Scores, as fractions. Classes are compared by name, so one that the model never saw just counts as missed."""

import warnings

import numpy as np
from scipy import stats
from sklearn import metrics


def class_scores(actual: np.ndarray, predicted: np.ndarray, positive: str = "") -> dict[str, float]:
    """With `positive`, also that class's own F1."""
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
    varied = np.ptp(actual) > 0 and np.ptp(predicted) > 0
    return {
        "pearson": float(stats.pearsonr(actual, predicted).statistic) if varied else 0.0,
        "spearman": float(stats.spearmanr(actual, predicted).statistic) if varied else 0.0,
        "rmse": float(metrics.root_mean_squared_error(actual, predicted)),
    }
