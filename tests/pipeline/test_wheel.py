"""The built wheel, away from the checkout: pretraining on one's own text, and using the result in another workspace."""

import sys
import zipfile

import pytest

from tests.pipeline.workspaces import CHECKOUT, command, init, repro
from ulmfit.files import read_json


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command(CHECKOUT, sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_a_corpus_is_pretrained_on_and_another_workspace_starts_from_it(installed, tmp_path):
    (tmp_path / "corpus.txt").write_text(
        "\n\n".join(f"the apple is red and the saw is {number} years old" for number in range(1000))
    )
    small = [
        "pretrain.architecture={width: 16, hidden: 24}",
        "pretrain.epochs=12",
        "pretrain.learning_rate=0.02",
        "pretrain.window=20",
    ]
    first = init(tmp_path / "first", "--corpus", tmp_path / "corpus.txt", settings=small, PYTHONPATH=str(installed))
    assert (first / "ulmfit").resolve() == installed / "ulmfit"
    repro(first, PYTHONPATH=str(installed))
    for direction in ("forward", "backward"):
        scores = read_json(first / f"metrics/pretrain/{direction}.json")
        assert scores["validation_loss"] < scores["validation_unigram_loss"]

    moved = (first / "pretrained").rename(tmp_path / "moved")
    options = ["--preset", "demo", "--targets", "similarity", "--from", moved]
    second = init(tmp_path / "second", *options, settings=["pretrain.enabled=false"], PYTHONPATH=str(installed))
    repro(second, PYTHONPATH=str(installed))
    config = read_json(second / "models/similarity/config.json")
    sizes = {direction: (each["width"], each["hidden"]) for direction, each in config["architectures"].items()}
    assert sizes == {"forward": (16, 24), "backward": (16, 24)}
    own, grown = ((folder / "tokenizer.model").read_bytes() for folder in (moved, second / "models/similarity"))
    assert grown.startswith(own)
    assert len(grown) > len(own)
    summary = (second / "results/summary.md").read_text()
    assert "model-written" in summary
    assert "GLUE" not in summary


def test_the_wheel_holds_the_four_models_and_their_card(installed):
    assert len(list(installed.glob("ulmfit/pretrained/*/*/weights.safetensors"))) == 4
    assert "not WikiText-103" in (installed / "ulmfit/pretrained/README.md").read_text()
