"""Adaptive embeddings, and the adaptive and the sampled softmax, each against its definition."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests import tiny
from ulmfit.classifier import Classifier
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.errors import UserError
from ulmfit.generation import continuation
from ulmfit.language_model import LanguageModel, Pretraining, unigram_loss
from ulmfit.nn.encoder import Architecture
from ulmfit.nn.language_network import LanguageNetwork
from ulmfit.nn.sampled_softmax import Sampler
from ulmfit.text.tokenizer import PAD

WORDS = 600
ADAPTIVE = replace(tiny.ARCHITECTURE, embedding="adaptive", cutoffs=(5, 12), shrink=2)
TIED = replace(ADAPTIVE, softmax="adaptive")
COUNTS = torch.randperm(WORDS, generator=torch.Generator().manual_seed(0))


def network_of(architecture):
    """With no weight left at zero, and tokens in another order than their ids'."""
    torch.manual_seed(0)
    network = LanguageNetwork(WORDS, architecture)
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.5)
    if architecture.embedding == "adaptive":
        network.embedding.order_by(COUNTS)
    return network


def band_and_row(token):
    rank = int((COUNTS[token] < COUNTS).sum())
    return (0, rank) if rank < 5 else (1, rank - 5) if rank < 12 else (2, rank - 12)


def vectors_of(network):
    embedding = network.embedding
    places = map(band_and_row, range(WORDS))
    return torch.stack([embedding.tables[band][row] @ embedding.projections[band] for band, row in places])


def gradients(loss, network, hidden):
    weights = [*network.layer_groups()[-1], hidden]
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights, materialize_grads=True)])


def test_a_tokens_vector_is_its_row_in_its_band_projected():
    network = network_of(ADAPTIVE)
    assert [tuple(table.shape) for table in network.embedding.tables] == [(5, 16), (7, 8), (588, 4)]
    torch.testing.assert_close(network.embed(torch.arange(WORDS)), vectors_of(network))
    hidden = torch.randn(3, 16)
    logits = hidden @ vectors_of(network).T + network.decoder_bias
    torch.testing.assert_close(network.log_probabilities(hidden), logits.log_softmax(1))


def test_adaptive_embeddings_of_30000_words_have_under_a_third_of_the_weights():
    network = LanguageNetwork(30_000, Architecture(width=256, hidden=8, embedding="adaptive"))
    count = sum(map(torch.numel, network.embedding_weights()))
    assert count == 2000 * 256 + 8000 * 64 + 20_000 * 16 + (256 + 64 + 16) * 256 < 30_000 * 256 / 3


def test_the_adaptive_softmax_chooses_a_band_and_then_a_token_by_the_tied_vectors():
    network, hidden = network_of(TIED), torch.randn(16)
    bands = torch.tensor([band_and_row(token)[0] for token in range(WORDS)])
    odds = (vectors_of(network) @ hidden + network.decoder_bias).exp()
    band_odds = (network.softmax.weight @ hidden + network.softmax.bias).exp()
    expected = odds / (odds[bands == 0].sum() + band_odds.sum())
    for band in (1, 2):
        expected = torch.where(bands == band, expected * band_odds[band - 1] / odds[bands == band].sum(), expected)
    probabilities = network.log_probabilities(hidden).exp()
    torch.testing.assert_close(probabilities, expected)
    assert probabilities.sum().item() == pytest.approx(1)


@pytest.mark.parametrize("architecture", [ADAPTIVE, TIED])
@pytest.mark.parametrize("count", [3, 9, WORDS], ids=["one band", "two bands", "all bands"])
def test_the_loss_and_its_gradients_are_those_of_the_probabilities(architecture, count):
    network, targets = (
        network_of(architecture),
        functional.pad(COUNTS.argsort(descending=True)[:count], (0, 2), value=PAD),
    )
    hidden = torch.randn(len(targets), 16, requires_grad=True)
    expected = functional.nll_loss(network.log_probabilities(hidden), targets, ignore_index=PAD, reduction="sum")
    loss = network.loss(hidden, targets)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(gradients(each, network, hidden) for each in (loss, expected)), atol=1e-3, rtol=1e-3)


