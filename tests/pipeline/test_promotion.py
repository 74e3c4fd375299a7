"""The rules by which a champion is replaced, on a real registry."""

import sys

import pandas as pd
import pytest

from flows.promotion import announce, consider
from tasks.data.source import Source
from tasks.data.stored import Prepared
from tasks.layout import MODELS, PARAMS, PREPARED
from tasks.params import Params
from tasks.prepare import read_target
from tasks.promotion import Promotion
from tasks.registry import Registry
from tests import tiny
from ulmfit import TextClassifier
from ulmfit.errors import UserError

ROWS = tiny.table(400)
KNOTS = pd.DataFrame({"text": [f"knot {number}" for number in range(40)], "label": "rope"})
SWAPPED = ROWS.assign(label=ROWS["label"].map({"fruit": "tool", "tool": "fruit"}))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One store for all tests, which keep apart by their targets' names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("promotion"))
        PARAMS.touch()
        yield Registry()


@pytest.fixture
def night(home, tiny_start, tmp_path):
    """Trains on some rows, as the DAG would, and returns the decision."""
    target = tmp_path.name.lower()

    def night(rows, *, epochs=6, asked=False, test_share=0.2, **promotion):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        tables, facts = read_target(Source(path=str(tmp_path / "rows.csv"), test_share=test_share))
        Prepared(PREPARED / target).write(tables, facts)
        settings = {"finetune_lm.epochs": 0, "finetune_classifier.learning_rate": 0.01, "hardware.threads": 1}
        settings["finetune_classifier.ngrams"] = False  # so that a model with no epochs is a bad one
        model = TextClassifier(start=tiny_start, epochs=epochs, settings=settings)
        model.fit(tables["train"]["text0"].tolist(), tables["train"]["label"].tolist()).save(MODELS / target)
        return consider(home, Params(promotion=Promotion(**promotion)), target, asked=asked)

    night.target = target
    night.champion = lambda: int(home.find(target, "champion").version)
    return night


@pytest.mark.parametrize(
    ("before", "now", "reason"),
    [
        (ROWS, ROWS[:300], "300 labelled rows, where the champion's had 400"),
        (pd.concat([ROWS, KNOTS]), ROWS, "lacks 1 of the champion's labels, such as 'rope'"),
        (pd.concat([ROWS, KNOTS]), pd.concat([ROWS, KNOTS[:9]]), "9 rows labelled 'rope'"),
        (ROWS, SWAPPED, "have other labels now"),
    ],
    ids=["shrank", "lost a class", "nearly lost a class", "relabelled"],
)
def test_a_damaged_export_blocks_promotion_whatever_the_scores(night, before, now, reason):
    night(before, epochs=0)
    assert reason in str(decision := night(now))
    assert decision.refused
    assert night.champion() == 1


def test_the_limits_can_be_lifted(night):
    night(ROWS, epochs=0)
    assert not night(SWAPPED[:150], most_shrinkage=1, most_relabelled=1).refused


def test_rows_that_the_champion_trained_on_do_not_count_once_they_are_test_rows(night):
    night(ROWS, epochs=0)
    unseen = len(Prepared(PREPARED / night.target).rows("test"))
    assert f"On {unseen} test rows that neither" in str(night(ROWS, test_share=0.5))
    assert len(Prepared(PREPARED / night.target).rows("test")) > 2 * unseen


def test_manual_promotion_waits_for_the_user_and_going_back_holds(home, night):
    night(ROWS, epochs=0)
    assert "waits for `ulmfit promote`" in str(night(ROWS, automatic=False))
    assert night.champion() == 1
    night(ROWS, automatic=False, asked=True)
    assert night.champion() == 2
    home.crown(night.target, "1")
    assert "was registered before" in str(night(ROWS))
    assert night.champion() == 1


def test_the_users_command_runs_until_it_has_succeeded_and_its_words_stay_words(home, night, tmp_path):
    def calling(code):
        return Promotion(command=f'{sys.executable} -c "{code}" {tmp_path}/told; $(false)')

    night(ROWS, epochs=0)
    with pytest.raises(UserError, match=r"ended with status 1\. no luck"):
        announce(home, calling("raise SystemExit('no luck')"), night.target)
    with pytest.raises(UserError, match="could not be started"):
        announce(home, Promotion(command="./nowhere"), night.target)
    for _ in range(2):
        announce(home, calling("import sys; open(sys.argv[1], 'a').write(sys.argv[2])"), night.target)
    assert (tmp_path / "told;").read_text() == "$(false)"
