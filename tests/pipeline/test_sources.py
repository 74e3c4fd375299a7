import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from flows.catalog import KNOWN_TARGETS
from tasks.data.cleaning import wikitext_sections, without_markup
from tasks.data.source import Corpus, Source
from tasks.prepare import read_target
from tasks.prepare_corpus import read_corpus
from ulmfit.errors import UserError


def table(count, labels=("a", "b"), first=0):
    return pd.DataFrame(
        {
            "text": [f"text {row}" for row in range(first, count)],
            "label": [labels[row % len(labels)] for row in range(first, count)],
        }
    )


def read(path, **settings):
    return read_target(Source(path=str(path), **settings))


def test_a_row_keeps_its_side_as_the_file_grows(tmp_path):
    tests = []
    for count in (200, 400):
        table(count).sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv")
        tables, _ = read(tmp_path / "rows.csv")
        assert sorted(text for split in ("train", "validation", "test") for text in tables[split]["text0"]) == sorted(
            table(count)["text"]
        )
        tests.append(set(tables["test"]["text0"]))
    assert 25 < len(tests[0]) < 55
    assert tests[1] & set(table(200)["text"]) == tests[0]


def test_scored_text_never_reaches_the_language_model(tmp_path):
    table(50).to_csv(tmp_path / "train.csv")
    table(60, first=50).to_csv(tmp_path / "test.csv")
    pd.DataFrame({"text": ["TEXT  55", "new"]}).to_csv(tmp_path / "more.csv")
    assert list(read(tmp_path, unlabeled=("more",))[0]["unlabeled"]["text0"]) == ["new"]


def test_test_rows_that_repeat_training_rows_are_pointed_out(tmp_path):
    table(50).to_csv(tmp_path / "train.csv")
    table(60, first=47).to_csv(tmp_path / "test.csv")
    assert read(tmp_path)[1].notes == ["Scored rows that repeat a training text, which flatters the scores: 3."]


def test_labels_stay_as_written_and_unusable_rows_are_counted(tmp_path):
    rows = table(100, ["007", "NA", "None", "-1"])
    pd.concat([rows, pd.DataFrame({"text": ["", "no label"], "label": ["NA", ""]})]).to_csv(tmp_path / "rows.csv")
    tables, facts = read(tmp_path / "rows.csv")
    assert set(tables["train"]["label"]) == {"007", "NA", "None", "-1"}
    assert facts.caveats == {
        "skipped": "In train: Rows skipped for lack of a text: 1 (row 101). "
        "Rows skipped for lack of a label: 1 (row 102)."
    }


def test_numbered_labels_are_named_and_unlabelled_rows_are_never_scored(tmp_path):
    table(40, [0, 1]).to_parquet(tmp_path / "train.parquet")
    table(46, [-1, 1, None], first=40).to_parquet(tmp_path / "test.parquet")
    assert list(read(tmp_path, classes=("no", "yes"))[0]["test"]["label"]) == ["yes", "yes"]


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (["a"], {}, "needs at least two"),
        (["1", "$3"], {"task": "regression"}, "but regression needs a plain number"),
        ([0, 2], {"classes": ("no", "yes")}, "names only 0 to 1"),
        (["a", "b"], {"test": "dev"}, "no dev split"),
        (["yes", "no"], {"positive": "Yes"}, "Did you mean 'yes'"),
    ],
)
def test_rows_that_cannot_train_are_refused(tmp_path, labels, settings, message):
    table(50, labels).to_csv(tmp_path / "train.csv")
    with pytest.raises(UserError, match=message):
        read(tmp_path, **settings)


def test_a_regression_split_of_placeholder_labels_is_refused(tmp_path):
    table(50, [1.5, 2.5]).to_csv(tmp_path / "train.csv")
    table(60, [-1.0], first=50).to_csv(tmp_path / "test.csv")
    with pytest.raises(UserError, match="no labelled text to score"):
        read(tmp_path, task="regression")


