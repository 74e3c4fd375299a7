"""A trained classifier: prediction and storing. The directions' networks and the n-grams act as one model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ulmfit.columns import Origin
from ulmfit.errors import UserError
from ulmfit.hardware import Runtime
from ulmfit.kernels.memory import reusing_memory
from ulmfit.labels import Labels, Metric, Numbers, labels_from_config, labels_to_config
from ulmfit.model_folder import read_weights, reading_model, write_model
from ulmfit.ngrams import Ngrams
from ulmfit.nn.bpt3c import Span, read
from ulmfit.nn.classifier_network import ClassifierNetwork, Head
from ulmfit.nn.dropout import NO_DROPOUT
from ulmfit.nn.encoder import Architecture, Encoder
from ulmfit.settings import override
from ulmfit.text.batches import Limits, Texts, column_lengths, prediction_batches
from ulmfit.text.documents import Direction, Documents
from ulmfit.text.tokenizer import Tokenizer

KIND = "classifier"
PREDICTION_LIMITS = {"cpu": Limits(rows=256, tokens=12_288, padding=300), "cuda": Limits(2048, 131_072, 16_384)}
# Pooling needs only a summary of what was read. So prediction takes many long texts at once, and drops each as it ends.
SHORT_TEXT, POOLING_SPAN = 64, Span(tokens=16, chunk=16)


@dataclass(frozen=True)
class Classifier:
    networks: dict[Direction, ClassifierNetwork]
    tokenizer: Tokenizer
    labels: Labels
    head: Head
    metric: Metric
    origin: Origin
    ngrams: Ngrams | None = None

    @property
    def texts(self) -> int:
        """In one row: two for pairs."""
        return 2 if next(iter(self.networks.values())).alignment else 1

    def estimates(self, columns: Sequence[Documents], runtime: Runtime) -> np.ndarray:
        """For each row, in input order: each label's calibrated probability, or the number."""
        if len(columns) != self.texts:
            raise UserError(f"The model takes {self.texts} text(s) in a row, but was given {len(columns)}.")
        for column in columns:
            column.require(self.tokenizer)
        margins = self.ngrams.margins_of(columns[0]) if self.ngrams else None
        return self.concluded(self.mean_estimates(columns, runtime), margins).numpy()

    def mean_estimates(self, columns: Sequence[Documents], runtime: Runtime) -> Tensor:
        each = [
            network_estimates(network, direction, columns, self.labels, runtime)
            for direction, network in self.networks.items()
        ]
        return torch.from_numpy(np.mean(each, axis=0))

    def concluded(self, estimates: Tensor, margins: Tensor | None) -> Tensor:
        """From the networks' mean estimates, and the n-grams' margins."""
        if margins is not None and not isinstance(self.labels, Numbers):
            estimates = self.labels.estimates(self.labels.blended(estimates, margins))
        return self.labels.calibrated(estimates)

    def estimates_for(self, columns: Sequence[list[str]], runtime: Runtime) -> np.ndarray:
        return self.estimates([Documents.encode(texts, self.tokenizer) for texts in columns], runtime)

    def predict(self, columns: Sequence[list[str]], runtime: Runtime) -> np.ndarray:
        return self.labels.decide(self.estimates_for(columns, runtime))

    def save(self, folder: Path) -> None:
        config = {
            **labels_to_config(self.labels),
            "architectures": {
                direction: asdict(network.encoder.architecture) for direction, network in self.networks.items()
            },
            "head": asdict(self.head),
            "texts": self.texts,
            "metric": self.metric,
            "columns": asdict(self.origin),
        }
        weights = self.ngrams.tensors() if self.ngrams else {}
        for direction, network in self.networks.items():
            weights |= network.state_dict(prefix=f"{direction}.")
        write_model(folder, KIND, config, weights, self.tokenizer, with_tokenizer=True)

    @classmethod
    def load(cls, folder: Path) -> Classifier:
        tokenizer = Tokenizer.load(folder)
        with reading_model(folder, KIND, tokenizer) as config:
            labels, head, weights = (
                labels_from_config(config),
                override(Head(), config["head"], "head"),
                read_weights(folder),
            )
            networks = {}
            for direction, architecture in config["architectures"].items():
                encoder = Encoder(len(tokenizer), override(Architecture(), architecture, "architecture"))
                network = networks[direction] = ClassifierNetwork(encoder, head, config["texts"], labels.outputs).eval()
                network.load_state_dict({name: weights[f"{direction}.{name}"] for name in network.state_dict()})
            origin = override(Origin(), config["columns"], "columns")
            ngrams = Ngrams.among(weights, labels.outputs, tokenizer)
            return cls(networks, tokenizer, labels, head, config["metric"], origin, ngrams)


@torch.no_grad()
@reusing_memory()
def network_estimates(
    network: ClassifierNetwork, direction: Direction, columns: Sequence[Documents], labels: Labels, runtime: Runtime
) -> np.ndarray:
    network.to(runtime.device).eval()
    lengths, whole = column_lengths(columns), Span.for_gradients(network.span if network.alignment else SHORT_TEXT)
    estimates = np.empty((len(lengths), labels.outputs))
    draw = network.encoder.draw_for_inference(runtime.dtype)
    for rows in prediction_batches(lengths, whole.tokens, PREDICTION_LIMITS[runtime.device.type]):
        span = whole if network.alignment or lengths[rows].max() <= SHORT_TEXT else POOLING_SPAN
        readings = [read(network.encoder, Texts(column, rows, direction), draw, span) for column in columns]
        outputs = network.outputs(readings, NO_DROPOUT)
        estimates[rows] = labels.estimates(outputs).cpu().numpy()
    return estimates
