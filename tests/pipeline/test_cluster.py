"""A study on a real Dask scheduler and two workers, with a real MLflow server and a DVC remote."""

import re
from collections import Counter
from contextlib import ExitStack

from mlflow import MlflowClient

from tests.pipeline.processes import assert_ended, mlflow_server, running, until
from tests.pipeline.workspaces import command, free_port, init, repro, write_rows

STUDY = "variants: {Whole: {}, Last: {finetune_classifier.unfreezing: last}}"
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_a_study_survives_a_killed_worker_and_shares_its_stages(tmp_path, tiny_start):
    write_rows(tmp_path / "rows.csv", 300)
    settings = ["directions=[forward]", "finetune_classifier={epochs: 12, learning_rate: 0.01}"]
    folder = init(tmp_path / "ws", "--data", tmp_path / "rows.csv", "--from", tiny_start, settings=settings)
    (folder / "mine.yaml").write_text(STUDY)
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    ablate = ["ulmfit", "ablate", "mine.yaml", "--target", "rows", "--seeds", 1, "--cluster", address]
    assert "Set MLFLOW_TRACKING_URI" in command(folder, *ablate, fails=True)
    command(folder, "dvc", "remote", "add", "--default", "storage", tmp_path / "remote")

    with ExitStack() as stack:
        server = stack.enter_context(mlflow_server(tmp_path / "mlflow", free_port()))
        stack.enter_context(running(tmp_path, "dask", "scheduler", "--port", port, *LOCAL))
        words = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *LOCAL, "--local-directory"]
        workers = [stack.enter_context(running(tmp_path, *words, name, log=f"{name}.txt")) for name in "ab"]
        study = stack.enter_context(running(folder, *ablate, MLFLOW_TRACKING_URI=server))

        until(lambda: study.poll() is not None or "validation_accuracy" in (tmp_path / "a.txt").read_text())
        (tmp_path / "rows.csv").rename(tmp_path / "away.csv")  # a worker has only what the remote gives it
        below = workers[0].children(recursive=True)
        workers[0].kill()
        assert_ended(below)
        assert study.wait(300) == 0, (folder / "log.txt").read_text()
        assert re.search(r"\| Whole +\| \d.*\n\| Last +\| \d", (folder / "log.txt").read_text())

        client = MlflowClient(server)
        stages, studies = (
            client.search_runs([client.get_experiment_by_name(name).experiment_id])
            for name in ("ulmfit-ws", "ulmfit-ws-studies")
        )
        assert Counter((run.data.tags["stage"], run.info.status) for run in stages) == {
            ("finetune_lm", "FINISHED"): 1,
            ("finetune_classifier", "FINISHED"): 2,
        }
        assert sorted(run.data.metrics.get("seconds", 0) > 0 for run in studies) == [False, True, True]

    (tmp_path / "away.csv").rename(tmp_path / "rows.csv")
    assert not any("finetune" in stage for stage in repro(folder, "--pull", "evaluate"))
