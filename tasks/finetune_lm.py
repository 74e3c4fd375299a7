"""Stage `finetune_lm@target-direction`: adapts the language model to a target's text."""

from tasks.layout import ENCODED, LANGUAGE_MODELS, METRICS, PRETRAINED
from tasks.stage import Stage
from tasks.tracking import track_training
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel, LanguageTuning
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import Tokenizer


def run(stage: Stage) -> None:
    settings = stage.settings("finetune_lm", LanguageTuning())
    runtime = stage.settings("hardware", Hardware()).activate()
    folder = LANGUAGE_MODELS / stage.target
    model = LanguageModel.load(PRETRAINED, stage.direction).with_tokenizer(Tokenizer.load(folder))
    train, validation = (
        Documents.open(ENCODED / stage.target / split / "language") for split in ("train", "validation")
    )
    with track_training(
        stage, settings, [model], {"pretrain": PRETRAINED / stage.direction}, folder / stage.direction
    ) as tracked:
        kept = model.fit(train, validation, settings, runtime, tracked.listener, tracked.checkpoints)
        model.save(folder)
        scores = {"tokens": tracked.tokens} | {f"validation_{name}": value for name, value in kept.items()}
        tracked.record_scores(scores, METRICS / "finetune_lm" / f"{stage.key}.json")
