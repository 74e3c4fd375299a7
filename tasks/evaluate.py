"""Stage `evaluate@target`: scores a target's classifier on the test rows, and predicts the rows that have no labels."""

import json
from typing import Any

import numpy as np
import pandas as pd

from tasks.data.stored import Facts, Prepared, text_columns
from tasks.layout import ENCODED, METRICS, MODELS, PLOTS, PREDICTIONS, PREPARED
from tasks.stage import Stage
from tasks.tracking import track_evaluation
from ulmfit.classifier import Classifier
from ulmfit.files import write_json
from ulmfit.hardware import Hardware
from ulmfit.metrics import class_scores, number_scores
from ulmfit.text.documents import Documents

PLOTTED_BINS = 6


def run(stage: Stage) -> None:
    runtime, target = stage.settings("hardware", Hardware()).activate(), stage.target
    model, prepared = Classifier.load(MODELS / target), Prepared(PREPARED / target)
    facts = prepared.facts()
    (PREDICTIONS / target).mkdir(parents=True, exist_ok=True)

    def predict(split: str, *beside: str) -> pd.DataFrame:
        columns = [Documents.open(ENCODED / target / split / name) for name in text_columns(facts.texts)]
        predicted = model.labels.decide(model.estimates(columns, runtime))
        table = pd.DataFrame({name: prepared.column(split, name) for name in beside} | {"prediction": predicted})
        table.to_parquet(PREDICTIONS / target / f"{split}.parquet", index=False)
        return table

    for split in facts.predicted:
        predict(split, "index")
    tables = {split: predict(split, *text_columns(facts.texts), "label") for split in facts.scored}
    scores = {
        split: _scores(table["label"].to_numpy(), table["prediction"].to_numpy(), facts)
        for split, table in tables.items()
    }
    metrics: dict[str, Any] = scores.pop("test") | scores | facts.caveats
    if facts.task == "single":
        metrics["majority_class"] = facts.majority
    write_json(PLOTS / "evaluate" / f"{target}.json", _confusion(tables["test"], facts))
    with track_evaluation(stage, MODELS / target) as tracked:
        tracked.mark(facts.caveats)
        tracked.record_scores(metrics, METRICS / f"{target}.json")
    print(json.dumps(metrics))


def _scores(actual: np.ndarray, predicted: np.ndarray, facts: Facts) -> dict[str, Any]:
    if facts.task == "regression":
        return number_scores(actual, predicted) | {"rows": len(actual)}
    majority = float(np.mean(actual == facts.majority))
    return class_scores(actual, predicted, facts.positive) | {"majority_accuracy": majority, "rows": len(actual)}


def _confusion(table: pd.DataFrame, facts: Facts) -> list[dict[str, str]]:
    pairs = table[["label", "prediction"]].to_numpy()
    if facts.task == "regression":
        centres = np.linspace(pairs[:, 0].min(), pairs[:, 0].max(), PLOTTED_BINS)
        pairs = np.char.mod("%.3g", centres[abs(pairs[..., None] - centres).argmin(-1)])
    # DVC puts plot data in a script element as it is, where a label's "<" could end the element.
    shown = ([name.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}") for name in pair] for pair in pairs)
    return [{"actual": actual, "predicted": predicted} for actual, predicted in shown]
