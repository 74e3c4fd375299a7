import pytest

from ulmfit.classifier_tuning import ClassifierTuning
from ulmfit.errors import UserError
from ulmfit.hardware import Hardware
from ulmfit.language_model import LanguageTuning
from ulmfit.settings import override


def test_a_change_keeps_the_rest_of_its_section():
    changed = override(ClassifierTuning(), {"dropout": {"multiplier": 2}, "betas": [0.5, 0.6]})
    assert (changed.dropout.multiplier, changed.dropout.weight, changed.betas) == (2.0, 0.5, (0.5, 0.6))


def test_a_whole_number_may_be_written_with_an_exponent():
    assert repr(override(LanguageTuning(), {"max_tokens": 5e6}).max_tokens) == "5000000"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 1}, "no setting top.epoch. Did you mean 'epochs'"),
        ({"dropout": {"wieght": 0}}, "top.dropout.wieght. Did you mean 'weight'"),
        ({"optimizer": "adam"}, "Did you mean 'adamw'"),
        ({"learning_rate": 0}, "top.learning_rate must be above 0"),
        ({"learning_rate": float("nan")}, "must be a number"),
        ({"learning_rate": "fast"}, "must be a number"),
        ({"batch_size": 1.5}, "must be a whole number"),
        ({"batch_size": True}, "must be a whole number"),
        ({"betas": [0.9]}, "a list of 2"),
        ({"betas": [0.9, 1]}, "must be below 1"),
        ({"dropout": 0.5}, "top.dropout must hold"),
    ],
)
def test_bad_settings_are_refused_by_their_path(changes, message):
    with pytest.raises(UserError, match=message):
        override(ClassifierTuning(), changes, "top")


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(UserError, match=device):
        Hardware(device=device).activate()
