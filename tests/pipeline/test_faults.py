"""What can go wrong at night, with real processes. Kills are in test_resuming."""

import http.server
import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tasks.credentials import redacted
from tests.pipeline.processes import interrupt, mlflow_server
from tests.pipeline.workspaces import command, edit_params, environment, free_port, hashes, init, repro, write_rows
from ulmfit.files import read_json

STAGE = "finetune_classifier@rows"
RESULTS = ("language_models", "models", "metrics", "plots", "reports")
PASSWORD = "open-sesame"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_start):
    folder = tmp_path_factory.mktemp("faults") / "ws"
    folder.mkdir()
    write_rows(folder / "rows.csv", 400)
    shutil.copytree(tiny_start, folder / "start")
    settings = ["directions=[forward]", "finetune_classifier.epochs=12"]
    repro(init(folder, "--data", folder / "rows.csv", "--from", folder / "start", settings=settings))
    return folder


@pytest.fixture
def workspace(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "ws", symlinks=True)


def reseed(folder, section="finetune_classifier"):
    edit_params(folder, lambda params: params[section].update(seed=1))


def is_clean(folder):
    return json.loads(command(folder, "dvc", "status", "--json")) == {}


def test_training_outlasts_the_mlflow_server_and_its_record_arrives_later(workspace, tmp_path):
    port = free_port()
    uri = {"MLFLOW_TRACKING_URI": f"http://robot:{PASSWORD}@127.0.0.1:{port}"}
    reseed(workspace, "finetune_lm")
    with ExitStack() as first:
        first.enter_context(mlflow_server(tmp_path / "server", port))
        printed = interrupt(workspace, ["ulmfit", "run"], lambda *_: first.close(), "stage 'finetune_lm", **uri)
    assert "waits in work/outbox" in printed
    assert "error: MLflow's store cannot be used" in printed
    assert is_clean(workspace)
    command(workspace, "ulmfit", "promote")  # to another store, which must not get that record

    with mlflow_server(tmp_path / "server", port) as server:
        printed += (again := command(workspace, "ulmfit", "run", **uri))
        assert "Running stage" not in again
        assert "version 1 is registered, and is the champion" in again
        client = MlflowClient(server)
        classifier, language = client.search_runs([client.get_experiment_by_name("ulmfit-ws").experiment_id])
        assert classifier.info.status == language.info.status == "FINISHED"
        assert classifier.data.tags["upstream.forward"] == language.info.run_id
        assert classifier.data.metrics["accuracy"] == read_json(workspace / "metrics/rows.json")["accuracy"]
        curve = read_json(workspace / "plots/finetune_classifier/rows.json")
        logged = client.get_metric_history(classifier.info.run_id, "forward/loss")
        assert sorted((point.step, point.value) for point in logged) == [(one["step"], one["loss"]) for one in curve]
    assert list(workspace.glob("work/outbox/*/*")) == []

    assert PASSWORD not in printed
    files = [
        file for root in (tmp_path, Path(os.environ["PREFECT_HOME"])) for file in root.rglob("*") if file.is_file()
    ]
    assert any(b"## Promotion" in file.read_bytes() for file in files)
    assert [file for file in files if PASSWORD.encode() in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("at postgresql://me:p@ss@db:5432/runs.", "at postgresql://db:5432/runs."),
        ("mysql://me:a/b@db/runs and http://host:80/a@b", "mysql://db/runs and http://host:80/a@b"),
        ("https://me:pw@host/team@x/mlflow", "https://host/team@x/mlflow"),
        ("'https://token@host/a@b?sig=abc' failed", "'https://host/a@b' failed"),
        ("stage prepare@rows? see http://host/x", "stage prepare@rows? see http://host/x"),
    ],
)
def test_an_address_is_shown_without_its_secrets(given, shown):
    assert redacted(given) == shown


def test_a_full_disk_leaves_no_half_written_output_and_the_next_run_ends_the_same(workspace, tmp_path):
    # The disk is a small one in memory, which only this script sees.
    script = f"""
        mount -t tmpfs -o size=24m tmpfs disk && cp -a ws disk && cd disk/ws && dvc repro check || exit
        dvc repro --single-item {STAGE} 2>&1 | (grep -q validation_; cat /dev/zero > ../filler 2> /dev/null; cat)
        ls -A models > ../../left.txt
        rm ../filler && ulmfit run && cp -a . ../../after
    """
    (tmp_path / "disk").mkdir()
    if subprocess.run(["sh", "-c", "unshare -rm mount -t tmpfs tmpfs disk"], cwd=tmp_path).returncode:
        pytest.skip("needs Linux's user namespaces")
    reseed(workspace)
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "error: No space left on device" in done.stdout
    assert (tmp_path / "left.txt").read_text() == ""
    repro(workspace)
    assert hashes(tmp_path / "after", *RESULTS) == hashes(workspace, *RESULTS)
    assert not list((tmp_path / "after").rglob(".*.tmp"))


