"""The three presets. Each says only how it differs from the settings' defaults."""

from typing import Any, Literal

Preset = Literal["demo", "benchmarks", "paper"]

_SAMPLE_NOTE = "Demo sample, model-written and model-labelled. Not a benchmark score."


def _sample(path: str, **source: Any) -> dict[str, Any]:
    return {"source": {"path": f"sample/{path}", **source, "note": _SAMPLE_NOTE}}


def _sample_pairs(path: str, **source: Any) -> dict[str, Any]:
    return _sample(path, **{"text": ["sentence1", "sentence2"], "test": "validation"} | source)


# Trained weights need gentler steps than random ones.
CONTINUED_PRETRAINING = {
    "enabled": True,
    "random_weights": False,
    "epochs": 1,
    "optimizer": "adamw",
    "learning_rate": 2e-3,
    "dropout": {"multiplier": 0.5},
}

DEMO: dict[str, Any] = {
    "corpus": {"path": "sample/corpus.txt", "validation_share": 0.1},
    "pretrain": {"enabled": True, "epochs": 1, "optimizer": "adamw", "learning_rate": 3e-4, "fewest_steps": 8},
    "finetune_lm": {"epochs": 1, "learning_rate": 2e-3, "fewest_steps": 8},
    "finetune_classifier": {"epochs": 4, "batch_size": 16, "fewest_steps": 1},
    "targets": {
        "tickets": _sample("tickets.csv"),
        "paraphrase": _sample_pairs("paraphrase", classes=["different", "same"], positive="same"),
        "similarity": _sample_pairs("similarity", task="regression"),
        "entailment": _sample_pairs(
            "entailment", text=["premise", "hypothesis"], classes=["entailment", "neutral", "contradiction"]
        ),
    },
}

# Howard and Ruder 2018, section 4.1.
_PAPER_TUNING = {
    "batch_size": 64,
    "optimizer": "adamw",
    "layer_decay": 2.6,
    "cut_fraction": 0.1,
    "rate_ratio": 32,
    "fewest_steps": 1,
    "betas": [0.7, 0.99],
    "dropout": {"multiplier": 1, "embedding": 0.05, "input": 0.4, "weight": 0.5, "hidden": 0.3, "output": 0.4},
}

PAPER: dict[str, Any] = {
    "tokenize": {"train": True, "vocabulary_size": 30_000, "excerpts": 200_000},
    "pretrain": {
        "enabled": True,
        "random_weights": True,
        "epochs": 12,
        "batch_size": 128,
        "optimizer": "adamw",
        "learning_rate": 6e-3,
    },
    "finetune_lm": _PAPER_TUNING | {"epochs": 15, "learning_rate": 0.004, "unfreezing": "all"},
    "finetune_classifier": _PAPER_TUNING
    | {
        "epochs": 50,
        "learning_rate": 0.01,
        "thaw_epochs": 1,
        "label_smoothing": 0,
        "adversarial": 0,
        "ngrams": False,
        "head": {"width": 50},
    },
}

PRESETS: dict[Preset, dict[str, Any]] = {"demo": DEMO, "benchmarks": {}, "paper": PAPER}

_OFFICIAL_METRICS = {"cola": "matthews", "stsb": "pearson"}


def target_changes(name: str) -> dict[str, Any]:
    """A known target's classifier is chosen by the metric that it is published with."""
    return {"metric": _OFFICIAL_METRICS.get(name, "accuracy")}
