"""The export runs through the very lines that the docs give, in a process that cannot load torch or ulmfit."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from tests import tiny
from tests.commands.conftest import ulmfit
from tests.pipeline.workspaces import CHECKOUT
from ulmfit import TextClassifier, UserError
from ulmfit.classifier import Classifier
from ulmfit.classifier_tuning import ClassifierTuning, Examples, finetune_classifier
from ulmfit.files import read_json
from ulmfit.language_model import LanguageModel
from ulmfit.nn.classifier_network import Head
from ulmfit.text.documents import Direction, Documents
from ulmfit.text.tokenizer import TokenizerTraining, train_tokenizer

LINES = re.search(r"```python\n(import json.*?)```", (CHECKOUT / "docs/deploy.md").read_text(), re.S)[1]


def exported(model, folder, *columns):
    ulmfit("export", model, "-o", folder / "exported")
    script = f"import sys; sys.modules.update(torch=None, ulmfit=None, onnx=None)\n{LINES}\n"
    script += "print(json.dumps(estimates(*json.load(sys.stdin)).tolist()))"
    if len(columns) == 2:
        script = script.replace('estimates(["Where', 'estimates(["a"], ["Where')
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        input=json.dumps(columns),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return np.array(json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.parametrize("name", ["single", "multi", "pair"])
def test_it_gives_the_models_probabilities_at_any_length(models, tmp_path, name):
    texts = [*tiny.rows(30, seed=2)[0], "", "the old saw " * 20, "a new plum " * 500]
    model, columns = Classifier.load(models / name), [texts, texts[::-1]][: 1 + (name == "pair")]
    np.testing.assert_allclose(
        exported(models / name, tmp_path, *columns), model.estimates_for(columns, tiny.CPU), atol=0.06
    )
    config = read_json(tmp_path / "exported/config.json")
    assert config["labels"] == {"single": ["fruit", "tool"], "multi": ["fruit", "old", "tool"], "pair": [10, 2]}[name]
    assert ("thresholds" in config) == (name == "multi")


def test_it_takes_a_batch_that_is_shorter_than_any_ngram(models, tmp_path):
    expected = Classifier.load(models / "single").estimates_for([[""]], tiny.CPU)
    np.testing.assert_allclose(exported(models / "single", tmp_path, [""]), expected, atol=0.06)


def test_it_gives_numbers_in_their_own_units(models, tmp_path):
    texts = tiny.rows(30, seed=2)[0]
    expected = Classifier.load(models / "regression").estimates_for([texts], tiny.CPU)
    np.testing.assert_allclose(exported(models / "regression", tmp_path, texts), expected, atol=0.3)


def test_it_holds_adaptive_embeddings_and_the_last_state_and_refuses_words(tmp_path):
    (texts, labels), adaptive = tiny.rows(200), replace(tiny.ARCHITECTURE, embedding="adaptive", cutoffs=(5, 12))
    settings = ClassifierTuning(learning_rate=0.01, ngrams=False, head=Head(pooling="last"))
    for unit in ("subword", "word"):
        tokenizer = train_tokenizer(texts, TokenizerTraining(unit=unit, vocabulary_size=400))
        train = Examples([Documents.encode(texts, tokenizer)], np.array(labels, object))
        starts = [LanguageModel.random(tokenizer, way, adaptive, 0, train.columns[0]) for way in get_args(Direction)]
        finetune_classifier(starts, "single", train, train, settings, tiny.CPU, tiny.ignore).model.save(tmp_path / unit)
    expected = Classifier.load(tmp_path / "subword").estimates_for([texts], tiny.CPU)
    assert expected.std() > 0.3
    np.testing.assert_allclose(exported(tmp_path / "subword", tmp_path, texts), expected, atol=0.06)
    with pytest.raises(UserError, match="needs a model of subwords"):
        ulmfit("export", tmp_path / "word", "-o", tmp_path / "other")


def test_it_replaces_only_an_earlier_export(models, tmp_path):
    for _ in range(2):
        ulmfit("export", models / "single", "-o", tmp_path / "exported")
    for folder in (models / "single", models / "multi", tmp_path):
        with pytest.raises(UserError, match="Choose another"):
            ulmfit("export", models / "single", "-o", folder)


def test_it_agrees_with_the_torch_model_on_trec(data, tmp_path):
    train, test = (pd.read_parquet(data / f"hub/CogComp/trec/{split}.parquet") for split in ("train", "test"))
    model = TextClassifier(size="small", metric="accuracy", directions=["backward"], epochs=2, lm_epochs=0).fit(
        train["text"], train["coarse_label"]
    )
    model.save(tmp_path / "model")
    assert (
        np.mean(exported(tmp_path / "model", tmp_path, list(test["text"])).argmax(1) == model.predict(test["text"]))
        >= 0.99
    )
    sizes = [(tmp_path / file).stat().st_size for file in ("exported/model.onnx", "model/weights.safetensors")]
    assert sizes[0] < 0.35 * sizes[1]  # a quarter for the networks, but the n-grams do not shrink
