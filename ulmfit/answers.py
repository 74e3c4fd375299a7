"""The columns that a prediction adds to a row, for `ulmfit predict` and for a served model alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow

from ulmfit.classifier import Classifier
from ulmfit.errors import UserError
from ulmfit.labels import Classes, Numbers

DECIMALS = 6
LABEL_TYPES = {
    "text": pyarrow.string(),
    "integer": pyarrow.int64(),
    "number": pyarrow.float64(),
    "boolean": pyarrow.bool_(),
}


@dataclass(frozen=True)
class Answers:
    model: Classifier
    probabilities: bool = False
    top_k: int = 0
    min_confidence: float | None = None
    lists: bool = True  # a cell may hold a list; otherwise several labels are joined

    def __post_init__(self) -> None:
        if isinstance(self.model.labels, Numbers) and (
            self.probabilities or self.top_k or self.min_confidence is not None
        ):
            raise UserError(
                "This model predicts a number, so it has no probabilities or confidence. Leave that option out."
            )

    def of(self, estimates: np.ndarray) -> pyarrow.Table:
        labels, origin = self.model.labels, self.model.origin
        decided = labels.decide(estimates)
        if isinstance(labels, Numbers):
            return pyarrow.table({"prediction": decided})
        kind, confidence = LABEL_TYPES[origin.label_type], labels.confidence(estimates).round(DECIMALS)
        names = pyarrow.array(map(origin.value, labels.names), kind)
        columns: dict[str, Any] = {}
        if isinstance(labels, Classes):
            columns["prediction"] = names.take(labels.best(estimates))
        elif self.lists:
            columns["prediction"] = pyarrow.array(
                [sorted(map(origin.value, row)) for row in decided], pyarrow.list_(kind)
            )
        else:
            separator = origin.separator or ("|" if any("," in name for name in labels.names) else ",")
            columns["prediction"] = pyarrow.array(map(separator.join, decided), pyarrow.string())
        columns["confidence"] = confidence
        if self.min_confidence is not None:
            columns["needs_review"] = confidence < self.min_confidence
        ranked: Any = np.argsort(-estimates, axis=1, kind="stable")[:, : self.top_k].T if self.top_k else []
        for rank, numbers in enumerate(ranked, 1):
            columns[f"top_{rank}"] = names.take(numbers)
            columns[f"top_{rank}_probability"] = estimates[np.arange(len(numbers)), numbers].round(DECIMALS)
        if self.probabilities:
            columns |= {f"probability_{name}": estimates[:, at].round(DECIMALS) for name, at in labels.numbers.items()}
        return pyarrow.table(columns)

    def schema(self) -> pyarrow.Schema:
        return self.of(np.empty((0, self.model.labels.outputs))).schema
