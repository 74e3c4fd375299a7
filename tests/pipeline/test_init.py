import json
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from flows.plan import Request
from flows.workspace import create_workspace
from tasks.params import parse_params
from tests import tiny
from ulmfit.errors import UserError
from ulmfit.pretrained import shipped


def create(folder, **request):
    made = create_workspace(folder, Request(**{"device": "cpu"} | request))
    assert parse_params(YAML(typ="safe").load(folder / "params.yaml")) == made
    return made


def test_benchmarks_name_all_fifteen_sets_on_the_hub(tmp_path):
    params = create(tmp_path, preset="benchmarks")
    assert len(params.targets) == 15
    assert (params.start, params.pretrain.enabled) == ("ulmfit/pretrained/small", False)
    pointer = json.loads((tmp_path / params.targets["trec"].source.path).read_text())
    assert (pointer["id"], pointer["revision"]) == ("CogComp/trec", "refs/convert/parquet")
    assert "analytics = False" in (tmp_path / ".dvc/config").read_text()
    assert (tmp_path / ".git").is_dir()


def test_the_paper_preset_has_the_papers_settings(tmp_path):
    params = create(tmp_path, preset="paper", targets=["paper"], assignments=["pretrain={max_tokens: 5e6}"])
    tuning = params.finetune_classifier
    assert list(params.targets) == ["imdb", "trec", "ag", "dbpedia", "yelp-bi", "yelp-full"]
    assert (params.tokenize.train, params.pretrain.random_weights, params.pretrain.max_tokens) == (
        True,
        True,
        5_000_000,
    )
    assert params.pretrain.architecture.widths() == [400, 1152, 1152, 400]
    assert (params.finetune_lm.learning_rate, tuning.learning_rate, tuning.layer_decay, tuning.thaw_epochs) == (
        0.004,
        0.01,
        2.6,
        1,
    )


def test_from_takes_the_directions_that_the_model_has(tmp_path):
    tiny.language_model("backward").save(tmp_path / "model")
    shutil.copytree(shipped("small") / "forward", tmp_path / "model/forward")  # as if left from an earlier tokenizer
    params = create(tmp_path / "ws", preset="paper", targets=["trec"], start=tmp_path / "model")
    assert (params.directions, params.tokenize.train, params.pretrain.enabled) == (("backward",), False, False)


def test_a_corpus_may_go_on_from_a_shipped_model(tmp_path):
    (tmp_path / "text.txt").write_text("Some text.")
    params = create(tmp_path, corpus=tmp_path / "text.txt", start=Path("base"))
    assert (params.start, params.corpus.path, params.targets) == ("ulmfit/pretrained/base", "text.txt", {})
    assert (params.tokenize.train, params.pretrain.enabled, params.pretrain.random_weights) == (False, True, False)


def test_a_workspace_needs_no_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    create(tmp_path / "ws")
    assert "no_scm = True" in (tmp_path / "ws/.dvc/config").read_text()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"targets": ["treck"]}, "Did you mean 'trec'"),
        ({"assignments": ["pretrain.epoch=2"]}, "pretrain.epoch. Did you mean 'epochs'"),
        ({"assignments": ["pretrain.epochs"]}, "KEY=VALUE"),
        ({"assignments": ["start.size=1"]}, "start must be text"),
        ({"assignments": ["tokenize.train=true"]}, "A new tokenizer does not fit"),
        ({"assignments": ["targets.ticket.finetune_lm.seed=1"]}, "Did you mean 'tickets'"),
        ({"assignments": ["targets.paraphrase.source.glue_task=mrpc"]}, "classes must be"),
        ({"assignments": ["pretrain.epochs=2"], "preset": "benchmarks"}, "would have no effect"),
        ({"device": "gpu"}, "cannot be 'gpu'"),
        ({"assignments": ["directions=[]"]}, "directions must be"),
        (
            {"assignments": ["targets.tickets.finetune_lm.sed=1"]},
            "targets.tickets.finetune_lm.sed. Did you mean 'seed'",
        ),
        ({"assignments": ["finetune_classifier.metric=accuracy"]}, "does not suit the task 'regression'"),
        ({"assignments": ["targets.tickets.source.test=train"]}, "scores a split that it also trains on"),
        ({"assignments": ["targets.tickets.source.path=nowhere.csv"]}, "nowhere.csv does not exist"),
        ({"assignments": ["targets={../up: {source: {path: sample/tickets.csv}}}"]}, "has an entry named '../up'"),
    ],
)
def test_a_refused_request_leaves_nothing(tmp_path, request_, message):
    for folder in (tmp_path / "new", tmp_path):
        with pytest.raises(UserError, match=message):
            create(folder, **request_)
        assert list(tmp_path.iterdir()) == []


def test_a_folder_with_the_users_own_models_is_refused(tmp_path):
    (tmp_path / "models").mkdir()
    with pytest.raises(UserError, match="already has models"):
        create(tmp_path)


def test_a_mirror_without_the_target_is_refused(tmp_path):
    (tmp_path / "mirror").mkdir()
    with pytest.raises(UserError, match="CogComp/trec does not exist"):
        create(tmp_path / "ws", targets=["trec"], mirror=tmp_path / "mirror")
