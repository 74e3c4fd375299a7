"""`ulmfit ablate` through a real DVC, MLflow, Prefect and browser, with a tiny model."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter

import pytest
from mlflow import MlflowClient

from tests import tiny
from tests.browser import open_browser
from tests.pipeline.workspaces import command, environment, free_port, init, once_listening, repro, write_rows
from ulmfit import load
from ulmfit.files import read_json

ODD_NAME = "<img src=x> $_$ | 頭"
STUDY = f"""
variants:
  Whole: {{}}
  "{ODD_NAME}": {{finetune_classifier.unfreezing: last}}
paper:
  Whole: {{rows: 1.25}}
"""
ABLATE = ["ulmfit", "ablate", "mine.yaml", "--target", "rows", "--seeds", "2", "--jobs", "2"]


def runs_in(folder, experiment):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def trained(folder):
    return Counter(run.data.tags["stage"] for run in runs_in(folder, "ulmfit") if run.info.status == "FINISHED")


@pytest.fixture(scope="module")
def studied(tmp_path_factory, tiny_start):
    """A workspace that has never run, and whose study was stopped after one trial and then run again."""
    folder = tmp_path_factory.mktemp("ablate") / "my work"
    folder.mkdir()
    write_rows(folder / "rows.csv", 200)
    (folder / "mine.yaml").write_text(STUDY)
    settings = ["directions=[forward]", "finetune_classifier={epochs: 2, learning_rate: 0.01}"]
    init(folder, "--data", folder / "rows.csv", "--from", tiny_start, settings=settings)
    with subprocess.Popen(ABLATE, cwd=folder, env=environment(), stderr=subprocess.PIPE, text=True) as flow:
        next(line for line in flow.stderr if "Finished in state Completed" in line)
        flow.terminate()
        assert "Stopped." in flow.communicate(timeout=60)[1]
    assert 0 < trained(folder)["finetune_classifier"] < 4
    done = subprocess.run(ABLATE, cwd=folder, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


@pytest.fixture
def workspace(studied, tmp_path):
    return shutil.copytree(studied[0], tmp_path / "copy", symlinks=True)


def test_shared_stages_run_once_and_the_workspace_is_left_as_it_was(studied):
    assert trained(studied[0]) == {"finetune_lm": 1, "finetune_classifier": 4}
    assert not any((studied[0] / name).exists() for name in ("models", "dvc.lock", "work/trials"))


def test_a_study_is_a_parent_with_a_child_for_each_trial_and_its_table_is_printed(studied):
    (folder, printed), runs = studied, runs_in(studied[0], "ulmfit-studies")
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = {run.info.run_name: run.data for run in runs if run is not parent}
    assert set(children) == {f"{name}, seed {seed}" for name in ("Whole", ODD_NAME) for seed in (0, 1)}
    whole = [children[f"Whole, seed {seed}"].metrics for seed in (0, 1)]
    for child in children.values():
        assert child.tags["mlflow.parentRunId"] == parent.info.run_id
        assert set(child.params) == {"variant", "seed", "finetune_classifier.unfreezing"}
        assert set(child.metrics) == set(whole[0])
        assert child.metrics["test_error"] == pytest.approx(100 * (1 - child.metrics["test_accuracy"]))
        assert child.metrics["seconds"] > 0
    assert parent.data.params["finetune_classifier.learning_rate"] == "0.01"
    mean = (whole[0]["validation_error"] + whole[1]["validation_error"]) / 2
    assert re.search(rf"\| Whole +\| 1.25 +\| {mean:.2f} ± ", printed)
    artifacts = folder / "mlartifacts" / parent.info.run_id / "artifacts"
    assert (artifacts / "table.md").read_text().strip() == printed.strip()
    assert (artifacts / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_running_it_again_trains_nothing_and_records_nothing_twice(studied, workspace):
    printed = command(workspace, *ABLATE)
    assert "Running stage" not in printed
    assert studied[1].strip() in printed
    assert len(runs_in(workspace, "ulmfit-studies")) == 5


def test_the_workspace_finds_a_trials_work_and_dvc_experiments_run(workspace):
    assert set(repro(workspace)) == {"check", "glue", "summary"}
    (child,) = (run for run in runs_in(workspace, "ulmfit-studies") if run.info.run_name == "Whole, seed 0")
    assert read_json(workspace / "metrics/rows.json")["accuracy"] == child.data.metrics["test_accuracy"]
    author = {f"GIT_{role}_{field}": "ulmfit" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    command(workspace, "git", "add", ".")
    command(workspace, "git", "commit", "-m", "Start", **author)
    command(workspace, "dvc", "exp", "run", "-S", "finetune_classifier.schedule=cosine", "-n", "annealed", **author)
    assert trained(workspace) == {"finetune_lm": 1, "finetune_classifier": 5}
    shown = json.loads(command(workspace, "dvc", "exp", "show", "--json"))[1]["experiments"][0]["revs"][0]
    assert shown["name"] == "annealed"
    assert shown["data"]["params"]["params.yaml"]["data"]["finetune_classifier"]["schedule"] == "cosine"
    assert shown["data"]["metrics"]["metrics/rows.json"]["data"] == read_json(workspace / "metrics/rows.json")
    command(workspace, "dvc", "exp", "run", "--temp", "-S", "finetune_lm.sampled_softmax=true", "evaluate", **author)
    assert trained(workspace) == {"finetune_lm": 2, "finetune_classifier": 6}
    assert Counter(run.data.params.get("sampled_softmax") for run in runs_in(workspace, "ulmfit"))["True"] == 1


def test_a_failed_trial_fails_the_study_and_spares_the_others(workspace):
    variants = {"Wild": {"learning_rate": 1e30}, "Whole": {}, "Idle": {"averaging.decay": 0.5}}
    study = {"variants": {name: {"finetune_classifier": changes} for name, changes in variants.items()}}
    (workspace / "mine.yaml").write_text(json.dumps(study))
    printed = command(workspace, *ABLATE, "--seeds", "1", fails=True, MLFLOW_TRACKING_URI="sqlite:///mlflow.db")
    assert "Idle gave the very same model as Whole." in printed
    assert trained(workspace)["finetune_classifier"] == 5
    assert "error: mine: Wild, seed 0 failed. Training diverged" in printed
    assert re.search(r"\| Wild .*\| 1 of 1 \|\n\| Whole +\| \d", printed)
    statuses = {(run.info.run_name, run.info.status) for run in runs_in(workspace, "ulmfit-studies")}
    assert {("mine on rows", "FAILED"), ("Wild, seed 0", "FAILED")} < statuses


def test_mlflows_interface_shows_the_table_and_compares_the_children(studied):
    port, runs = free_port(), runs_in(studied[0], "ulmfit-studies")
    home, experiment = f"http://127.0.0.1:{port}", runs[0].info.experiment_id
    parent = next(run.info.run_id for run in runs if "mlflow.parentRunId" not in run.data.tags)
    words = ["ulmfit", "ui", "--port", str(port)]
    server = subprocess.Popen(words, cwd=studied[0], env=environment(), start_new_session=True)
    try:
        once_listening(home, server)
        with open_browser() as browser:
            page = browser.new_page()
            # MLflow's chat assistant would have the server look for other programs' ports.
            page.route(lambda url: not url.startswith(home) or "/assistant/" in url, lambda route: route.abort())
            page.set_default_timeout(90_000)
            page.goto(f"{home}/#/experiments/{experiment}/runs/{parent}")
            assert "1.25" in page.locator("pre").filter(has_text="Variant").inner_text()
            assert page.locator("img[src=x]").count() == 0
            page.goto(f"{home}/{page.get_by_role('link', name='Compare the runs').get_attribute('href')}")
            row = page.get_by_role("row").filter(has_text="finetune_classifier.unfreezing")
            row.wait_for()
            assert Counter(row.get_by_role("cell").all_inner_texts()) >= Counter(gradual=2, last=2)
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def test_the_techniques_work_through_the_whole_dag(tmp_path, tiny_start):
    write_rows(tmp_path / "rows.csv", 300)
    (tmp_path / "corpus.txt").write_text("\n\n".join(text.replace("saw", "axe") for text in tiny.rows(1500, 7)[0]))
    settings = [
        "directions=[backward]",
        "tokenize={train: true, unit: word}",
        "pretrain={random_weights: true, epochs: 1, variable_window: true, averaging: {kind: nt_asgd}}",
        "pretrain.architecture={embedding: adaptive, softmax: adaptive, cutoffs: [4, 9], shrink: 2}",
        "finetune_lm={schedule: cosine, unfreezing: chain_thaw, averaging: {kind: snapshots}}",
        "finetune_classifier={learning_rate: 0.02, dropout: {variational: false}, averaging: {kind: ema, decay: 0.9}}",
        "finetune_classifier.ngrams=false",
    ]
    options = ["--data", tmp_path / "rows.csv", "--corpus", tmp_path / "corpus.txt", "--from", tiny_start]
    folder = init(tmp_path / "ws", *options, settings=settings)
    repro(folder, "evaluate")
    assert read_json(folder / "metrics/rows.json")["accuracy"] > 0.9
    # "saw" is new to the vocabulary, and joins the first band.
    assert read_json(folder / "models/rows/config.json")["architectures"]["backward"]["cutoffs"] == [5, 10]
    assert list(load(folder / "models/rows").predict(["the old saw", "a plum, a pear"])) == ["tool", "fruit"]
