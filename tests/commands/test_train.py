import json
import os
import random
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from benchmarks.user_files import FILES
from tests import tiny
from tests.commands.conftest import ulmfit
from tests.pipeline.workspaces import command, hashes
from ulmfit import UserError, load
from ulmfit.columns import Columns
from ulmfit.commands.train import Data
from ulmfit.files import read_json, write_json


@pytest.fixture
def file(tmp_path):
    tiny.table(200).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_from_a_file_to_predictions_with_no_option(tmp_path):
    """With the shipped weights, as the README has it. The text is Chinese, which they have never seen."""
    chance, words = random.Random(0), {"好评": ["好吃", "很快"], "差评": ["太慢", "难闻"]}
    labels = list(words) * 40
    texts = ["".join(chance.sample(["今天", "米饭", "这家", chance.choice(words[label])], 4)) for label in labels]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "rows.csv", index=False, encoding="gb18030")
    printed = command(tmp_path, "ulmfit", "train", "rows.csv", OMP_NUM_THREADS="1")
    assert "pieces were learnt" in printed
    assert re.search(r"\d+% done, \d:\d\d:\d\d left", printed)
    command(tmp_path, "ulmfit", "predict", "model", "rows.csv", "-o", "out.csv", OMP_NUM_THREADS="1")
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == labels


def test_it_prints_each_class_beside_the_baselines_and_the_reports_path(train, file, tmp_path):
    tiny.table(20, seed=1).to_csv(tmp_path / "test.csv")
    lines = [
        line.split() for line in train(file, tmp_path / "model", "--test", tmp_path / "test.csv").stdout.splitlines()
    ]
    assert ["majority", "class", "50.0", "33.3", "0.0"] in lines
    assert ["n-grams", "100.0", "100.0", "100.0"] in lines
    assert ["tool", "10", "100.0", "100.0", "100.0", "100.0", "66.7"] in lines  # the majority by one training row
    assert lines[-1] == ["Report:", str(tmp_path / "model-report.html")]


def test_a_test_file_is_scored_and_changes_nothing_in_the_model(train, file, tmp_path):
    scored = pd.concat([tiny.table(30, seed=5), pd.DataFrame({"text": ["9 9"], "label": ["only here"]})])
    scored.to_json(tmp_path / "test.jsonl", orient="records", lines=True)
    (tmp_path / "more.txt").write_text("9 9\n")
    result = train(file, tmp_path / "model", "--test", tmp_path / "test.jsonl", "--unlabeled", tmp_path / "more.txt")
    assert "on the 31 rows of test.jsonl" in result.stdout
    assert "not trained on, and so count as missed: 1 ('only here')" in result.stderr
    train(file, tmp_path / "plain")
    assert hashes(tmp_path / "model", "") == hashes(tmp_path / "plain", "")
    train(file, tmp_path / "model", "--unlabeled", tmp_path / "more.txt")
    assert hashes(tmp_path / "model", "") != hashes(tmp_path / "plain", "")


def test_all_rows_are_learnt_but_none_is_scored_after_that(train, tmp_path):
    tiny.noise(300).to_csv(file := tmp_path / "rows.csv")
    printed = train(file, tmp_path / "model", "--set", "finetune_classifier.epochs=0").stdout
    assert float(re.search(r"^ *ulmfit +([\d.]+)", printed, re.MULTILINE)[1]) < 80
    assert "saved model has since learnt them" in printed
    assert json.loads(ulmfit("evaluate", tmp_path / "model", file, "--json").stdout)["accuracy"] > 0.98


def test_two_rows_train(train, tmp_path):
    tiny.table(2).to_csv(tmp_path / "rows.csv")
    assert "No rows were held out" in train(tmp_path / "rows.csv", tmp_path / "model").stderr
    assert load(tmp_path / "model").classes_.tolist() == ["fruit", "tool"]


def test_joined_columns_are_joined_again_in_prediction(train, tmp_path):
    tiny.table(200).assign(title="the").to_csv(tmp_path / "rows.csv")
    train(tmp_path / "rows.csv", tmp_path / "model", "--text", "title", "--text", "text", "--join")
    assert json.loads(ulmfit("evaluate", tmp_path / "model", tmp_path / "rows.csv", "--json").stdout)["accuracy"] > 0.9


