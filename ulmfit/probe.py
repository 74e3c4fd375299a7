"""A linear model over the language models' pooled states, from every layer.

A language model often has a few units that follow what a class is about, such as a review's tone. With few labels, a
model that leans on those units errs on other texts than a fine-tuned network does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ulmfit.classifier import PREDICTION_LIMITS
from ulmfit.hardware import Runtime
from ulmfit.language_model import LanguageModel
from ulmfit.nn.bpt3c import Span, read
from ulmfit.nn.pooling import concat_pool
from ulmfit.text.batches import Texts, column_lengths, prediction_batches
from ulmfit.text.documents import Documents, Integers

SPAN = Span.for_gradients(1024)
FOCUS = 4  # a feature's scale is its correlation with the class, to this power
MOST_FEATURES = 1000  # for each class; the others' scales would be near zero
RIDGE = 2.0
LEAST_SPREAD = 1e-3  # so that a unit that hardly moves is not magnified
SHARPNESS = 8  # from the regression's outputs to log-odds


class Probe(NamedTuple):
    weights: Tensor  # (features, classes)
    bias: Tensor

    def estimates(self, features: Tensor) -> Tensor:
        return (SHARPNESS * (features @ self.weights + self.bias)).double().softmax(1)


def learn_probe(features: Tensor, given: Tensor) -> Probe:
    """`given` has a column of zeros and ones for each class."""
    mean, spread, shares = features.mean(0), features.std(0, correction=0) + LEAST_SPREAD, given.mean(0)
    standard = (features - mean) / spread
    weights = torch.stack([_focused_ridge(standard, column) / spread for column in (given - shares).T], dim=1)
    return Probe(weights, shares - mean @ weights)


@torch.no_grad()
def pooled_states(
    models: Sequence[LanguageModel], documents: Documents, runtime: Runtime
) -> Iterator[tuple[Integers, Tensor]]:
    """Row numbers with their features. A batch at a time, since a short text's are far larger than the text."""
    draws = [model.network.to(runtime.device).draw_for_inference(runtime.dtype) for model in models]
    for rows in prediction_batches(column_lengths([documents]), SPAN.tokens, PREDICTION_LIMITS[runtime.device.type]):
        pooled = []
        for model, draw in zip(models, draws, strict=True):
            (_, *layers), real, _ = read(model.network, Texts(documents, rows, model.direction), draw, SPAN)
            pooled += [concat_pool(outputs, real) for outputs in layers]
        yield rows, torch.cat(pooled, dim=1).cpu()


def _focused_ridge(features: Tensor, targets: Tensor) -> Tensor:
    """Each feature's weight. The features are standardised, and the targets have a mean of zero."""
    relevance, kept = (targets @ features).abs().topk(min(MOST_FEATURES, features.shape[1]))
    scales = functional.normalize(relevance**FOCUS, dim=0)
    scaled, weights = features[:, kept] * scales, features.new_zeros(features.shape[1])
    weights[kept] = torch.linalg.solve(scaled @ scaled.T + RIDGE * torch.eye(len(scaled)), targets) @ scaled * scales
    return weights
