from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from tests import tiny
from ulmfit import UserError, ngrams
from ulmfit.calibration import with_blend
from ulmfit.classifier import Classifier
from ulmfit.classifier_tuning import ClassifierTuning, Examples, finetune_classifier
from ulmfit.labels import learn_labels
from ulmfit.metrics import membership, objects
from ulmfit.model_folder import WEIGHTS, read_weights
from ulmfit.ngrams import learn_ngrams
from ulmfit.pretrained import shipped
from ulmfit.text.documents import Documents
from ulmfit.text.ngram_keys import NO_KEY, PAIRS, RUNS, keys_in, spellings_of
from ulmfit.text.tokenizer import Tokenizer

TEXTS, LABELS = tiny.rows(200)
NEW_TEXTS, NEW_LABELS = tiny.rows(60, seed=1)
UNTRAINED = ClassifierTuning(epochs=0)
some_texts = st.lists(st.lists(st.sampled_from(["the", "saw", "plum", "é"]), max_size=6).map(" ".join), min_size=1)


def learnt(texts, labels):
    return learn_ngrams(tiny.documents(texts), membership(labels, {"fruit": 0, "tool": 1}), tiny.tokenizer())


def keys_of(text):
    return set(keys_in(torch.tensor(tiny.tokenizer().encode([text])), spellings_of(tiny.tokenizer()))[0].tolist()) - {
        NO_KEY
    }


def trained(task, train, settings=UNTRAINED):
    return finetune_classifier([tiny.language_model()], task, train, train, settings, tiny.CPU, tiny.ignore).model


@given(some_texts, some_texts)
def test_margins_count_each_known_key_once(texts, new_texts):
    model = learnt(texts, (LABELS * len(texts))[: len(texts)])
    uses = Counter(key for keys in {frozenset(keys_of(text)) for text in texts} for key in keys)
    # A pair or a run that only one text holds is not stored.
    assert model.keys.tolist() == [NO_KEY, *sorted(key for key in uses if key < PAIRS or uses[key] > 1)]
    for text, margins in zip(new_texts, model.margins_of(tiny.documents(new_texts)), strict=True):
        held = torch.isin(model.keys, torch.tensor(list(keys_of(text))))
        torch.testing.assert_close(margins, model.weights[held].sum(0) / model.rarities[held].norm() + model.bias)


def test_the_order_of_two_words_counts():
    texts = [f"{words} {more}" for more in tiny.FILLERS for words in ("old saw", "saw old")]
    assert learnt(texts, LABELS[:12]).margins_of(tiny.documents(texts[:2])).argmax(1).tolist() == [0, 1]


def test_two_classes_share_one_model_but_two_labels_do_not():
    classes = learnt(TEXTS, LABELS)
    assert torch.equal(classes.weights[:, 0], -classes.weights[:, 1])
    assert classes.margins_of(tiny.documents(NEW_TEXTS)).argmax(1).tolist() == [each == "tool" for each in NEW_LABELS]
    labels = learnt(["plum", "saw", "plum saw"] * 9, [["fruit"], ["tool"], ["fruit", "tool"]] * 9)
    assert (labels.margins_of(tiny.documents(["plum saw"])) > 0).all()


def test_a_rare_label_wins_a_word_that_it_shares_with_a_few_of_many_others():
    texts = ["plum"] * 8 + ["saw"] * 200
    model = learnt(texts, ["fruit"] * 3 + ["tool"] * 205)
    assert model.margins_of(tiny.documents(["plum", "saw"])).argmax(1).tolist() == [0, 1]


def test_with_little_text_like_pieces_learn_together():
    tokenizer = Tokenizer.load(shipped("small"))
    texts = Documents.encode(["played", "playing", "plays", "worked", "working", "works", "player worker"], tokenizer)
    given = membership([["play"]] * 3 + [["work"]] * 3 + [[]], {"play": 0, "work": 1})
    margins = learn_ngrams(texts, given, tokenizer).margins_of(Documents.encode(["player", "worker"], tokenizer))
    assert margins[0, 0] > margins[1, 0] + 0.1
    assert margins[1, 1] > margins[0, 1] + 0.1


def test_a_stem_counts_however_the_tokenizer_cuts_it():
    tokenizer = Tokenizer.load(shipped("small"))
    stems = {"a": "112212", "b": "112122"}  # each digit is a piece, so both have the same pieces and pairs
    texts = [f"{stem}{end}" for stem in stems.values() for end in "345"]
    model = learn_ngrams(Documents.encode(texts, tokenizer), membership(list("aaabbb"), {"a": 0, "b": 1}), tokenizer)
    margins = model.margins_of(Documents.encode([f"{stem}6" for stem in stems.values()], tokenizer))
    assert margins[0, 0] > 0.1 > -0.1 > margins[1, 0]


