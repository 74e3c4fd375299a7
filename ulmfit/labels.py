"""The three kinds of label, and how each meets a network's outputs.

Labels are arrays with an entry for each row: a class's name, a sequence of names, or a number. Estimates have a row
for each row, and hold a probability for each name or else the number.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ulmfit.errors import UserError
from ulmfit.metrics import class_scores, membership, number_scores, objects, set_scores
from ulmfit.task import Task

Metric = Literal["auto", "accuracy", "macro_f1", "micro_f1", "matthews", "pearson", "spearman", "rmse"]

IMBALANCE = 4  # the commonest class's rows over the rarest's, from which accuracy would hide the rarest
LEAST_PROBABILITY = 1e-7
UNBENT_GAP = 2  # in log-odds


@dataclass(frozen=True)
class Named:
    names: list[str]
    counts: list[int]  # of the training rows with each name
    rows: int
    temperature: float = 1.0
    blend: Sequence[float] = (0.7, 1.5)  # the weights of the networks' log-odds and of the n-grams' margins

    @property
    def outputs(self) -> int:
        return len(self.names)

    @property
    def imbalanced(self) -> bool:
        return max(self.counts) >= IMBALANCE * min(self.counts)

    @property
    def majority(self) -> str:
        return self.names[int(np.argmax(self.counts))]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def log_odds(self, estimates: Tensor) -> Tensor:
        raise NotImplementedError

    def blended(self, estimates: Tensor, margins: Tensor) -> Tensor:
        """Outputs that weigh the networks' estimates with the n-grams' margins."""
        return self.blend[0] * self.log_odds(estimates) + self.blend[1] * margins


@dataclass(frozen=True)
class Classes(Named):
    """One class for each row."""

    tilt: float = 0.0  # towards rare classes: at 1, all are taken to be equally common
    bend: float = 0.0  # shrinks wide gaps between log-odds more than narrow ones; 0 is none
    task: ClassVar[Task] = "single"
    metrics: ClassVar[tuple[Metric, ...]] = ("accuracy", "macro_f1", "matthews")

    def initial_bias(self) -> Tensor:
        return torch.zeros(self.outputs)

    def targets(self, labels: np.ndarray) -> Tensor:
        return torch.tensor([self.numbers[label] for label in labels])

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return functional.cross_entropy(outputs, targets, label_smoothing=smoothing)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def log_odds(self, estimates: Tensor) -> Tensor:
        return estimates.clamp(min=LEAST_PROBABILITY).log()

    def calibrated(self, estimates: Tensor) -> Tensor:
        log_odds = self.log_odds(estimates)
        gaps = log_odds.amax(1, keepdim=True) - log_odds
        if self.bend:
            gaps = (self.bend * gaps).log1p() * (UNBENT_GAP / math.log1p(self.bend * UNBENT_GAP))
        return (-gaps / self.temperature).softmax(1)

    def weights(self) -> np.ndarray:
        """They steer only the decision. Folded into the probabilities, they would make a rare class seem sure."""
        return np.asarray((max(self.counts) / np.array(self.counts)) ** self.tilt)

    def best(self, estimates: np.ndarray) -> np.ndarray:
        return np.asarray((estimates * self.weights()).argmax(1))

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        return np.asarray(objects(self.names)[self.best(estimates)])

    def confidence(self, estimates: np.ndarray) -> np.ndarray:
        return np.asarray(estimates[np.arange(len(estimates)), self.best(estimates)])

    def guess(self, rows: int) -> np.ndarray:
        """The prediction that ignores the text."""
        return objects([self.majority] * rows)

    def scores(self, actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        return class_scores(actual, predicted)


@dataclass(frozen=True)
class LabelSets(Named):
    """Any number of labels for each row."""

    shift: float = 0.0  # of the log-odds
    threshold: float = 0.5
    tilt: float = 0.0  # at 1, a label's threshold, as odds, is in proportion to its share of the rows
    at_least_one: bool = False
    task: ClassVar[Task] = "multi"
    metrics: ClassVar[tuple[Metric, ...]] = ("micro_f1", "macro_f1", "accuracy")

    def initial_bias(self) -> Tensor:
        """Each label starts at its share of the rows. Starting at a half, a short run would learn little else."""
        return ((torch.tensor(self.counts) + 0.5) / (self.rows + 1)).logit()

    def targets(self, labels: np.ndarray) -> Tensor:
        return torch.from_numpy(membership(labels, self.numbers).toarray()).float()

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs, targets.to(outputs), reduction="sum") / len(targets)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def log_odds(self, estimates: Tensor) -> Tensor:
        return estimates.logit(LEAST_PROBABILITY)

    def calibrated(self, estimates: Tensor) -> Tensor:
        return (self.log_odds(estimates) / self.temperature + self.shift).sigmoid()

    def thresholds(self) -> np.ndarray:
        odds = self.threshold / (1 - self.threshold) * (np.array(self.counts) / max(self.counts)) ** self.tilt
        return np.asarray(odds / (1 + odds))

    def chosen(self, estimates: np.ndarray) -> np.ndarray:
        chosen: np.ndarray = estimates >= self.thresholds()
        if self.at_least_one:
            bare = np.flatnonzero(~chosen.any(1))
            chosen[bare, estimates[bare].argmax(1)] = True
        return chosen

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        names = objects(self.names)
        return objects([list(names[row]) for row in self.chosen(estimates)])

    def confidence(self, estimates: np.ndarray) -> np.ndarray:
        """The share of the chosen labels that can be expected to be right. With none, the chance that none applies."""
        chosen = self.chosen(estimates)
        mean = (estimates * chosen).sum(1) / chosen.sum(1).clip(min=1)
        return np.asarray(np.where(chosen.any(1), mean, (1 - estimates).prod(1)))

    def guess(self, rows: int) -> np.ndarray:
        return objects([[self.majority]] * rows)

    def scores(self, actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        return set_scores(actual, predicted)


@dataclass(frozen=True)
class Numbers:
    """One number for each row. The network learns it in standard units, so any scale trains alike."""

    mean: float
    deviation: float
    least: float = -math.inf  # predictions stay within the training rows' range: there are no 5.3 stars
    most: float = math.inf
    task: ClassVar[Task] = "regression"
    metrics: ClassVar[tuple[Metric, ...]] = ("rmse", "pearson", "spearman")
    names: ClassVar[tuple[str, ...]] = ()
    outputs: ClassVar[int] = 1
    imbalanced: ClassVar[bool] = False

    def initial_bias(self) -> Tensor:
        return torch.zeros(1)

    def targets(self, labels: np.ndarray) -> Tensor:
        return torch.from_numpy(np.asarray((labels - self.mean) / self.deviation, np.float32))

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return functional.mse_loss(outputs[:, 0], targets)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.deviation + self.mean

    def calibrated(self, estimates: Tensor) -> Tensor:
        return estimates.clamp(self.least, self.most)

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        return estimates[:, 0]

    def guess(self, rows: int) -> np.ndarray:
        return np.full(rows, self.mean)

    def scores(self, actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        return number_scores(actual, predicted)


type Labels = Classes | LabelSets | Numbers
KINDS: dict[Task, type[Labels]] = {"single": Classes, "multi": LabelSets, "regression": Numbers}


def learn_labels(task: Task, labels: np.ndarray) -> Labels:
    if len(set(map(tuple, labels) if task == "multi" else labels)) < 2:
        raise UserError("The training rows need at least two different labels.")
    if task == "regression":
        return Numbers(float(labels.mean()), float(labels.std()), float(labels.min()), float(labels.max()))
    counts = Counter(labels if task == "single" else (name for row in labels for name in row))
    names = sorted(counts)
    tally = (names, [counts[name] for name in names], len(labels))
    return Classes(*tally) if task == "single" else LabelSets(*tally, at_least_one=all(map(len, labels)))


def require_suitable(metric: Metric, task: Task) -> None:
    suitable = ("auto", *KINDS[task].metrics)
    if metric not in suitable:
        raise UserError(f"The metric {metric} does not suit the task {task!r}. Choose from: {', '.join(suitable)}.")


def chosen_metric(metric: Metric, labels: Labels) -> Metric:
    require_suitable(metric, labels.task)
    return metric if metric != "auto" else "macro_f1" if labels.imbalanced else labels.metrics[0]


def labels_to_config(labels: Labels) -> dict[str, Any]:
    return {"task": labels.task, "labels": asdict(labels)}


def labels_from_config(config: dict[str, Any]) -> Labels:
    return KINDS[config["task"]](**config["labels"])
