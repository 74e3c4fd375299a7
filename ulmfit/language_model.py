"""The language model's recipe: pretraining, fine-tuning, scoring and storing.

A language model's folder holds `tokenizer.model`, and a model folder for each direction: `forward/`, `backward/`.
"""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ulmfit.errors import UserError
from ulmfit.hardware import Runtime
from ulmfit.kernels.lstm import State
from ulmfit.model_folder import read_weights, reading_model, write_model
from ulmfit.nn.adaptive import AdaptiveEmbedding
from ulmfit.nn.dropout import NO_DROPOUT, Dropout
from ulmfit.nn.encoder import Architecture
from ulmfit.nn.language_network import LanguageNetwork
from ulmfit.nn.sampled_softmax import Sampler
from ulmfit.settings import About, override
from ulmfit.text.documents import Direction, Documents
from ulmfit.text.tokenizer import TOKENIZER_FILE, Tokenizer
from ulmfit.text.vocabulary import replaced_pieces
from ulmfit.text.windows import Windows
from ulmfit.training.checkpoints import Checkpoints
from ulmfit.training.loop import Lesson, fit
from ulmfit.training.reports import Listener
from ulmfit.training.settings import Descent, Training
from ulmfit.training.unfreezing import Unfreezing

KIND = "language model"
AUTOMATIC_TOKENS, MOST_AUTOMATIC_EPOCHS = 150_000, 3  # a text with fewer is read more than once
SCORING_WINDOW, SCORING_ROWS = 64, 64
SCORING_ROW_TOKENS = 2048  # a row starts with no context, so scoring keeps its rows long


