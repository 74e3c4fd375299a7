"""Stage `finetune_lm@target-direction`: adapts the language model to a target's text."""

from tasks.distributed.leading import SPLITS, fit_language_model
from tasks.layout import ENCODED, LANGUAGE_MODELS, METRICS, PRETRAINED
from tasks.stage import Stage
from tasks.tracking import track_training
from ulmfit.language_model import LanguageModel, LanguageTuning
from ulmfit.text.tokenizer import Tokenizer


def run(stage: Stage) -> None:
    settings = stage.settings("finetune_lm", LanguageTuning())
    folder = LANGUAGE_MODELS / stage.target
    model = LanguageModel.load(PRETRAINED, stage.direction).with_tokenizer(Tokenizer.load(folder))
    texts = {split: ENCODED / stage.target / split / "language" for split in SPLITS}
    with track_training(
        stage, settings, [model], {"pretrain": PRETRAINED / stage.direction}, folder / stage.direction
    ) as tracked:
        kept = fit_language_model(stage, model, texts, settings, tracked.listener, tracked.checkpoints)
        model.save(folder)
        scores = {"tokens": tracked.tokens} | {f"validation_{name}": value for name, value in kept.items()}
        tracked.record_scores(scores, METRICS / "finetune_lm" / f"{stage.key}.json")
