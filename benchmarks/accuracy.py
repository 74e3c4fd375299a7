"""The default recipe on known data sets, through the Python interface, after the n-gram baseline.

It needs no workspace, so it runs where only the engine's dependencies are. Each set is scored on its test split, or
GLUE's dev split, and each run prints a line of JSON.
"""

import argparse
import hashlib
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import announced_runtime, known_rows
from flows.catalog import KNOWN_TARGETS
from flows.presets import target_changes
from ulmfit import TextClassifier, TextRegressor
from ulmfit.baseline import ngram_predictions
from ulmfit.hardware import Runtime
from ulmfit.labels import learn_labels
from ulmfit.language_model import LanguageTuning
from ulmfit.metrics import class_scores, number_scores
from ulmfit.pretrained import Size
from ulmfit.recipe import Recipe
from ulmfit.text.documents import Documents
from ulmfit.text.splits import distinct_texts, stratified_order, without

type Predictor = Callable[[pd.DataFrame], np.ndarray | None]  # None where the baseline declines so much text


def trained(name: str, train: pd.DataFrame, unlabeled: pd.DataFrame | None = None, **parameters: Any) -> Predictor:
    kind = TextRegressor if KNOWN_TARGETS[name][1].task == "regression" else TextClassifier
    model = kind(**target_changes(name), **parameters)
    return model.fit(train.drop(columns="label"), train["label"], unlabeled).predict


def baseline(name: str, train: pd.DataFrame) -> Predictor:
    return partial(ngram_predictions, learn_labels(KNOWN_TARGETS[name][1].task, train["label"].to_numpy()), train)


def scores(name: str, predict: Predictor, most_rows: int | None) -> dict[str, float]:
    source, found = KNOWN_TARGETS[name][1], dict[str, float]()
    for prefix, split in {"": source.test, **source.more_tests}.items():
        rows = known_rows(name, split).sample(frac=1, random_state=0)[:most_rows]
        if (predicted := predict(rows.drop(columns="label"))) is None:
            break
        pair = rows["label"].to_numpy(), predicted
        scored = number_scores(*pair) if source.task == "regression" else class_scores(*pair, source.positive)
        found |= {f"{prefix} {metric}".strip(): round(value, 4) for metric, value in scored.items()}
    return found


def adapt(name: str, size: Size, settings: LanguageTuning, runtime: Runtime, parent: Path) -> Path:
    """Fine-tunes the language models on all but the held-out text, for several classifiers to share.

    Returns their folder in `parent`. A direction that was trained there with the same settings is left as it is.
    """
    folder = parent / f"{name}-{size}-{hashlib.blake2b(repr(settings).encode(), digest_size=4).hexdigest()}"
    source, recipe = KNOWN_TARGETS[name][1], Recipe()
    train, validation = recipe.split(known_rows(name, source.train), source.task)
    held_out = [validation, known_rows(name, source.test)]
    texts = distinct_texts(train, *(without(known_rows(name, split), held_out) for split in source.unlabeled))
    starts = recipe.starting_models(None, size)
    text, checked = (Documents.encode(part, starts[0].tokenizer) for part in (texts, distinct_texts(validation)))
    for model in starts:
        if not (folder / model.direction).is_dir():
            model.fit(text, checked, settings, runtime, lambda _: None)
            model.save(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=KNOWN_TARGETS)
    parser.add_argument("--size", choices=["small", "base"], default="base")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="a run on all the labels for each")
    parser.add_argument(
        "--labels", type=int, help="also train on so few labels, in three draws; the rest is unlabelled"
    )
    parser.add_argument("--lm-epochs", type=float, help="for a set with unlabelled text, or with --labels")
    parser.add_argument("--keep", type=Path, help="a folder for those shared language models, which a rerun reuses")
    parser.add_argument("--scored-rows", type=int, help="score a sample of so many rows, to save time")
    options = parser.parse_args()
    runtime, started = announced_runtime(), time.perf_counter()

    def show(run: dict[str, Any], found: dict[str, float]) -> None:
        nonlocal started
        print(json.dumps(run | found | {"seconds": round(time.perf_counter() - started)}), flush=True)
        started = time.perf_counter()

    for name in options.names:
        source, run = KNOWN_TARGETS[name][1], {"name": name, "size": options.size}
        train, start = known_rows(name, source.train), dict[str, Any](size=options.size)
        scored = partial(scores, name, most_rows=options.scored_rows)
        show({"name": name, "baseline": "n-grams"}, scored(baseline(name, train)))
        with tempfile.TemporaryDirectory() as scratch:
            if source.unlabeled or options.labels:
                settings = LanguageTuning(epochs="auto" if options.lm_epochs is None else options.lm_epochs)
                folder = adapt(name, options.size, settings, runtime, options.keep or Path(scratch))
                show(run | {"stage": "language model"}, {})
                run, start = run | {"shared_lm": True}, {"start": folder, "lm_epochs": 0}
            for seed in options.seeds:
                show(run | {"seed": seed}, scored(trained(name, train, random_state=seed, **start)))
            for draw in range(3 if options.labels else 0):
                few = train.iloc[stratified_order(train["label"].to_numpy(), draw)[: options.labels]]
                predict = trained(name, few, train.drop(columns="label"), random_state=draw, **start)
                show(run | {"labels": options.labels, "draw": draw}, scored(predict))


if __name__ == "__main__":
    main()