def test_a_sample_holds_each_target_once_and_estimates_the_denominator_without_bias():
    torch.manual_seed(0)
    sampler, odds, targets = Sampler(COUNTS**2, 100), torch.rand(WORDS), COUNTS.argsort()[[-1, -2, -2, 0]]
    estimates, sizes = [], []
    for _ in range(2000):
        tokens, corrections, places = sampler.sample(targets)
        counted = tokens[corrections.isfinite()]
        assert len(counted.unique()) == len(counted)
        assert torch.equal(tokens[places], targets)
        assert not corrections[places].any()
        estimates.append(float(odds[tokens] @ corrections.exp()))
        sizes.append(len(counted))
    assert np.mean(estimates) == pytest.approx(odds.sum().item(), rel=0.015)
    assert np.mean(sizes) == pytest.approx(103, abs=1.5)


@pytest.mark.parametrize("architecture", [tiny.ARCHITECTURE, ADAPTIVE])
def test_the_sampled_loss_and_gradients_approach_the_full_ones(architecture):
    network, targets = network_of(architecture), torch.tensor([7, 7, 90, 411, PAD])
    hidden = torch.randn(5, 16, requires_grad=True)
    full = functional.nll_loss(network.log_probabilities(hidden), targets, ignore_index=PAD, reduction="sum")
    exact, errors = gradients(full, network, hidden), []
    for negatives in (10, 100, 500, 10**6):
        losses = [network.loss(hidden, targets, Sampler(COUNTS, negatives)) for _ in range(20)]
        each = [[abs(loss - full).item(), (gradients(loss, network, hidden) - exact).norm().item()] for loss in losses]
        errors.append(np.mean(each, axis=0))
    assert (np.diff(errors, axis=0) < 0).all()
    assert errors[-1].max() < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("architecture", "sampled"), [(ADAPTIVE, False), (TIED, False), (tiny.ARCHITECTURE, True), (ADAPTIVE, True)]
)
def test_each_trains_is_scored_in_full_and_survives_saving(tmp_path, architecture, sampled, dtype):
    text, runtime = (
        tiny.documents(["apple pear plum cherry hammer saw drill chisel"] * 150),
        replace(tiny.CPU, dtype=dtype),
    )
    model = LanguageModel.random(tiny.tokenizer(), "forward", architecture, 0, text)
    settings = Pretraining(
        epochs=12, batch_size=8, window=10, learning_rate=0.03, sampled_softmax=sampled, negatives=20
    )
    scores = model.fit(text, text, settings, runtime, tiny.ignore)
    assert scores["loss"] < unigram_loss(text, text, len(model.tokenizer)) - 1
    model.save(tmp_path)
    loaded = LanguageModel.load(tmp_path, "forward")
    assert loaded.score(text, runtime) == scores
    assert continuation(loaded, "apple pear plum", 20, 0, None).split()[:2] == ["cherry", "hammer"]


def test_growth_gives_a_new_token_the_mean_vector_and_moves_no_other():
    network = network_of(TIED)
    grown, vectors = network.extended([[3, 400], []]), vectors_of(network)
    expected = torch.cat([vectors, vectors[[3, 400]].mean(0)[None], vectors.mean(0)[None]])
    torch.testing.assert_close(grown.embed(torch.arange(WORDS + 2)), expected, atol=1e-4, rtol=1e-4)
    assert math.isclose(grown.log_probabilities(torch.randn(16)).exp().sum().item(), 1, rel_tol=1e-5)


@pytest.mark.parametrize("from_scratch", [False, True])
def test_a_classifier_keeps_the_bands_and_their_order(tmp_path, from_scratch):
    texts, labels = tiny.rows(200)
    start, train = (
        LanguageModel.random(tiny.tokenizer(), "forward", TIED, 5, tiny.documents(texts)),
        tiny.examples(labels, texts),
    )
    settings = ClassifierTuning(epochs=0, from_scratch=from_scratch)
    finetune_classifier([start], "single", train, train, settings, tiny.CPU, tiny.ignore).model.save(tmp_path)
    embedding = Classifier.load(tmp_path).networks["forward"].encoder.embedding
    counts = train.columns[0].counts(len(start.tokenizer))
    assert (np.diff(counts[embedding.ranks.argsort()]) <= 0).all()
    assert torch.equal(embedding.tables[1], start.network.embedding.tables[1]) != from_scratch


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"softmax": "adaptive"}, "shares adaptive embeddings"),
        ({"embedding": "adaptive", "cutoffs": (9, 5)}, "must rise"),
        ({"embedding": "adaptive", "cutoffs": (WORDS,)}, "below the vocabulary's size, 600"),
    ],
)
def test_what_cannot_be_built_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        LanguageNetwork(WORDS, replace(tiny.ARCHITECTURE, **changes))
