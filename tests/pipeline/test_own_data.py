"""From a user's file, through a workspace and the registry, to a served model. The tests share one workspace."""

import io
import json
import os
import shutil
import signal
import subprocess
import urllib.request

import mlflow
import pandas as pd
import pytest

from flows.plan import Request
from flows.workspace import create_workspace
from tasks.prepare import read_target
from tasks.registry import Registry
from tests import tiny
from tests.commands.conftest import QUICK, ulmfit
from tests.pipeline.workspaces import command, edit_params, environment, free_port, hashes, init, once_listening, repro
from ulmfit import TextRegressor, load
from ulmfit.commands.train import Data
from ulmfit.files import read_json

SETTINGS = [*QUICK, "directions=[forward]"]
JARGON = " ".join(["zyxqvk"] * 3)


def write(file, count, seed):
    rows = tiny.table(count, seed)
    rows = pd.DataFrame(
        {"Body": rows["text"] + f" {JARGON}", "Kind": rows["label"].map({"fruit": "007", "tool": "NA"})}
    )
    file.write_bytes(("Export\n\n" + rows.to_csv(index=False, sep=";")).encode("utf-16"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_start):
    """The workspace, and the options that made it."""
    home = tmp_path_factory.mktemp("own")
    write(home / "My Tickets.csv", 200, 0)
    write(home / "held.csv", 40, 1)
    (home / "more.txt").write_text("the new chisel\none cherry\n")
    options = ["--text", "body", "--label", "kind", "--test", home / "held.csv", "--unlabeled", home / "more.txt"]
    options += ["--from", tiny_start]
    folder = init(home / "ws", "--data", home / "My Tickets.csv", *options, settings=SETTINGS)
    repro(folder)
    assert "version 1 is registered, and is the champion" in command(folder, "ulmfit", "promote")
    return folder, options


@pytest.fixture
def workspace(finished, tmp_path, monkeypatch):
    """A moved copy that a test may change, as the current folder."""
    monkeypatch.chdir(folder := shutil.copytree(finished[0], tmp_path / "copy", symlinks=True))
    return folder


def test_the_workspace_and_the_one_command_make_the_same_model(finished, tmp_path):
    folder, options = finished
    settings = [word for setting in SETTINGS for word in ("--set", setting)]
    printed = ulmfit("train", folder.parent / "My Tickets.csv", "-o", tmp_path / "model", *options, *settings)
    assert "pieces were learnt" in printed.stderr
    assert hashes(tmp_path / "model", "") == hashes(folder / "models/my-tickets", "")
    scores = ulmfit("evaluate", tmp_path / "model", folder.parent / "held.csv", "--json").stdout
    assert json.loads(scores) == read_json(folder / "metrics/my-tickets.json")


def test_validation_rows_are_scored_before_they_are_learnt_and_never_add_to_few_labels(tmp_path, tiny_start):
    def accuracies():
        """On the validation rows: as recorded, and of the stored model."""
        repro(folder, "finetune_classifier@noise")
        rows = pd.read_parquet(folder / "work/prepared/noise/validation.parquet")
        recorded = read_json(folder / "metrics/finetune_classifier/noise.json")["validation_accuracy"]
        return recorded, load(folder / "models/noise").score(rows["text0"].tolist(), rows["label"])

    tiny.noise(400).to_csv(tmp_path / "noise.csv")
    settings = [*SETTINGS, "finetune_classifier.epochs=0"]
    folder = init(tmp_path / "ws", "--data", tmp_path / "noise.csv", "--from", tiny_start, settings=settings)
    recorded, stored = accuracies()
    assert recorded < 0.7 < 0.9 < stored
    edit_params(folder, lambda params: params["targets"]["noise"]["source"].update(most_labels=200))
    recorded, stored = accuracies()
    assert recorded == stored < 0.7


def test_a_linked_file_is_followed_as_it_changes(finished):
    folder, file = finished[0], finished[0].parent / "more.txt"
    earlier = file.read_text()
    file.write_text(earlier + "a pear\n")
    changed = json.loads(command(folder, "dvc", "status", "--json"))
    file.write_text(earlier)
    assert "prepare@my-tickets" in changed


def test_a_worse_model_is_registered_once_but_only_the_user_can_promote_it(workspace):
    def champion_accuracy():
        printed = ulmfit("evaluate", "my-tickets@champion", "sources/my-tickets/test.csv", "--json")
        return json.loads(printed.stdout)["accuracy"]

    good = read_json(workspace / "metrics/my-tickets.json")["accuracy"]
    edit_params(workspace, lambda params: params["finetune_classifier"].update(epochs=0, ngrams=False))
    assert "Not up to date" in command(workspace, "ulmfit", "promote", fails=True)
    assert "version 2 is registered, but is not the champion" in command(workspace, "ulmfit", "run")
    assert "version 2 is registered, but is not" in ulmfit("promote").stderr
    assert champion_accuracy() == good
    ulmfit("promote", "my-tickets")
    assert champion_accuracy() == read_json(workspace / "metrics/my-tickets.json")["accuracy"] < good

    edit_params(workspace, lambda params: params["finetune_classifier"].update(epochs=12, ngrams=True))
    repro(workspace)
    assert "version 3 is registered, and is the champion" in ulmfit("promote").stderr
    ulmfit("promote", "my-tickets", "--version", 1)
    assert "The champion is version 1" in ulmfit("promote").stderr


def test_mlflow_serves_what_predict_writes(workspace):
    port, texts = free_port(), ["the old saw", "", None, "007", f"a plum {JARGON}"]
    words = [
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/my-tickets@champion",
        "--env-manager",
        "local",
        "--port",
        str(port),
    ]
    pd.DataFrame({"Body": texts}).to_parquet("new.parquet")
    expected = pd.read_csv(
        io.StringIO(ulmfit("predict", "my-tickets@1", "new.parquet").stdout),
        dtype={"prediction": str},
        keep_default_na=False,
    )
    body = json.dumps({"dataframe_records": [{"Body": text} for text in texts]}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    server = subprocess.Popen(words, env=environment(MLFLOW_TRACKING_URI="sqlite:///mlflow.db"), start_new_session=True)
    try:
        answer = json.loads(once_listening(request, server))
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    assert answer["predictions"] == expected[["prediction", "confidence"]].to_dict("records")
    assert list(workspace.glob("mlartifacts/**/*.pkl")) == []


def test_a_folder_of_classes_and_several_labels_are_targets_too(tmp_path):
    for number, (text, label) in enumerate(tiny.table(40).replace({"fruit": "train", "tool": "test"}).to_numpy()):
        (tmp_path / "2024 mail" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "2024 mail" / label / f"{number}.txt").write_text(text)
    tiny.table(42).assign(label=["a|b", "a", "b"] * 14).to_csv(tmp_path / "tags.csv")
    for name, file, task in [("mail", "2024 mail", "single"), ("tags", "tags.csv", "multi")]:
        source = create_workspace(tmp_path / name, Request(data=Data(file=tmp_path / file))).targets[name].source
        assert source.task == task
        assert sum(read_target(source)[1].rows.values()) in (40, 42)


def test_several_labels_go_through_the_dag_and_every_task_through_the_registry(tmp_path, tiny_start, monkeypatch):
    rows = tiny.table(60)
    rows.assign(label=[[7], [7, 10], []] * 20).to_parquet(tmp_path / "tags.parquet")
    folder = init(tmp_path / "ws", "--data", tmp_path / "tags.parquet", "--from", tiny_start, settings=SETTINGS)
    repro(folder)
    assert "micro_f1" in (folder / "results/summary.md").read_text()
    monkeypatch.chdir(folder)
    TextRegressor(start=tiny_start, epochs=1).fit(rows["text"], range(60)).save("models/price")
    for target in ("tags", "price"):
        version = Registry().register(target, pd.DataFrame())
        served = mlflow.pyfunc.load_model(
            next(folder.glob(f"mlartifacts/{Registry().find(target, version).run_id}/*/model")).as_uri()
        )
        assert (
            served.predict(rows[["text"]])["prediction"].tolist()
            == load(f"models/{target}").predict(rows["text"]).tolist()
        )
