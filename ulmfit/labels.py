"""The two kinds of label, and how each meets a network's outputs."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ulmfit.errors import UserError
from ulmfit.metrics import class_scores, number_scores

Task = Literal["single", "regression"]


@dataclass(frozen=True)
class Classes:
    """One class for each row. An estimate is a probability for each class."""

    names: list[str]
    task: ClassVar[Task] = "single"
    metrics: ClassVar[tuple[str, ...]] = ("accuracy", "macro_f1", "matthews")

    @property
    def outputs(self) -> int:
        return len(self.names)

    def targets(self, labels: np.ndarray) -> Tensor:
        numbers = {name: number for number, name in enumerate(self.names)}
        return torch.tensor([numbers[label] for label in labels])

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return functional.cross_entropy(outputs, targets, label_smoothing=smoothing)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        return np.asarray(np.array(self.names, dtype=object)[estimates.argmax(1)])

    def scores(self, actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        return class_scores(actual, predicted)


@dataclass(frozen=True)
class Numbers:
    """One number for each row. The network learns it in standard units, so any scale trains alike."""

    mean: float
    deviation: float
    task: ClassVar[Task] = "regression"
    metrics: ClassVar[tuple[str, ...]] = ("pearson", "spearman")
    outputs: ClassVar[int] = 1

    def targets(self, labels: np.ndarray) -> Tensor:
        return torch.tensor((labels - self.mean) / self.deviation, dtype=torch.float32)

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return functional.mse_loss(outputs[:, 0], targets)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.deviation + self.mean

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        return estimates[:, 0]

    def scores(self, actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        return number_scores(actual, predicted)


Labels = Classes | Numbers
KINDS: dict[Task, type[Labels]] = {"single": Classes, "regression": Numbers}


def learn_labels(task: Task, labels: np.ndarray) -> Labels:
    distinct = sorted(set(labels))
    if len(distinct) < 2:
        raise UserError("The training rows need at least two different labels.")
    return Classes(distinct) if task == "single" else Numbers(float(labels.mean()), float(labels.std()))


def labels_to_config(labels: Labels) -> dict[str, Any]:
    return {"task": labels.task, "labels": asdict(labels)}


def labels_from_config(config: dict[str, Any]) -> Labels:
    return KINDS[config["task"]](**config["labels"])
