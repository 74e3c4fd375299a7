import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from ulmfit import TextClassifier, self_training
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.labels import learn_labels
from ulmfit.language_model import LanguageModel
from ulmfit.metrics import objects
from ulmfit.pretrained import shipped
from ulmfit.probe import learn_probe
from ulmfit.self_training import guessed_classes, worth_guessing
from ulmfit.text.documents import Documents

LABELLED = {"apple": "fruit", "hammer": "tool"}
# Only the unlabelled texts tie "plum" to fruit, and "drill" to tools.
UNLABELLED = [
    f"{first} {words} {last}"
    for words in ("apple plum", "hammer drill")
    for first, last in itertools.product(tiny.FILLERS, repeat=2)
]
TEXTS = [f"{first} {word} {last}" for word in LABELLED for first, last in itertools.permutations(tiny.FILLERS[:3], 2)]
LABELS = [LABELLED[text.split()[1]] for text in TEXTS]
UNTRAINED = ClassifierTuning(epochs=0)
some_texts = st.lists(st.sampled_from(["", "plum", "the old saw", "é"]), max_size=5)


def trained(settings=UNTRAINED, task="single", labels=LABELS, unlabelled=UNLABELLED):
    rows = replace(tiny.examples(LABELS, TEXTS), labels=objects(labels))
    text = tiny.documents([*TEXTS, *unlabelled])
    return finetune_classifier(
        [tiny.language_model()], task, rows, rows, settings, tiny.CPU, tiny.ignore, text=text
    ).model


def lead_of_fruit(model):
    """In the n-grams' margins, for "plum" over "drill"."""
    plum, drill = model.ngrams.margins_of(tiny.documents(["plum", "drill"]))[:, 0]
    return plum - drill


def test_words_that_no_labelled_row_holds_are_learnt():
    model = trained()
    assert lead_of_fruit(model) > lead_of_fruit(trained(unlabelled=[])) + 0.5
    assert model.predict([["plum", "drill"]], tiny.CPU).tolist() == ["fruit", "tool"]
    assert model.labels.counts == [6, 6]  # guesses are not counted as labels


@pytest.mark.parametrize(
    "change",
    [
        {"settings": replace(UNTRAINED, self_training=False)},
        {"settings": replace(UNTRAINED, from_scratch=True)},  # the probe would bring pretraining back in
        {"task": "multi", "labels": [(label,) for label in LABELS]},
        {"unlabelled": UNLABELLED[::4]},
    ],
)
def test_it_needs_its_setting_pretraining_one_class_to_a_row_and_enough_text(change):
    assert lead_of_fruit(trained(**change)) == lead_of_fruit(trained(**change | {"unlabelled": []}))


def guesses(models, texts, classes, sample):
    classes, encode = objects(classes), partial(Documents.encode, tokenizer=models[0].tokenizer)
    return guessed_classes(models, learn_labels("single", classes), encode(texts), classes, encode(sample), tiny.CPU)


def test_the_language_models_guess_where_no_word_is_shared():
    countries = ["france", "spain", "japan", "egypt", "brazil", "canada", "india", "kenya", "norway", "peru"]
    colours = ["red", "blue", "green", "yellow", "purple", "brown", "pink", "white", "black", "grey"]
    models = [LanguageModel.load(shipped("small"), direction) for direction in ("forward", "backward")]
    classes = ["country"] * 10 + ["colour"] * 10
    found = guesses(models, countries + colours, classes, ["it is in germany", "orange", "italy", "violet"])
    assert found.tolist() == ["country", "colour", "country", "colour"]


def test_a_probe_that_fails_on_held_out_rows_is_overruled(monkeypatch):
    def noise(models, documents, runtime):
        chance = torch.Generator().manual_seed(len(documents))
        yield np.arange(len(documents)), torch.randn(len(documents), 20, generator=chance)

    monkeypatch.setattr(self_training, "pooled_states", noise)
    sample, classes = tiny.rows(500, seed=1)
    assert guesses([tiny.language_model()], *tiny.rows(100), sample).tolist() == classes


def test_the_probe_leans_on_the_few_features_that_follow_the_class():
    classes = torch.arange(1000) % 2
    features = torch.randn(1000, 3000, generator=torch.Generator().manual_seed(0))
    features[:, :3] += 2 * classes[:, None]
    features[:, 3] = 7  # a unit that never moves
    probe = learn_probe(features[:60], torch.eye(2)[classes[:60]])
    # An even ridge regression gets under 0.65.
    assert (probe.estimates(features[60:]).argmax(1) == classes[60:]).float().mean() > 0.9


@given(st.lists(st.tuples(st.sampled_from(["", "plum", "the old saw", "é"]), st.sampled_from("abc")), max_size=10))
def test_any_few_rows_give_a_known_class_for_each_text(more):
    texts, classes = zip(("plum", "a"), ("", "b"), *more, strict=True)
    found = guesses([tiny.language_model()], list(texts), list(classes), ["", "plum", "a new drill"])
    assert len(found) == 3
    assert set(found) <= set(classes)


def test_an_estimator_guesses_on_its_unlabelled_texts():
    def keys(**more):
        model = TextClassifier(size="small", directions=["forward"], lm_epochs=0, epochs=0)
        return set(model.fit(TEXTS, LABELS, **more).model_.ngrams.keys.tolist())

    assert keys(unlabeled=UNLABELLED) > keys()


def test_the_sample_is_bounded_and_passes_over_a_huge_text(monkeypatch):
    monkeypatch.setattr(self_training, "MOST_GUESSED_TOKENS", 200)
    text = tiny.documents(["plum " * 5000, *UNLABELLED])
    for seed in range(20):
        assert 190 < len(worth_guessing(text, 2, seed).ids) <= 200
    monkeypatch.setattr(self_training, "MOST_LABELLED_ROWS", 1)
    assert worth_guessing(text, 2, 0) is None


@given(some_texts, some_texts, st.randoms())
def test_documents_are_selected_and_joined_as_their_texts_are(first, second, chance):
    chosen = chance.sample(range(len(second)), chance.randint(0, len(second)))
    joined = tiny.documents(first).followed_by(tiny.documents(second).select(np.array(chosen, int)))
    expected = tiny.documents([*first, *(second[row] for row in chosen)])
    assert (joined.ids.tolist(), joined.offsets.tolist()) == (expected.ids.tolist(), expected.offsets.tolist())
