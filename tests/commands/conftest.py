"""The commands run in this process, from their arguments on: a process for each would spend its time loading torch."""

import pytest
from typer.testing import CliRunner

from flows.cli import app
from tests import tiny

QUICK = ["finetune_classifier.learning_rate=0.01", "finetune_classifier.epochs=8", "finetune_lm.epochs=0.2"]


def ulmfit(*words, stdin=None):
    """A user's mistake is raised as a UserError."""
    result = CliRunner().invoke(app, [str(word) for word in words], input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="session")
def train(tiny_start):
    def run(file, output, *options):
        settings = [word for setting in QUICK for word in ("--set", setting)]
        return ulmfit("train", file, "-o", output, "--from", tiny_start, *settings, *options)

    return run


@pytest.fixture(scope="session")
def models(tmp_path_factory, train):
    """A folder with a model for each task and one for pairs, each beside its report and the file that it learnt."""
    folder, rows = tmp_path_factory.mktemp("models"), tiny.table(200)
    tables = {
        "single": rows,
        "multi": rows.assign(label=[f"{label};old" if "old" in text else label for text, label in rows.to_numpy()]),
        "regression": rows.assign(label=[10 * (label == "tool") + len(text) / 100 for text, label in rows.to_numpy()]),
        "pair": rows.assign(other=rows["text"].to_numpy()[::-1], label=rows["label"].map({"fruit": 10, "tool": 2})),
    }
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
        pair = ["--text", "text", "--text", "other", "--set", "finetune_classifier.head.span=16"]
        train(folder / f"{name}.parquet", folder / name, *pair * (name == "pair"))
    return folder