def test_nothing_but_an_earlier_model_is_overwritten(train, file, tmp_path):
    write_json(tmp_path / "other/config.json", {"made by": "another tool"})
    (tmp_path / "mine-report.html").write_text("<p>Mine")
    before = hashes(tmp_path, "")
    for output in (file, tmp_path, tmp_path / "other", tmp_path / "mine", file / "below"):
        with pytest.raises(UserError, match=r"[Cc]hoose another"):
            train(file, output)
    assert hashes(tmp_path, "") == before


def test_a_failed_run_leaves_the_earlier_model_whole(train, file, tmp_path):
    train(file, tmp_path / "model")
    before = hashes(tmp_path, "")
    with pytest.raises(UserError, match="diverged"):
        train(file, tmp_path / "model", "--set", "finetune_classifier.learning_rate=1e30")
    assert hashes(tmp_path, "") == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: os.truncate(folder / "weights.safetensors", 999), "not a whole model folder"),
        (lambda folder: (folder / "config.json").write_text("[]"), "not a whole model folder"),
        (lambda folder: (folder / "tokenizer.model").unlink(), "missing or damaged"),
        (lambda folder: write_json(folder / "config.json", {"format_version": 99}), "newer ulmfit"),
        (
            lambda folder: write_json(folder / "config.json", read_json(folder / "config.json") | {"tokenizer": "0"}),
            "another tokenizer",
        ),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_a_damaged_or_newer_model_gets_one_message(models, tmp_path, damage, message):
    damage(shutil.copytree(models / "single", tmp_path / "model"))
    with pytest.raises(UserError, match=message):
        ulmfit("explain", tmp_path / "model", "text")


def test_evaluate_prints_each_class_or_json(models):
    scores = json.loads(ulmfit("evaluate", models / "single", models / "single.parquet", "--json").stdout)
    assert (scores["rows"], scores["majority_accuracy"], scores["accuracy"] > 0.9) == (200, 0.5, True)
    assert re.search(r"^ old +\d+ ", ulmfit("evaluate", models / "multi", models / "multi.parquet").stdout, re.M)
    assert (
        json.loads(ulmfit("evaluate", models / "regression", models / "regression.parquet", "--json").stdout)["rmse"]
        < 3
    )


def test_explain_finds_the_word_that_decides(models):
    printed = ulmfit("explain", models / "single", "the old hammer [bold]that\x1b[0m one").stdout
    assert "Prediction: tool" in printed
    assert re.search(r"─\s+hammer +\+", printed)
    assert "[bold]that" in printed
    assert "\x1b" not in printed
    assert "Prediction: " in ulmfit("explain", models / "pair", "the saw", "").stdout


def test_generate_goes_on_from_the_prompt():
    def sample(*options):
        return ulmfit("generate", "small", "The United", "--tokens", 12, *options).stdout

    assert sample("--temperature", 0).startswith("The United states")
    assert sample("--seed", 1) == sample("--seed", 1) != sample("--seed", 2)


def test_help_loads_no_heavy_library():
    script = (
        "import sys, flows.cli\nsys.argv[1:] = ['train', '--help']\ntry: flows.cli.main()\nfinally: print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "--unlabeled" in loaded
    assert {"torch", "numpy", "pandas", "pyarrow", "dvc", "mlflow", "prefect"}.isdisjoint(loaded)


def test_parquet_trains_and_predicts_with_the_engines_few_libraries(tiny_start, tmp_path):
    absent = "dvc prefect mlflow datasets ruamel chardet clevercsv python_calamine xlsxwriter matplotlib onnx"
    script = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import flows.cli; flows.cli.main()"
    tiny.table(20).to_parquet(tmp_path / "rows.parquet")
    for words in (["train", "rows.parquet", "--from", tiny_start], ["predict", "model", "rows.parquet"]):
        printed = command(tmp_path, sys.executable, "-c", script, *words, OMP_NUM_THREADS="1")
    assert len(printed.splitlines()) > 20


@pytest.mark.parametrize(
    ("name", "summary"),
    {
        "sms-spam": "5,572 usable rows, with one class",
        "disaster-tweets": "7,613 usable rows, with one class",
        "unfair-tos": "7,908 usable rows, with one class",
        "waimai": "11,987 usable rows, with one class",
        "bbc": "1,000 usable rows, with one class",
        "news-category": "7,628 usable rows, with one class",
        "goemotions": "5,426 usable rows, with several labels",
        "cooking": "15,404 usable rows, with several labels",
    }.items(),
)
def test_real_files_are_read_with_column_options_alone(data, capsys, name, summary):
    path, text, label = FILES[name]
    Data(file=data / "user-files" / path, columns=Columns(text=(text,), label=(label,))).labelled()
    assert summary in capsys.readouterr().err
