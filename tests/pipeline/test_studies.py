"""From a study's file to its trials and its table. Nothing is trained here."""

import math
import re
from types import SimpleNamespace

import pytest

from flows.ablation.comparison import Comparison, Result
from flows.ablation.measures import Finished
from flows.ablation.scratch import linked_into, with_inputs
from flows.ablation.study import BUILT_IN, load_study
from flows.ablation.trials import plan_trials
from flows.plan import Request
from flows.workspace import create_workspace
from tasks.data.source import Source
from tasks.prepare import read_target
from tasks.stage import read_params
from tests.pipeline.workspaces import write_rows
from ulmfit.errors import UserError
from ulmfit.text.splits import distinct_texts

TARGET = "{source: {path: rows.csv}, finetune_classifier: {layer_decay: 3, seed: 10}}"


@pytest.fixture
def planned(tmp_path, monkeypatch, tiny_start):
    """Plans a built-in study, or the text of one, in a workspace with the target trec."""
    write_rows(tmp_path / "rows.csv", 500)
    create_workspace(
        tmp_path,
        Request(preset="benchmarks", targets=[], start=tiny_start, assignments=[f"targets={{trec: {TARGET}}}"]),
    )
    monkeypatch.chdir(tmp_path)

    def plan(study, seeds=1, assignments=(), target="trec"):
        if study not in BUILT_IN:
            (tmp_path / "own.yaml").write_text(study)
        study = load_study(study if study in BUILT_IN else "own.yaml")
        return study, plan_trials(study, read_params(), target, seeds, assignments)

    return plan


def varying(trials):
    settings = [trial.settings() for trial in trials]
    return {key for key in settings[0] if any(own[key] != settings[0][key] for own in settings)}


@pytest.mark.parametrize(
    ("name", "rows", "seeded"),
    [
        ("pretraining", 2, "pretrain finetune_lm finetune_classifier"),
        ("lm-quality", 2, "pretrain finetune_lm finetune_classifier"),
        ("lm-finetuning", 4, "finetune_lm finetune_classifier"),
        ("classifier", 10, "finetune_classifier"),
        ("few-shot", 9, "source finetune_lm finetune_classifier"),
        ("tricks", 9, "pretrain finetune_lm finetune_classifier"),
    ],
)
def test_a_built_in_studys_trials_all_differ_and_vary_only_the_seeds_of_changed_stages(planned, name, rows, seeded):
    _, trials = planned(name, seeds=2)
    assert len({repr(trial.settings()) for trial in trials}) == len(trials) == 2 * rows
    assert varying(trials[:2]) == {f"{section}.seed" for section in seeded.split()}


def test_the_classifier_studys_names_say_what_it_runs(planned):
    study, trials = planned("classifier")
    assert all(key.startswith("finetune_classifier.") for key in varying(trials))
    for trial in trials:
        first, *parts = trial.variant.split(" + ")
        settings = {key.removeprefix("finetune_classifier."): value for key, value in trial.settings().items()}
        unfreezing = {"Last": "last", "Chain-thaw": "chain_thaw", "Freez": "gradual"}.get(first, "all")
        schedule = "slanted_triangle" if "stlr" in parts else "cosine" if "cos" in parts else "constant"
        assert (settings["unfreezing"], settings["schedule"]) == (unfreezing, schedule)
        assert settings["layer_decay"] == (2.6 if "discr" in parts else 1)  # whatever the target's own entry says
        assert settings["from_scratch"] == (first == "From scratch")
        assert set(study.paper[trial.variant]) == {"imdb", "trec", "ag"}


def test_changes_apply_in_order_and_leave_equal_values_as_they_are_written(planned):
    text = """
    shared: {finetune_lm: {ar: 5, tar: 5, window: 5}}
    variants:
      Plain:
      0.5: {finetune_lm.tar: 7, finetune_classifier: {dropout.multiplier: 0.5, gradient_clip: 1}}
    """
    plain, _, changed, reseeded = planned(text, 2, ["finetune_lm.ar=6", "finetune_lm={tar: 6}"])[1]
    assert [changed.settings()[f"finetune_lm.{key}"] for key in ("window", "ar", "tar")] == [5, 6, 7]
    assert (plain.settings()["finetune_lm.tar"], changed.name) == (6, "0.5, seed 0")
    assert repr(changed.written["finetune_classifier"]["gradient_clip"]) == "1.0"
    assert reseeded.settings()["finetune_classifier.seed"] == 11


def test_random_weights_have_the_size_of_the_start(planned, tmp_path):
    (tmp_path / "params.yaml").write_text((tmp_path / "params.yaml").read_text().replace("hidden: 24", "hidden: 99"))
    assert planned("pretraining")[1][0].settings()["pretrain.architecture.hidden"] == 24
    assert (
        planned("pretraining", 1, ["pretrain.architecture.hidden=7"])[1][0].settings()["pretrain.architecture.hidden"]
        == 7
    )
    assert planned("lm-quality")[1][0].settings()["pretrain.architecture.hidden"] == 99  # no variant uses the start


