from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests import tiny
from ulmfit.nn import encoder as encoder_module
from ulmfit.nn.bpt3c import Span, read
from ulmfit.nn.classifier_network import ClassifierNetwork, Head
from ulmfit.nn.dropout import NO_DROPOUT, Dropout, Site, draw_mask
from ulmfit.nn.pooling import concat_pool
from ulmfit.text.batches import Texts

HALF = Dropout(**dict.fromkeys(get_args(Site), 0.5))


@pytest.fixture
def network():
    return tiny.language_model().network


def predict(network, dropout):
    window = torch.arange(5, 5 + 9 * 6).view(9, 6)
    return window, network.predict(window, network.zero_state(6), dropout, torch.float32)


def test_the_language_network_is_a_stack_of_lstms_with_a_tied_decoder(network):
    window, prediction = predict(network, NO_DROPOUT)
    outputs = network.embedding[window[:-1]]
    for layer in network.layers:
        reference = nn.LSTM(layer.weight_ih.shape[1], layer.weight_hh.shape[1])
        weights = [layer.weight_ih, layer.weight_hh, layer.bias, torch.zeros_like(layer.bias)]
        reference.load_state_dict(dict(zip(reference.state_dict(), weights, strict=True)))
        outputs = reference(outputs)[0]
    logits = outputs @ network.embedding.T + network.decoder_bias
    expected = functional.cross_entropy(logits.flatten(0, 1), window[1:].flatten(), reduction="sum")
    torch.testing.assert_close(prediction.total_loss, expected)


def test_ar_follows_dropout_and_tar_precedes_it(network):
    _, prediction = predict(network, Dropout(embedding=0, input=0, weight=0, hidden=0, output=0.5))
    raw = predict(network, NO_DROPOUT)[1].outputs
    kept = (prediction.dropped_outputs != 0).all(0)
    assert 0.3 < kept.float().mean() < 0.7
    torch.testing.assert_close(prediction.activation_penalty(), ((2 * raw * kept) ** 2).mean())
    torch.testing.assert_close(prediction.temporal_penalty(), ((raw[1:] - raw[:-1]) ** 2).mean())


@pytest.mark.parametrize("rate", [0.02, 0.5, 0.9])
def test_a_mask_drops_at_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    mask = draw_mask((999, 1001), rate, torch.empty(0))
    assert (mask == 0).float().mean() == pytest.approx(rate, abs=0.002)
    assert mask.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("site", get_args(Site))
def test_each_dropout_acts_and_differs_between_batches(network, site):
    alone = replace(Dropout(**dict.fromkeys(get_args(Site), 0.0)), **{site: 0.5})
    losses = {predict(network, dropout)[1].total_loss.item() for dropout in (NO_DROPOUT, alone, alone)}
    assert len(losses) == 3


def test_masks_are_constant_in_time_and_differ_between_rows(network, monkeypatch):
    seen, real_lstm = [], encoder_module.lstm
    monkeypatch.setattr(
        encoder_module, "lstm", lambda inputs, *rest: seen.append(inputs == 0) or real_lstm(inputs, *rest)
    )
    predict(network, replace(HALF, embedding=0))
    assert len(seen) == 3
    for zeros in seen:
        assert (zeros == zeros[0]).all()
        assert (zeros != zeros[:, :1]).any()


def test_ordinary_dropout_draws_a_new_mask_at_each_step(network, monkeypatch):
    seen, real_lstm = [], encoder_module.lstm
    monkeypatch.setattr(
        encoder_module, "lstm", lambda inputs, *rest: seen.append(inputs == 0) or real_lstm(inputs, *rest)
    )
    outputs = predict(network, replace(HALF, embedding=0, variational=False))[1].dropped_outputs
    assert len(seen) == 3
    for zeros in [*seen, outputs == 0]:
        assert zeros.float().mean() == pytest.approx(0.5, abs=0.08)
        assert (zeros[1:] == zeros[:-1]).float().mean() == pytest.approx(0.5, abs=0.08)


def test_embedding_dropout_drops_every_occurrence_of_a_word(network):
    tokens = torch.arange(5, 45)[:, None].expand(40, 3)
    words = network(tokens, network.zero_state(3), network.draw(3, HALF, torch.float32))[0][0]
    zeros = (words == 0).flatten(1)
    assert torch.equal(zeros.all(1), zeros.any(1))
    assert 8 < zeros.all(1).sum() < 32


def test_weight_drop_passes_gradients_to_exactly_the_kept_raw_weights(network):
    draw = network.draw(4, Dropout(embedding=0, input=0, weight=0.5, hidden=0), torch.float32)
    network(torch.arange(5, 45).view(10, 4), network.zero_state(4), draw)[0][-1].sum().backward()
    for layer, weights in zip(network.layers, draw.weights, strict=True):
        assert torch.equal(layer.weight_hh.grad != 0, weights.recurrent != 0)
        assert 0.4 < (weights.recurrent != 0).float().mean() < 0.6


@pytest.mark.parametrize("real", [[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
def test_pooling_ignores_padding_at_either_end(real):
    outputs, real = -torch.rand(5, 1, 3), torch.tensor(real).bool()
    text = outputs[real, 0]
    torch.testing.assert_close(
        concat_pool(outputs, real[:, None])[0], torch.cat([text[-1], text.amax(0), text.mean(0)])
    )


@pytest.mark.parametrize("texts", [1, 2])
def test_pooling_by_the_last_state_takes_it_alone(network, texts):
    classifier, seen = ClassifierNetwork(network, Head(pooling="last"), texts, 2), []
    classifier.first_block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    documents = tiny.documents(["a saw", "the old new apple"])
    endings = classifier.endings([Texts(documents, np.arange(2), "forward")] * texts, NO_DROPOUT, torch.float32)
    assert classifier(endings, NO_DROPOUT, torch.float32).shape == (2, 2)
    for row, features in enumerate(seen[0] if texts == 1 else []):
        tokens = torch.tensor(documents.ids[documents.offsets[row] : documents.offsets[row + 1]].tolist())[:, None]
        depths, _ = network(tokens, network.zero_state(1), network.draw(1, NO_DROPOUT, torch.float32))
        torch.testing.assert_close(features, depths[-1][-1, 0])
    assert seen[0].shape[1] == (16 if texts == 1 else 4 * 256)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_reading_in_chunks_equals_reading_at_once_and_keeps_only_the_span(network, direction):
    documents = tiny.documents([" ".join(tiny.rows(count)[0]) for count in (1, 30, 0, 4, 11)])
    texts, draw = Texts(documents, np.arange(5), direction), network.draw(5, HALF, torch.float32)
    chunked, whole = (read(network, texts, draw, Span.for_gradients(span)) for span in (16, 1000))
    assert len(chunked.depths[-1]) <= 16 < 100 < len(whole.depths[-1])
    torch.testing.assert_close(*(concat_pool(depths[-1], real, earlier) for depths, real, earlier in (chunked, whole)))
    assert chunked.depths[-1].requires_grad
    assert not chunked.earlier.total.requires_grad
