"""Real processes, stopped and killed while they train. The tests compare with a run that was left alone."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress

import psutil
import pytest
from mlflow import MlflowClient

from tests.pipeline.processes import assert_ended, interrupt, until
from tests.pipeline.workspaces import command, hashes, init, repro, write_rows

STAGE = "finetune_classifier@rows"
RESULTS = ("models", "plots", "metrics")
KILLS = int(os.environ.get("ULMFIT_TEST_KILLS", 4))
EPOCHS = 8 * KILLS


@pytest.fixture(scope="module")
def workspaces(tmp_path_factory, tiny_start):
    """One that is ready for the classifier's stage, and one in which that has run."""
    ready = tmp_path_factory.mktemp("resuming") / "ready"
    ready.mkdir()
    write_rows(ready / "rows.csv", 600)
    settings = ["directions=[forward]", f"finetune_classifier={{epochs: {EPOCHS}, averaging: {{kind: ema}}}}"]
    repro(init(ready, "--data", ready / "rows.csv", "--from", tiny_start, settings=settings), "finetune_lm")
    finished = shutil.copytree(ready, ready.with_name("finished"), symlinks=True)
    repro(finished, "--single-item", STAGE)
    return ready, finished


def test_a_stage_that_is_killed_again_and_again_ends_the_same_in_one_run(workspaces, tmp_path):
    folder, chance = shutil.copytree(workspaces[0], tmp_path / "copy", symlinks=True), random.Random(0)
    words = ["dvc", "repro", "--single-item", STAGE]
    for number in range(KILLS):
        starting = number % 4 == 1  # the others come during training, with a checkpoint written at most steps

        def kill(dvc, _, victim=number % 3, starting=starting):
            time.sleep(chance.random() ** 2 * 2 if starting else chance.random() * 0.4)
            below = until(lambda: dvc.children(recursive=True))
            for process in [below, [dvc], [dvc, *below]][victim]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

        after = "> python" if starting else "validation_"
        printed = interrupt(folder, words, kill, after, ULMFIT_CHECKPOINT_SECONDS="0.02", PYTHONUNBUFFERED="1")
        assert starting or ("Going on from the last checkpoint" in printed) == (number > 0)
        assert not (folder / "models/rows").exists()
    assert "Going on" in command(folder, *words)
    assert hashes(folder, *RESULTS) == hashes(workspaces[1], *RESULTS)
    assert [file.name for file in (folder / "work/checkpoints").iterdir() if file.suffix != ".lock"] == [
        f"{STAGE}.spent"
    ]
    repro(folder, "--single-item", "evaluate@rows")
    assert not list(folder.glob("work/checkpoints/*.spent"))

    def losses(workspace):
        client = MlflowClient(f"sqlite:///{workspace}/mlflow.db")
        (run,) = client.search_runs(["1"], "tags.stage = 'finetune_classifier'")
        assert run.info.status == "FINISHED"
        return sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, "forward/loss"))

    assert losses(folder) == losses(workspaces[1])


def test_a_stage_saves_and_stops_when_its_flow_is_killed(workspaces, tmp_path):
    folder = shutil.copytree(workspaces[0], tmp_path / "copy", symlinks=True)

    def kill(flow, below):
        flow.kill()
        assert_ended(below)

    interrupt(folder, ["ulmfit", "run", STAGE], kill)
    assert (folder / "work/checkpoints" / STAGE).exists()


@pytest.mark.parametrize("message", ["Going on", "of other data", "is damaged"])
def test_train_goes_on_after_ctrl_c_unless_its_file_changed_or_its_checkpoint_was_cut(tmp_path, tiny_start, message):
    write_rows(tmp_path / "rows.csv", 600)
    words = ["ulmfit", "train", "rows.csv", "--from", tiny_start, "--set", "hardware.threads=1", "-o"]
    printed = interrupt(tmp_path, [*words, "model"], lambda top, _: top.send_signal(signal.SIGINT), "the classifier")
    assert "Stopped. The same command goes on" in printed
    assert not (tmp_path / "model").exists()
    if message == "of other data":
        write_rows(tmp_path / "rows.csv", 600, seed=1)
    if message == "is damaged":
        os.truncate(checkpoint := tmp_path / ".model.checkpoint", checkpoint.stat().st_size // 2)
    assert message in command(tmp_path, *words, "model")
    command(tmp_path, *words, "alone")
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in ("model", "alone")}) == 1
    assert not list(tmp_path.glob(".*"))
