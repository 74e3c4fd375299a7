import itertools
from dataclasses import replace

import pytest
import torch
from torch import nn

from tests import tiny
from ulmfit.classifier_tuning import ClassifierTuning, finetune_classifier
from ulmfit.errors import UserError
from ulmfit.language_model import LanguageTuning
from ulmfit.nn.bpt3c import Span, read
from ulmfit.nn.dropout import NO_DROPOUT
from ulmfit.nn.pooling import concat_pool
from ulmfit.text.batches import Texts
from ulmfit.training.averaging import Averaging
from ulmfit.training.loop import Lesson, fit
from ulmfit.training.settings import Training

KINDS = ["snapshots", "ema", "nt_asgd"]


def run(merits=(), **averaging):
    """SGD takes one weight to -1, -2, ... -12 in three epochs. It is tied, beside a frozen and an unused one."""
    frozen, unused, moving = (nn.Parameter(torch.tensor([start])) for start in (0.1, 0.7, 0.0))
    network, validated = nn.ParameterList([frozen, unused, moving, moving]), []
    merits = itertools.chain(merits, itertools.count(100))

    def validate():
        validated.append(moving.item())
        return {"merit": next(merits)}

    lesson = Lesson(
        name="toy",
        epochs=3,
        network=network,
        layer_groups=[[frozen], [unused, moving]],
        gate_matrices=[],
        batches=lambda _: range(4),
        tokens_in=lambda _: 1,
        losses=lambda _: ((frozen + moving).sum(),) * 2,
        validate=validate,
        merit=lambda scores: scores["merit"],
    )
    plain = {"optimizer": "sgd", "schedule": "constant", "gradient_clip": 9, "unfreezing": "last"}
    fit(lesson, Training(epochs=3, learning_rate=1, averaging=Averaging(**averaging), **plain), tiny.CPU, tiny.ignore)
    assert torch.equal(torch.cat([frozen, unused]), torch.tensor([0.1, 0.7]))
    assert network[2] is network[3]
    return moving.item(), validated


def test_the_mean_of_the_last_snapshots_is_validated_and_kept_but_never_trained_on():
    final, validated = run(kind="snapshots", snapshots=3, every=2)
    assert validated == pytest.approx([-(2 + 4) / 2, -(4 + 6 + 8) / 3, -(8 + 10 + 12) / 3])
    assert final == validated[-1]


def test_the_last_step_is_always_a_snapshot():
    assert run(kind="snapshots", snapshots=2, every=5)[0] == pytest.approx(-(7 + 12) / 2)


def test_the_moving_average_weighs_each_step_by_a_power_of_the_decay():
    weights = 0.8 ** torch.arange(11, -1, -1.0)
    assert run(kind="ema", decay=0.8)[0] == pytest.approx(-(weights @ torch.arange(1, 13.0)) / weights.sum())


def test_nt_asgd_starts_at_a_check_that_is_worse_than_the_best_before_the_last_few():
    # With a patience of two, the dip at the second check is forgiven. The fourth is worse than the first.
    final, validated = run([5, 1, 6, 4], kind="nt_asgd", every=1, patience=2)
    assert validated == pytest.approx([-1, -2, -3, -4, -4, -(4 + 8) / 2, -(4 + 12) / 2])
    assert final == validated[-1]


def test_nt_asgd_never_starts_while_validation_improves():
    assert run(kind="nt_asgd", every=1, patience=0)[0] == -12


@pytest.mark.parametrize("kind", KINDS)
def test_a_language_model_is_scored_and_kept_as_its_average(kind):
    train, validation, reports = tiny.documents(tiny.rows(200)[0]), tiny.documents(["zebra quiz"] * 9), []
    settings = LanguageTuning(epochs=1, window=5, learning_rate=0.05, averaging=Averaging(kind=kind, patience=1))
    averaged, plain = tiny.language_model(), tiny.language_model()
    scores = averaged.fit(train, validation, settings, tiny.CPU, reports.append)
    assert reports[-1].values["averaged"] > 1
    assert scores == averaged.score(validation, tiny.CPU)
    assert scores != plain.fit(train, validation, replace(settings, averaging=Averaging()), tiny.CPU, tiny.ignore)


@pytest.mark.parametrize("validated", [True, False])
def test_batch_norm_statistics_are_those_of_the_averaged_weights(validated):
    texts, labels = tiny.rows(128)
    train = tiny.examples(labels, texts)
    validation = train if validated else tiny.examples([], [])
    settings = ClassifierTuning(epochs=3, fewest_steps=4, learning_rate=0.03, averaging=Averaging(kind="ema"))
    model = finetune_classifier(
        [tiny.language_model()], "single", train, validation, settings, tiny.CPU, tiny.ignore
    ).model
    network, everything = model.networks["forward"], Texts(train.columns[0], torch.arange(128).numpy(), "forward")
    draw = network.encoder.draw(128, NO_DROPOUT, torch.float32)
    depths, real, _ = read(network.encoder, everything, draw, Span.for_gradients(1024))
    torch.testing.assert_close(network.first_block.norm.running_mean, concat_pool(depths[-1], real).mean(0))


def test_nt_asgd_without_validation_text_is_refused():
    settings = LanguageTuning(averaging=Averaging(kind="nt_asgd"))
    with pytest.raises(UserError, match="needs validation text"):
        tiny.language_model().fit(tiny.documents(["a saw"]), tiny.documents([]), settings, tiny.CPU, tiny.ignore)
