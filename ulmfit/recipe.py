"""The method from labelled rows to a classifier, in one process. The DAG's stages take the same steps through files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import pandas as pd

from ulmfit.classifier_tuning import ClassifierTuning, Examples, Tuned, finetune_classifier
from ulmfit.columns import Origin
from ulmfit.errors import UserError
from ulmfit.hardware import Hardware
from ulmfit.labels import learn_labels, require_suitable
from ulmfit.language_model import LanguageModel, LanguageTuning, usable_directions
from ulmfit.pretrained import Size, find_language_model
from ulmfit.settings import About
from ulmfit.task import Task
from ulmfit.text.documents import Direction, Documents
from ulmfit.text.splits import Validation, distinct_texts, texts_of, without
from ulmfit.text.vocabulary import Growth, grown_tokenizer
from ulmfit.training.checkpoints import Checkpoints
from ulmfit.training.reports import Listener, Report

LANGUAGE_MODEL, CLASSIFIER = "language model", "classifier"
LANGUAGE_TOKEN_COST = 1.5  # in time, beside a classifier's token


@dataclass(frozen=True, kw_only=True)
class Recipe(Validation):
    hardware: Annotated[Hardware, About("the device and the threads")] = Hardware()
    directions: Annotated[tuple[Direction, ...], About("by default, all that the language model has")] = ()
    vocabulary: Annotated[Growth, About("for text that the tokenizer cuts badly")] = Growth()
    finetune_lm: Annotated[LanguageTuning, About("the language model, on the text")] = LanguageTuning()
    finetune_classifier: Annotated[ClassifierTuning, About("the classifier")] = ClassifierTuning()

    def starting_models(self, start: Path | str | None, size: Size | None) -> list[LanguageModel]:
        if start and size:
            raise UserError("A language model to start from has its own size. Leave the size out.")
        folder = find_language_model(start or size or self.hardware.suitable_size())
        return [
            LanguageModel.load(folder, name) for name in dict.fromkeys(self.directions or usable_directions(folder))
        ]

    def train(
        self,
        starts: list[LanguageModel],
        task: Task,
        train: pd.DataFrame,
        validation: pd.DataFrame,
        unlabeled: pd.DataFrame,
        origin: Origin,
        listener: Listener,
        checkpoints: Checkpoints | None = None,
    ) -> Tuned:
        require_suitable(self.finetune_classifier.metric, task)
        self.finetune_classifier.averaging.require_validation(len(validation) > 0)
        outputs = learn_labels(task, train["label"].to_numpy()).outputs
        runtime, language = self.hardware.activate(), distinct_texts(train, without(unlabeled, [validation]))
        tokenizer = grown_tokenizer(starts[0].tokenizer, language, self.vocabulary)
        text, validation_text = (Documents.encode(part, tokenizer) for part in (language, distinct_texts(validation)))
        examples, validation_examples = (
            Examples([Documents.encode(column, tokenizer) for column in texts_of(rows)], rows["label"].to_numpy())
            for rows in (train, validation)
        )
        work = {
            LANGUAGE_MODEL: LANGUAGE_TOKEN_COST * len(text.ids) * self.finetune_lm.epochs_for(len(text.ids)),
            CLASSIFIER: sum(len(part.ids) for part in examples.columns)
            * self.finetune_classifier.epochs_for(len(train), outputs),
        }
        overall = _Overall(work, [start.direction for start in starts], listener)
        models = [start.with_tokenizer(tokenizer) for start in starts]
        for model in models:
            model.fit(text, validation_text, self.finetune_lm, runtime, overall.listener(LANGUAGE_MODEL), checkpoints)
        return finetune_classifier(
            models,
            task,
            examples,
            validation_examples,
            self.finetune_classifier,
            runtime,
            overall.listener(CLASSIFIER),
            origin,
            checkpoints,
            text,
        )


class _Overall:
    """Passes reports on, with the share of all the work that is done."""

    def __init__(self, work: dict[str, float], directions: list[str], listener: Listener) -> None:
        self._work = {(phase, direction): cost for phase, cost in work.items() for direction in directions}
        self._done, self._listener = dict[tuple[str, str], float](), listener

    def listener(self, phase: str) -> Listener:
        def listen(report: Report) -> None:
            name = phase, report.name
            self._done[name] = self._work[name] * report.step / report.steps
            self._listener(replace(report, phase=phase, overall=sum(self._done.values()) / sum(self._work.values())))

        return listen
