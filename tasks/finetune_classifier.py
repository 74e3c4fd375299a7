"""Stage `finetune_classifier@target`: trains a target's classifier, in every direction."""

from dataclasses import replace
from typing import Any

from tasks.data.stored import Prepared
from tasks.layout import ENCODED, LANGUAGE_MODELS, METRICS, MODELS, PREPARED
from tasks.stage import Stage
from tasks.tracking import track_training
from ulmfit.classifier_tuning import ClassifierTuning, Examples, finetune_classifier
from ulmfit.columns import Origin
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel
from ulmfit.settings import override
from ulmfit.text.documents import Documents
from ulmfit.text.splits import text_columns


def run(stage: Stage) -> None:
    settings = stage.settings("finetune_classifier", ClassifierTuning())
    runtime = stage.settings("hardware", Hardware()).activate()
    prepared, start = Prepared(PREPARED / stage.target), LANGUAGE_MODELS / stage.target
    task, directions = prepared.task(), stage.params["directions"]
    origin = override(Origin(), task["origin"])
    if task["few_labels"]:  # the validation rows are not among them, and may be many more
        settings = replace(settings, learn_validation=False)

    def examples(split: str) -> Examples:
        columns = [Documents.open(ENCODED / stage.target / split / name) for name in text_columns(origin.texts)]
        return Examples(columns, prepared.rows(split)["label"].to_numpy())

    models = [LanguageModel.load(start, direction) for direction in directions]
    upstream = {direction: start / direction for direction in directions}
    with track_training(stage, settings, models, upstream, MODELS / stage.target) as tracked:
        train, validation = examples("train"), examples("validation")
        text = Documents.open(ENCODED / stage.target / "train" / "language")
        classifier, held_out = finetune_classifier(
            models,
            task["task"],
            train,
            validation,
            settings,
            runtime,
            tracked.listener,
            origin,
            tracked.checkpoints,
            text,
        )
        classifier.save(MODELS / stage.target)
        scores: dict[str, Any] = {"labels": len(train.labels), "metric": classifier.metric}
        if len(validation.labels):
            predicted = held_out.labels.decide(held_out.estimates(validation.columns, runtime))
            scored = held_out.labels.scores(validation.labels, predicted)
            scores |= {f"validation_{name}": value for name, value in scored.items()}
        tracked.record_scores(scores, METRICS / stage.kind / f"{stage.target}.json")
