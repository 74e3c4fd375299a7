"""The encoder with a decoder tied to its embedding, and AWD-LSTM's two penalties on activations."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ulmfit.kernels.loss import NONE_IGNORED, decoder_loss
from ulmfit.kernels.lstm import State
from ulmfit.nn.adaptive import AdaptiveEmbedding, AdaptiveSoftmax
from ulmfit.nn.dropout import Dropout, draw_mask, masked
from ulmfit.nn.encoder import Architecture, Encoder
from ulmfit.nn.sampled_softmax import Sampler
from ulmfit.text.tokenizer import PAD


class Prediction(NamedTuple):
    total_loss: Tensor  # in nats, summed over the targets
    outputs: Tensor
    dropped_outputs: Tensor
    state: list[State]

    def activation_penalty(self) -> Tensor:
        """AR: the mean square of the last layer's outputs, after dropout."""
        return self.dropped_outputs.float().square().mean()

    def temporal_penalty(self) -> Tensor:
        """TAR: the mean square of their change from step to step, before dropout."""
        return self.outputs.float().diff(dim=0).square().mean()


class LanguageNetwork(Encoder):
    def __init__(self, vocabulary_size: int, architecture: Architecture) -> None:
        super().__init__(vocabulary_size, architecture)
        self.decoder_bias = nn.Parameter(torch.zeros(vocabulary_size))
        adaptive = architecture.softmax == "adaptive"
        self.softmax = AdaptiveSoftmax(architecture.width, len(self.architecture.cutoffs)) if adaptive else None

    def layer_groups(self) -> list[list[nn.Parameter]]:
        """From the bottom up. The embedding is also the decoder, so it is at the top."""
        top = [parameter for name, parameter in self.named_parameters() if not name.startswith("layers.")]
        return [*(list(layer.parameters()) for layer in self.layers), top]

    def predict(
        self, window: Tensor, state: list[State], dropout: Dropout, dtype: torch.dtype, sampler: Sampler | None = None
    ) -> Prediction:
        """Predicts each token of `window`, of shape (time + 1, rows), from those before it."""
        depths, state = self(window[:-1], state, self.draw(window.shape[1], dropout, dtype))
        outputs = depths[-1]
        mask = draw_mask(outputs.shape[1:] if dropout.variational else outputs.shape, dropout.rate("output"), outputs)
        kept = masked(outputs, mask)
        return Prediction(self.loss(kept.flatten(0, 1), window[1:].flatten(), sampler), outputs, kept, state)

    def loss(self, hidden: Tensor, targets: Tensor, sampler: Sampler | None = None) -> Tensor:
        """In nats, summed over the targets other than padding."""
        if self.softmax and isinstance(self.embedding, AdaptiveEmbedding):
            real = targets != PAD
            return self.softmax.loss(hidden[real], targets[real], self.embedding, self.decoder_bias)
        if sampler:
            real = targets != PAD
            tokens, corrections, places = sampler.sample(targets[real])
            matrix, bias = self.embed(tokens), self.decoder_bias[tokens] + corrections
            return decoder_loss(hidden[real], matrix.to(hidden.dtype), bias.to(hidden.dtype), places, NONE_IGNORED)
        return decoder_loss(hidden, self._matrix().to(hidden.dtype), self.decoder_bias.to(hidden.dtype), targets, PAD)

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        if self.softmax and isinstance(self.embedding, AdaptiveEmbedding):
            return self.softmax.log_probabilities(hidden, self.embedding, self.decoder_bias)
        return functional.linear(hidden, self._matrix(), self.decoder_bias).log_softmax(-1)

    @torch.no_grad()
    def extended(self, likenesses: list[list[int]]) -> LanguageNetwork:
        """With a token added for each list. It starts as the mean of those tokens, or of all if none is named."""

        def means(rows: Tensor) -> Tensor:
            overall = rows.mean(0)
            return torch.stack([rows[ids].mean(0) if ids else overall for ids in likenesses])

        weights, vectors, added = self.state_dict(), means(self._matrix()), len(likenesses)
        weights["decoder_bias"] = torch.cat([self.decoder_bias, means(self.decoder_bias)])
        architecture = self.architecture
        if isinstance(self.embedding, AdaptiveEmbedding):
            weights |= {f"embedding.{name}": value for name, value in self.embedding.extended(vectors).items()}
            architecture = replace(architecture, cutoffs=tuple(cutoff + added for cutoff in architecture.cutoffs))
        else:
            weights["embedding"] = torch.cat([self.embedding, vectors])
        network = LanguageNetwork(self.vocabulary_size + added, architecture)
        network.load_state_dict(weights)
        return network

    def _matrix(self) -> Tensor:
        return self.embedding.whole() if isinstance(self.embedding, AdaptiveEmbedding) else self.embedding
