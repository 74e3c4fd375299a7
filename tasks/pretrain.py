"""Stage `pretrain@direction`: trains the general language model, or copies the one that it starts from."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tasks.curves import write_curve
from tasks.distributed.leading import SPLITS, fit_language_model
from tasks.layout import CORPUS_TOKENS, METRICS, PRETRAINED
from tasks.stage import Stage
from tasks.tracking import track_training
from ulmfit.files import write_json
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageModel, Pretraining, unigram_loss
from ulmfit.nn.encoder import Architecture
from ulmfit.settings import About
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import Tokenizer


@dataclass(frozen=True, kw_only=True)
class Pretrain(Pretraining):
    enabled: Annotated[bool, About("train on the corpus; otherwise the weights stay as they start")] = False
    random_weights: Annotated[bool, About("start from random weights, not from those of `start`")] = False
    architecture: Annotated[Architecture, About("of random weights")] = Architecture()


def run(stage: Stage) -> None:
    settings, start, direction = stage.settings("pretrain", Pretrain()), Path(stage.params["start"]), stage.direction
    metrics_file = METRICS / "pretrain" / f"{direction}.json"
    train, validation, test = (Documents.open(CORPUS_TOKENS / split) for split in ("train", "validation", "test"))
    if settings.random_weights:
        tokenizer = Tokenizer.load(PRETRAINED)
        model = LanguageModel.random(tokenizer, direction, settings.architecture, settings.seed, train)
    else:
        model = LanguageModel.load(start, direction)
    if not settings.enabled:
        if settings.random_weights:
            model.save(PRETRAINED)
        else:  # a copy keeps weights that are stored as int8 small
            shutil.copytree(start / direction, PRETRAINED / direction, copy_function=shutil.copyfile)
        write_json(metrics_file, {"tokens": 0} | model.sizes())
        write_curve(stage, [])
        return

    runtime = stage.settings("hardware", Hardware()).activate()
    upstream = {} if settings.random_weights else {"start": start / direction}
    with track_training(stage, settings, [model], upstream, PRETRAINED / direction) as tracked:
        kept = fit_language_model(
            stage,
            model,
            {split: CORPUS_TOKENS / split for split in SPLITS},
            settings,
            tracked.listener,
            tracked.checkpoints,
        )
        model.save(PRETRAINED)
        scores = {"tokens": float(tracked.tokens)} | model.sizes()
        held_out = [("validation", validation, kept), ("test", test, model.score(test, runtime))]
        for split, documents, measured in held_out:
            if measured:
                measured["unigram_loss"] = unigram_loss(train, documents, len(model.tokenizer))
                scores |= {f"{split}_{name}": value for name, value in measured.items()}
        tracked.record_scores(scores, metrics_file)