def test_dvcs_own_files_cut_short_cost_no_training(workspace):
    for name in ("dvc.lock", ".dvc/tmp/rwlock"):
        (workspace / name).write_bytes((workspace / name).read_bytes()[:-1][:20])
    printed = command(workspace, "ulmfit", "run", STAGE)
    assert printed.count("was damaged") == 2
    assert f"Stage '{STAGE}' is cached" in printed


def test_a_loss_that_is_not_finite_fails_the_flow_once_and_spares_the_champion(workspace):
    command(workspace, "ulmfit", "promote")
    edit_params(workspace, lambda params: params["finetune_classifier"].update(learning_rate=1e30))
    printed = command(workspace, "ulmfit", "run", fails=True)
    assert f"error: {STAGE} failed. Training diverged" in printed
    assert printed.count(f"Running stage '{STAGE}'") == 1
    assert not (workspace / "models/rows").exists()
    assert "accuracy" in command(workspace, "ulmfit", "evaluate", "rows@champion", "rows.csv", "--json")


def test_data_edited_while_a_stage_trains_is_not_taken_for_its_input(workspace):
    reseed(workspace)
    printed = interrupt(workspace, ["ulmfit", "run"], lambda *_: write_rows(workspace / "rows.csv", 300, seed=1))
    assert "registered" not in printed
    assert "rows changed during the run" in printed
    assert "prepare@rows" in command(workspace, "dvc", "status")


@pytest.mark.parametrize("second", [["ulmfit", "run"], ["dvc", "repro"]], ids=" ".join)
def test_of_two_runs_started_together_one_trains(workspace, second):
    def run(words):
        return subprocess.run(words, cwd=workspace, env=environment(), capture_output=True, text=True)

    reseed(workspace)
    with ThreadPoolExecutor() as threads:
        both = list(threads.map(run, [["ulmfit", "run"], second]))
    assert not any("Traceback" in done.stderr for done in both), both
    repro(workspace)
    assert is_clean(workspace)
    runs = MlflowClient(f"sqlite:///{workspace}/mlflow.db").search_runs(["1"], "params.seed = '1'")
    assert [run.info.status for run in runs] == ["FINISHED"]


@pytest.mark.parametrize(("status", "retried"), [(503, True), (404, False)])
def test_a_failed_download_is_tried_again_but_a_wrong_name_is_not(workspace, status, retried):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", "RepoNotFound" if status == 404 else "")
            self.end_headers()

        do_HEAD = do_GET  # noqa: N815

    (workspace / "far.hub").write_text('{"id": "some/set", "revision": "main"}')
    edit_params(workspace, lambda params: params["targets"]["rows"]["source"].update(path="far.hub"))
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        variables["HF_HUB_ETAG_TIMEOUT"] = "10"  # an inherited one may be more than the HTTP library can wait

        def recover(*_):  # `datasets` reads a folder as it reads the hub
            (workspace / "set").mkdir()
            shutil.copyfile(workspace / "rows.csv", workspace / "set/train.csv")
            (workspace / "far.hub").write_text('{"id": "set", "revision": "main"}')

        printed = interrupt(workspace, ["ulmfit", "run", "check"], recover, "exited with", **variables)
        hub.shutdown()
    assert ("Trying again" in printed) == ("error: check failed" not in printed) == retried


def test_a_fresh_clone_pulls_the_models_and_trains_nothing(workspace, tmp_path):
    author = {f"GIT_{role}_{field}": "ulmfit" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    command(workspace, "dvc", "remote", "add", "--default", "storage", tmp_path / "remote")
    command(workspace, "git", "add", ".")
    command(workspace, "git", "commit", "-m", "Start", **author)
    command(workspace, "dvc", "push")
    command(tmp_path, "git", "clone", workspace, clone := tmp_path / "clone")
    command(clone, "dvc", "pull")
    assert hashes(clone, *RESULTS) == hashes(workspace, *RESULTS)
    printed = command(clone, "ulmfit", "run")
    assert printed.count("Running stage") == printed.count("Running stage 'check'")
    assert "version 1 is registered, and is the champion" in printed
