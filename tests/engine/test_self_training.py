import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from ulmfit import TextClassifier, self_training
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.metrics import objects
from ulmfit.self_training import worth_guessing

LABELLED = {"apple": "fruit", "hammer": "tool"}
# Only the unlabelled texts tie "plum" to fruit, and "drill" to tools.
UNLABELLED = [
    f"{first} {words} {last}"
    for words in ("apple plum", "hammer drill")
    for first, last in itertools.product(tiny.FILLERS, repeat=2)
]
TEXTS = [f"{filler} {word}" for word in LABELLED for filler in tiny.FILLERS]
LABELS = [LABELLED[text.split()[1]] for text in TEXTS]
UNTRAINED = ClassifierTuning(epochs=0)
some_texts = st.lists(st.sampled_from(["", "plum", "the old saw", "é"]), max_size=5)


def trained(settings=UNTRAINED, task="single", labels=LABELS, unlabelled=UNLABELLED):
    rows = replace(tiny.examples(LABELS, TEXTS), labels=objects(labels))
    text = tiny.documents([*TEXTS, *unlabelled])
    return finetune_classifier([tiny.language_model()], task, rows, rows, settings, tiny.CPU, tiny.ignore, text=text)


def lead_of_fruit(model):
    """In the n-grams' margins, for "plum" over "drill"."""
    plum, drill = model.ngrams.margins_of(tiny.documents(["plum", "drill"]))[:, 0]
    return plum - drill


def test_words_that_no_labelled_row_holds_are_learnt():
    model = trained()
    assert lead_of_fruit(model) > 0.5
    assert model.predict([["plum", "drill"]], tiny.CPU).tolist() == ["fruit", "tool"]
    assert model.labels.counts == [6, 6]  # guesses are not counted as labels


@pytest.mark.parametrize(
    "change",
    [
        {"settings": replace(UNTRAINED, self_training=False)},
        {"task": "multi", "labels": [(label,) for label in LABELS]},
        {"unlabelled": UNLABELLED[::4]},
    ],
)
def test_it_needs_its_setting_one_class_to_a_row_and_enough_text(change):
    assert lead_of_fruit(trained(**change)) == 0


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
