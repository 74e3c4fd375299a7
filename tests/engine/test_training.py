import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tests import tiny
from ulmfit.errors import UserError
from ulmfit.training.loop import Lesson, fit
from ulmfit.training.muon import muon_update
from ulmfit.training.optimizer import Optimizer
from ulmfit.training.schedules import slanted_triangle
from ulmfit.training.settings import Training


def test_the_slanted_triangle_is_the_papers_formula():
    for step in range(200):
        height = step / 20 if step < 20 else 1 - (step - 20) / (20 * (1 / 0.1 - 1))
        assert slanted_triangle(step, 200, 0.1, 32) == pytest.approx((1 + height * 31) / 32)


@given(st.integers(1, 400), st.floats(0, 0.99))
def test_the_rate_stays_in_range_in_runs_of_any_length(steps, cut_fraction):
    assert all(1 / 32 <= slanted_triangle(step, steps, cut_fraction, 32) <= 1 for step in range(steps))


def test_adamw_matches_torchs_with_discriminative_rates():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))
    theirs, inputs = copy.deepcopy(ours), torch.randn(5, 3)
    settings = Training(epochs=1, learning_rate=0.1, layer_decay=2.6, weight_decay=0.3, betas=(0.7, 0.9))
    optimizer = Optimizer([list(layer.parameters()) for layer in ours], [], settings, tiny.CPU)
    optimizer.scale_rates(0.5)
    groups = [
        {"params": [parameter], "lr": rate, "weight_decay": decay}
        for layer, rate in zip(theirs, [0.05 / 2.6, 0.05], strict=True)
        for parameter, decay in [(layer.weight, 0.3), (layer.bias, 0)]
    ]
    reference = torch.optim.AdamW(groups, betas=(0.7, 0.9))
    for _ in range(4):
        ours(inputs).square().sum().backward()
        optimizer.descend()
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), settings.gradient_clip)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("columns", [6, 40])
def test_muon_orthogonalises_each_gate_by_itself(columns):
    torch.manual_seed(0)
    gates = torch.randn(4, 16, columns) * torch.tensor([1, 100, 0.01, 5])[:, None, None]
    update = muon_update(gates.flatten(0, 1), torch.zeros(64, columns), torch.float32).view_as(gates)
    left, _, right = torch.linalg.svd(gates, full_matrices=False)
    singular_values = left.mT @ update @ right.mT / (0.2 * math.sqrt(max(16, columns)))
    diagonal = singular_values.diagonal(dim1=1, dim2=2)
    assert ((diagonal > 0.6) & (diagonal < 1.25)).all()
    torch.testing.assert_close(singular_values, diagonal.diag_embed(), atol=1e-3, rtol=0)


def run(merits=(), scale=1.0, lead=0, **settings):
    """Three one-weight groups, four batches an epoch. Returns each epoch's weights, the last, and the reports."""
    network, history, reports, merits = nn.ParameterList(torch.ones(1) for _ in range(3)), [[1.0] * 3], [], iter(merits)

    def validate():
        history.append([weight.item() for weight in network])
        return {"merit": next(merits, 0)}

    lesson = Lesson(
        name="toy",
        epochs=settings["epochs"],
        network=network,
        layer_groups=[[weight] for weight in network],
        gate_matrices=[],
        batches=lambda _: range(4),
        tokens_in=lambda _: 10,
        losses=lambda _: (scale * sum(network).sum(),) * 2,
        validate=validate,
        merit=lambda scores: scores["merit"],
        lead=lambda _: lead,
    )
    fit(lesson, Training(learning_rate=0.1, **settings), tiny.CPU, reports.append)
    return history, [weight.item() for weight in network], reports


@pytest.mark.parametrize(
    ("unfreezing", "changed"),
    [
        ("all", ["111"] * 5),
        ("last", ["001"] * 5),
        ("gradual", ["001", "011", "111", "111", "111"]),
        ("chain_thaw", ["001", "100", "010", "111", "111"]),
    ],
)
def test_each_epoch_changes_exactly_the_thawed_groups(unfreezing, changed):
    history = torch.tensor(run(epochs=5, unfreezing=unfreezing)[0])
    assert ["".join(map(str, epoch)) for epoch in (history.diff(dim=0) != 0).int().tolist()] == changed


@pytest.mark.parametrize(
    ("unfreezing", "thaw_epochs", "changed"),
    [
        ("chain_thaw", "auto", [[1, 0, 1], [1, 1, 1]]),
        ("gradual", "auto", [[0, 1, 1], [1, 1, 1]]),
        ("gradual", 1, [[0, 0, 1], [0, 1, 1]]),
    ],
)
def test_only_automatic_phases_shorten_to_fit_few_epochs(unfreezing, thaw_epochs, changed):
    history = torch.tensor(run(epochs=2, unfreezing=unfreezing, thaw_epochs=thaw_epochs)[0])
    assert (history.diff(dim=0) != 0).int().tolist() == changed


def test_the_constant_and_the_cosine_schedule():
    def rates(schedule):
        return [
            report.values["learning_rate"] for report in run(epochs=3, schedule=schedule)[2] if "loss" in report.values
        ]

    optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    annealing, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12, 0.1 / 32), []
    for _ in range(12):
        expected += annealing.get_last_lr()
        optimizer.step()
        annealing.step()
    assert rates("cosine") == pytest.approx(expected)
    assert rates("constant") == [0.1] * 12


@pytest.mark.parametrize(("layer_decay", "moves"), [(1, [0.4] * 3), (2, [0.1, 0.2, 0.4])])
def test_sgd_moves_each_group_by_its_own_rate(layer_decay, moves):
    final = run(epochs=1, optimizer="sgd", schedule="constant", gradient_clip=9, layer_decay=layer_decay)[1]
    assert final == pytest.approx([1 - move for move in moves])


def test_a_run_cut_short_still_thaws_every_group():
    assert 1.0 not in run(epochs=0.75, unfreezing="gradual", thaw_epochs=0.3)[1]


def test_the_best_epoch_is_kept():
    history, final, _ = run(merits=[1, 3, 2], epochs=3)
    assert final == history[2] != history[3]


def test_the_last_epoch_has_a_lead():
    for lead, kept in [(0.9, 2), (1.1, 3)]:
        history, final, _ = run(merits=[1, 3, 2], epochs=3, lead=lead)
        assert final == history[kept]


def test_a_fraction_of_an_epoch_runs_that_share_on_one_schedule():
    reports = [report for report in run(epochs=2.5)[2] if "loss" in report.values]
    assert [(report.step, report.steps, report.tokens) for report in reports] == [
        (step, 10, 10 * step) for step in range(1, 11)
    ]
    assert [report.values["learning_rate"] for report in reports] == [
        0.1 * slanted_triangle(step, 10, 0.1, 32) for step in range(10)
    ]


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(UserError, match="diverged by step 1"):
        run(scale=math.nan, epochs=1)
