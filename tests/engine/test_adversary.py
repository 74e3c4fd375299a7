from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests import tiny
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.nn import bpt3c
from ulmfit.nn.adversary import Adversary
from ulmfit.nn.classifier_network import ClassifierNetwork, Head
from ulmfit.nn.dropout import NO_DROPOUT
from ulmfit.text.batches import Texts
from ulmfit.text.tokenizer import PAD

ROWS, SIZE = 9, 0.001
TEXTS = Texts(tiny.documents([" ".join(tiny.rows(count)[0]) for count in range(ROWS)]), np.arange(ROWS), "forward")
LOSS = partial(functional.cross_entropy, target=torch.arange(ROWS) % 2)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("texts", [1, 2])
def test_nudges_have_their_size_spare_the_padding_and_raise_the_loss(monkeypatch, texts, packed):
    monkeypatch.setattr(bpt3c, "suits_packing", lambda *_: packed)
    torch.manual_seed(0)
    network = ClassifierNetwork(tiny.language_model().network, Head(span=24), texts, 2).eval()
    columns = [TEXTS, TEXTS.select(np.arange(ROWS)[::-1])][:texts]
    endings, draws = network.endings(columns, NO_DROPOUT, torch.float32), []

    class Watched(Adversary):
        def nudged(self, *arguments):
            draws.extend(super().nudged(*arguments))
            return draws

    loss = LOSS(network(endings, NO_DROPOUT, torch.float32, Watched(torch.tensor([SIZE]), LOSS)))
    assert all(weights.grad is None for weights in network.parameters())
    for ending, draw in zip(endings, draws, strict=True):
        real = (ending.tokens != PAD)[..., None]
        lengths = (network.encoder.embed(ending.tokens) * real).norm(dim=(0, 2))
        torch.testing.assert_close(draw.nudge.norm(dim=(0, 2)), SIZE * lengths)
        assert not (draw.nudge * ~real).any()
    opposite = Adversary(torch.tensor([-SIZE]), LOSS)
    lowered, plain = (LOSS(network(endings, NO_DROPOUT, torch.float32, each)) for each in (opposite, None))
    assert lowered < plain < loss


def test_a_text_without_a_slope_is_not_nudged():
    network = ClassifierNetwork(tiny.language_model().network, Head(), 1, 2).eval()
    endings, flat = network.endings([TEXTS], NO_DROPOUT, torch.float32), lambda outputs: outputs.sum() * 0
    adversary = Adversary(torch.tensor([SIZE]), flat)
    nudged, plain = (network(endings, NO_DROPOUT, torch.float32, each) for each in (adversary, None))
    assert torch.equal(nudged, plain)


@pytest.mark.parametrize(
    ("changes", "fewest", "most"), [({}, 15, 35), ({"adversarial": 0}, 0, 0), ({"unfreezing": "last"}, 0, 0)]
)
def test_half_the_batches_are_nudged_once_the_lowest_layer_learns(changes, fewest, most):
    texts, labels = tiny.rows(200)
    train = tiny.examples(labels, texts)
    settings = replace(ClassifierTuning(epochs=1, batch_size=4, unfreezing="all", ngrams=False), **changes)
    with mock.patch.object(Adversary, "nudged", autospec=True, side_effect=Adversary.nudged) as nudged:
        finetune_classifier([tiny.language_model()], "single", train, train, settings, tiny.CPU, tiny.ignore)
    assert fewest <= nudged.call_count <= most
