"""Fine-tuning a classifier: a network for each direction, the n-grams beside them, and their calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ulmfit.calibration import calibrate, with_blend
from ulmfit.classifier import Classifier, network_estimates
from ulmfit.columns import Origin
from ulmfit.hardware import Runtime
from ulmfit.labels import Classes, Labels, Metric, Named, Numbers, chosen_metric, learn_labels
from ulmfit.language_model import LanguageModel
from ulmfit.metrics import membership, merit, standard_error
from ulmfit.ngrams import MOST_LABELS, Ngrams, learn_ngrams
from ulmfit.nn.adversary import Adversary
from ulmfit.nn.bpt3c import Ending
from ulmfit.nn.classifier_network import ClassifierNetwork, Head
from ulmfit.nn.dropout import Dropout
from ulmfit.nn.encoder import Encoder
from ulmfit.self_training import guessed_classes, worth_guessing
from ulmfit.settings import About
from ulmfit.task import Task
from ulmfit.text.batches import Texts, column_lengths, training_batches
from ulmfit.text.documents import Direction, Documents, Integers
from ulmfit.text.splits import strata
from ulmfit.training.checkpoints import Checkpoints
from ulmfit.training.loop import Lesson, fit
from ulmfit.training.reports import Listener
from ulmfit.training.settings import Training
from ulmfit.training.unfreezing import Unfreezing

FEWEST_AUTOMATIC_ROWS = 8  # in a batch, for batch norm's sake
REFRESHING_BATCHES = 100
NUDGED_SHARE = 0.5  # of the batches
LEAST_NEW_ROWS = 0.05  # as a share of the training rows, to be worth learning the n-grams twice


@dataclass(frozen=True, kw_only=True)
class ClassifierTuning(Training):
    epochs: float | Literal["auto"] = "auto"
    learning_rate: float = 3e-3
    layer_decay: float = 1.2
    cut_fraction: float = 0.2
    unfreezing: Unfreezing = "gradual"
    thaw_epochs: float | Literal["auto"] = 0.15
    betas: tuple[float, float] = (0.8, 0.99)
    gradient_clip: float = 1.0
    dropout: Dropout = Dropout(multiplier=0.2, embedding=0.05, input=0.4, weight=0.5, hidden=0.3, output=0.4)
    token_budget: Annotated[
        int, About("tokens in a batch, padding included, at most; it bounds the memory", at_least=1)
    ] = 32_768
    label_smoothing: Annotated[float, About("for classes", at_least=0, below=1)] = 0.05
    adversarial: Annotated[
        float, About("in half the batches, embeddings are nudged to raise the loss, by this share", at_least=0, below=1)
    ] = 0.02
    metric: Annotated[
        Metric, About("chooses the epoch to keep, the thresholds and the champion; auto: by the labels")
    ] = "auto"
    from_scratch: Annotated[bool, About("start from random weights, not from the language model's")] = False
    ngrams: Annotated[bool, About("blend in a linear model over n-grams; not for pairs or numbers")] = True
    character_runs: Annotated[bool, About("with little text, the n-grams include runs of characters")] = True
    self_training: Annotated[bool, About("with few labels, the n-grams also learn guesses on unlabelled text")] = True
    learn_validation: Annotated[bool, About("in the end, the n-grams also learn the validation rows")] = True
    head: Annotated[Head, About("on top of the encoder")] = Head()

    def epochs_for(self, rows: int, outputs: int) -> float:
        """Automatically 4 for 5,000 rows, and half that for ten times the rows. With many labels, rows count less."""
        amount = rows / max(1, outputs / 50)
        return min(max(2, round(4 * (5000 / amount) ** 0.3)), 12) if self.epochs == "auto" else self.epochs

    def batch_rows(self, rows: int) -> int:
        return min(self.batch_size, max(FEWEST_AUTOMATIC_ROWS, rows // self.fewest_steps))


@dataclass(frozen=True)
class Examples:
    columns: Sequence[Documents]  # one, or two for pairs
    labels: np.ndarray


class Tuned(NamedTuple):
    model: Classifier
    held_out: Classifier  # the model before it learnt the validation rows: only this one may be scored on them


class _Inputs(NamedTuple):
    endings: list[Ending]
    targets: Tensor
    nudge_size: Tensor  # or empty: a CUDA graph is chosen by its batch's shapes


def finetune_classifier(
    language_models: Sequence[LanguageModel],
    task: Task,
    train: Examples,
    validation: Examples,
    settings: ClassifierTuning,
    runtime: Runtime,
    listener: Listener,
    origin: Origin | None = None,
    checkpoints: Checkpoints | None = None,
    text: Documents | None = None,
) -> Tuned:
    """Trains a network on a copy of each language model's encoder, blends their mean with n-grams, and calibrates.

    `text` is what the language models read, labelled or not, for self-training.
    """
    settings.averaging.require_validation(len(validation.labels) > 0)
    labels, networks = learn_labels(task, train.labels), {}
    for model in language_models:
        for column in (*train.columns, *validation.columns):
            column.require(model.tokenizer)
        torch.manual_seed(settings.seed)
        encoder = Encoder(len(model.tokenizer), model.network.architecture)
        # Even from scratch, adaptive embeddings keep their order of tokens.
        copied = dict(encoder.named_buffers()) if settings.from_scratch else encoder.state_dict()
        weights = model.network.state_dict()
        encoder.load_state_dict({name: weights[name] for name in copied}, strict=False)
        network = ClassifierNetwork(encoder, settings.head, len(train.columns), labels.outputs).to(runtime.device)
        network.second_block.linear.bias.data += labels.initial_bias().to(runtime.device)
        lesson = _lesson(network, model.direction, labels, train, validation, settings, runtime)
        fit(lesson, settings, runtime, listener, checkpoints)
        networks[model.direction] = network
    metric = chosen_metric(settings.metric, labels)
    raw = Classifier(networks, language_models[0].tokenizer, labels, settings.head, metric, origin or Origin())
    estimates, margins, final = raw.mean_estimates(validation.columns, runtime), None, None
    if settings.ngrams and raw.texts == 1 and not isinstance(labels, Numbers) and labels.outputs <= MOST_LABELS:
        ngrams, final = _ngrams(language_models, labels, train, validation, text, settings, runtime)
        margins = ngrams.margins_of(validation.columns[0])
        raw = replace(raw, ngrams=ngrams, labels=with_blend(labels, estimates, margins, validation.labels))
    concluded = raw.concluded(estimates, margins).numpy()
    held_out = replace(raw, labels=calibrate(raw.labels, concluded, validation.labels, raw.metric))
    return Tuned(replace(held_out, ngrams=final), held_out)


def _ngrams(
    language_models: Sequence[LanguageModel],
    labels: Named,
    train: Examples,
    validation: Examples,
    text: Documents | None,
    settings: ClassifierTuning,
    runtime: Runtime,
) -> tuple[Ngrams, Ngrams]:
    """Those that have not met the validation rows, and those to keep."""
    documents, given, tokenizer = train.columns[0], train.labels, language_models[0].tokenizer
    may_guess = settings.self_training and not settings.from_scratch
    sample = worth_guessing(text, len(given), settings.seed) if may_guess and text else None
    if sample and isinstance(labels, Classes):
        guesses = guessed_classes(language_models, labels, documents, given, sample, runtime)
        documents, given = documents.followed_by(sample), np.append(given, guesses)
    runs = None if settings.character_runs else False
    held_out = learn_ngrams(documents, membership(given, labels.numbers), tokenizer, runs)
    if not settings.learn_validation or len(validation.labels) < LEAST_NEW_ROWS * len(train.labels):
        return held_out, held_out
    documents, given = documents.followed_by(validation.columns[0]), np.append(given, validation.labels)
    runs = held_out.spellings is not None  # so that one blend suits both
    return held_out, learn_ngrams(documents, membership(given, labels.numbers), tokenizer, runs)


def _lesson(
    network: ClassifierNetwork,
    direction: Direction,
    labels: Labels,
    train: Examples,
    validation: Examples,
    settings: ClassifierTuning,
    runtime: Runtime,
) -> Lesson[Integers]:
    lengths, metric = column_lengths(train.columns), chosen_metric(settings.metric, labels)
    # Rounding sorts numbers into a few groups too.
    groups = labels.targets(train.labels).round() if isinstance(labels, Numbers) else strata(train.labels, labels.task)
    spans, groups = lengths.clip(max=network.span), np.unique(groups, return_inverse=True)[1]
    batch_rows = settings.batch_rows(len(lengths))

    def batches(shuffle: np.random.Generator) -> list[Integers]:
        return training_batches(spans, groups, batch_rows, settings.token_budget, shuffle)

    def texts(rows: Integers) -> list[Texts]:
        return [Texts(column, rows, direction) for column in train.columns]

    def refresh() -> None:
        sample = batches(np.random.default_rng(settings.seed))[:REFRESHING_BATCHES]
        network.refresh_statistics(map(texts, sample), runtime.dtype)

    def inputs(rows: Integers) -> _Inputs:
        # Nudging every batch blurs what hangs on one small word. The rows seed the coin, so a resumed run agrees.
        chosen = np.random.default_rng(rows).random() < NUDGED_SHARE
        nudged = settings.adversarial and chosen and network.encoder.stack()[0].bias.requires_grad
        return _Inputs(
            network.endings(texts(rows), settings.dropout, runtime.dtype),
            labels.targets(train.labels[rows]),
            torch.tensor([settings.adversarial] if nudged else []),
        )

    def losses(batch: _Inputs) -> tuple[Tensor, Tensor]:
        loss_of = partial(labels.loss, targets=batch.targets, smoothing=settings.label_smoothing)
        adversary = Adversary(batch.nudge_size, loss_of) if len(batch.nudge_size) else None
        loss = loss_of(network(batch.endings, settings.dropout, runtime.dtype, adversary))
        return loss, loss

    def validate() -> dict[str, float]:
        if not len(validation.labels):
            return {}
        return labels.scores(
            validation.labels, labels.decide(network_estimates(network, direction, validation.columns, labels, runtime))
        )

    return Lesson(
        name=direction,
        epochs=settings.epochs_for(len(lengths), labels.outputs),
        network=network,
        layer_groups=network.layer_groups(),
        gate_matrices=network.encoder.gate_matrices(),
        batches=batches,
        tokens_in=lambda rows: int(lengths[rows].sum()),
        inputs=inputs,
        losses=losses,
        validate=validate,
        merit=lambda scores: merit(scores, metric),
        # By chance, a few rows often favour an early epoch that is far worse.
        lead=lambda scores: 2 * standard_error(scores, metric, validation.labels),
        refresh=refresh,
        graphable=True,
    )
