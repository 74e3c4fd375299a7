import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests import tiny
from ulmfit.classifier import Classifier
from ulmfit.classifier_tuning import ClassifierTuning, Examples, finetune_classifier
from ulmfit.errors import UserError
from ulmfit.explanation import explain
from ulmfit.metrics import class_scores, number_scores, objects, standard_error
from ulmfit.nn.classifier_network import Head

SETTINGS = ClassifierTuning(epochs=8, batch_size=16, learning_rate=0.01, ngrams=False)  # they would hide faults
TEXTS, LABELS = tiny.rows(200)
NEW_TEXTS, NEW_LABELS = tiny.rows(60, seed=1)


def trained(train, task="single", directions=("forward",), settings=SETTINGS, runtime=tiny.CPU):
    models = [tiny.language_model(direction) for direction in directions]
    nothing = tiny.examples([], *[[]] * len(train.columns))
    return finetune_classifier(models, task, train, nothing, settings, runtime, tiny.ignore).model


def estimates(model, *columns):
    return model.estimates([tiny.documents(texts) for texts in columns], tiny.CPU)


@pytest.fixture(scope="module")
def model():
    return trained(
        tiny.examples(LABELS, TEXTS), directions=("forward", "backward"), settings=replace(SETTINGS, head=Head(span=32))
    )


@pytest.fixture(scope="module")
def pair_model():
    others = [text if number % 2 else TEXTS[number - 7] for number, text in enumerate(TEXTS)]
    return trained(tiny.examples(["other", "same"] * 100, TEXTS, others))


def test_it_learns_classes(model):
    assert np.mean(model.predict([NEW_TEXTS], tiny.CPU) == NEW_LABELS) > 0.9


def test_it_learns_in_bfloat16():
    runtime = replace(tiny.CPU, dtype=torch.bfloat16)
    assert (
        np.mean(trained(tiny.examples(LABELS, TEXTS), runtime=runtime).predict([NEW_TEXTS], runtime) == NEW_LABELS)
        > 0.9
    )


def test_it_learns_numbers_on_any_scale():
    prices = {"fruit": 50_000.0, "tool": 90_000.0}
    model = trained(Examples([tiny.documents(TEXTS)], np.array([prices[label] for label in LABELS])), "regression")
    assert np.median(abs(model.predict([NEW_TEXTS], tiny.CPU) - [prices[label] for label in NEW_LABELS])) < 6000


def test_numbers_stay_in_the_training_range_and_are_still_explained(tmp_path):
    stars = np.array([{"fruit": 1.0, "tool": 5.0}[label] for label in LABELS])
    trained(Examples([tiny.documents(TEXTS)], stars), "regression").save(tmp_path / "stars")
    model = Classifier.load(tmp_path / "stars")
    predicted = model.predict([NEW_TEXTS], tiny.CPU)
    assert (predicted.min(), predicted.max()) == (1, 5)
    explanation = explain(model, [NEW_TEXTS[predicted.argmax()]], tiny.CPU, 10_000)
    assert explanation.prediction == explanation.estimate == 5
    assert all(part.weight for part in explanation.texts[0])


def test_it_learns_several_labels():
    sets = [[label, "worn"] if "old" in text else [label] for text, label in zip(TEXTS, LABELS, strict=True)]
    model = trained(Examples([tiny.documents(TEXTS)], objects(sets)), "multi", settings=replace(SETTINGS, epochs=16))
    assert model.labels.scores(objects(sets), model.predict([TEXTS], tiny.CPU))["accuracy"] > 0.9


def test_it_learns_to_compare_pairs(pair_model):
    assert np.mean(pair_model.predict([NEW_TEXTS, NEW_TEXTS], tiny.CPU) == "same") > 0.9
    assert np.mean(pair_model.predict([NEW_TEXTS, NEW_TEXTS[::-1]], tiny.CPU) == "other") > 0.9


def test_both_directions_are_averaged(model):
    each = [estimates(replace(model, networks={name: network}), NEW_TEXTS) for name, network in model.networks.items()]
    assert not np.allclose(*each)
    np.testing.assert_allclose(estimates(model, NEW_TEXTS), (each[0] + each[1]) / 2)


def test_a_result_depends_on_neither_order_nor_batch_mates(model, pair_model):
    texts = [*NEW_TEXTS[:6], "", " ".join(NEW_TEXTS), NEW_TEXTS[0]]
    for classifier, columns in [(model, [texts]), (pair_model, [texts, texts[::-1]])]:
        alone = [estimates(classifier, *([text] for text in row))[0] for row in zip(*columns, strict=True)]
        np.testing.assert_allclose(estimates(classifier, *columns), alone, atol=1e-5)
        assert np.isfinite(alone).all()


def test_the_start_of_a_long_text_counts(model):
    forward = replace(model, networks={"forward": model.networks["forward"]})
    fruit, tool = estimates(forward, [f"the {word}" + " the old one" * 100 for word in ("apple", "saw")])
    assert fruit[0] > tool[0] + 0.01


@pytest.mark.parametrize(("rows", "batch_size"), [(2, 64), (17, 16), (5, 1)])
def test_any_number_of_rows_trains(rows, batch_size):
    model = trained(
        tiny.examples([*LABELS[: rows - 1], "lone"], TEXTS[:rows]),
        settings=replace(SETTINGS, epochs=1, batch_size=batch_size),
    )
    assert "lone" in model.labels.names
    assert np.isfinite(estimates(model, NEW_TEXTS)).all()


def test_a_single_class_is_refused():
    with pytest.raises(UserError, match="two different labels"):
        trained(tiny.examples(["only"] * 3, TEXTS[:3]))