@dataclass(frozen=True, kw_only=True)
class LanguageTraining(Training):
    max_tokens: Annotated[int, About("cuts the epochs short at this many tokens", at_least=1)] = 10**12
    window: Annotated[int, About("steps of backpropagation through time", at_least=2)] = 70
    variable_window: Annotated[bool, About("draw each window's length from a few sizes around that")] = False
    sampled_softmax: Annotated[bool, About("train each batch against its targets and sampled tokens alone")] = False
    negatives: Annotated[int, About("sampled softmax: about this many tokens are sampled", at_least=1)] = 4096
    ar: Annotated[float, About("the weight of the penalty on large activations", at_least=0)] = 2.0
    tar: Annotated[float, About("the weight of the penalty on their change from step to step", at_least=0)] = 1.0

    def require_suited(self, architecture: Architecture) -> None:
        if self.sampled_softmax and architecture.softmax == "adaptive":
            raise UserError("The sampled softmax cannot train a model with the adaptive one. Unset sampled_softmax.")

    def epochs_for(self, tokens: int) -> float:
        automatic = min(max(1, AUTOMATIC_TOKENS // tokens), MOST_AUTOMATIC_EPOCHS)
        return min(automatic if self.epochs == "auto" else self.epochs, self.max_tokens / tokens)


@dataclass(frozen=True, kw_only=True)
class Pretraining(LanguageTraining):
    epochs: float | Literal["auto"] = 4.0
    optimizer: Descent = "muon"
    learning_rate: float = 7e-3
    cut_fraction: float = 0.05
    rate_ratio: float = 100.0
    weight_decay: float = 0.1
    dropout: Dropout = Dropout(multiplier=0.1)


@dataclass(frozen=True, kw_only=True)
class LanguageTuning(LanguageTraining):
    epochs: float | Literal["auto"] = "auto"
    batch_size: int = 32
    learning_rate: float = 4e-3
    layer_decay: float = 1.3
    unfreezing: Unfreezing = "gradual"
    thaw_epochs: float | Literal["auto"] = 0.03


@dataclass(frozen=True)
class LanguageModel:
    network: LanguageNetwork
    tokenizer: Tokenizer
    direction: Direction

    @classmethod
    def random(
        cls,
        tokenizer: Tokenizer,
        direction: Direction,
        architecture: Architecture,
        seed: int,
        corpus: Documents | None = None,
    ) -> LanguageModel:
        """Adaptive embeddings order the tokens by their counts in `corpus`, or else by their ids."""
        torch.manual_seed(seed)
        network = LanguageNetwork(len(tokenizer), architecture)
        if corpus and isinstance(network.embedding, AdaptiveEmbedding):
            network.embedding.order_by(torch.from_numpy(corpus.counts(len(tokenizer))))
        return cls(network, tokenizer, direction)

    @classmethod
    def load(cls, folder: Path, direction: Direction) -> LanguageModel:
        tokenizer, present = Tokenizer.load(folder), directions_in(folder)
        if direction not in present:
            raise UserError(f"{folder} has no {direction} model. Use only the direction that it has: {present[0]}.")
        with reading_model(folder / direction, KIND, tokenizer) as config:
            network = LanguageNetwork(len(tokenizer), override(Architecture(), config["architecture"], "architecture"))
            network.load_state_dict(read_weights(folder / direction))
        return cls(network.eval(), tokenizer, direction)

    def save(self, folder: Path) -> None:
        """Writes this direction, and the tokenizer if `folder` has none yet."""
        if not (folder / TOKENIZER_FILE).exists():
            self.tokenizer.save(folder)
        elif Tokenizer.load(folder).fingerprint != self.tokenizer.fingerprint:
            raise UserError(
                f"{folder} holds a model with another tokenizer, so it was left alone. Choose another folder."
            )
        config = {"direction": self.direction, "architecture": asdict(self.network.architecture)}
        write_model(
            folder / self.direction, KIND, config, self.network.state_dict(), self.tokenizer, with_tokenizer=False
        )

    def with_tokenizer(self, grown: Tokenizer) -> LanguageModel:
        """For a tokenizer grown from this model's. An added piece starts as the mean of those that it replaces."""
        if grown.fingerprint == self.tokenizer.fingerprint:
            return self
        if not grown.serialized.startswith(self.tokenizer.serialized):
            raise UserError("The tokenizer is neither the language model's own, nor grown from it.")
        return LanguageModel(
            self.network.extended(replaced_pieces(self.tokenizer, grown)).eval(), grown, self.direction
        )

    def fit(
        self,
        train: Documents,
        validation: Documents,
        settings: LanguageTraining,
        runtime: Runtime,
        listener: Listener,
        checkpoints: Checkpoints | None = None,
    ) -> dict[str, float]:
        """Returns the validation scores of the epoch that is kept."""
        for documents in (train, validation):
            documents.require(self.tokenizer)
        if not len(train):
            raise UserError("There is no text to train the language model on.")
        settings.require_suited(self.network.architecture)
        settings.averaging.require_validation(len(validation) > 0)
        network, window, team = self.network.to(runtime.device), settings.window, runtime.team
        rows = max(1, min(settings.batch_size, len(train.ids) // (window * settings.fewest_steps * team.size)))
        carried, sampler = network.zero_state(rows), None
        if settings.sampled_softmax:
            sampler = Sampler(
                torch.from_numpy(train.counts(len(self.tokenizer))).to(runtime.device), settings.negatives
            )

        def losses(batch: Tensor) -> tuple[Tensor, Tensor]:
            # A CUDA graph needs the state at a fixed address, and the backward pass needs its starting values.
            start = [State(hidden.clone(), cell.clone()) for hidden, cell in carried]
            prediction = network.predict(batch.to(runtime.device), start, settings.dropout, runtime.dtype, sampler)
            for kept, reached in zip(carried, prediction.state, strict=True):
                kept.hidden.copy_(reached.hidden.detach())
                kept.cell.copy_(reached.cell.detach())
            loss = prediction.total_loss / batch[1:].numel()
            return (
                loss,
                loss + settings.ar * prediction.activation_penalty() + settings.tar * prediction.temporal_penalty(),
            )

        lesson = Lesson(
            name=self.direction,
            epochs=settings.epochs_for(len(train.ids)),
            network=network,
            layer_groups=network.layer_groups(),
            gate_matrices=network.gate_matrices(),
            batches=lambda shuffle: Windows(
                train, self.direction, rows * team.size, window, shuffle, settings.variable_window, team.rows
            ),
            tokens_in=lambda batch: batch[1:].numel() * team.size,
            losses=losses,
            validate=lambda: self.score(validation, runtime),
            merit=lambda scores: -scores["loss"],
            # A short window's tokens would otherwise count for more than a long one's.
            pace=lambda batch: (len(batch) - 1) / window,
            carried=[part for state in carried for part in state],
            graphable=not (sampler or network.softmax),
        )
        return fit(lesson, settings, runtime, listener, checkpoints)

    def sizes(self) -> dict[str, int]:
        return {
            "weights": sum(map(torch.numel, self.network.parameters())),
            "embedding_weights": sum(map(torch.numel, self.network.embedding_weights())),
        }

    @torch.no_grad()
    def score(self, documents: Documents, runtime: Runtime) -> dict[str, float]:
        """Loss in nats per token, perplexity, and bits per byte of UTF-8 text. Empty if there are no documents."""
        documents.require(self.tokenizer)
        if not len(documents):
            return {}
        network, tokens = self.network.to(runtime.device), len(documents.ids)
        rows = min(SCORING_ROWS, math.ceil(tokens / SCORING_ROW_TOKENS))
        windows = Windows(documents, self.direction, rows, SCORING_WINDOW, own_rows=runtime.team.rows)
        state, nats = network.zero_state(windows.rows), 0.0
        for batch in windows if windows.rows else ():
            prediction = network.predict(batch.to(runtime.device), state, NO_DROPOUT, runtime.dtype)
            state, nats = prediction.state, nats + prediction.total_loss.item()
        (nats,) = runtime.team.total(nats)
        loss = nats / tokens
        return {
            "loss": loss,
            "perplexity": math.exp(loss),
            "bits_per_byte": nats / math.log(2) / max(1, documents.text_bytes),
        }


def directions_in(folder: Path) -> list[Direction]:
    directions = [direction for direction in get_args(Direction) if (folder / direction).is_dir()]
    if not directions:
        raise UserError(
            f"{folder} is not a language model: it has no forward/ or backward/. A workspace keeps one in pretrained/."
        )
    return directions


def usable_directions(folder: Path) -> list[Direction]:
    """Leaves out a direction that remains from an earlier tokenizer, unless there is no other."""
    present, usable = directions_in(folder), []
    for direction in present:
        with suppress(UserError):
            stored_architecture(folder, direction)
            usable.append(direction)
    return usable or present


def stored_architecture(folder: Path, direction: Direction) -> Architecture:
    with reading_model(folder / direction, KIND, Tokenizer.load(folder)) as config:
        return override(Architecture(), config["architecture"], "architecture")


def unigram_loss(train: Documents, scored: Documents, vocabulary_size: int) -> float:
    """The loss of a model that only counts tokens: what any language model has to beat."""
    smoothed = train.counts(vocabulary_size) + 1
    return float(-np.average(np.log(smoothed / smoothed.sum()), weights=scored.counts(vocabulary_size)))
