import io
import zipfile

import pandas as pd
import pytest

from tasks.data.glue_tasks import GLUE_TASKS
from tasks.glue import glue_results, submission_file
from tests.pipeline.workspaces import init, repro
from ulmfit.files import read_json

# The published dev scores of GLUE's BiLSTM baseline, whose overall score is 66.7.
BILSTM = {
    "cola": {"matthews": 0.176, "accuracy": 0.9},
    "sst2": {"accuracy": 0.875},
    "mrpc": {"accuracy": 0.779, "f1": 0.851},
    "qqp": {"accuracy": 0.853, "f1": 0.820},
    "stsb": {"pearson": 0.716, "spearman": 0.720},
    "mnli": {"accuracy": 0.657, "mismatched": {"accuracy": 0.677}},  # published as their mean
    "qnli": {"accuracy": 0.770},
    "rte": {"accuracy": 0.585},
    "wnli": {"accuracy": 0.113, "majority_accuracy": 0.563},  # the majority class's is the published one
}


def test_the_overall_score_is_the_published_one():
    results = glue_results(BILSTM, wnli_by_majority=True)
    assert results["score"] == pytest.approx(66.7, abs=0.05)
    assert results["wnli"] == pytest.approx(11.3)
    assert "majority class" in results["notes"]["wnli"]
    assert glue_results(BILSTM, wnli_by_majority=False)["score"] == pytest.approx(results["score"] - 5)


def test_there_is_no_overall_score_without_all_nine_tasks():
    results = glue_results({"rte": BILSTM["rte"]}, wnli_by_majority=True)
    assert "score" not in results
    assert "cola" in results["notes"]["score"]


@pytest.mark.parametrize(
    ("task", "predictions", "written"),
    [
        ("wnli", ["entailment", "not_entailment"], ["1", "0"]),
        ("rte", ["entailment", "not_entailment"], ["entailment", "not_entailment"]),
        ("mrpc", ["equivalent", "not_equivalent"], ["1", "0"]),
        ("stsb", [5.4, -0.2], ["5.000", "0.000"]),
    ],
)
def test_submission_files_use_the_leaderboards_labels_in_index_order(task, predictions, written):
    text = submission_file(pd.DataFrame({"index": [1, 0], "prediction": predictions}), GLUE_TASKS[task])
    assert text == f"index\tprediction\n0\t{written[1]}\n1\t{written[0]}\n"


def test_a_constant_replaces_every_prediction():
    table = pd.DataFrame({"index": [0, 1], "prediction": ["entailment", "not_entailment"]})
    assert submission_file(table, GLUE_TASKS["wnli"], "not_entailment") == "index\tprediction\n0\t0\n1\t0\n"


def test_glue_tasks_run_from_a_mirror_to_a_submission(data, tmp_path, tiny_start):
    glue = tmp_path / "mirror/nyu-mll/glue"
    for task in ("mnli", "wnli", "qqp"):
        (glue / task).mkdir(parents=True)
        for file in (data / "hub/nyu-mll/glue" / task).iterdir():
            pd.read_parquet(file).head(30).to_parquet(glue / task / file.name)
    (glue / "ax").mkdir()
    pd.read_parquet(glue / "mnli/test_matched.parquet").head(7).to_parquet(glue / "ax/test.parquet")
    options = ["--targets", "mnli,wnli,qqp", "--mirror", tmp_path / "mirror", "--from", tiny_start]
    folder = init(
        tmp_path / "ws",
        *options,
        settings=["directions=[backward]", "finetune_lm.epochs=0", "finetune_classifier.epochs=1"],
    )
    repro(folder)

    with zipfile.ZipFile(folder / "results/glue-submission.zip") as archive:
        files = {name: pd.read_csv(io.BytesIO(archive.read(name)), sep="\t") for name in archive.namelist()}
    assert {name: len(rows) for name, rows in files.items()} == {
        "MNLI-m.tsv": 30,
        "MNLI-mm.tsv": 30,
        "AX.tsv": 7,
        "WNLI.tsv": 30,
    }
    assert set(files["AX.tsv"]["prediction"]) <= {"entailment", "neutral", "contradiction"}
    assert set(files["WNLI.tsv"]["prediction"]) == {pd.read_parquet(glue / "wnli/train.parquet")["label"].mode()[0]}
    results, mnli = read_json(folder / "results/glue.json"), read_json(folder / "metrics/mnli.json")
    assert results["mnli"] == pytest.approx(50 * (mnli["accuracy"] + mnli["mismatched"]["accuracy"]))
    assert "QQP.tsv" in results["notes"]["submission"]
    assert "| mnli (sampled) " in (folder / "results/summary.md").read_text()