@pytest.mark.parametrize(("cost", "wanted"), [(1, True), (10**9, True), (1, False)], ids=["little", "much", "off"])
def test_only_little_text_gets_runs_and_a_stored_model_finds_them_again(cost, wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(ngrams, "RUNS_COST", cost)
    model = trained("single", tiny.examples(LABELS, TEXTS), replace(UNTRAINED, character_runs=wanted))
    texts = tiny.documents(NEW_TEXTS)
    assert (model.ngrams.keys >= RUNS).any() == (cost == 1 and wanted)
    model.save(tmp_path / "model")
    assert torch.equal(Classifier.load(tmp_path / "model").ngrams.margins_of(texts), model.ngrams.margins_of(texts))


def test_size_and_work_are_bounded(monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_WEIGHTS", 20)
    assert learnt(TEXTS, LABELS).weights.shape == (11, 2)
    monkeypatch.setattr(ngrams, "MOST_TOKENS", 1)
    assert sorted(learnt(TEXTS, LABELS).bias.tolist()) == [-1, 1]  # it met one row
    monkeypatch.setattr("ulmfit.classifier_tuning.MOST_LABELS", 1)
    assert trained("single", tiny.examples(LABELS, TEXTS)).ngrams is None


def test_a_sample_has_room_for_every_class_beside_a_huge_row(monkeypatch):
    monkeypatch.setattr(ngrams, "MOST_TOKENS", ngrams.MOST_ROW_TOKENS + 500)
    texts, labels = ["the old one " * 10_000, "apple", *["saw"] * 5000], ["huge", "fruit", *["tool"] * 5000]
    given = membership(labels, {"huge": 0, "fruit": 1, "tool": 2})
    model = learn_ngrams(tiny.documents(texts), given, tiny.tokenizer())
    assert model.margins_of(tiny.documents(texts[:3])).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ngrams.STORED)
def test_damaged_tensors_are_refused(name, tmp_path):
    trained("single", tiny.examples(LABELS, TEXTS)).save(tmp_path / "model")
    tensors = read_weights(tmp_path / "model")
    whole = tensors.pop(f"ngrams.{name}")
    for damaged in (tensors, tensors | {f"ngrams.{name}": whole[1:]}):
        save_file(damaged, tmp_path / "damaged")
        (tmp_path / "damaged").replace(tmp_path / "model" / WEIGHTS)
        with pytest.raises(UserError, match="not a whole model"):
            Classifier.load(tmp_path / "model")


@pytest.mark.parametrize("task", ["single", "multi"])
def test_they_carry_a_model_whose_networks_know_nothing(task, tmp_path):
    labels = objects(LABELS if task == "single" else ([label, "thing"] for label in LABELS))
    train = Examples([tiny.documents(TEXTS)], labels)
    trained(task, train).save(tmp_path / "model")
    found = Classifier.load(tmp_path / "model").predict([NEW_TEXTS], tiny.CPU)
    assert list(found) == [label if task == "single" else sorted([label, "thing"]) for label in NEW_LABELS]
    alone = trained(task, train, replace(UNTRAINED, ngrams=False))
    assert alone.labels.scores(labels, alone.predict([TEXTS], tiny.CPU))["accuracy"] < 0.8


@pytest.mark.parametrize("task", ["single", "multi"])
def test_the_kept_model_learns_the_validation_rows_and_the_one_to_score_does_not(task, monkeypatch):
    def examples(texts, labels):
        return Examples([tiny.documents(texts)], objects(labels if task == "single" else ([each] for each in labels)))

    def tuned(settings=UNTRAINED):
        train, validation = examples(TEXTS, LABELS), examples(["7", "9", "5"] * 5, ["fruit", "tool", "unseen"] * 5)
        return finetune_classifier([tiny.language_model()], task, train, validation, settings, tiny.CPU, tiny.ignore)

    def lead(model):
        seven, nine = model.ngrams.margins_of(tiny.documents(["7", "9"]))
        return float(seven[0] - nine[0])

    model, held_out = tuned()
    assert lead(model) > 0.5
    assert lead(held_out) == lead(tuned(replace(UNTRAINED, learn_validation=False)).model) == 0
    assert model.labels == held_out.labels
    monkeypatch.setattr("ulmfit.classifier_tuning.LEAST_NEW_ROWS", 0.1)
    assert lead(tuned().model) == 0


def test_the_validation_rows_do_not_cost_a_model_its_runs(monkeypatch):
    train = tiny.examples(LABELS, TEXTS)
    monkeypatch.setattr(ngrams, "MOST_TOKENS", ngrams.RUNS_COST * len(train.columns[0].ids))
    assert (trained("single", train).ngrams.keys >= RUNS).any()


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
