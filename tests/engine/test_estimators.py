import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

from tests import tiny
from ulmfit import TextClassifier, TextRegressor, UserError, load

TEXTS, LABELS = tiny.rows(200)
NEW_TEXTS, NEW_LABELS = tiny.rows(40, seed=1)


@pytest.fixture(scope="module")
def quick(tiny_start):
    tuning = {"learning_rate": 0.01, "epochs": 10, "lm_epochs": 0.2}
    # The n-grams would hide a network that learnt nothing.
    return {"start": tiny_start, "directions": ["forward"], "settings": {"finetune_classifier.ngrams": False}, **tuning}


def tags(texts):
    return [[name for name in ("apple", "saw", "old") if name in text.split()] for text in texts]


@pytest.mark.parametrize("values", [("007", "NA"), (10, 2), (True, False), (0.5, 1.5)])
def test_labels_come_back_as_given_also_after_saving(quick, tmp_path, values):
    given = dict(zip(tiny.TOPICS, values, strict=True))
    model = TextClassifier(**quick).fit(TEXTS, [given[label] for label in LABELS])
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        predicted, probabilities = each.predict(NEW_TEXTS), each.predict_proba(NEW_TEXTS)
        assert repr(each.classes_.tolist()) == repr(sorted(values))
        assert np.mean(predicted == [given[label] for label in NEW_LABELS]) > 0.9
        assert (each.classes_[probabilities.argmax(1)] == predicted).all()
        np.testing.assert_allclose(probabilities.sum(1), 1)


def test_scikit_learn_clones_validates_and_searches(quick):
    model = TextClassifier(**quick | {"settings": quick["settings"] | {"finetune_classifier.head.width": 32}})
    assert clone(model).get_params() == model.get_params()
    assert cross_val_score(model, TEXTS, LABELS, cv=2, scoring="roc_auc", error_score="raise").min() > 0.9
    search = GridSearchCV(model, {"epochs": np.array([0, 10])}, cv=2, error_score="raise").fit(pd.Series(TEXTS), LABELS)
    assert search.best_params_ == {"epochs": 10}
    assert search.best_estimator_.model_.head.width == 32
    prices = [50.0 if label == "fruit" else 90.0 for label in LABELS]
    assert cross_val_score(TextRegressor(**quick), np.array(TEXTS), prices, cv=2, error_score="raise").mean() > 0.5


def test_several_labels_as_lists_or_as_a_matrix(quick):
    assert TextClassifier(**quick).fit(TEXTS, tags(TEXTS)).score(NEW_TEXTS, tags(NEW_TEXTS)) > 0.8

    def matrix(texts):
        return pd.DataFrame([{name: int(name in row) for name in ("saw", "never", "apple")} for row in tags(texts)])

    model = TextClassifier(**quick).fit(TEXTS, matrix(TEXTS))
    assert model.classes_.tolist() == ["saw", "never", "apple"]
    assert model.score(NEW_TEXTS, matrix(NEW_TEXTS)) > 0.8
    assert not model.predict_proba(NEW_TEXTS)[:, 1].any()


def test_pairs(quick):
    others = [text if number % 2 else TEXTS[number - 7] for number, text in enumerate(TEXTS)]
    model = TextRegressor(**quick).fit(list(zip(TEXTS, others, strict=True)), [0, 5] * 100, unlabeled=NEW_TEXTS)
    same, different = (
        model.predict(pd.DataFrame({"a": NEW_TEXTS, "b": side})) for side in (NEW_TEXTS, NEW_TEXTS[::-1])
    )
    assert same.mean() > different.mean() + 2


def test_a_rare_class_is_not_ignored_and_a_lone_row_trains(quick):
    texts, labels = tiny.rows(600)
    rare = [f"{text} 7" for text in texts[:15]]
    model = TextClassifier(**quick).fit([*texts, *rare, "1 1"], [*labels, *["rare"] * 15, "lone"])
    assert np.mean(model.predict([f"{text} 7" for text in NEW_TEXTS]) == "rare") > 0.7
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9
    assert "lone" in model.classes_


def test_gaps_are_counted_in_training_and_answered_in_prediction(quick):
    with pytest.warns(UserWarning, match="Rows skipped for lack of a text or a label: 3"):
        model = TextClassifier(**quick).fit(["a", "b", "c", None, " "], ["x", "y", np.nan, "x", "y"])
    assert len(model.predict(["", None, np.nan, pd.NA])) == 4
    assert model.predict_proba([]).shape == (0, 2)


def test_a_seed_repeats_and_the_callers_random_numbers_go_on(quick):
    state = torch.get_rng_state()
    fitted = [TextClassifier(**quick, random_state=seed).fit(TEXTS[:30], LABELS[:30]) for seed in (1, 1, 2)]
    first, again, other = (model.predict_proba(NEW_TEXTS) for model in fitted)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("parameters", "texts", "labels", "message"),
    [
        ({}, "one text", ["a"], r"give \[text\]"),
        ({}, TEXTS, LABELS[1:], "200 rows of text, but 199 labels"),
        ({}, TEXTS, ["a"] * 200, "only the label 'a'"),
        ({}, [], [], "no row with both"),
        ({}, ["a", ("b", "c")], ["x", "y"], "Row 2 has 2 texts"),
        ({}, tiny.table(9), tiny.table(9)["label"], "also the label"),
        ({"metric": "pearson"}, TEXTS, LABELS, "does not suit"),
        ({"epochs": -1}, TEXTS, LABELS, "epochs must be at least 0"),
        ({"settings": {"finetune_lm.epoch": 1}}, TEXTS, LABELS, "Did you mean 'epochs'"),
    ],
)
def test_mistakes_are_named(quick, parameters, texts, labels, message):
    with pytest.raises(UserError, match=message):
        TextClassifier(**quick | parameters).fit(texts, labels)


def test_a_score_matches_labels_by_name(quick):
    model = TextClassifier(**quick).fit(TEXTS, ["0", "1"] * 100)
    assert model.score(NEW_TEXTS, [0, 1] * 20) == np.mean(model.predict(NEW_TEXTS) == ["0", "1"] * 20) > 0.9


def test_an_unfitted_estimator_says_so():
    with pytest.raises(NotFittedError):
        TextClassifier().predict(["a"])
