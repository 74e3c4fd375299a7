"""How labels are written, and the task that they mean."""

import pytest

from ulmfit.columns import Columns
from ulmfit.errors import UserError
from ulmfit.tables.labelled import read_labelled, read_scored, require_trainable
from ulmfit.tables.table import Table


def table(**columns):
    count = len(next(iter(columns.values())))
    rows = [{"text": f"text {row}"} | {name: cells[row] for name, cells in columns.items()} for row in range(count)]
    return Table("the file", ["text", *columns], lambda _: rows)


def read(cells, task=None, **columns):
    return read_labelled(table(label=cells), Columns(**columns), task)


@pytest.mark.parametrize(
    ("cells", "task", "labels", "advice"),
    [
        (["007", "NA", "None", " a "], "single", ["007", "NA", "None", "a"], ""),
        (["0", "1"], "single", ["0", "1"], ""),
        (["001", "002", "003"], "single", ["001", "002", "003"], ""),
        ([1, 2.0, 5], "single", ["1", "2", "5"], "--task regression"),
        (["0.5", "2", "-3e2"], "regression", [0.5, 2, -300], "--task single"),
        (["0,5", "2", "3,5"], "regression", [0.5, 2, 3.5], "--task single"),
        ([str(7 * row) for row in range(40)], "regression", [7 * row for row in range(40)], "--task single"),
        (["4,27", "27", "4"], "multi", [["27", "4"], ["27"], ["4"]], "If not, give --task"),
        (["a; b", "b", "a;a"], "multi", [["a", "b"], ["b"], ["a"]], "If not, give --task"),
        ([["a", "b"], [], ["b"]], "multi", [["a", "b"], [], ["b"]], ""),
        (["['a', 'b']", "['b']"], "multi", [["a", "b"], ["b"]], ""),
        (["['a' 'b, c']", "[1 2]"], "multi", [["a", "b, c"], ["1", "2"]], ""),
        ([[1, 0, 1], "[0, 1, 0]"], "multi", [["0", "2"], ["1"]], "by position"),
        ([*["n/a", "n/a", "0.5", "1.5", "2.5", "3.5"]], "regression", [0.5, 1.5, 2.5, 3.5], "--task single"),
        ([f"{row}%" for row in range(30)], "single", [f"{row}%" for row in range(30)], "plain numbers"),
        ([["a"], ["b"]], "single", ["a", "b"], ""),
        (["Food, fresh", "Tools"], "single", ["Food, fresh", "Tools"], "--task multi"),
        (["Spam", "spam"], "single", ["Spam", "spam"], "spell them alike"),
        (["cafe\u0301", "café"], "single", ["café", "café"], ""),
    ],
)
def test_the_labels_show_the_task_and_a_doubt_is_told(cells, task, labels, advice):
    found = read(cells)
    assert (found.task, found.rows["label"].tolist()) == (task, labels)
    assert advice in " ".join(found.notes) if advice else found.notes == []


def test_the_user_has_the_last_word():
    assert read(["a,b", "a", "b"], "single").rows["label"].tolist() == ["a,b", "a", "b"]
    assert read(["1", "2", "n/a"], "regression").rows["label"].tolist() == [1, 2]
    assert read(["a,x/b", "c"], separator="/").rows["label"].tolist() == [["a,x", "b"], ["c"]]
    assert read(["[a, b]", "[a]"], "multi").rows["label"].tolist() == [["a", "b"], ["a"]]
    assert read(["a b", "a", "b"], "multi").rows["label"].tolist() == [["a", "b"], ["a"], ["b"]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [([7, 8.0], [7, 8]), ([True, False], [True, False]), (["7", "8"], ["7", "8"]), ([0.5, 1], [0.5, 1.0])],
)
def test_labels_come_back_in_their_own_type(cells, values):
    found = read(cells, "single")
    assert repr([found.origin.value(name) for name in found.rows["label"]]) == repr(values)


def test_columns_of_zeros_and_ones():
    def marked(task=None, **columns):
        found = read_labelled(table(**columns), Columns(label=("a", "b")), task)
        return found.task, found.rows["label"].tolist()

    assert marked(a=[1, "0", "", "TRUE"], b=["1.0", 0, "", "no"]) == ("multi", [["a", "b"], [], ["a"]])
    assert marked(a=["x", "", "x"], b=["x", "", ""]) == ("multi", [["a", "b"], [], ["a"]])
    assert marked(a=[1, 0], b=[0, 1]) == ("single", ["a", "b"])
    assert marked("multi", a=[1, 0], b=[0, 1]) == ("multi", [["a"], ["b"]])
    with pytest.raises(UserError, match="Row 2 has '3' in 'b'"):
        marked(a=[1, 0], b=[0, 3])


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["a", "a"], None, "only the label 'a'"),
        (["", ""], None, "no row with both a text and a label"),
        (["a", "b"], "regression", "two different numbers"),
        (["1,200", "3,400", "5"], "regression", "thousands or decimals"),
        ([["a", "b"], ["a"]], "single", "Use --task multi"),
        ([{"a": 1}, "b"], None, "is an object"),
        ([f"id{row}" for row in range(60)], None, "60 classes in 60 rows"),
        ([f"id{row}" for row in range(10_001)], "single", "the limit is 10,000"),
    ],
)
def test_labels_that_cannot_train_are_refused(cells, task, message):
    with pytest.raises(UserError, match=message):
        require_trainable(read(cells, task), "the file", guessed=task is None)


def test_hidden_labels_are_never_scored_and_classes_are_matched_by_name():
    def scored(cells, known):
        return read_scored(table(label=cells), Columns(), "single", known).rows["label"].tolist()

    assert scored([1, -1], ["0", "1"]) == ["1"]
    assert scored([1, -1], ["-1", "1"]) == ["1", "-1"]
    with pytest.raises(UserError, match="no labelled text to score"):
        scored([-1, -1], ["0", "1"])
    with pytest.raises(UserError, match="none of the model's labels"):
        scored([0, 1], ["entailment", "not_entailment"])