def test_a_missing_shard_is_refused(tmp_path):
    table(50).to_parquet(tmp_path / "train-00000-of-00002.parquet")
    with pytest.raises(UserError, match="all of its numbered shards"):
        read(tmp_path)
    table(99, first=50).to_parquet(tmp_path / "train-00001-of-00002.parquet")
    assert sum(read(tmp_path)[1].rows.values()) == 99


def test_a_hub_pointer_loads_a_configurations_splits(tmp_path):
    # `datasets` reads a folder with a data set card as it reads the hub's repository.
    table(40).to_parquet(tmp_path / "a.parquet")
    table(47, first=40).to_parquet(tmp_path / "b.parquet")
    card = (
        "configs: [{config_name: main, data_files: [{split: train, path: a.parquet}, {split: dev, path: b.parquet}]}]"
    )
    (tmp_path / "README.md").write_text(f"---\n{card}\n---\n")
    (tmp_path / "set.hub").write_text(json.dumps({"id": str(tmp_path), "revision": "main"}))
    facts = read(tmp_path / "set.hub", train="main/train", test="main/dev", predict={"absent": "main/test"})[1]
    assert (facts.rows["train"] + facts.rows["validation"], facts.rows["test"], facts.predicted) == (40, 7, [])


def test_wikitext_becomes_sections_with_natural_punctuation():
    lines = [
        "",
        " = Title = \n",
        "",
        ' A guest @-@ star ( 2000 ) , in " Teddy \'s Story " , cost $ 1 @,@ 200 @.@ 5 . \n',
        " Two . \n",
        "",
    ]
    lines += [" = = Part = = \n", ' He said "a" and "b", twice (.5 of .NET). \n']
    assert list(wikitext_sections(lines)) == [
        'A guest-star (2000), in "Teddy\'s Story", cost $1,200.5. Two.',
        lines[-1].strip(),
    ]


def test_markup_is_undone_only_where_a_source_has_it():
    text = r"a<br />b\nc \"d\""
    assert [without_markup(text, markup) for markup in ("none", "html", "escaped")] == [
        text,
        r"a b\nc \"d\"",
        'a<br />b c "d"',
    ]


def test_a_corpus_folder_gives_paragraphs_and_rows_but_not_its_held_out_files(tmp_path, capsys):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.txt").write_bytes("\ufeffone\r\nline\r\n\r\n\r\ntwo é".encode())
    (tmp_path / "deep/test.txt").write_text("held out")
    (tmp_path / ".hidden").write_text("hidden")
    (tmp_path / "picture.png").write_bytes(b"\xff")
    table(1).to_parquet(tmp_path / "rows.parquet")
    corpus = Corpus(path=str(tmp_path))
    assert [list(read_corpus(corpus, split)) for split in ("train", "validation", "test")] == [
        ["one\nline", "two é", "text 0"],
        [],
        ["held out"],
    ]
    assert "1 .png files" in capsys.readouterr().err
    (tmp_path / "wide.txt").write_bytes("wide text".encode("utf-16"))
    assert "wide text" in read_corpus(corpus, "train")
    table(1).to_parquet(tmp_path / "part-00000-of-00002.parquet")
    with pytest.raises(UserError, match="all of its numbered shards"):
        list(read_corpus(corpus, "train"))


@pytest.mark.parametrize("name", KNOWN_TARGETS)
def test_each_known_target_reads_from_the_mirror(data, name):
    hub_set, source = KNOWN_TARGETS[name]
    tables, facts = read_target(replace(source, path=str(hub_set.folder_in(data / "hub"))))
    assert ("sampled" in facts.caveats) == (name in ("ag", "dbpedia", "yelp-bi", "yelp-full", "qqp", "mnli", "qnli"))
    assert "skipped" not in facts.caveats
    assert source.task == "regression" or set(tables["train"]["label"]) == set(source.classes)
    assert not tables["train"]["text0"].str.contains(r"<br />|\\n").any()


def test_a_mirror_may_lie_in_a_folder_with_an_awkward_name(data, tmp_path):
    folder = shutil.copytree(data / "hub/CogComp/trec", tmp_path / "copy [2] *")
    assert read_target(replace(KNOWN_TARGETS["trec"][1], path=str(folder)))[1].rows["test"] == 500
