"""Stage `finetune_classifier@target`: trains a target's classifier, in every direction."""

from tasks.data.stored import Prepared, encoded_columns
from tasks.layout import ENCODED, LANGUAGE_MODELS, MODELS, PREPARED
from tasks.stage import Stage
from tasks.tracking import track_training
from ulmfit.classifier import ClassifierTuning, Examples, finetune_classifier
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel


def run(stage: Stage) -> None:
    settings, hardware = (
        stage.settings("finetune_classifier", ClassifierTuning()),
        stage.settings("hardware", Hardware()),
    )
    runtime, prepared, start = hardware.activate(), Prepared(PREPARED / stage.target), LANGUAGE_MODELS / stage.target
    facts, directions = prepared.facts(), stage.params["directions"]
    train, validation = (
        Examples(encoded_columns(ENCODED / stage.target, split, facts), prepared.column(split, "label"))
        for split in ("train", "validation")
    )
    models = [LanguageModel.load(start, direction) for direction in directions]
    upstream = {direction: start / direction for direction in directions}
    with track_training(stage, settings, hardware, upstream, MODELS / stage.target) as tracked:
        tracked.mark(facts.caveats)
        classifier = finetune_classifier(
            models, facts.task, train, validation, settings, runtime, tracked.listener, facts.columns
        )
        classifier.save(MODELS / stage.target)