def test_a_scratch_workspace_sees_an_input_that_holds_another(planned, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("train.csv", "test.csv"):
        write_rows(tmp_path / "data" / name, 50)
    (trial,) = planned("variants: {A: {source.path: data, corpus.path: data/train.csv}}")[1]
    with_inputs(trial.written, lambda path: linked_into(tmp_path / "work/trial", path))
    assert sorted(file.name for file in (tmp_path / "work/trial/data").iterdir()) == ["test.csv", "train.csv"]


def test_few_shot_claims_no_more_labels_than_there_are(planned):
    available = len(read_target(Source(path="rows.csv", validation_share=0))[0]["train"])
    assert [trial.point for trial in planned("few-shot")[1][:3]] == [100, 300, available]


def test_few_labels_are_drawn_by_class_and_the_other_rows_keep_only_their_text(tmp_path):
    write_rows(tmp_path / "rows.csv", 500)

    def read(**changes):
        return read_target(Source(path=str(tmp_path / "rows.csv"), **changes))

    whole, (few, facts), more = read()[0], read(most_labels=20), read(most_labels=50)[0]
    assert few["train"]["label"].value_counts().tolist() == [10, 10]
    assert "20 of" in facts.caveats["few_labels"]
    assert "label" not in few["unlabeled"]
    assert all(few[split].equals(whole[split]) for split in ("validation", "test"))
    texts = [distinct_texts(tables["train"], tables["unlabeled"]) for tables in (few, more, whole)]
    assert texts[0] == texts[1]
    assert set(texts[0]) == set(texts[2])
    assert read(most_labels=20, spare_text=False)[0]["unlabeled"].empty
    assert not read(most_labels=20, seed=1)[0]["train"].equals(few["train"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold `name: value` entries"),
        ("variants: [", "not valid YAML"),
        ("variant: {A: {}}", "Did you mean 'variants'"),
        ("about: Nothing.", "It has no variants"),
        ("variants: [A, B]", "variants must hold"),
        ("variants: {A: fast}", "A must hold"),
        ("variants: {1: {}, '1': {}}", "the same name"),
        ("{variants: {A: {}}, show: [test_eror]}", "Did you mean 'test_error'"),
        ("{variants: {A: {}}, paper: {B: {trec: 1}}}", "no variant"),
        ("{variants: {A: {}}, paper: {A: {trec: low}}}", "must give a number"),
        ("{variants: {A: {}}, across: {finetune_lm.ar: 1}}", "with a list"),
        ("{variants: {A: {}}, across: {finetune_lm.ar: [1, -1]}}", "finetune_lm.ar must be at least 0"),
        ("variants: {A: {}, B: {finetune_lm.epoch: 1}}", "'B' cannot run. There is no setting finetune_lm.epoch."),
        ("variants: {A: {finetune_lm: 3}}", "finetune_lm must hold"),
        ("variants: {A: {targets.trec.source.seed: 1}}", "A study has one target"),
        ("variants: {A: {source.path: gone.csv}}", "gone.csv does not exist"),
        ("variants: {A: {pretrain.sampled_softmax: true}}", "no effect without pretrain.enabled"),
        ("{variants: {A: {}}, across: {pretrain.architecture.layers: [1]}}", "without pretrain.random_weights"),
        ("variants: {A: {tokenize.unit: word}}", "words needs pretraining"),
        ("variants: {A: {pretrain.architecture.embedding: adaptive}}", "no adaptive embedding"),
        ("variants: {A: {pretrain: {random_weights: true, architecture.softmax: adaptive}}}", "shares adaptive"),
        (
            "variants: {A: {finetune_lm.sampled_softmax: true, "
            "pretrain: {random_weights: true, architecture: {embedding: adaptive, softmax: adaptive}}}}",
            "sampled softmax cannot train",
        ),
        ("variants: {A: {source.validation_share: 0, finetune_lm.averaging.kind: nt_asgd}}", "needs validation text"),
    ],
)
def test_a_study_that_cannot_run_is_refused_with_the_cause(planned, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        planned(text)


def test_an_unknown_study_or_target_is_refused(planned):
    with pytest.raises(UserError, match="Did you mean 'few-shot'"):
        load_study("fewshot")
    with pytest.raises(UserError, match="Did you mean 'trec'"):
        planned("classifier", target="trek")


def test_the_table_gives_the_mean_the_spread_the_papers_figure_and_the_failures(planned):
    study, trials = planned("{variants: {'a|<b>': {}, B: {}}, paper: {B: {trec: 5.5, ag: 1}}}", seeds=3)
    run = SimpleNamespace(data=SimpleNamespace(metrics={"forward/averaged": 0}))
    stages = [Finished("finetune_classifier", "", {"metric": "accuracy"}, run)]
    results = [
        Result(trial, stages, {"validation_error": error, "test_error": math.nan}) if error else Result(trial, [], {})
        for trial, error in zip(trials, [1, 2, 6, 4, None, None], strict=True)
    ]
    lines = Comparison(study, "trec", results).markdown().splitlines()
    assert "B, seed 0: averaging never began in finetune_classifier." in lines[-1]
    assert lines[2:6] == [
        r"| Variant | Paper | Validation error | Failed |",
        r"| ------- | ----- | ---------------- | ------ |",
        r"| a\|\<b> |       | 3.00 ± 2.65      |        |",
        r"| B       | 5.50  | 4.00             | 2 of 3 |",
    ]
