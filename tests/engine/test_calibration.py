"""On made-up estimates whose true probabilities are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from ulmfit.calibration import TILTS, _with_thresholds, _with_tilt, calibrate
from ulmfit.classifier_tuning import ClassifierTuning
from ulmfit.labels import LabelSets, chosen_metric, learn_labels
from ulmfit.metrics import Reliability, Tally, membership, objects, set_scores, share_right
from ulmfit.text.splits import Validation

NAMES = objects("abc")


def applied(labels, estimates):
    return labels.calibrated(torch.from_numpy(estimates)).numpy()


def classes(leaning, rows=6000):
    chance = np.random.default_rng(0)
    logits = chance.normal(leaning, 1.5, (rows, 3))
    return logits, NAMES[(logits + chance.gumbel(size=logits.shape)).argmax(1)]


@pytest.mark.parametrize("sharpness", [0.4, 3])
def test_confidence_comes_to_match_the_share_that_is_right(sharpness):
    logits, actual = classes(0)
    estimates = special.softmax(sharpness * logits, axis=1)
    plain = learn_labels("single", actual)
    fitted = calibrate(plain, estimates[:3000], actual[:3000], "accuracy")

    def error(labels):
        new = applied(labels, estimates[3000:])
        return Reliability.of(labels.confidence(new), labels.decide(new) == actual[3000:]).error()

    assert error(fitted) < 0.03 < 0.1 < error(plain)


def test_confidence_holds_where_dozens_of_classes_need_more_than_a_temperature():
    chance = np.random.default_rng(0)
    gaps = chance.exponential(4, (8000, 1)) * (np.arange(40) != chance.integers(40, size=(8000, 1)))
    actual = objects(f"{best:02}" for best in (chance.gumbel(size=gaps.shape) - 2.5 * np.log1p(gaps)).argmax(1))
    estimates = special.softmax(-gaps, axis=1)
    fitted = calibrate(learn_labels("single", actual), estimates[:2000], actual[:2000], "accuracy")

    def error(labels):
        new = applied(labels, estimates[2000:])
        assert (new.argmax(1) == gaps[2000:].argmin(1)).all()
        return Reliability.of(labels.confidence(new), labels.decide(new) == actual[2000:]).error()

    unbent = min(error(replace(fitted, bend=0, temperature=value)) for value in np.geomspace(0.3, 5, 30))
    assert error(fitted) < 0.03 < unbent


def test_a_few_rows_without_a_mistake_yield_no_certainty():
    actual, estimates = objects("ab" * 6), np.array([[0.8, 0.2], [0.2, 0.8]] * 6)
    assert applied(calibrate(learn_labels("single", actual), estimates, actual, "accuracy"), estimates).max() < 0.95


def test_the_metric_drives_the_leaning_towards_rare_classes_whose_confidence_stays_true():
    logits, actual = classes([0, 0, -5])
    estimates, plain = special.softmax(logits, axis=1), learn_labels("single", actual)

    leaning = calibrate(plain, estimates, actual, "macro_f1")
    new = applied(leaning, estimates)
    rare = leaning.decide(new) == "c"
    assert leaning.confidence(new)[rare].mean() == pytest.approx(np.mean(actual[rare] == "c"), abs=0.07)

    def rare_recall(metric):
        labels = calibrate(plain, estimates, actual, metric)
        return Tally.of(actual, labels.decide(applied(labels, estimates))).recall()[2]

    assert rare_recall(chosen_metric("auto", plain)) > 2 * rare_recall("accuracy")
    assert chosen_metric("auto", learn_labels("single", classes(0)[1])) == "accuracy"


@pytest.mark.parametrize(("copies", "mild"), [(1, True), (30, False)])
def test_the_mild_tilt_yields_only_to_a_gain_beyond_chance(copies, mild):
    """A stronger tilt gets one more of 20 rare rows right."""
    actual = objects((["a"] * 160 + ["b"] * 20) * copies)
    rare = np.array(([0.01] * 145 + [0.99] * 15 + [0.01] * 5 + [0.2] + [0.99] * 14) * copies)
    plain = learn_labels("single", np.tile(actual, 10))
    assert (calibrate(plain, np.stack([1 - rare, rare], 1), actual, "macro_f1").tilt == TILTS[0]) == mild


@pytest.mark.parametrize(("copies", "tilt"), [(1, 0.5), (10, 0.25)])
def test_one_lucky_hit_on_a_rare_class_does_not_give_it_many_wrong_rows(copies, tilt):
    """Only a tilt that also gives `b` to five rows of `a` finds the one row of `b`, and it has the best macro-F1."""
    plain = learn_labels("single", objects((["a"] * 220 + ["b"] * 5) * copies))
    actual, rare = objects(["a"] * 99 + ["b"]), np.array([1e-4] * 94 + [0.05] * 6)
    estimates = np.stack([1 - rare, rare], 1)
    lucky, fitted = replace(plain, tilt=1), _with_tilt(plain, estimates, actual, "macro_f1")
    assert lucky.scores(actual, lucky.decide(estimates))["macro_f1"] > 0.6
    assert fitted.tilt == tilt
    assert set(fitted.decide(estimates)) == {"a"}


def test_several_labels_get_true_probabilities_and_better_thresholds():
    chance = np.random.default_rng(0)
    logits = chance.normal([-1, -2, -4], 1.5, (4000, 3))
    actual = objects(list(NAMES[row]) for row in chance.random(logits.shape) < special.expit(logits))
    estimates, plain = special.expit(2 * logits - 1), learn_labels("multi", actual)
    fitted = calibrate(plain, estimates, actual, "macro_f1")
    new = applied(fitted, estimates)
    assert abs(new - special.expit(logits)).mean() < 0.01
    assert (
        set_scores(actual, fitted.decide(new))["macro_f1"]
        > set_scores(actual, plain.decide(estimates))["macro_f1"] + 0.1
    )
    assert Reliability.of(fitted.confidence(new), share_right(actual, fitted.decide(new))).error() < 0.03


def test_one_lucky_hit_on_a_rare_label_does_not_buy_many_wrong_labels():
    """Macro-F1 alone prefers the cut that finds the one row of `k`, though it also gives `a` to every row."""
    labels = LabelSets(list("abcdefghijk"), [20] * 11, 220)
    actual = objects([[name] for name in "abcdefghij"] * 20 + [["a", "k"]])
    probabilities = 0.9 * membership(actual, labels.numbers).toarray()
    probabilities[:, 0], probabilities[-1, -1] = probabilities[:, 0].clip(min=0.15), 0.12
    lucky, fitted = (
        set_scores(actual, cut.decide(probabilities))
        for cut in [replace(labels, threshold=0.1), _with_thresholds(labels, probabilities, actual, "macro_f1")]
    )
    assert lucky["macro_f1"] > fitted["macro_f1"]
    assert fitted["accuracy"] == 200 / 201


def test_a_model_that_knows_nothing_does_not_name_every_label():
    chance = np.random.default_rng(0)
    actual = objects([str(name)] for name in chance.zipf(1.5, 500) % 100)
    plain = learn_labels("multi", actual)
    estimates = np.array(plain.counts) / 500 * chance.uniform(0.5, 1.5, (500, plain.outputs))
    fitted = calibrate(plain, estimates, actual, "macro_f1")
    assert fitted.chosen(applied(fitted, estimates)).sum(1).mean() <= 2


def test_scores_for_several_labels_agree_with_scikit_learn():
    actual, predicted = (
        objects(list(NAMES[row]) for row in side) for side in np.random.default_rng(0).random((2, 50, 3)) < 0.4
    )
    matrices = [MultiLabelBinarizer().fit_transform(side) for side in (actual, predicted)]
    expected = {f"{kind}_f1": metrics.f1_score(*matrices, average=kind) for kind in ("micro", "macro")}
    assert set_scores(actual, predicted) == pytest.approx(expected | {"accuracy": metrics.accuracy_score(*matrices)})


def test_many_rows_leave_no_class_out_of_validation():
    labels = [*["common"] * 20_000, *[f"rare {row // 10}" for row in range(2000)]]
    rows = pd.DataFrame({"text0": [f"text {row}" for row in range(len(labels))], "label": labels})
    validation = Validation().split(rows, "single")[1]
    assert set(validation["label"]) == set(labels)
    assert len(validation) < 1200


def test_less_data_gets_more_epochs_and_smaller_batches():
    tuning = ClassifierTuning()
    assert [tuning.epochs_for(rows, 2) for rows in (20, 500, 5000, 50_000, 10**7)] == [12, 8, 4, 2, 2]
    assert [tuning.batch_rows(rows) for rows in (20, 500, 5000)] == [8, 15, 64]
    assert ClassifierTuning(epochs=3).epochs_for(20, 2) == 3