def test_a_pair_model_refuses_single_texts(pair_model):
    with pytest.raises(UserError, match="takes 2"):
        estimates(pair_model, NEW_TEXTS)


def test_a_saved_model_predicts_the_same_after_a_move(model, pair_model, tmp_path):
    for number, classifier in enumerate([model, pair_model], 1):
        classifier.save(tmp_path / "model")
        moved = (tmp_path / "model").rename(tmp_path / str(number))
        assert sorted(file.name for file in moved.iterdir()) == [
            "config.json",
            "tokenizer.model",
            "weights.safetensors",
        ]
        columns = [NEW_TEXTS] * number
        np.testing.assert_array_equal(estimates(Classifier.load(moved), *columns), estimates(classifier, *columns))


def test_saving_replaces_a_model_but_nothing_else(model, pair_model, tmp_path):
    model.save(tmp_path / "model")
    pair_model.save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").texts == 2
    with pytest.raises(UserError, match="left alone"):
        model.save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_scores_by_their_definitions():
    actual, predicted = np.array(list("aaaabb")), np.array(list("aaabba"))
    expected = {"accuracy": 4 / 6, "macro_f1": (3 / 4 + 1 / 2) / 2, "matthews": (3 * 1 - 1 * 1) / 8, "f1": 1 / 2}
    assert class_scores(actual, predicted, positive="b") == pytest.approx(expected)
    assert number_scores(np.array([1.0, 2, 3]), np.array([1.0, 2, 9])) == pytest.approx(
        {"pearson": 8 / 76**0.5, "spearman": 1, "rmse": 12**0.5}
    )
    assert number_scores(np.array([1.0, 2]), np.array([1.0, 1]))["pearson"] == 0


def test_standard_errors_are_near_those_of_samples():
    chance = np.random.default_rng(0)
    accuracies, errors = chance.binomial(1000, 0.98, 2000) / 1000, chance.normal(0, 3, (2000, 100)).std(1)
    assert standard_error({"accuracy": 0.98}, "accuracy", np.zeros(1000)) == pytest.approx(accuracies.std(), rel=0.1)
    assert standard_error({"rmse": 3}, "rmse", np.zeros(100)) == pytest.approx(errors.std(), rel=0.1)


@pytest.mark.parametrize("metric", ["macro_f1", "matthews"])
def test_a_standard_error_allows_for_rare_classes(metric):
    chance, actual = np.random.default_rng(0), objects(["a"] * 200 + ["b"] * 3 + ["c"] * 3)
    found = chance.random((100, len(actual))) < np.where(actual == "a", 1, 0.6)
    samples = [class_scores(actual, np.where(row, actual, "a"))[metric] for row in found]
    assert standard_error({metric: np.mean(samples)}, metric, actual) == pytest.approx(np.std(samples), rel=0.3)


@pytest.mark.parametrize("task", ["single", "multi"])
def test_one_lucky_hit_on_a_rare_label_does_not_keep_an_early_epoch(monkeypatch, task):
    def in_form(names):
        return objects(names if task == "single" else ([name] for name in names))

    actual, lessons = in_form(["fruit"] * 59 + ["tool"]), []
    monkeypatch.setattr("ulmfit.classifier_tuning.fit", lambda lesson, *_: lessons.append(lesson))
    train, validation = (Examples([tiny.documents(TEXTS[:60])], labels) for labels in (in_form(LABELS[:60]), actual))
    settings = replace(SETTINGS, metric="macro_f1")
    model = finetune_classifier([tiny.language_model()], task, train, validation, settings, tiny.CPU, tiny.ignore).model
    early, last = (
        model.labels.scores(actual, in_form(["fruit"] * (60 - tools) + ["tool"] * tools)) for tools in (3, 0)
    )
    (lesson,) = lessons
    assert lesson.merit(last) + 0.2 < lesson.merit(early) < lesson.merit(last) + lesson.lead(early)


ENGINE_ALONE = """
import sys
sys.modules.update(dict.fromkeys(["dvc", "prefect", "mlflow", "datasets", "pydantic", "ruamel", "triton", "fastai"]))
import benchmarks.accuracy, benchmarks.imdb_time, benchmarks.word_perplexity
import benchmarks.speed.ours, benchmarks.pretraining, benchmarks.wikitext, tests.gpu.test_cuda
from tests import tiny
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
texts, labels = tiny.rows(8)
rows = tiny.examples(labels, texts)
model, _ = finetune_classifier([tiny.language_model()], "single", rows, rows, ClassifierTuning(), tiny.CPU, tiny.ignore)
print(len(model.predict([texts], tiny.CPU)))
"""


def test_the_engine_and_the_gpu_commands_need_no_pipeline_library():
    assert (
        subprocess.run([sys.executable, "-c", ENGINE_ALONE], stdout=subprocess.PIPE, text=True, check=True).stdout
        == "8\n"
    )


def test_a_run_of_a_few_steps_predicts_what_it_learnt():
    # Batch norm's initial statistics must not outlast a short run.
    model = trained(tiny.examples(LABELS, TEXTS), settings=replace(SETTINGS, epochs=10, batch_size=100))
    assert np.mean(model.predict([TEXTS], tiny.CPU) == LABELS) > 0.8


def test_classes_that_differ_in_length_are_learnt():
    texts, labels = tiny.rows(1000)
    texts = [text if label == "fruit" else " ".join([text] * 5) for text, label in zip(texts, labels, strict=True)]
    model = trained(tiny.examples(labels, texts), settings=ClassifierTuning(ngrams=False))
    assert np.mean(model.labels.decide(estimates(model, texts)) == labels) > 0.97
    assert np.median(estimates(model, texts).max(1)) > 0.85
