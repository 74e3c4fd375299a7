"""What a CUDA graph is given, and how its layers are cut up, as far as a CPU can check. tests/gpu has the rest."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch

from tests import tiny
from ulmfit.kernels import wavefront
from ulmfit.kernels.graph import rounded_length
from ulmfit.nn import bpt3c
from ulmfit.nn.bpt3c import Span, read, read_beginning, read_ending
from ulmfit.nn.classifier_network import ClassifierNetwork, Head, LinearBlock
from ulmfit.nn.dropout import Dropout
from ulmfit.nn.encoder import Architecture, Encoder
from ulmfit.nn.pooling import concat_pool
from ulmfit.text.batches import Texts, training_batches

TEXTS = Texts(tiny.documents([" ".join(tiny.rows(count)[0]) for count in (1, 30, 0, 11)]), np.arange(4), "forward")


def pooled(reading):
    return concat_pool(reading.depths[-1], reading.real, reading.earlier)


def test_batches_have_few_shapes():
    lengths = {length: rounded_length(length) for length in range(1, 1025)}
    assert all(length <= rounded < max(length + 8, 1.25 * length) for length, rounded in lengths.items())
    assert len(set(lengths.values())) == 24
    batches = training_batches(np.ones((1000, 1), int), np.zeros(1000, int), 64, 10**6, np.random.default_rng(0))
    assert sorted(map(len, batches)) == [52, 52, *[64] * 14]


def test_more_padding_changes_nothing():
    encoder, span = tiny.language_model().network, Span.for_gradients(20)
    draw = encoder.draw(4, Dropout(), torch.float32)
    padded = read_ending(encoder, read_beginning(encoder, TEXTS, draw, span, steps=24), draw)
    assert len(padded.real) == 24
    torch.testing.assert_close(pooled(padded), pooled(read(encoder, TEXTS, draw, span)))


@pytest.mark.parametrize("top_only", [False, True])
def test_packing_changes_no_mask_output_or_gradient(monkeypatch, top_only):
    encoder, span, results = tiny.language_model().network, Span.for_gradients(20), []
    texts = Texts(tiny.documents([" ".join(tiny.rows(count)[0]) for count in range(11)]), np.arange(11), "forward")
    for packed in (False, True):
        monkeypatch.setattr(bpt3c, "suits_packing", lambda *_, packed=packed: packed)
        torch.manual_seed(0)
        draw = encoder.draw(11, Dropout(), torch.float32)
        ending = read_beginning(encoder, texts, draw, span, steps=24)
        reading = read_ending(encoder, ending, draw, top_only=top_only)
        assert (len(reading.real) < 24) == packed
        found = [pooled(reading), *(depth[reading.real] for depth in reading.depths)]
        total = sum(part.square().sum() for part in found)
        results.append([*found, *torch.autograd.grad(total, [encoder.embedding, *encoder.gate_matrices()])])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("steps", "packed"), [(16, False), (256, True)])
def test_a_few_long_texts_are_packed_too(steps, packed):
    encoder = Encoder(len(tiny.tokenizer()), Architecture(width=8, hidden=256))
    texts, draw = TEXTS.select(np.zeros(8, int)), encoder.draw(8, Dropout(), torch.float32)
    with mock.patch.object(encoder, "packed", wraps=encoder.packed) as spy:
        read_ending(encoder, read_beginning(encoder, texts, draw, Span.for_gradients(16), steps), draw)
    assert spy.called == packed


def test_a_long_texts_beginning_and_ending_have_the_same_masks():
    encoder, features = tiny.language_model().network, []
    for span in (16, 1000):
        network = ClassifierNetwork(encoder, Head(span=span), 1, 2)
        network.first_block.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))
        torch.manual_seed(0)
        network(network.endings([TEXTS], Dropout(), torch.float32), Dropout(), torch.float32)
    torch.testing.assert_close(*features)


def test_batch_norm_is_torchs_once_it_has_started():
    torch.manual_seed(0)
    block, reference = LinearBlock(3, 2), torch.nn.BatchNorm1d(3, momentum=None)
    for number, features in enumerate(torch.randn(15, 8, 3)):
        reference.momentum = None if number < 10 else 0.1
        torch.testing.assert_close(block(features, 0), block.linear(reference(features)))
    torch.testing.assert_close(block.norm.state_dict(), reference.state_dict())


def test_a_wavefront_gives_the_outputs_state_and_gradients_of_whole_layers(monkeypatch):
    encoder, tokens = tiny.language_model().network, TEXTS.span(0, 3 * wavefront.FEWEST_STEPS + 1)

    def results():
        torch.manual_seed(0)
        depths, state = encoder(tokens, encoder.zero_state(4), encoder.draw(4, Dropout(), torch.float32))
        return depths, state, torch.autograd.grad(depths[-1].square().sum(), encoder.gate_matrices())

    expected, streams = results(), mock.Mock(side_effect=nullcontext)
    for name in ("in_graphed_step", "suits_triton", "side_stream"):
        monkeypatch.setattr(wavefront, name, mock.Mock())
    monkeypatch.setattr(torch.cuda, "current_stream", mock.Mock())
    monkeypatch.setattr(torch.cuda, "stream", streams)
    monkeypatch.setattr(torch.Tensor, "record_stream", mock.Mock())
    torch.testing.assert_close(results(), expected)
    assert streams.call_count == 3 * 3
