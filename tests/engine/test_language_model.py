import itertools
import math
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests import tiny
from ulmfit.errors import UserError
from ulmfit.files import read_json, write_json
from ulmfit.language_model import LanguageModel, Pretraining, unigram_loss
from ulmfit.pretrained import shipped
from ulmfit.text.documents import Documents
from ulmfit.text.tokenizer import Tokenizer
from ulmfit.text.windows import Windows
from ulmfit.training.optimizer import Optimizer

SETTINGS = Pretraining(epochs=6, batch_size=8, window=10, learning_rate=0.03)
CYCLE = ["apple pear plum cherry hammer saw drill chisel"] * 150


def trained(settings=SETTINGS, runtime=tiny.CPU, listener=tiny.ignore):
    model = tiny.language_model()
    return model, model.fit(tiny.documents(CYCLE), tiny.documents(CYCLE[:20]), settings, runtime, listener)


@pytest.mark.parametrize(
    ("optimizer", "dtype"), [("adamw", torch.float32), ("muon", torch.float32), ("muon", torch.bfloat16)]
)
def test_pretraining_beats_counting(optimizer, dtype):
    model, scores = trained(replace(SETTINGS, optimizer=optimizer), replace(tiny.CPU, dtype=dtype))
    assert scores["loss"] < unigram_loss(tiny.documents(CYCLE), tiny.documents(CYCLE), len(model.tokenizer)) - 1


def test_the_seed_decides_the_weights():
    first, again, other = (trained(replace(SETTINGS, epochs=1, seed=seed))[0].network.embedding for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_state_is_carried_from_window_to_window():
    # With no learning, the loss over many short windows must equal that of reading the text at once.
    model, reports = tiny.language_model(), []
    settings = replace(
        SETTINGS, epochs=1, window=2, learning_rate=1e-30, dropout=replace(SETTINGS.dropout, multiplier=0), batch_size=1
    )
    with torch.no_grad():
        for parameter in model.network.parameters():
            parameter.mul_(8)
    one = tiny.documents([" ".join(CYCLE[:5]) + " one"])
    model.fit(one, one, settings, tiny.CPU, reports.append)
    losses = [report.values["loss"] for report in reports[:-1]]
    assert len(one.ids) % 2 == 0
    assert sum(losses) / len(losses) == pytest.approx(reports[-1].values["validation_loss"], rel=1e-5)


def test_variable_windows_have_a_few_sizes_and_read_the_text_through():
    documents = tiny.documents(tiny.rows(3000)[0])
    fixed, varied = (list(Windows(documents, "forward", 1, 20, np.random.default_rng(0), on)) for on in (False, True))
    sizes = Counter(len(batch) - 1 for batch in varied)
    assert set(sizes) == {10, 18, 20, 22}
    assert sizes[10] / len(varied) == pytest.approx(0.05, abs=0.02)
    assert all(before[-1] == after[0] for before, after in itertools.pairwise(varied))
    streams = [torch.cat([batch[1:] for batch in batches])[: len(documents.ids)] for batches in (fixed, varied)]
    assert len(streams[1]) == len(documents.ids)
    assert torch.equal(*streams)


def test_a_windows_learning_rate_follows_its_length(monkeypatch):
    shares, reports = [], []
    monkeypatch.setattr(Optimizer, "scale_rates", lambda _, share: shares.append(share))
    trained(
        replace(SETTINGS, epochs=2, variable_window=True, schedule="constant", batch_size=1), listener=reports.append
    )
    assert set(shares) == {0.5, 0.9, 1.0, 1.1}
    assert reports[-1].tokens == round(10 * sum(shares))


def test_max_tokens_cuts_training_short():
    reports = []
    trained(replace(SETTINGS, max_tokens=600), listener=reports.append)
    assert 600 <= reports[-1].tokens < 700


def test_a_uniform_model_scores_the_vocabulary_size():
    model, documents = tiny.language_model(), tiny.documents(["é apple", "", "saw"])
    model.network.embedding.data.zero_()
    words = len(model.tokenizer)
    expected = {
        "loss": math.log(words),
        "perplexity": words,
        "bits_per_byte": len(documents.ids) * math.log2(words) / 11,
    }
    assert model.score(documents, tiny.CPU) == pytest.approx(expected, rel=1e-5)


def test_text_from_another_tokenizer_is_refused():
    foreign = Documents.encode(["apple"], Tokenizer.load(shipped("small")))
    with pytest.raises(UserError, match="another tokenizer"):
        tiny.language_model().fit(foreign, foreign, SETTINGS, tiny.CPU, tiny.ignore)


def test_a_saved_model_can_be_moved(tmp_path):
    model = tiny.language_model("backward")
    model.save(tmp_path / "here")
    loaded = LanguageModel.load((tmp_path / "here").rename(tmp_path / "there"), "backward")
    torch.testing.assert_close(loaded.network.state_dict(), model.network.state_dict(), rtol=0, atol=0)
    with pytest.raises(UserError, match="no forward model"):
        LanguageModel.load(tmp_path / "there", "forward")


def change_config(folder, **changes):
    write_json(folder / "forward/config.json", read_json(folder / "forward/config.json") | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "forward/weights.safetensors").write_bytes(b"cut"), "not a whole model"),
        (lambda folder: (folder / "forward/config.json").unlink(), "not a whole model"),
        (lambda folder: (folder / "tokenizer.model").write_bytes(b"cut"), "tokenizer.model is missing or damaged"),
        (lambda folder: shutil.copy(shipped("small") / "tokenizer.model", folder), "another tokenizer"),
        (lambda folder: change_config(folder, format_version=2), "newer ulmfit"),
        (lambda folder: change_config(folder, architecture={"width": 8}), "not a whole model"),
    ],
)
def test_a_damaged_folder_gets_one_message(tmp_path, damage, message):
    tiny.language_model().save(tmp_path)
    damage(tmp_path)
    with pytest.raises(UserError, match=message):
        LanguageModel.load(tmp_path, "forward")


@pytest.mark.parametrize("size", ["small", "base"])
@pytest.mark.parametrize(("direction", "opposite"), [("forward", "backward"), ("backward", "forward")])
def test_each_shipped_model_reads_english_in_its_own_direction(size, direction, opposite):
    model = LanguageModel.load(shipped(size), direction)
    text = Documents.encode(
        ["The city is the capital of the province, and one of the largest in the country."], model.tokenizer
    )
    loss = model.score(text, tiny.CPU)["loss"]
    assert loss < 3
    assert replace(model, direction=opposite).score(text, tiny.CPU)["loss"] > loss + 2
    assert model.score(text, replace(tiny.CPU, dtype=torch.bfloat16))["loss"] == pytest.approx(loss, abs=0.03)
