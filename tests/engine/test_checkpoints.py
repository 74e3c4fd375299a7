"""A job that is stopped and goes on must end exactly as one that was left alone."""

import itertools
import os
import random
import signal
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pytest
import torch

from tests import tiny
from ulmfit.columns import Origin
from ulmfit.hardware import Hardware
from ulmfit.recipe import Recipe
from ulmfit.settings import override
from ulmfit.training.checkpoints import SECONDS_VARIABLE, Checkpoints, Stopped

PLAIN = {"finetune_lm": {"epochs": 2, "window": 8, "fewest_steps": 4}, "finetune_classifier": {"epochs": 3}}
ELABORATE = {
    "finetune_lm": PLAIN["finetune_lm"]
    | {"optimizer": "muon", "variable_window": True, "sampled_softmax": True, "negatives": 50, "learning_rate": 0.3}
    | {"averaging": {"kind": "nt_asgd", "patience": 0}},
    "finetune_classifier": {"epochs": 3, "unfreezing": "chain_thaw", "averaging": {"kind": "snapshots", "every": 3}},
}


class CrashError(Exception):
    """Ends a job with no chance to save."""


def job(file, changes=PLAIN, at_report=lambda number: None, fingerprint="inputs"):
    """Four runs of the loop. Returns the weights, the reports less their times, and how many of those are new."""
    recipe, reports = override(Recipe(hardware=Hardware(device="cpu", threads=1)), changes), []
    train, validation = (tiny.table(count, seed).rename(columns={"text": "text0"}) for count, seed in [(48, 0), (9, 1)])
    starts, new = [tiny.language_model(direction) for direction in ("forward", "backward")], itertools.count()

    def listen(report):
        reports.append(replace(report, seconds=0, replayed=False))
        if not report.replayed:
            at_report(next(new))

    with Checkpoints(file, fingerprint).kept() as checkpoints:
        model = recipe.train(starts, "single", train, validation, pd.DataFrame(), Origin(), listen, checkpoints).model
    return [network.state_dict() for network in model.networks.values()], reports, next(new)


def stopping(at, how=lambda: signal.raise_signal(signal.SIGTERM)):
    return lambda number: how() if number == at else None


def crash():
    raise CrashError


def assert_same(ours, expected):
    torch.testing.assert_close(ours[0], expected[0], rtol=0, atol=0)
    assert ours[1] == expected[1]


@pytest.mark.parametrize("changes", [PLAIN, ELABORATE], ids=["plain", "elaborate"])
@pytest.mark.parametrize("by", ["signal", "crash"])
def test_a_job_that_stops_again_and_again_ends_the_same(tmp_path, monkeypatch, changes, by):
    expected, chance, result, stops = job(tmp_path / "other", changes), random.Random(0), None, -1
    if by == "crash":
        monkeypatch.setenv(SECONDS_VARIABLE, "0")
    while result is None:
        assert (stops := stops + 1) < expected[2], "it makes no headway"
        at = chance.randint(2, 8)
        with suppress(Stopped, CrashError):
            result = job(tmp_path / "checkpoint", changes, stopping(at, crash) if by == "crash" else stopping(at))
    assert stops > 8
    assert_same(result, expected)
    assert list(tmp_path.iterdir()) == []


def test_a_signal_loses_no_step_and_sets_the_exit_status(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(Stopped) as stopped:
        job(tmp_path / "checkpoint", at_report=stopping(30))
    assert stopped.value.code == 143
    _, reports, new = job(tmp_path / "checkpoint")
    assert len(reports) - new in (31, 32)  # a validation may follow the step
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_failure_after_going_on_keeps_the_checkpoint_as_it_was(tmp_path):
    def fail():
        raise OSError("Input/output error")

    with pytest.raises(Stopped):
        job(file := tmp_path / "checkpoint", at_report=stopping(30))
    before = file.read_bytes()
    with pytest.raises(OSError, match="Input"):
        job(file, at_report=stopping(1, fail))
    assert file.read_bytes() == before


@pytest.mark.parametrize(("fault", "message"), [("cut", "damaged"), ("inputs", "of other data")])
def test_a_checkpoint_that_is_cut_short_or_of_other_inputs_is_not_used(tmp_path, capsys, fault, message):
    file, expected = tmp_path / "checkpoint", job(tmp_path / "other")
    with pytest.raises(Stopped):
        job(file, at_report=stopping(30), fingerprint="inputs" if fault == "cut" else "earlier")
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-100])
    assert_same(result := job(file), expected)
    assert result[2] == expected[2]
    assert message in capsys.readouterr().err


def test_a_full_disk_spares_the_training_and_the_last_checkpoint(tmp_path, monkeypatch, capsys):
    def fill(descriptor):
        raise OSError("No space left on device")

    file = tmp_path / "checkpoint"
    with pytest.raises(Stopped):
        job(file, at_report=stopping(5))
    before = file.read_bytes()
    monkeypatch.setenv(SECONDS_VARIABLE, "0")
    monkeypatch.setattr(os, "fsync", fill)
    with pytest.raises(CrashError):
        job(file, at_report=stopping(20, crash))
    assert [left.read_bytes() for left in tmp_path.iterdir()] == [before]
    assert "No space left" in capsys.readouterr().err
