"""Language models under torchrun, on CPUs with gloo."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from tests import tiny
from tests.pipeline.processes import assert_ended, interrupt, listening_hosts, running
from tests.pipeline.workspaces import command, edit_params, free_port, hashes, init, repro, write_rows
from ulmfit.files import read_json

TRAINING = "{epochs: 3, window: 10, batch_size: 8, learning_rate: 0.01, dropout: {multiplier: 0}}"
PRETRAIN = ["dvc", "repro", "--single-item", "pretrain@forward"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory, tiny_start):
    folder = tmp_path_factory.mktemp("distributed") / "alone"
    folder.mkdir()
    write_rows(folder / "rows.csv", 300)
    (folder / "corpus.txt").write_text("\n\n".join(tiny.rows(1200, 7)[0]))
    settings = ["directions=[forward]", "hardware.precision=float32", "corpus.validation_share=0.4"]
    settings += [f"pretrain={TRAINING}", f"finetune_lm={TRAINING}", "pretrain.enabled=true"]
    options = ["--data", folder / "rows.csv", "--corpus", folder / "corpus.txt", "--from", tiny_start]
    repro(init(folder, *options, settings=settings), "finetune_lm")
    return folder


def halved(alone, folder, pretrain=(), **distributed):
    def change(params):
        params["distributed"].update(distributed)
        params["pretrain"].update(pretrain, batch_size=4)
        params["finetune_lm"].update(batch_size=4)

    edit_params(shutil.copytree(alone, folder, symlinks=True), change)
    return folder


def assert_alike(ours, theirs, model, metrics):
    weights = [load_file(folder / model / "forward/weights.safetensors") for folder in (ours, theirs)]
    torch.testing.assert_close(*weights, rtol=0, atol=2e-4)
    assert read_json(ours / metrics) == pytest.approx(read_json(theirs / metrics), rel=1e-4)


def test_two_processes_match_one_at_twice_the_batch(alone, tmp_path):
    folder = halved(alone, tmp_path / "copy", processes=2)
    assert repro(folder, "finetune_lm") == ["check", "pretrain@forward", "finetune_lm@rows-forward"]
    assert_alike(folder, alone, "pretrained", "metrics/pretrain/forward.json")
    assert_alike(folder, alone, "language_models/rows", "metrics/finetune_lm/rows-forward.json")
    assert not list(folder.glob("work/checkpoints/*.job"))


def test_another_machine_joins_with_nothing_but_the_address(alone, tmp_path):
    folder = halved(alone, tmp_path / "copy", nodes=2, address=(address := f"127.0.0.1:{free_port()}"))
    with running(tmp_path, "ulmfit", "join", address):
        repro(folder, "finetune_lm")
    assert_alike(folder, alone, "language_models/rows", "metrics/finetune_lm/rows-forward.json")
    assert (tmp_path / "log.txt").read_text().count("Training as machine 2 of 2") == 2


def test_a_team_that_is_stopped_and_killed_ends_the_same(alone, tmp_path):
    noisy = {"epochs": 24, "dropout": {"multiplier": 1}, "optimizer": "muon"}
    whole, folder = (halved(alone, tmp_path / name, noisy, processes=2) for name in ("whole", "copy"))
    command(whole, *PRETRAIN)

    def kill_stage(dvc, below):
        assert listening_hosts(dvc) == {"127.0.0.1"}
        next(process for process in below if process.cmdline()[-2:] == ["tasks", "pretrain"]).kill()
        assert_ended(below)

    def kill_worker(dvc, below):
        next(process for process in below if process.environ().get("LOCAL_RANK") == "0").kill()
        assert_ended(below)

    interrupt(folder, PRETRAIN, kill_stage)
    assert "Going on" in (printed := interrupt(folder, PRETRAIN, kill_worker))
    assert "exited with 75" in printed  # which a flow tries again
    assert "Going on" in command(folder, *PRETRAIN)
    assert hashes(folder, "pretrained", "plots") == hashes(whole, "pretrained", "plots")
