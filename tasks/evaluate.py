"""Stage `evaluate@target`: scores a target's classifier, writes its report, and predicts rows that have no labels."""

import json
from typing import Any

import numpy as np

from tasks.data.stored import Prepared
from tasks.layout import METRICS, MODELS, PLOTS, PREDICTIONS, PREPARED, REPORTS
from tasks.stage import Stage
from tasks.tracking import track_evaluation
from ulmfit.classifier import Classifier
from ulmfit.evaluation import Evaluation
from ulmfit.files import read_json, write_json
from ulmfit.hardware import Hardware
from ulmfit.report.page import write_report
from ulmfit.text.splits import texts_of

PLOTTED_BINS = 6


def run(stage: Stage) -> None:
    runtime, target = stage.settings("hardware", Hardware()).activate(), stage.target
    model, prepared = Classifier.load(MODELS / target), Prepared(PREPARED / target)
    facts, evaluations = prepared.facts(), {}
    (PREDICTIONS / target).mkdir(parents=True, exist_ok=True)
    for split in [*facts.scored, *facts.predicted]:
        rows = prepared.rows(split)
        if split in facts.scored:
            evaluations[split] = Evaluation.of(model, rows, runtime)
            rows = rows.assign(prediction=evaluations[split].predicted)
        else:
            rows = rows[["index"]].assign(prediction=model.predict(texts_of(rows), runtime))
        rows.to_parquet(PREDICTIONS / target / f"{split}.parquet", index=False)
    scores = {split: evaluation.scores(facts.positive) for split, evaluation in evaluations.items()}
    metrics: dict[str, Any] = scores.pop("test") | scores | facts.caveats
    write_json(PLOTS / "evaluate" / f"{target}.json", _confusion(evaluations["test"]))
    report, points = REPORTS / f"{target}.html", read_json(PLOTS / "finetune_classifier" / f"{target}.json")
    notes = ["Scores on the test rows.", *facts.caveats.values(), *facts.notes]
    write_report(report, evaluations["test"], runtime, title=target, notes=notes, points=points, rivals={})
    with track_evaluation(stage, MODELS / target) as tracked:
        tracked.post("mark", facts.caveats)
        tracked.record_scores(metrics, METRICS / f"{target}.json")
        tracked.attach(report)
    print(json.dumps(metrics))


def _confusion(evaluation: Evaluation) -> list[dict[str, str]]:
    pairs: Any = np.stack([evaluation.actual, evaluation.predicted], axis=1)
    if evaluation.model.labels.task == "regression":
        centres = np.linspace(pairs[:, 0].min(), pairs[:, 0].max(), PLOTTED_BINS)
        pairs = np.char.mod("%.3g", centres[abs(pairs[..., None] - centres).argmin(-1)])
    elif evaluation.model.labels.task == "multi":
        # The sets of labels are too many to draw, so their sizes stand in.
        pairs = [[f"{len(labels)} labels" for labels in pair] for pair in pairs]
    # DVC puts plot data in a script element as it is, where a label's "<" could end the element.
    shown = ([name.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}") for name in pair] for pair in pairs)
    return [{"actual": actual, "predicted": predicted} for actual, predicted in shown]
