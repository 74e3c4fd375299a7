"""A model's predictions on labelled rows, and the figures that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ulmfit.classifier import Classifier
from ulmfit.hardware import Runtime
from ulmfit.labels import Classes, Numbers
from ulmfit.metrics import Reliability, Tally, class_scores, share_right
from ulmfit.text.splits import texts_of

HELD_ESTIMATES = 2**24
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "matthews": "Matthews",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "rmse": "RMSE",
}


class Figures(NamedTuple):
    """A table as it is shown, in the terminal or in the report."""

    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Evaluation:
    model: Classifier
    texts: list[list[str]]  # one column, or two
    actual: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray  # empty for numbers

    @classmethod
    def of(cls, model: Classifier, rows: pd.DataFrame, runtime: Runtime) -> Evaluation:
        labels, step, predicted, confidence = model.labels, HELD_ESTIMATES // model.labels.outputs, [], []
        for start in range(0, len(rows), step):
            estimates = model.estimates_for(texts_of(rows[start : start + step]), runtime)
            predicted.append(labels.decide(estimates))
            confidence.append(np.empty(0) if isinstance(labels, Numbers) else labels.confidence(estimates))
        return cls(
            model, texts_of(rows), rows["label"].to_numpy(), np.concatenate(predicted), np.concatenate(confidence)
        )

    def scores(self, positive: str = "") -> dict[str, Any]:
        """With `positive`, also that class's own F1."""
        labels = self.model.labels
        scores: dict[str, Any]
        if isinstance(labels, Classes):
            scores = class_scores(self.actual, self.predicted, positive) | {
                "majority_accuracy": float(np.mean(self.actual == labels.majority)),
                "majority_class": labels.majority,
            }
        else:
            scores = labels.scores(self.actual, self.predicted)
        if not isinstance(labels, Numbers):
            scores["calibration_error"] = self.reliability().error()
        return scores | {"rows": len(self.actual)}

    def reliability(self) -> Reliability:
        return Reliability.of(self.confidence, share_right(self.actual, self.predicted))

    def overall(self, rivals: Mapping[str, np.ndarray]) -> Figures:
        """The model's scores, beside those of other predictions for the same rows."""
        labels = self.model.labels
        predictions = {"ulmfit": self.predicted, **rivals, self._guess_title(): labels.guess(len(self.actual))}
        scores = {name: labels.scores(self.actual, predicted) for name, predicted in predictions.items()}
        return Figures(
            ["", *(METRIC_TITLES[metric] + ", %" * (metric != "rmse") for metric in labels.metrics)],
            [
                [
                    name,
                    *(
                        f"{each[metric]:.4g}" if metric == "rmse" else _percent(each[metric])
                        for metric in labels.metrics
                    ),
                ]
                for name, each in scores.items()
            ],
        )

    def per_class(self, rivals: Mapping[str, np.ndarray]) -> Figures:
        """The commonest first. Without rows for numbers."""
        if isinstance(self.model.labels, Numbers):
            return Figures([], [])
        tally = Tally.of(self.actual, self.predicted)
        others = {**rivals, self._guess_title(): self.model.labels.guess(len(self.actual))}
        tallies = [Tally.of(self.actual, predicted) for predicted in others.values()]
        their_f1 = [dict(zip(other.names, other.f1(), strict=True)) for other in tallies]
        ours = np.stack([tally.precision(), tally.recall(), tally.f1()], axis=1)
        return Figures(
            ["Class", "Rows", "Precision", "Recall", "F1", *(f"F1, {name}" for name in others)],
            [
                [name, f"{tally.actual[at]:,}", *map(_percent, [*ours[at], *(f1.get(name, 0) for f1 in their_f1)])]
                for at in np.argsort(-tally.actual, kind="stable")
                for name in [tally.names[at]]
            ],
        )

    def _guess_title(self) -> str:
        return "the mean" if isinstance(self.model.labels, Numbers) else "majority class"


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"
