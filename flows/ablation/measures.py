"""What is measured of each trial, from its metrics files and its stages' runs in MLflow."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from tasks.tracking import flattened


class Measure(NamedTuple):
    title: str
    format: str


MEASURES = {
    "validation_error": Measure("Validation error", ".2f"),
    "test_error": Measure("Test error", ".2f"),
    "pretrain_perplexity": Measure("Pretrained perplexity", ",.1f"),
    "finetune_lm_perplexity": Measure("Tuned perplexity", ",.1f"),
    "pretrain_bits_per_byte": Measure("Pretrained bits per byte", ".3f"),
    "pretrain_speed": Measure("Pretraining tokens/s", ",.0f"),
    "finetune_lm_speed": Measure("Tuning tokens/s", ",.0f"),
    "finetune_classifier_speed": Measure("Classifier tokens/s", ",.0f"),
    "weights": Measure("Weights", ",.0f"),
    "embedding_weights": Measure("Embedding weights", ",.0f"),
    "seconds": Measure("Seconds", ",.0f"),
}
TRAINING_KINDS = ("pretrain", "finetune_lm", "finetune_classifier")


class Finished(NamedTuple):
    """A stage of a trial."""

    kind: str
    fingerprint: str
    metrics: dict[str, Any]
    run: Any  # in MLflow; None if it trained nothing, or its record is gone

    def logged(self, key: str) -> list[float]:
        """The last value for each direction."""
        if self.metrics.get("tokens") == 0:
            return []
        if self.run is None:
            return [math.nan]
        return [value for name, value in self.run.data.metrics.items() if name.rpartition("/")[2] == key]


def measured(stages: Sequence[Finished], timed_kinds: Sequence[str]) -> dict[str, float]:
    """`MEASURES`, and the classifier's other scores. What a trial does not have is NaN. Directions are averaged."""
    of_kind = {kind: [stage for stage in stages if stage.kind == kind] for kind in (*TRAINING_KINDS, "evaluate")}

    def mean(kind: str, key: str) -> float:
        return fmean(stage.metrics.get(key, math.nan) for stage in of_kind[kind])

    validation, test = (of_kind[kind][0].metrics for kind in ("finetune_classifier", "evaluate"))
    metric = validation["metric"]
    values = {
        "validation_error": _error(mean("finetune_classifier", f"validation_{metric}"), metric),
        "test_error": _error(mean("evaluate", metric), metric),
        "pretrain_bits_per_byte": mean("pretrain", "validation_bits_per_byte"),
        "seconds": sum(sum(stage.logged("seconds")) for kind in timed_kinds for stage in of_kind[kind]),
    }
    values |= {key: mean("pretrain", key) for key in ("weights", "embedding_weights")}
    values |= {f"{kind}_perplexity": mean(kind, "validation_perplexity") for kind in ("pretrain", "finetune_lm")}
    for kind in TRAINING_KINDS:
        speeds = [speed for stage in of_kind[kind] for speed in stage.logged("tokens_per_second")]
        values[f"{kind}_speed"] = fmean(speeds or [math.nan])
    return _numbers(validation) | {f"test_{key}": value for key, value in _numbers(test).items()} | values


def error_meaning(metric: str) -> str:
    return "Error is the RMSE." if metric == "rmse" else f"Error is 100 less the {metric.replace('_', '-')}, in %."


def _error(score: float, metric: str) -> float:
    return score if metric == "rmse" else 100 * (1 - score)


def _numbers(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {key: value for key, value in flattened(metrics).items() if isinstance(value, int | float)}
