"""The encoder with a decoder tied to its embedding, and AWD-LSTM's two penalties on activations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ulmfit.kernels.loss import decoder_loss
from ulmfit.kernels.lstm import State
from ulmfit.nn.dropout import Dropout, draw_mask, masked
from ulmfit.nn.encoder import Architecture, Encoder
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

    def layer_groups(self) -> list[list[nn.Parameter]]:
        """From the bottom up. The embedding is also the decoder, so it is at the top."""
        return [*(list(layer.parameters()) for layer in self.layers), [self.embedding, self.decoder_bias]]

    def predict(self, window: Tensor, state: list[State], dropout: Dropout, dtype: torch.dtype) -> Prediction:
        """Predicts each token of `window`, of shape (time + 1, rows), from those before it."""
        depths, state = self(window[:-1], state, self.draw(window.shape[1], dropout, dtype))
        outputs = depths[-1]
        kept = masked(outputs, draw_mask(outputs.shape[1:], dropout.rate("output"), outputs))
        loss = decoder_loss(
            kept.flatten(0, 1), self.embedding.to(dtype), self.decoder_bias.to(dtype), window[1:].flatten(), PAD
        )
        return Prediction(loss, outputs, kept, state)
