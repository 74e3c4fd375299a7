"""The whole DAG through a real DVC, MLflow and Prefect, with a tiny model. The tests share one finished workspace."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest
from filelock import FileLock
from mlflow import MlflowClient

from tests.pipeline.workspaces import (
    command,
    edit_params,
    environment,
    free_port,
    hashes,
    init,
    once_listening,
    repro,
    write_rows,
)
from ulmfit.files import read_json

RESULTS = ("pretrained", "language_models", "models", "metrics", "predictions", "plots", "reports", "results")
SETTINGS = [
    "pretrain.epochs=0.2",
    "finetune_classifier.epochs=10",
    "finetune_classifier.learning_rate=0.01",
    "finetune_classifier.ngrams=false",
    "directions=[forward]",
]


def new_workspace(folder, start):
    """Two targets. One's name ends like a direction, and the folder's name has a space."""
    folder.mkdir()
    write_rows(folder / "first.csv", 200)
    write_rows(folder / "second.csv", 60, seed=1)
    sample = "{path: second.csv, published_rows: {train: 999}}"
    targets = f"targets={{first: {{source: {{path: first.csv}}}}, go-forward: {{source: {sample}}}}}"
    return init(folder, "--from", start, settings=[*SETTINGS, targets])


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_start):
    folder = new_workspace(tmp_path_factory.mktemp("dag") / "my work", tiny_start)
    return folder, repro(folder)


@pytest.fixture
def workspace(finished, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(finished[0], tmp_path / "copy", symlinks=True)


def runs_in(folder):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("ulmfit").experiment_id])
    return client, {run.info.run_name: run for run in runs}


def test_every_stage_runs_once_and_then_nothing_does(finished):
    folder, stages = finished
    assert len(stages) == len(set(stages)) == 16
    assert read_json(folder / "metrics/first.json")["accuracy"] > 0.9
    assert repro(folder) == []


def test_dvc_shows_the_metrics_and_plots(finished, tmp_path):
    folder = finished[0]
    assert "metrics/first.json" in json.loads(command(folder, "dvc", "metrics", "show", "--json"))[""]["data"]
    plots = json.loads(command(folder, "dvc", "plots", "show", "--json", "--out", tmp_path))
    assert "errors" not in plots
    assert {name.split("/")[1] for name in plots["data"]} == {
        "pretrain",
        "finetune_lm",
        "finetune_classifier",
        "evaluate",
    }


def test_each_training_stage_is_a_run_linked_to_those_upstream(finished):
    client, runs = runs_in(finished[0])
    assert len(runs) == 5
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    pretrain, language, classifier = (
        runs[name] for name in ("pretrain@forward", "finetune_lm@first-forward", "finetune_classifier@first")
    )
    assert language.data.tags["upstream.pretrain"] == pretrain.info.run_id
    assert classifier.data.tags["upstream.forward"] == language.info.run_id
    assert classifier.data.params["learning_rate"] == "0.01"
    assert classifier.data.params["architecture.hidden"] == "24"
    assert classifier.data.metrics["accuracy"] == read_json(finished[0] / "metrics/first.json")["accuracy"]
    assert classifier.data.metrics["forward/tokens_per_second"] > 0
    assert pretrain.data.metrics["validation_bits_per_byte"] > 0
    rates = [point.value for point in client.get_metric_history(classifier.info.run_id, "forward/learning_rate")]
    assert rates[0] < max(rates) == 0.01 > rates[-1]
    assert {artifact.path for artifact in client.list_artifacts(classifier.info.run_id)} == {
        "metrics",
        "models",
        "plots",
        "reports",
    }


def test_a_sampled_score_is_marked_wherever_it_is_shown(finished):
    folder, mark = finished[0], "Sampled: train has 60 of the published 999 rows."
    assert read_json(folder / "metrics/go-forward.json")["sampled"] == mark
    assert (folder / "results/summary.md").read_text().count(mark) == 1
    assert mark in (folder / "reports/go-forward.html").read_text()
    assert runs_in(folder)[1]["finetune_classifier@go-forward (sampled)"].data.tags["sampled"] == mark


def test_a_change_reruns_only_what_follows_from_it(workspace):
    edit_params(workspace, lambda params: params["targets"]["first"].update(finetune_classifier={"epochs": 0.5}))
    assert repro(workspace) == ["check", "finetune_classifier@first", "evaluate@first", "glue", "summary"]

    edit_params(workspace, lambda params: source(params).update(note="A note."))
    assert repro(workspace) == ["check", "prepare@first", "evaluate@first", "glue", "summary"]

    write_rows(workspace / "second.csv", 90, seed=2)
    stages = [f"{kind}@go-forward" for kind in ("prepare", "encode", "finetune_classifier", "evaluate")]
    assert set(repro(workspace)) == {*stages, "finetune_lm@go-forward-forward", "glue", "summary"}


def source(params):
    return params["targets"]["first"]["source"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda params: params["finetune_classifier"].update(epoch=1),
            "finetune_classifier.epoch. Did you mean 'epochs'?",
        ),
        (lambda params: source(params).update(path="gone.csv"), "gone.csv does not exist"),
        (lambda params: source(params).update(label="lable"), "no column 'lable'. Did you mean 'label'?"),
        (
            lambda params: source(params).update(path="far.hub"),
            "some/set could not be fetched from the Hugging Face hub",
        ),
        (
            lambda params: params["targets"].update({"x$(touch made);touch made": params["targets"].pop("first")}),
            "has an entry named",
        ),
    ],
    ids=["setting", "file", "column", "hub", "name"],
)
def test_a_mistake_gives_one_message_before_training_and_loses_nothing(workspace, change, message):
    before = hashes(workspace, *RESULTS)
    (workspace / "far.hub").write_text('{"id": "some/set", "revision": "main"}')
    edit_params(workspace, lambda params: params["pretrain"].update(seed=5))  # this alone would rerun all training
    edit_params(workspace, change)
    printed = command(
        workspace, "dvc", "repro", fails=True, HF_HUB_OFFLINE="0", HF_ENDPOINT=f"http://127.0.0.1:{free_port()}"
    )
    assert printed.count(message) == printed.count("Running stage") == 1, printed
    assert "Retrying" not in printed
    assert hashes(workspace, *RESULTS) == before
    assert not (workspace / "made").exists()


def test_a_name_stays_out_of_the_command_even_past_the_check(workspace):
    name = "x$(touch made);touch made"
    edit_params(workspace, lambda params: params["targets"].update({name: params["targets"].pop("first")}))
    assert repro(workspace, "--single-item", f"prepare@{name}") == [f"prepare@{name}"]
    assert not (workspace / "made").exists()


def test_a_result_is_not_recorded_under_settings_edited_while_it_trained(workspace):
    edit_params(workspace, lambda params: params["finetune_classifier"].update(epochs=40))
    words = ["dvc", "repro", "--single-item", "finetune_classifier@first"]
    with subprocess.Popen(words, cwd=workspace, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("forward"))
        edit_params(workspace, lambda params: params["finetune_classifier"].update(epochs=2))
        assert "changed while it ran" in process.stderr.read()
    assert "finetune_classifier@first" in command(workspace, "dvc", "status")


def test_the_flow_leaves_the_same_bytes_and_a_clean_status(finished, tmp_path, tiny_start):
    folder = new_workspace(tmp_path / "flow", tiny_start)
    printed = command(folder, "ulmfit", "run", "--jobs", "2")
    assert all(f"Task run '{stage}' - Finished in state Completed" in printed for stage in finished[1])
    running = itertools.accumulate(
        1 if event == "Running stage" else -1 for event in re.findall("Running stage|Finished in state", printed)
    )
    assert max(running) >= 2
    assert json.loads(command(folder, "dvc", "status", "--json")) == {}
    assert hashes(folder, *RESULTS) == hashes(finished[0], *RESULTS)
    assert "first: version 1 is registered, and is the champion." in printed


def test_a_failed_stage_fails_the_flow_and_spares_other_branches(workspace):
    (workspace / "second.csv").write_text("text,kind\na,b\n")
    write_rows(workspace / "first.csv", 50)
    printed = command(workspace, "ulmfit", "run", "encode", fails=True)
    assert "\nerror: prepare@go-forward failed. second.csv" in printed
    assert json.loads(command(workspace, "dvc", "status", "--json", "encode@first")) == {}


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.killpg(pid, signal.SIGINT), lambda pid: os.kill(pid, signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
def test_stopping_the_flow_ends_its_stages_and_starts_no_more(workspace, stop):
    edit_params(workspace, lambda params: params["finetune_classifier"].update(epochs=2000))
    words = ["ulmfit", "run", "--jobs", "1"]
    with subprocess.Popen(
        words, cwd=workspace, env=environment(), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as flow:
        next(line for line in flow.stderr if "validation_accuracy" in line)
        processes = psutil.Process(flow.pid).children(recursive=True)
        stop(flow.pid)
        rest = flow.communicate(timeout=60)[1]
    assert flow.returncode
    assert "Stopped." in rest
    assert "Running stage" not in rest
    assert [process for process in processes if process.is_running() and process.status() != "zombie"] == []


def test_a_workspace_works_after_it_and_its_environment_have_moved(finished, workspace):
    for name in ("ulmfit", "tasks"):
        (workspace / name).unlink()
        (workspace / name).symlink_to(workspace / "gone")
    before = hashes(finished[0], "mlartifacts")
    assert "use-ulmfit-run" in command(workspace, "dvc", "repro", fails=True)
    assert hashes(workspace, *RESULTS) == hashes(finished[0], *RESULTS)
    command(workspace, "ulmfit", "run", "check")
    assert repro(workspace) == []
    repro(workspace, "--force", "--single-item", "finetune_classifier@first")
    assert hashes(finished[0], "mlartifacts") == before
    assert all(run.info.artifact_uri.startswith(workspace.as_uri()) for run in runs_in(workspace)[1].values())


def test_a_second_flow_in_one_workspace_is_refused(finished):
    with FileLock(finished[0] / "work/run.lock"):
        assert "Another `ulmfit run`" in command(finished[0], "ulmfit", "run", fails=True)


def test_the_ui_serves_the_workspaces_runs(finished):
    port = free_port()
    server = subprocess.Popen(
        ["ulmfit", "ui", "--port", str(port)], cwd=finished[0], env=environment(), start_new_session=True
    )
    run = runs_in(finished[0])[1]["pretrain@forward"].info
    try:
        address = f"http://127.0.0.1:{port}/get-artifact?run_uuid={run.run_id}&path=pretrained/config.json"
        assert json.loads(once_listening(address, server))["direction"] == "forward"
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
