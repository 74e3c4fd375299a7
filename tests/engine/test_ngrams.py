import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from ulmfit import ngrams
from ulmfit.calibration import with_blend
from ulmfit.classifier import Classifier, ClassifierTuning, Examples, finetune_classifier
from ulmfit.labels import learn_labels
from ulmfit.metrics import membership, objects
from ulmfit.ngrams import NO_KEY, PIECES, learn_ngrams
from ulmfit.pretrained import shipped
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import Tokenizer

TEXTS, LABELS = tiny.rows(200)
NEW_TEXTS, NEW_LABELS = tiny.rows(60, seed=1)
UNTRAINED = ClassifierTuning(epochs=0)
some_texts = st.lists(st.lists(st.sampled_from(["the", "saw", "plum", "é"]), max_size=6).map(" ".join), min_size=1)


def learnt(texts, labels):
    return learn_ngrams(tiny.documents(texts), membership(labels, {"fruit": 0, "tool": 1}), tiny.tokenizer())


def keys_in(text):
    (ids,) = tiny.tokenizer().encode([text])
    return {*ids, *((first + 1) * PIECES + second for first, second in itertools.pairwise(ids))}


def trained(task, train, settings=UNTRAINED):
    return finetune_classifier([tiny.language_model()], task, train, train, settings, tiny.CPU, tiny.ignore)


@given(some_texts, some_texts)
def test_margins_count_each_known_key_once(texts, new_texts):
    model = learnt(texts, (LABELS * len(texts))[: len(texts)])
    uses = Counter(key for text in texts for key in keys_in(text))
    # A pair that only one row holds is not stored.
    assert model.keys.tolist() == [NO_KEY, *sorted(key for key in uses if key < PIECES or uses[key] > 1)]
    for text, margins in zip(new_texts, model.margins_of(tiny.documents(new_texts)), strict=True):
        held = torch.isin(model.keys, torch.tensor(list(keys_in(text))))
        torch.testing.assert_close(margins, model.weights[held].sum(0) / model.rarities[held].norm() + model.bias)


def test_the_order_of_two_words_counts():
    texts = ["old saw", "saw old"] * 5
    assert learnt(texts, LABELS[:10]).margins_of(tiny.documents(texts[:2])).argmax(1).tolist() == [0, 1]


def test_with_little_text_like_pieces_learn_together():
    tokenizer = Tokenizer.load(shipped("small"))
    texts = Documents.encode(["played", "playing", "plays", "worked", "working", "works", "player worker"], tokenizer)
    given = membership([["play"]] * 3 + [["work"]] * 3 + [[]], {"play": 0, "work": 1})
    margins = learn_ngrams(texts, given, tokenizer).margins_of(Documents.encode(["player", "worker"], tokenizer))
    assert margins[0, 0] > margins[1, 0] + 0.1
    assert margins[1, 1] > margins[0, 1] + 0.1


def test_size_and_work_are_bounded(monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_WEIGHTS", 20)
    assert learnt(TEXTS, LABELS).weights.shape == (11, 2)
    monkeypatch.setattr(ngrams, "MOST_TOKENS", 1)
    assert sorted(learnt(TEXTS, LABELS).bias.tolist()) == [-1, 1]  # it met one row


@pytest.mark.parametrize("task", ["single", "multi"])
def test_they_carry_a_model_whose_networks_know_nothing(task, tmp_path):
    labels = objects(LABELS if task == "single" else ([label, "thing"] for label in LABELS))
    train = Examples([tiny.documents(TEXTS)], labels)
    trained(task, train).save(tmp_path / "model")
    found = Classifier.load(tmp_path / "model").predict([NEW_TEXTS], tiny.CPU)
    assert list(found) == [label if task == "single" else sorted([label, "thing"]) for label in NEW_LABELS]
    alone = trained(task, train, replace(UNTRAINED, ngrams=False))
    assert alone.labels.scores(labels, alone.predict([TEXTS], tiny.CPU))["accuracy"] < 0.8


def test_pairs_and_numbers_have_none():
    assert trained("single", tiny.examples(LABELS, TEXTS, TEXTS)).ngrams is None
    assert trained("regression", Examples([tiny.documents(TEXTS)], np.arange(200.0))).ngrams is None


def test_the_blend_trusts_whichever_is_right_and_few_rows_leave_it_alone():
    torch.manual_seed(0)
    labels, actual = learn_labels("single", objects(LABELS)), objects([*LABELS, "unseen"])
    noise = torch.randn(201, 2, dtype=torch.float64)
    telling = torch.randn_like(noise) + 2 * torch.eye(2).repeat(101, 1)[:201]
    networks, margins = with_blend(labels, telling.softmax(1), noise, actual).blend
    assert networks > 3 * margins
    networks, margins = with_blend(labels, noise.softmax(1), telling, actual).blend
    assert margins > 3 * networks
    assert with_blend(labels, noise[:9].softmax(1), telling[:9], actual[:9]) == labels
